package producer

import (
	"slices"
	"strings"

	"github.com/gregor/gregor/internal/base/settings"
	"github.com/gregor/gregor/internal/client/route"
)

var serializerSettings = []string{"serializer.class", "key.serializer.class", "key.serializer", "value.serializer"}

// advice covers the settings of Kafka's producers, from 0.8 on, that this one lacks.
var advice = settings.AdviceOf(route.ConnectionAdvice, map[string][]string{
	"keys and values are sent as they are; give NewTopic a serializer": serializerSettings,

	"use retries":                            {"message.send.max.retries"},
	"use linger.ms":                          {"queue.buffering.max.ms"},
	"use buffer.memory":                      {"queue.buffering.max.messages"},
	"use max.block.ms":                       {"queue.enqueue.timeout.ms", "block.on.buffer.full", "metadata.fetch.timeout.ms"},
	"use batch.size":                         {"batch.num.messages"},
	"use socket.connection.setup.timeout.ms": {"zookeeper.connection.timeout.ms"},
	"compression.type covers every topic":    {"compressed.topics"},
	"each codec has one level":               {"compression.gzip.level", "compression.lz4.level", "compression.zstd.level"},
	"use partitioner.keyless, or a Partitioner": {
		"partitioner.ignore.keys", "partitioner.adaptive.partitioning.enable", "partitioner.availability.timeout.ms",
	},
})

// asksForPlainBytes reports whether a setting names a serializer that does what the producer does anyway.
func asksForPlainBytes(name, value string) bool {
	return slices.Contains(serializerSettings, name) && slices.Contains([]string{
		"kafka.serializer.DefaultEncoder", "kafka.serializer.StringEncoder",
		"org.apache.kafka.common.serialization.ByteArraySerializer", "org.apache.kafka.common.serialization.StringSerializer",
	}, strings.TrimSpace(value))
}
