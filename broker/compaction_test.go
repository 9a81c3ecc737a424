package broker_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gregor/gregor/internal/kafka/record"
	"github.com/gregor/gregor/test/testenv"
)

// KafkaJS and kafka-go go on from the last record that they were sent, so they never get past a
// response that holds only batches which compaction has emptied.
func TestEveryFetchOfACompactedLogBringsARecord(t *testing.T) {
	b := startLone(t, values{
		"log.cleanup.policy": "compact", "log.segment.bytes": "200", "log.cleaner.backoff.ms": "10", "log.cleaner.min.cleanable.ratio": "0",
	})
	r := dialRaw(t, b.Addr()).create("t")
	client := testenv.NewClient(t, []string{b.Addr()}, kgo.DisableIdempotentWrite())
	for _, key := range []string{"a", "b", "b", "c", "end"} {
		testenv.Must(t, client.ProduceSync(t.Context(), &kgo.Record{Topic: "t", Key: []byte(key), Value: []byte("v")}).FirstErr())
	}
	for _, maxBytes := range []int32{1 << 20, 1} {
		testenv.Eventually(t, "the offsets that compaction leaves", func() error {
			var read []int64
			for next := int64(0); next < 5; next = read[len(read)-1] + 1 {
				before := len(read)
				for batch := range record.Batches(r.fetch(fetchRequest("t", 1, next, maxBytes), 11).RecordBatches) {
					for fetched, err := range batch.Records(1 << 20) {
						testenv.Must(t, err)
						read = append(read, fetched.Offset)
					}
				}
				if len(read) == before {
					t.Fatalf("a fetch at %d brought no record", next)
				}
			}
			if !slices.Equal(read, []int64{0, 2, 3, 4}) {
				return fmt.Errorf("read %v", read)
			}
			return nil
		})
	}
}
