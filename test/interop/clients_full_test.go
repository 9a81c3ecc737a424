//go:build interop && full

package interop

import (
	"testing"

	"github.com/Shopify/sarama"

	"github.com/gregor/gregor/test/peers"
)

func TestFullClientMatrix(t *testing.T) {
	scala := scalaProgram(t)
	clients := append(oneOfEachFamily(t, scala),
		client{name: "java-3.9", writes: codecs, reads: codecs, program: java(t, peers.Kafka39)},
		client{name: "scala-0.8.2-offsets-in-kafka", writes: upToLZ4, reads: codecs, program: scalaStoring(scala, "kafka")},
		client{name: "kafka-python-as-0.8.1", writes: upToSnappy, reads: codecs, offsetsInZooKeeper: true, program: python("0.8.1")},
		client{name: "kafka-python-as-0.9", writes: upToLZ4, reads: codecs, program: python("0.9")},
		client{name: "kafka-python-as-0.10", writes: upToLZ4, reads: codecs, program: python("0.10.0")},
		client{name: "kafka-python-as-0.11", writes: upToLZ4, reads: upToLZ4, program: python("0.11")},
		client{name: "sarama-as-3.3", writes: codecs, reads: codecs, program: saramaAt{sarama.MaxVersion}},
	)
	runMatrix(t, clients)
	sendEachCodecFirst(t, clients)
}

func TestFullConsumerGroupCommandOfKafka4(t *testing.T) { checkConsumerGroupCommand(t, peers.Kafka4) }
