//go:build interop

package interop

import (
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gregor/gregor/test/testcluster"
	"github.com/gregor/gregor/test/testenv"
)

const compacted = "compacted"

// fillCompacted makes a topic whose segments hold two batches each, so that compaction leaves gaps
// and empty batches at their ends. It returns the records from alreadyRead on that are left.
func fillCompacted(t *testing.T, cluster *testcluster.Cluster) (left []*kgo.Record) {
	cluster.CreateTopic(compacted, 1, 3, map[string]string{"cleanup.policy": "compact", "segment.bytes": "200", "min.cleanable.dirty.ratio": "0"})
	writer := cluster.Client(kgo.DisableIdempotentWrite())
	for key := range strings.FieldsSeq("w x y z  a b  b c  d d  d d  d e  end") {
		testenv.Must(t, writer.ProduceSync(testenv.Context(t), &kgo.Record{Topic: compacted, Key: []byte(key), Value: []byte("v")}).FirstErr())
	}
	testenv.Eventually(t, "compaction", func() error {
		reader, err := kgo.NewClient(kgo.SeedBrokers(cluster.Bootstrap()...), kgo.ConsumeTopics(compacted), kgo.ConsumeResetOffset(kgo.NewOffset().At(alreadyRead)))
		testenv.Must(t, err)
		defer reader.Close()
		var keys string
		for left = nil; !strings.HasSuffix(keys, "end"); {
			fetches := reader.PollFetches(testenv.Context(t))
			testenv.Must(t, fetches.Err())
			fetches.EachRecord(func(r *kgo.Record) { left, keys = append(left, r), keys+string(r.Key) })
		}
		if keys != "abcdeend" {
			return fmt.Errorf("the keys are still %s", keys)
		}
		return nil
	})
	return left
}
