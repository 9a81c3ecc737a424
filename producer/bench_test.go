package producer_test

import (
	"fmt"
	"testing"

	"github.com/Shopify/sarama"
	"github.com/rcrowley/go-metrics"

	"github.com/gregor/gregor/producer"
	"github.com/gregor/gregor/test/testcluster"
	"github.com/gregor/gregor/test/testenv"
)

// BenchmarkAgainstSarama sends keyless records at acks=1 to a broker in this process, with each
// library's defaults, and waits for every acknowledgement.
func BenchmarkAgainstSarama(b *testing.B) {
	metrics.UseNilMetrics = true // Spares sarama their cost, and the leak check their goroutine.
	for _, partitions := range []int32{1, 6} {
		for _, size := range []int{100, 1000} {
			for _, library := range []struct {
				name string
				run  func(*testing.B, *testcluster.Cluster, []byte)
			}{{"gregor", sendWithGregor}, {"sarama", sendWithSarama}} {
				b.Run(fmt.Sprintf("partitions=%d/bytes=%d/%s", partitions, size, library.name), func(b *testing.B) {
					c := testcluster.Start(b, 1, nil)
					c.CreateTopic("t", partitions, 1, nil)
					b.SetBytes(int64(size))
					b.ReportAllocs()
					library.run(b, c, make([]byte, size))
				})
			}
		}
	}
}

func sendWithGregor(b *testing.B, c *testcluster.Cluster, value []byte) {
	p, ctx := open(b, viaMetadata(c)), testenv.Context(b)
	done := func(_ producer.Result, err error) {
		if err != nil {
			b.Error(err)
		}
	}
	b.ResetTimer()
	for range b.N {
		if err := p.Send(ctx, producer.Record{Topic: "t", Value: value}, done); err != nil {
			b.Fatal(err)
		}
	}
	testenv.Must(b, p.Close(ctx))
	b.StopTimer()
}

func sendWithSarama(b *testing.B, c *testcluster.Cluster, value []byte) {
	config := sarama.NewConfig()
	config.Version = sarama.V2_1_0_0
	p, err := sarama.NewAsyncProducer(c.Bootstrap(), config)
	testenv.Must(b, err)
	b.ResetTimer()
	for range b.N {
		select {
		case p.Input() <- &sarama.ProducerMessage{Topic: "t", Value: sarama.ByteEncoder(value)}:
		case err := <-p.Errors():
			b.Fatal(err)
		}
	}
	testenv.Must(b, p.Close())
	b.StopTimer()
}
