//go:build bench && linux

package bench

import (
	"errors"
	"time"

	"github.com/Shopify/sarama"
	"github.com/rcrowley/go-metrics"
	"golang.org/x/sync/errgroup"

	"github.com/gregor/gregor/consumer"
	"github.com/gregor/gregor/producer"
)

var libraryStream = stream{size: 100, megabytes: 50}

// libraries sets our clients against sarama's, each with its defaults, on Gregor's broker.
func libraries(t *trial) {
	if t.side != Gregor {
		return
	}
	metrics.UseNilMetrics = true // Spares sarama their cost.
	sending := Figure{"Our producer against sarama's AsyncProducer, 100 B", "MB/s", Goal{AtLeast: 1}}
	reading := Figure{"Our consumer against sarama's Consumer, 100 B", "MB/s", Goal{AtLeast: 1}}
	t.measureAtMost(5, func() {
		for side, library := range []struct {
			send, read func(topic string) time.Duration
		}{
			Gregor: {t.sendWithOurs, t.readWithOurs}, Peer: {t.sendWithSarama, t.readWithSarama},
		} {
			t.withTopic(partitions, func(topic string) {
				megabytes := float64(libraryStream.records()*libraryStream.size) / 1e6
				t.results.Add(sending, Side(side), megabytes/library.send(topic).Seconds())
				t.results.Add(reading, Side(side), megabytes/library.read(topic).Seconds())
			})
		}
	})
}

func (t *trial) sendWithOurs(topic string) time.Duration {
	config, began := producer.DefaultConfig(), time.Now()
	config.Bootstrap = t.bootstrap()
	p, err := producer.New(t.Context(), config)
	t.must(err)
	for n := 0; n < libraryStream.records() && err == nil; n++ {
		partition := int32(n % partitions)
		value := noise.at(partition, int64(n/partitions), libraryStream.size)
		err = p.Send(t.Context(), producer.Record{Topic: topic, Partition: &partition, Value: value}, nil)
	}
	t.must(errors.Join(err, p.Close(t.Context())))
	return time.Since(began)
}

func (t *trial) readWithOurs(topic string) time.Duration {
	config, began := consumer.DefaultConfig(), time.Now()
	config.Bootstrap, config.Reset = t.bootstrap(), consumer.Earliest
	c, err := consumer.New(t.Context(), config)
	t.must(err)
	defer func() { t.must(c.Close(t.Context())) }()
	t.must(c.Subscribe(consumer.Subscription{Topics: []string{topic}}))
	for left := libraryStream.records(); left > 0; {
		records, err := c.Poll(t.Context())
		t.must(err)
		for _, record := range records {
			if err := noise.check(record.Partition, record.Offset, libraryStream.size, record.Value); err != nil {
				t.Fatal(err)
			}
		}
		left -= len(records)
	}
	return time.Since(began)
}

func saramaConfig() *sarama.Config {
	config := sarama.NewConfig()
	config.Version, config.Producer.Partitioner = sarama.V2_1_0_0, sarama.NewManualPartitioner
	return config
}

func (t *trial) sendWithSarama(topic string) time.Duration {
	began := time.Now()
	p, err := sarama.NewAsyncProducer(t.bootstrap(), saramaConfig())
	t.must(err)
	for n := range libraryStream.records() {
		partition := int32(n % partitions)
		value := sarama.ByteEncoder(noise.at(partition, int64(n/partitions), libraryStream.size))
		select {
		case p.Input() <- &sarama.ProducerMessage{Topic: topic, Partition: partition, Value: value}:
		case err := <-p.Errors():
			t.Fatal(err)
		}
	}
	t.must(p.Close())
	return time.Since(began)
}

func (t *trial) readWithSarama(topic string) time.Duration {
	began := time.Now()
	c, err := sarama.NewConsumer(t.bootstrap(), saramaConfig())
	t.must(err)
	defer func() { t.must(c.Close()) }()
	var readers errgroup.Group
	for partition := range int32(partitions) {
		reader, err := c.ConsumePartition(topic, partition, sarama.OffsetOldest)
		t.must(err)
		defer func() { t.must(reader.Close()) }()
		readers.Go(func() error {
			for range libraryStream.records() / partitions {
				message := <-reader.Messages()
				if err := noise.check(partition, message.Offset, libraryStream.size, message.Value); err != nil {
					return err
				}
			}
			return nil
		})
	}
	t.must(readers.Wait())
	return time.Since(began) // Closing waits out a long poll, which is no part of reading.
}
