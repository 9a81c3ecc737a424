package consumer_test

import (
	"context"
	"fmt"
	"sync"
	"testing"

	"github.com/Shopify/sarama"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gregor/gregor/consumer"
	"github.com/gregor/gregor/test/testenv"
)

// BenchmarkRead has each library connect and read a whole topic, with its default settings.
func BenchmarkRead(b *testing.B) {
	const partitions, topicBytes = 6, 120_000_000
	s, _ := startGregor(b, 1)
	s = s.writing(b, kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ProducerBatchMaxBytes(16<<10))
	for _, size := range []int{100, 1000} {
		topic, each := s.newTopic(b, partitions), topicBytes/partitions/size
		load(b, s, partitionsOf(topic, partitions), each, size)
		for _, library := range []struct {
			name string
			read func(*testing.B, site, []consumer.TopicPartition, int)
		}{{"gregor", readWithOurs}, {"sarama", readWithSarama}} {
			b.Run(fmt.Sprintf("%dB/%s", size, library.name), func(b *testing.B) {
				b.SetBytes(topicBytes)
				for b.Loop() {
					library.read(b, s, partitionsOf(topic, partitions), each)
				}
				b.ReportMetric(float64(b.N*each*partitions)/b.Elapsed().Seconds(), "records/s")
			})
		}
	}
}

func load(b *testing.B, s site, partitions []consumer.TopicPartition, each, size int) {
	value := make([]byte, size)
	for _, tp := range partitions {
		records := make([]*kgo.Record, each)
		for i := range records {
			records[i] = &kgo.Record{Topic: tp.Topic, Partition: tp.Partition, Value: value}
		}
		s.produce(b, records...)
	}
}

func readWithOurs(b *testing.B, s site, partitions []consumer.TopicPartition, each int) {
	config := consumer.DefaultConfig()
	config.Bootstrap, config.Reset = s.bootstrap, consumer.Earliest
	c, err := consumer.New(b.Context(), config)
	testenv.Must(b, err)
	testenv.Must(b, c.Assign(partitions...))
	for left := each * len(partitions); left > 0; {
		records, err := c.Poll(b.Context())
		testenv.Must(b, err)
		left -= len(records)
	}
	testenv.Must(b, c.Close(context.Background()))
}

func readWithSarama(b *testing.B, s site, partitions []consumer.TopicPartition, each int) {
	config := sarama.NewConfig()
	config.Version = sarama.V2_1_0_0
	c, err := sarama.NewConsumer(s.bootstrap, config)
	testenv.Must(b, err)
	var reading sync.WaitGroup
	var readers []sarama.PartitionConsumer
	for _, tp := range partitions {
		reader, err := c.ConsumePartition(tp.Topic, tp.Partition, sarama.OffsetOldest)
		testenv.Must(b, err)
		readers = append(readers, reader)
		reading.Go(func() {
			for range each {
				<-reader.Messages()
			}
		})
	}
	reading.Wait()
	// Closing waits out a long poll, which is no part of reading.
	b.StopTimer()
	defer b.StartTimer()
	for _, reader := range readers {
		testenv.Must(b, reader.Close())
	}
	testenv.Must(b, c.Close())
}
