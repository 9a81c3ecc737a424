//go:build interop && full

package interop

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/test/testenv"
)

const journal, balances = "journal", "balances" // The second is compacted.

var bookPartitions = []kafka.TopicPartition{{Topic: journal}, {Topic: journal, Partition: 1}, {Topic: balances}}

// books writes transactions to a lone broker, and knows what readers must then get.
type books struct {
	t      *testing.T
	addr   string
	client *kgo.Client
	admin  *kadm.Client

	begun              int64
	committed, aborted []*entry
	// offsets are the committed ones. Each transactional id has a group of its name.
	offsets map[string]int64
}

// entry is one transaction, with a record in each partition and an offset.
type entry struct {
	id      string
	client  *kgo.Client
	records []*kgo.Record
	offset  int64
}

// openTransactions are named after what the next broker must do with them. Their producers live on.
type openTransactions struct{ toCommit, toAbort, toFence, toTimeOut *entry }

func openBooks(t *testing.T, addr string) *books {
	byName := kversion.Stable()
	byName.SetMaxKeyVersion(kmsg.Fetch.Int16(), 12)
	b := &books{t: t, addr: addr, client: testenv.NewClient(t, []string{addr}, kgo.MaxVersions(byName)), offsets: map[string]int64{}}
	b.admin = kadm.NewClient(b.client)
	_, err := b.admin.CreateTopic(t.Context(), 2, 1, map[string]*string{"segment.bytes": new("1024")}, journal)
	testenv.Must(t, err)
	_, err = b.admin.CreateTopic(t.Context(), 1, 1, map[string]*string{
		"segment.bytes": new("512"), "cleanup.policy": new("compact"), "min.cleanable.dirty.ratio": new("0.01"),
		"flush.messages": new("1"), // So Gregor's records in the internal topics have a header.
	}, balances)
	testenv.Must(t, err)
	return b
}

// producer has fenced the id's last holder.
func (b *books) producer(id string, timeout time.Duration) *kgo.Client {
	b.t.Helper()
	client := testenv.NewClient(b.t, []string{b.addr}, kgo.TransactionalID(id), kgo.TransactionTimeout(timeout),
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0), kgo.UnknownTopicRetries(-1))
	testenv.Eventually(b.t, "a producer id", func() error {
		_, _, err := client.ProducerID(b.t.Context())
		return err
	})
	return client
}

func (b *books) begin(client *kgo.Client, key string) *entry {
	b.t.Helper()
	b.begun++
	e := &entry{id: client.OptValue(kgo.TransactionalID).(string), client: client, offset: b.begun}
	testenv.Must(b.t, client.BeginTransaction())
	b.add(e, key)
	testenv.Must(b.t, testenv.SendOffsets(testenv.Context(b.t), client, e.id, journal, map[int32]int64{0: e.offset}))
	return e
}

func (b *books) add(e *entry, key string) {
	b.t.Helper()
	var records []*kgo.Record
	for _, tp := range bookPartitions {
		records = append(records, &kgo.Record{Topic: tp.Topic, Partition: tp.Partition, Key: []byte(key), Value: fmt.Append(nil, e.id, " ", e.offset)})
	}
	testenv.Must(b.t, e.client.ProduceSync(testenv.Context(b.t), records...).FirstErr())
	e.records = append(e.records, records...)
}

func (b *books) end(e *entry, how kgo.TransactionEndTry) {
	b.t.Helper()
	testenv.Must(b.t, e.client.EndTransaction(testenv.Context(b.t), how))
	if how == kgo.TryAbort {
		b.aborted = append(b.aborted, e)
		return
	}
	b.committed, b.offsets[e.id] = append(b.committed, e), e.offset
}

// write commits and aborts overlapping transactions over many segments, waits for compaction, and leaves four open.
// The same ids serve every broker, so each must go on from the other's epochs.
func (b *books) write(broker string) openTransactions {
	const rounds, keys, long, short = 12, 4, 10 * time.Minute, 5 * time.Second
	one, other := b.producer("one", long), b.producer("other", long)
	var first *entry
	for round := range rounds {
		key := fmt.Sprint(broker, round%keys)
		outer, inner := b.begin(one, key), b.begin(other, key)
		b.end(inner, round%2 == 0)
		b.end(outer, round%3 != 2)
		first = cmp.Or(first, outer)
	}
	testenv.Eventually(b.t, "compaction", func() error {
		overwritten := first.records[len(first.records)-1]
		records, _, err := b.fetchCommitted(kafka.TopicPartition{Topic: balances})
		if slices.ContainsFunc(records, func(r *kgo.Record) bool { return r.Offset == overwritten.Offset }) {
			return errors.New("a record that was overwritten is still there")
		}
		return err
	})
	open := openTransactions{
		toCommit: b.begin(one, broker+"0"), toAbort: b.begin(other, broker+"1"), toFence: b.begin(b.producer("fenced", long), broker+"2"),
	}
	b.end(b.begin(b.producer("behind", long), broker+" behind"), kgo.TryCommit) // The open ones hide it.
	b.want(open.toCommit, open.toAbort, open.toFence)
	open.toTimeOut = b.begin(b.producer("slow", short), broker+"3")
	return open
}

// settle checks what a broker has taken over, and has it end each open transaction.
func (b *books) settle(open openTransactions) {
	b.want(open.toCommit, open.toAbort, open.toFence)
	testenv.Eventually(b.t, "the coordinator to have loaded every id", func() error { // The client gives up on an EndTxn that Kafka answers meanwhile.
		described, err := b.admin.DescribeTransactions(b.t.Context(), open.toCommit.id, open.toAbort.id, open.toFence.id, open.toTimeOut.id)
		for _, one := range described {
			err = cmp.Or(err, one.Err)
		}
		return err
	})
	b.add(open.toCommit, "added")
	b.end(open.toCommit, kgo.TryCommit)
	b.want(open.toAbort, open.toFence)
	b.end(open.toAbort, kgo.TryAbort)
	b.producer(open.toFence.id, time.Minute)
	b.aborted = append(b.aborted, open.toFence, open.toTimeOut)
	b.want()
	for _, late := range []*entry{open.toFence, open.toTimeOut} {
		testenv.WantErrorIs(b.t, late.client.EndTransaction(testenv.Context(b.t), kgo.TryCommit), kerr.ProducerFenced)
	}
}

// want checks the records and the offsets, while these transactions are open. The earliest comes first.
func (b *books) want(open ...*entry) {
	b.t.Helper()
	for i, tp := range bookPartitions {
		var got []*kgo.Record
		var stable int64
		testenv.Eventually(b.t, "the last stable offset of "+tp.String(), func() (err error) {
			var end kmsg.FetchResponseTopicPartition
			got, end, err = b.fetchCommitted(tp)
			stable = end.HighWatermark
			if len(open) > 0 {
				stable = open[0].records[i].Offset
			}
			if err == nil && end.LastStableOffset != stable {
				return fmt.Errorf("it is %d, not %d", end.LastStableOffset, stable)
			}
			return err
		})
		b.wantRecords(tp, got, stable)
	}
	testenv.Eventually(b.t, "the groups' offsets", func() error { return b.checkOffsets(open) })
}

// wantRecords lets compaction remove a record only if the reader gets a later one of its key.
func (b *books) wantRecords(tp kafka.TopicPartition, got []*kgo.Record, stable int64) {
	b.t.Helper()
	var want []*kgo.Record
	for _, e := range b.committed {
		for _, r := range e.records {
			overwritten := slices.ContainsFunc(got, func(later *kgo.Record) bool { return string(later.Key) == string(r.Key) && later.Offset > r.Offset })
			removed := tp.Topic == balances && overwritten && !slices.ContainsFunc(got, func(same *kgo.Record) bool { return same.Offset == r.Offset })
			if r.Topic == tp.Topic && r.Partition == tp.Partition && r.Offset < stable && !removed {
				want = append(want, r)
			}
		}
	}
	slices.SortFunc(want, func(a, b *kgo.Record) int { return cmp.Compare(a.Offset, b.Offset) })
	testenv.WantEqual(b.t, "the records of "+tp.String(), describeRecords(got), describeRecords(want))
}

func describeRecords(records []*kgo.Record) (lines []string) {
	for _, r := range records {
		lines = append(lines, fmt.Sprintf("%d %s=%s", r.Offset, r.Key, r.Value))
	}
	return lines
}

func (b *books) checkOffsets(open []*entry) error {
	for _, group := range []string{"one", "other", "fenced", "behind", "slow"} {
		offsets, err := b.admin.FetchOffsets(b.t.Context(), group)
		if at := offsets[journal][0].At; err != nil || max(0, at) != b.offsets[group] {
			return errors.Join(err, fmt.Errorf("%s is at %d, not %d", group, at, b.offsets[group]))
		}
	}
	for _, group := range []string{"one", "other", "behind"} {
		offsets, err := b.admin.FetchOffsets(kadm.RequireStable(b.t.Context()), group)
		err = errors.Join(err, offsets.Error())
		if pending := slices.ContainsFunc(open, func(e *entry) bool { return e.id == group }); pending != errors.Is(err, kerr.UnstableOffsetCommit) {
			return errors.Join(err, fmt.Errorf("%s has an offset pending: %t", group, pending))
		}
	}
	return nil
}

// fetchCommitted reads a partition up to its last stable offset, and also returns the last answer.
func (b *books) fetchCommitted(tp kafka.TopicPartition) (records []*kgo.Record, last kmsg.FetchResponseTopicPartition, err error) {
	asked := kmsg.NewFetchRequestTopicPartition()
	asked.Partition, asked.PartitionMaxBytes = tp.Partition, math.MaxInt32
	for {
		request := kmsg.NewPtrFetchRequest()
		request.IsolationLevel, request.Topics = 1, []kmsg.FetchRequestTopic{{Topic: tp.Topic, Partitions: []kmsg.FetchRequestTopicPartition{asked}}}
		response, err := request.RequestWith(b.t.Context(), b.client.SeedBrokers()[0])
		if err != nil {
			return nil, last, err
		}
		last = response.Topics[0].Partitions[0]
		options := kgo.ProcessFetchPartitionOpts{Offset: asked.FetchOffset, IsolationLevel: kgo.ReadCommitted(), Topic: tp.Topic, Partition: tp.Partition}
		fetched, next := kgo.ProcessFetchPartition(options, &last, kgo.DefaultDecompressor(), nil)
		records = append(records, fetched.Records...)
		if fetched.Err != nil || next >= last.LastStableOffset {
			return records, last, fetched.Err
		}
		if next == asked.FetchOffset {
			return nil, last, fmt.Errorf("a fetch at offset %d of %d gets no further", next, last.LastStableOffset)
		}
		asked.FetchOffset = next
	}
}
