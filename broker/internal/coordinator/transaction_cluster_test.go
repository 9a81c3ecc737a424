package coordinator_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/test/testcluster"
	"github.com/gregor/gregor/test/testenv"
)

var forTransactions = map[string]string{
	"offsets.topic.num.partitions": "1", "transaction.state.log.num.partitions": "1", "group.initial.rebalance.delay.ms": "0",
}

// transactor is a franz-go producer that writes each value to every partition of out.
type transactor struct {
	*kgo.Client
	t   *testing.T
	ctx context.Context
}

const outPartitions = 3

func transactional(id string) []kgo.Opt {
	return []kgo.Opt{kgo.TransactionalID(id), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0)}
}

func everywhere(value string) (records []*kgo.Record) {
	for partition := range int32(outPartitions) {
		records = append(records, &kgo.Record{Topic: "out", Partition: partition, Value: []byte(value)})
	}
	return records
}

func newTransactor(t *testing.T, cluster *testcluster.Cluster, id string) transactor {
	return transactor{cluster.Client(transactional(id)...), t, testenv.Context(t)}
}

func (p transactor) write(value string) {
	p.t.Helper()
	testenv.Must(p.t, p.ProduceSync(p.ctx, everywhere(value)...).FirstErr())
}

func (p transactor) begin(value string) {
	p.t.Helper()
	testenv.Must(p.t, p.BeginTransaction())
	p.write(value)
}

func (p transactor) run(value string, end kgo.TransactionEndTry) {
	p.t.Helper()
	p.begin(value)
	testenv.Must(p.t, p.EndTransaction(p.ctx, end))
}

// wantCommitted reads each partition of out up to the last value wanted.
func wantCommitted(t *testing.T, cluster *testcluster.Cluster, want ...string) {
	t.Helper()
	reader := cluster.Client(kgo.ConsumeTopics("out"), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.FetchMaxWait(100*time.Millisecond))
	defer reader.Close()
	ctx, got := testenv.Context(t), make([][]string, outPartitions)
	for slices.ContainsFunc(got, func(values []string) bool { return !slices.Contains(values, want[len(want)-1]) }) && ctx.Err() == nil {
		reader.PollFetches(ctx).EachRecord(func(r *kgo.Record) { got[r.Partition] = append(got[r.Partition], string(r.Value)) })
	}
	testenv.WantEqual(t, "what was committed", got, slices.Repeat([][]string{want}, outPartitions))
}

func TestTransactionsAcrossBrokers(t *testing.T) {
	cluster := testcluster.Start(t, 3, forTransactions)
	cluster.CreateTopic("out", outPartitions, 3, nil)
	p := newTransactor(t, cluster, "tx")
	p.run("first", kgo.TryCommit)
	p.run("aborted", kgo.TryAbort)
	p.begin("of a zombie")

	next := newTransactor(t, cluster, "tx")
	next.run("second", kgo.TryCommit)
	testenv.WantErrorIs(t, p.EndTransaction(p.ctx, kgo.TryCommit), kerr.ProducerFenced)
	wantCommitted(t, cluster, "first", "second")

	// The coordinator dies in one transaction, and the leader of a partition in the next.
	for _, topic := range []string{kafka.TransactionsTopic, "out"} {
		next.begin("before " + topic)
		victim := cluster.Leader(topic, 0)
		cluster.Abort(victim)
		next.write("after " + topic)
		testenv.Must(t, next.EndTransaction(next.ctx, kgo.TryCommit))
		cluster.Restart(victim)
		awaitFullISRs(t, cluster)
	}
	wantCommitted(t, cluster, "first", "second", "before __transaction_state", "after __transaction_state", "before out", "after out")
}

func awaitFullISRs(t *testing.T, cluster *testcluster.Cluster) {
	t.Helper()
	ctx := testenv.Context(t)
	testenv.Eventually(t, "every replica to be in sync", func() error {
		for _, tp := range append(kafka.AppendPartitions(nil, "out", []int32{0, 1, 2}), kafka.TopicPartition{Topic: kafka.TransactionsTopic}) {
			if state, err := cluster.ZK.PartitionState(ctx, tp); err != nil || len(state.ISR) < 3 {
				return fmt.Errorf("%s has %v (%w)", tp, state.ISR, err)
			}
		}
		return nil
	})
}

func TestATransactionEndsThoughOneOfItsTopicsIsGone(t *testing.T) {
	cluster := testcluster.Start(t, 1, forTransactions)
	cluster.CreateTopic("out", outPartitions, 1, nil)
	cluster.CreateTopic("doomed", 1, 1, nil)
	p := newTransactor(t, cluster, "tx")
	p.begin("first")
	testenv.Must(t, p.ProduceSync(p.ctx, &kgo.Record{Topic: "doomed"}).FirstErr())
	_, err := kadm.NewClient(cluster.Client()).DeleteTopic(p.ctx, "doomed")
	testenv.Must(t, err)
	testenv.Must(t, p.EndTransaction(p.ctx, kgo.TryCommit))
	p.run("second", kgo.TryCommit)
	wantCommitted(t, cluster, "first", "second")
}

func TestReadProcessWriteCopiesEachRecordOnce(t *testing.T) {
	cluster := testcluster.Start(t, 2, forTransactions)
	cluster.CreateTopic("haha", 1, 2, nil)
	cluster.CreateTopic("out", outPartitions, 2, nil)
	ctx, feeder := testenv.Context(t), cluster.Client(kgo.ProducerLinger(0))
	var want []string
	for i := range 6 {
		want = append(want, strconv.Itoa(i))
		testenv.Must(t, feeder.ProduceSync(ctx, &kgo.Record{Topic: "haha", Value: []byte(want[i])}).FirstErr())
	}
	session, err := kgo.NewGroupTransactSession(append(transactional("tx"),
		kgo.SeedBrokers(cluster.Bootstrap()...), kgo.ConsumerGroup("g"), kgo.ConsumeTopics("haha"), kgo.FetchMaxWait(20*time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return 10 * time.Millisecond }), kgo.MetadataMinAge(10*time.Millisecond))...)
	testenv.Must(t, err)
	defer session.Close()
	for round, copied := 0, 0; copied < len(want); round++ {
		testenv.Must(t, session.Begin())
		polled := session.PollRecords(ctx, 1)
		testenv.Must(t, polled.Err())
		testenv.Must(t, session.ProduceSync(ctx, everywhere(string(polled.Records()[0].Value))...).FirstErr())
		committed, err := session.End(ctx, round%3 != 1)
		if testenv.Must(t, err); committed {
			copied++
		}
	}
	wantCommitted(t, cluster, want...)
	testenv.Eventually(t, "the last marker", func() error {
		if offset := fetchOffset(t, cluster, "g"); offset != int64(len(want)) {
			return fmt.Errorf("the offset is %d", offset)
		}
		return nil
	})
}

func TestTheStateTopicShrinksToTheIDsInUse(t *testing.T) {
	t.Parallel()
	settings := map[string]string{
		"transaction.state.log.segment.bytes": "1000", "transactional.id.expiration.ms": "1000",
		"log.cleaner.backoff.ms": "20", "log.cleaner.delete.retention.ms": "1", "log.cleaner.min.cleanable.ratio": "0.01",
	}
	maps.Copy(settings, forTransactions)
	cluster := testcluster.Start(t, 1, settings)
	_, err := kadm.NewClient(cluster.Client()).CreateTopic(testenv.Context(t), outPartitions, 1, nil, "out")
	testenv.Must(t, err)
	newTransactor(t, cluster, "one-that-left").run("once", kgo.TryCommit)
	busy, rounds := newTransactor(t, cluster, "busy"), 0
	testenv.Eventually(t, "compaction", func() error {
		for range 5 {
			busy.run("again", kgo.TryCommit)
			rounds++
		}
		paths, err := filepath.Glob(filepath.Join(cluster.LogDir(1), kafka.TransactionsTopic+"-0", "*.log"))
		var stored []byte
		for _, path := range paths {
			data, failure := os.ReadFile(path)
			stored, err = append(stored, data...), errors.Join(err, failure)
		}
		if copies := bytes.Count(stored, []byte("busy")); copies == 0 || copies > rounds/2 || bytes.Contains(stored, []byte("one-that-left")) {
			return fmt.Errorf("after %d transactions the log has %d records of their id, in %d bytes", rounds, copies, len(stored))
		}
		return err
	})
}
