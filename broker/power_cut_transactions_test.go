package broker_test

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gregor/gregor/test/testenv"
)

func (r *rack) transactor() *kgo.Client {
	return r.client(kgo.TransactionalID("tx"), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0), kgo.UnknownTopicRetries(-1))
}

// beginNumbered gives a transaction its number as an offset, and then as a record.
func (r *rack) beginNumbered(producer *kgo.Client, number int64) {
	ctx := testenv.Context(r.t)
	testenv.Must(r.t, producer.BeginTransaction())
	testenv.Must(r.t, testenv.SendOffsets(ctx, producer, "g", "alone", map[int32]int64{0: number}))
	testenv.Must(r.t, producer.ProduceSync(ctx, &kgo.Record{Topic: "copied", Value: fmt.Append(nil, number)}).FirstErr())
}

func (r *rack) commitNumbered(producer *kgo.Client, number int64) {
	r.beginNumbered(producer, number)
	testenv.Must(r.t, producer.EndTransaction(testenv.Context(r.t), kgo.TryCommit))
}

func TestPowerCutLeavesATransactionOnASyncedTopicWhole(t *testing.T) {
	t.Parallel()
	for name, leftOpen := range map[string]bool{"just committed": false, "open": true} {
		t.Run(name, func(t *testing.T) {
			r := startRack(t, "1")
			producer := r.transactor()
			r.commitNumbered(producer, 1)
			r.commitNumbered(producer, 2)
			if leftOpen {
				r.beginNumbered(producer, 3)
			}
			r.cutPower(false)
			producer.Close()
			r.startAll()

			producer = r.transactor()
			testenv.Eventually(t, "a producer id", func() error { _, _, err := producer.ProducerID(t.Context()); return err })
			offsets, err := kadm.NewClient(producer).FetchOffsets(kadm.RequireStable(testenv.Context(t)), "g")
			testenv.Must(t, errors.Join(err, offsets.Error()))
			if at := offsets["alone"][0].At; at != 2 {
				t.Fatalf("the group is at %d", at)
			}
			r.commitNumbered(producer, 4)
			reader, ctx := r.client(kgo.ConsumeTopics("copied"), kgo.FetchIsolationLevel(kgo.ReadCommitted())), testenv.Context(t)
			var read []string
			for len(read) < 3 && ctx.Err() == nil {
				reader.PollFetches(ctx).EachRecord(func(seen *kgo.Record) { read = append(read, string(seen.Value)) })
			}
			testenv.WantEqual(t, "what is committed", read, []string{"1", "2", "4"})
		})
	}
}

func TestTransactionsOnUnsyncedTopicsCostNoSync(t *testing.T) {
	t.Parallel()
	r := startRack(t, strconv.Itoa(math.MaxInt64))
	producer := r.transactor()
	for number := range int64(3) {
		r.commitNumbered(producer, number)
	}
	testenv.WantEqual(t, "syncs", r.internalSyncs.Load(), 0)
}
