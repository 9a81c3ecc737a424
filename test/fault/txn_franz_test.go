//go:build interop

package fault

import (
	"context"
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gregor/gregor/test/testenv"
)

func (w *worker) franzOptions() []kgo.Opt {
	return append(testenv.ImpatientClient(w.rig.relayedBootstrap()...),
		kgo.ClientID(w.id), kgo.TransactionalID(w.id), kgo.TransactionTimeout(transactionTimeout),
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0), kgo.UnknownTopicRetries(-1),
	)
}

// franzWriter is the half that franz-go's two processors share.
type franzWriter struct{ client *kgo.Client }

// fence ends what the id's last holder left open, before any offset is read.
func (f franzWriter) fence(ctx context.Context) error {
	_, _, err := f.client.ProducerID(ctx)
	if err != nil {
		f.close()
	}
	return err
}

// transactOn ends the transaction with end, which may abort though it was asked to commit.
func (f franzWriter) transactOn(input []position, process func([]position) error, end func(kgo.TransactionEndTry) (bool, error)) (outcome, error) {
	if len(input) == 0 {
		return uncommitted, nil
	}
	if err := f.client.BeginTransaction(); err != nil {
		return uncommitted, err
	}
	err := process(input)
	if err != nil && !errors.Is(err, errAbort) {
		return uncommitted, err
	}
	switch didCommit, err := end(err == nil); {
	case err != nil:
		return inDoubt, err
	case didCommit:
		return committed, nil
	}
	return uncommitted, nil
}

func (f franzWriter) write(ctx context.Context, messages []message) error {
	var records []*kgo.Record
	for _, m := range messages {
		records = append(records, &kgo.Record{Topic: m.topic, Partition: m.partition, Key: m.key, Value: m.value})
	}
	return f.client.ProduceSync(ctx, records...).FirstErr()
}

func (f franzWriter) close() { f.client.Close() }

// buffered leaves out errors, which are expected under faults. The history shows whether any record suffered.
func buffered(client *kgo.Client) []*kgo.Record {
	return client.PollFetches(nil).Records() //nolint:staticcheck // A nil context asks for what is buffered.
}

func positionsOf(records []*kgo.Record) (positions []position) {
	for _, record := range records {
		positions = append(positions, position{record.Partition, record.Offset})
	}
	return positions
}

// franzMember is one of a group that shares the input, as in KIP-447. It is static, so that a successor need not wait.
type franzMember struct {
	franzWriter
	session *kgo.GroupTransactSession
}

func openFranzMember(ctx context.Context, w *worker) (processor, error) {
	session, err := kgo.NewGroupTransactSession(append(w.franzOptions(),
		kgo.ConsumerGroup(w.application), kgo.InstanceID(w.id), kgo.ConsumeTopics(topic), kgo.Balancers(kgo.RangeBalancer()),
		kgo.SessionTimeout(memberSession), kgo.RebalanceTimeout(memberSession), kgo.HeartbeatInterval(memberHeartbeat),
	)...)
	if err != nil {
		return nil, err
	}
	m := franzMember{franzWriter{session.Client()}, session}
	return m, m.fence(ctx)
}

func (m franzMember) transact(ctx context.Context, process func([]position) error) (outcome, error) {
	fetches := m.session.PollFetches(nil) //nolint:staticcheck // A nil context asks for what is buffered.
	for _, failed := range fetches.Errors() {
		if _, lostGroup := errors.AsType[*kgo.ErrGroupSession](failed.Err); lostGroup {
			return uncommitted, failed.Err
		}
	}
	return m.transactOn(positionsOf(fetches.Records()), process, func(try kgo.TransactionEndTry) (bool, error) { return m.session.End(ctx, try) })
}

// sendOffsets is part of the session's End.
func (franzMember) sendOffsets(context.Context) error { return nil }

// franzLoner reads all the input and joins no group, so only the producer's epoch fences its zombies.
// It asks for the group's offsets before each transaction, and believes them.
type franzLoner struct {
	franzWriter
	group string
	// from are the offsets that it was last told, and held the input from there on.
	from map[int32]int64
	held []position
}

func openFranzLoner(ctx context.Context, w *worker) (processor, error) {
	client, err := kgo.NewClient(w.franzOptions()...)
	if err != nil {
		return nil, err
	}
	l := &franzLoner{franzWriter: franzWriter{client}, group: w.application, from: map[int32]int64{}}
	return l, l.fence(ctx)
}

func (l *franzLoner) poll(ctx context.Context) ([]position, error) {
	offsets, err := kadm.NewClient(l.client).FetchOffsets(kadm.RequireStable(ctx), l.group)
	if err != nil || offsets.Error() != nil {
		return nil, ctx.Err()
	}
	for partition := range int32(partitions) {
		offset := max(0, offsets[topic][partition].At)
		before, isReading := l.from[partition]
		if offset < before {
			return nil, errWentBack // Its successor processes the input again, for the checker to find.
		}
		if !isReading {
			l.client.AddConsumePartitions(map[string]map[int32]kgo.Offset{topic: {partition: kgo.NewOffset().At(offset)}})
		}
		l.from[partition] = offset
	}
	l.held = append(l.held, positionsOf(buffered(l.client))...)
	l.held = slices.DeleteFunc(l.held, func(at position) bool { return at.offset < l.from[at.partition] })
	return l.held, nil
}

// offsetsAfter are those to commit for some input.
func offsetsAfter(input []position) map[int32]int64 {
	offsets := map[int32]int64{}
	for _, at := range input {
		offsets[at.partition] = at.offset + 1
	}
	return offsets
}

func (l *franzLoner) sendOffsets(ctx context.Context) error {
	return testenv.SendOffsets(ctx, l.client, l.group, topic, offsetsAfter(l.held))
}

func (l *franzLoner) transact(ctx context.Context, process func([]position) error) (outcome, error) {
	input, err := l.poll(ctx)
	if err != nil {
		return uncommitted, err
	}
	return l.transactOn(input, process, func(try kgo.TransactionEndTry) (bool, error) { return bool(try), l.client.EndTransaction(ctx, try) })
}

// carelessLoner commits its offsets outside the transaction.
type carelessLoner struct{ *franzLoner }

func openCarelessLoner(ctx context.Context, w *worker) (processor, error) {
	p, err := openFranzLoner(ctx, w)
	if err != nil {
		return nil, err
	}
	return carelessLoner{p.(*franzLoner)}, nil
}

func (l carelessLoner) sendOffsets(ctx context.Context) error {
	var offsets kadm.Offsets
	for partition, offset := range offsetsAfter(l.held) {
		offsets.AddOffset(topic, partition, offset, -1)
	}
	return kadm.NewClient(l.client).CommitAllOffsets(ctx, l.group, offsets)
}
