//go:build interop

package fault

import (
	"context"
	"fmt"
	"path/filepath"
	"strconv"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/gregor/gregor/internal/base/settings"
	"github.com/gregor/gregor/internal/cluster/topics"
	"github.com/gregor/gregor/internal/commitlog"
	"github.com/gregor/gregor/test/peers"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/test/testenv/zktest"
	"github.com/gregor/gregor/zkmeta"
)

// beginOnKafka08 has real brokers create the topics and write the first records, and then kills
// them, so that their checkpoints lag.
func (r *rig) beginOnKafka08(dir string) {
	t, ctx := r.t, testenv.Context(r.t)
	var kafkas []*peers.Kafka
	for id := int32(1); id <= brokers; id++ {
		kafkas = append(kafkas, peers.StartKafka(t, peers.Kafka08, map[string]string{
			"broker.id": strconv.Itoa(int(id)), "zookeeper.connect": r.zooKeeper.Addr, "zookeeper.session.timeout.ms": "6000",
			"log.dirs": filepath.Join(dir, fmt.Sprint("broker-", id), "logs"),
		}))
	}
	zk := zktest.Dial(t, zkmeta.Config{Connect: r.zooKeeper.Addr})
	defer zk.Close()
	for name, pairs := range map[string][]string{topic: topicSettings, compactedTopic: compactedSettings} {
		config, err := settings.ParsePairs(pairs)
		testenv.Must(t, err)
		replicas := [][]int32{{1, 2, 3}, {2, 3, 1}, {3, 1, 2}}
		if name == compactedTopic {
			replicas = replicas[:1]
		}
		testenv.Must(t, zk.CreateTopic(ctx, zkmeta.Topic{Name: name, Replicas: replicas}, config))
		testenv.Must(t, topics.AwaitLeaders(ctx, zk, name))
	}
	writeAsKafka08(ctx, r, kafkas[0].Addr)
	for _, kafka := range kafkas {
		kafka.Kill()
	}
	testenv.Eventually(t, "Kafka's sessions to expire", func() error {
		live, err := zk.Brokers(ctx)
		if len(live) > 0 {
			return fmt.Errorf("%d are registered", len(live))
		}
		return err
	})
}

func writeAsKafka08(ctx context.Context, r *rig, addr string) {
	const each = 3000
	client := testenv.NewClient(r.t, []string{addr}, kgo.MaxVersions(kversion.V0_8_2()), kgo.DisableIdempotentWrite(),
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.UnknownTopicRetries(-1), kgo.ProducerBatchMaxBytes(4096))
	defer client.Close()
	var records []*kgo.Record
	for i := range partitions * each {
		records = append(records, &kgo.Record{Topic: topic, Partition: int32(i % partitions), Value: []byte(stamp{"kafka", i / partitions}.String())})
	}
	testenv.Must(r.t, client.ProduceSync(ctx, records...).FirstErr())
}

// keepsTheOldFormat checks that every segment is still one that Kafka 0.8 reads.
func (r *rig) keepsTheOldFormat() error {
	for _, broker := range r.Brokers() {
		segments, err := filepath.Glob(filepath.Join(broker.LogDir, "*-[0-9]", "*.log"))
		if err != nil {
			return err
		}
		for _, path := range segments {
			for batch, err := range commitlog.SoundBatches(path) {
				if err == nil && batch.Magic() != 0 {
					return fmt.Errorf("%s has magic %d at offset %d", path, batch.Magic(), batch.BaseOffset())
				}
			}
		}
	}
	return nil
}

// idempotence is the option of a franz-go producer that uses it where the format allows.
func (r *rig) idempotence() kgo.Opt {
	if r.takenOver {
		return kgo.DisableIdempotentWrite()
	}
	return kgo.StopProducerOnDataLossDetected()
}
