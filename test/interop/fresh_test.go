//go:build interop

package interop

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gregor/gregor/internal/cluster/topics"
	"github.com/gregor/gregor/internal/localcluster"
	"github.com/gregor/gregor/test/peers"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/zkmeta"
)

func TestInteropEachCodecFirstToAFreshBroker(t *testing.T) {
	sendEachCodecFirst(t, []client{
		{name: "kcat", writes: codecs, program: kcat{}},
		{name: "java-4", writes: codecs, program: java(t, peers.Kafka4)},
	})
}

// sendEachCodecFirst gives each codec of each client a new process, whose buffers no larger batch
// has grown, and sends it a small batch of JSON.
func sendEachCodecFirst(t *testing.T, clients []client) {
	eachClient(t, "fresh", clients, func(t *testing.T, c client) {
		for _, codec := range c.writes[1:] {
			t.Run(codec, func(t *testing.T) {
				ctx := testenv.Context(t)
				cluster, err := localcluster.Start(ctx, localcluster.Config{Brokers: 1, Bare: true, Binary: testenv.Binary(t), Dir: t.TempDir()})
				testenv.Must(t, err)
				testenv.Cleanup(t, cluster.Close)
				testenv.Must(t, createTopic(ctx, cluster, codec))
				admin := kadm.NewClient(testenv.NewClient(t, cluster.Bootstrap()))
				testenv.Eventually(t, "the broker to hear of the topic", func() error { // kafka-go does not retry that.
					known, err := admin.Metadata(ctx)
					if err == nil && !known.Topics.Has(codec) {
						return errors.New("it is not listed")
					}
					return err
				})
				sent := c.records(codec)[:12]
				c.produce(t, address{cluster.Bootstrap(), cluster.ZooKeeper}, map[string][]keyValue{codec: sent})

				reader := testenv.NewClient(t, cluster.Bootstrap(), kgo.ConsumeTopics(codec))
				var stored []keyValue
				for len(stored) < len(sent) {
					fetches := reader.PollFetches(ctx)
					testenv.Must(t, fetches.Err())
					fetches.EachRecord(func(r *kgo.Record) { stored = append(stored, keyValue{string(r.Key), string(r.Value)}) })
				}
				if !slices.Equal(stored, sent) {
					t.Errorf("stored %v, want %v", stored, sent)
				}
			})
		}
	})
}

func createTopic(ctx context.Context, cluster *localcluster.Cluster, name string) error {
	conn, err := zkmeta.Dial(ctx, zkmeta.Config{Connect: cluster.ZooKeeper})
	if err != nil {
		return err
	}
	defer conn.Close()
	if _, err := topics.Create(ctx, conn, topics.Spec{Name: name, Partitions: 1, ReplicationFactor: 1}); err != nil {
		return err
	}
	return topics.AwaitLeaders(ctx, conn, name)
}
