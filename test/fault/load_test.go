//go:build interop

package fault

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/zkmeta"
)

const (
	sendInterval   = 25 * time.Millisecond
	commitInterval = 100 * time.Millisecond
	maxUnanswered  = 100 // of each producer to each partition
)

// The consumer groups, of two members each. The last is of the first era: ZooKeeper holds its
// members and its offsets.
const franzGroup, gregorGroup, zooKeeperGroup = "franz", "gregor", "zookeeper"

// sender is a producer of either library. It calls done once for each record.
type sender interface {
	send(ctx context.Context, partition int32, value []byte, done func(offset int64, err error))
	close()
}

// load is the clients of a trial: Gregor's own and franz-go, which shares no code with them.
type load struct {
	t       testing.TB
	rig     *rig
	history *history
	admin   *kadm.Client
	groups  []string
	table   *table
	// failures has a channel for each of Gregor's groups. The member that receives from it fails.
	failures map[string]chan struct{}

	flows                      []*flow
	stopSending, stopConsuming context.CancelFunc
	sending, consuming         sync.WaitGroup
}

// flow is one producer's records to one partition.
type flow struct {
	producer       string
	partition      int32
	sent, answered atomic.Int64
}

func startLoad(r *rig) *load {
	l := &load{t: r.t, rig: r, history: newHistory()}
	l.history.mayRepeat = r.takenOver
	l.failures = map[string]chan struct{}{gregorGroup: make(chan struct{}), zooKeeperGroup: make(chan struct{})}
	l.admin = kadm.NewClient(testenv.NewClient(r.t, r.Bootstrap()))
	sendCtx, stopSending := context.WithCancel(r.t.Context())
	consumeCtx, stopConsuming := context.WithCancel(r.t.Context())
	l.stopSending, l.stopConsuming = stopSending, stopConsuming
	r.t.Cleanup(l.stop)

	l.produce(sendCtx, "franz", newFranzSender(r))
	l.produce(sendCtx, "gregor", newGregorSender(r))
	l.table = &table{client: newFranzSender(r).client}
	if !r.acksOne {
		l.sending.Go(func() { l.table.write(sendCtx) })
		l.groups = []string{franzGroup, gregorGroup, zooKeeperGroup}
		for range 2 {
			l.consuming.Go(func() { l.consumeWithFranz(consumeCtx, franzGroup) })
			for group := range l.failures {
				l.consuming.Go(func() {
					for consumeCtx.Err() == nil && !r.t.Failed() {
						l.consumeWithGregor(consumeCtx, group)
					}
				})
			}
		}
	}
	l.awaitProgress()
	l.checkOffsets([partitions]int64{1, 1, 1}) // Every group is at work before the first fault.
	if r.nothingSet {
		ends := l.endOffsets()
		l.history.latestStarts = ends[:]
	}
	return l
}

func (l *load) stop() {
	l.stopSending()
	l.stopConsuming()
	l.sending.Wait()
	l.consuming.Wait()
}

func (l *load) produce(ctx context.Context, name string, producer sender) {
	l.t.Cleanup(producer.close)
	var flows []*flow
	for partition := range int32(partitions) {
		flows = append(flows, &flow{producer: name, partition: partition})
	}
	l.flows = append(l.flows, flows...)
	l.sending.Go(func() {
		for pace := time.Tick(sendInterval); ctx.Err() == nil; <-pace {
			for _, f := range flows {
				if f.sent.Load()-f.answered.Load() < maxUnanswered {
					l.send(producer, f)
				}
			}
		}
	})
}

func (l *load) send(producer sender, f *flow) {
	value := stamp{f.producer, int(f.sent.Add(1))}
	producer.send(l.t.Context(), f.partition, []byte(value.String()), func(offset int64, err error) {
		l.history.sent(sighting{f.partition, offset, value}, err)
		f.answered.Add(1)
	})
}

// awaitAcknowledgements waits until each producer has an answer for a record to a partition
// that it has not sent yet.
func (l *load) awaitAcknowledgements(partition int32) {
	l.t.Helper()
	l.awaitFlows(1, func(f *flow) bool { return f.partition == partition })
}

func (l *load) awaitProgress() {
	l.t.Helper()
	l.awaitFlows(1, func(*flow) bool { return true })
}

func (l *load) awaitFlows(beyondSent int64, chosen func(*flow) bool) {
	l.t.Helper()
	testenv.Eventually(l.t, "acknowledgements", l.progress(beyondSent, chosen))
}

// progress returns a check that passes once the chosen flows have been answered beyond what they have sent by now.
func (l *load) progress(beyondSent int64, chosen func(*flow) bool) func() error {
	targets := map[*flow]int64{}
	for _, f := range l.flows {
		if chosen(f) {
			targets[f] = f.sent.Load() + beyondSent
		}
	}
	return func() error {
		for f, target := range targets {
			if answered := f.answered.Load(); answered < target {
				return fmt.Errorf("%s has %d of %d for partition %d", f.producer, answered, target, f.partition)
			}
		}
		return nil
	}
}

// checkOffsets reads each group's committed offsets into the history, once they reach these.
func (l *load) checkOffsets(atLeast [partitions]int64) {
	l.t.Helper()
	for _, group := range l.groups {
		l.rig.withZooKeeper("the offsets of group "+group, func(ctx context.Context, zk *zkmeta.Conn) error {
			askedAt := l.history.now()
			offsets, err := l.committedOffsets(ctx, zk, group)
			if err != nil {
				return err
			}
			for partition, offset := range offsets {
				l.history.fetchedOffset(groupPartition{group, int32(partition)}, offset, askedAt)
				if offset < atLeast[partition] {
					return fmt.Errorf("it is at %d of %d in partition %d", offset, atLeast[partition], partition)
				}
			}
			return nil
		})
	}
}

// committedOffsets gives 0 where there is none.
func (l *load) committedOffsets(ctx context.Context, zk *zkmeta.Conn, group string) (offsets [partitions]int64, err error) {
	if group == zooKeeperGroup {
		// A voter answers reads from its own copy, which may lag. A check goes through the leader, and brings it up to date.
		if err := zk.Multi(ctx, zkmeta.CheckOp("/consumers", zkmeta.AnyVersion)); err != nil {
			return offsets, err
		}
		stored, err := zk.GroupOffsets(ctx, group)
		for _, offset := range stored {
			offsets[offset.Partition] = offset.Offset
		}
		return offsets, err
	}
	fetched, err := l.admin.FetchOffsets(ctx, group)
	if err != nil {
		return offsets, err
	}
	fetched.Each(func(offset kadm.OffsetResponse) { offsets[offset.Partition] = max(0, offset.At) })
	return offsets, fetched.Error()
}

// finish stops sending, lets the groups catch up, and returns the logs.
func (l *load) finish() [][]stamp {
	l.t.Helper()
	l.stopSending()
	l.sending.Wait()
	l.awaitFlows(0, func(*flow) bool { return true })
	l.rig.awaitFullISRs()
	ends := l.endOffsets()
	l.checkOffsets(ends)
	l.stop()
	return l.readLogs(ends)
}

func (l *load) endOffsets() (ends [partitions]int64) {
	testenv.Eventually(l.t, "the end offsets", func() error {
		listed, err := l.admin.ListEndOffsets(l.t.Context(), topic)
		if err != nil {
			return err
		}
		listed.Each(func(end kadm.ListedOffset) { ends[end.Partition] = end.Offset })
		return listed.Error()
	})
	return ends
}

func (l *load) readLogs(ends [partitions]int64) [][]stamp {
	l.t.Helper()
	reader, ctx := testenv.NewClient(l.t, l.rig.Bootstrap(), kgo.ConsumeTopics(topic)), testenv.Context(l.t)
	logs := make([][]stamp, partitions)
	for partition := range logs {
		for int64(len(logs[partition])) < ends[partition] {
			fetches := reader.PollFetches(ctx)
			testenv.Must(l.t, fetches.Err())
			for _, record := range fetches.Records() {
				if next := int64(len(logs[record.Partition])); record.Offset != next {
					l.t.Fatalf("partition %d has offset %d where %d should be", record.Partition, record.Offset, next)
				}
				logs[record.Partition] = append(logs[record.Partition], parseStamp(record.Value))
			}
		}
	}
	return logs
}

// commit runs one attempt to commit offsets, and enters it in the history.
func (l *load) commit(group string, offsets map[int32]int64, attempt func() (succeeded bool)) {
	var onSuccess []func()
	for partition, offset := range offsets {
		onSuccess = append(onSuccess, l.history.committing(groupPartition{group, partition}, offset))
	}
	if attempt() {
		for _, succeeded := range onSuccess {
			succeeded()
		}
	}
}
