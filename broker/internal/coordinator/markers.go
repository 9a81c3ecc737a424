package coordinator

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"golang.org/x/time/rate"

	"github.com/gregor/gregor/broker/internal/metadata"
	"github.com/gregor/gregor/broker/internal/replica"
	"github.com/gregor/gregor/internal/base/wait"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/record"
	"github.com/gregor/gregor/internal/kafka/txnlog"
	"github.com/gregor/gregor/zkmeta"
)

// Markers asks one broker to end one transaction in some partitions.
type Markers struct {
	record.Marker
	// Serial is 0 unless it comes from a coordinator of ours. A leader writes each serial once, so that a
	// late copy cannot end the producer's next transaction.
	Serial     int64
	Partitions []kafka.TopicPartition
	// LeaderEpochs goes with a serial, and has an epoch for each partition: the next leader knows no serials.
	LeaderEpochs []int32
}

func (m Markers) partitions() []kafka.TopicPartition { return m.Partitions }

// marking writes markers: to this broker's logs, and through the leaders of all others.
type marking struct {
	deps    TransactionDeps
	courier *courier[Markers]
	serial  atomic.Int64
	// complaints thins out the log, since every open transaction may wait for the same partition.
	complaints rate.Sometimes
}

func newMarking(deps TransactionDeps) *marking {
	return &marking{deps: deps, courier: newCourier(deps, sendMarkers), complaints: rate.Sometimes{Interval: 30 * time.Second}}
}

// WriteMarkers appends to partitions that this broker leads, and then waits for their replicas.
func (m *marking) WriteMarkers(ctx context.Context, all []Markers) []Outcomes {
	type pending struct {
		outcomes  Outcomes
		partition kafka.TopicPartition
		appended
	}
	var unreplicated []pending
	outcomes := make([]Outcomes, len(all))
	for i, markers := range all {
		outcomes[i] = make(Outcomes, len(markers.Partitions))
		for at, tp := range markers.Partitions {
			written, err := m.append(markers, at)
			outcomes[i][tp] = err
			if err == nil {
				unreplicated = append(unreplicated, pending{outcomes[i], tp, written})
			}
		}
	}
	ctx, cancel := context.WithTimeout(ctx, replicationPatience)
	defer cancel()
	for _, p := range unreplicated {
		p.outcomes[p.partition] = p.wait(ctx)
	}
	return outcomes
}

func (m *marking) append(markers Markers, at int) (appended, error) {
	tp, options := markers.Partitions[at], replica.AppendOptions{AcksAll: true}
	if markers.Serial != 0 {
		options.Fenced, options.LeaderEpoch = true, markers.LeaderEpochs[at]
	}
	if tp.Topic == kafka.OffsetsTopic {
		return m.deps.Groups.appendMarker(tp.Partition, markers.Marker, markers.Serial, options)
	}
	return asAppended(m.deps.Replicas.AppendMarker(tp, markers.Marker, markers.Serial, options))
}

// markAll is a markFunc. It tries until each partition has its marker on every in-sync replica, or is gone.
func (m *marking) markAll(ctx context.Context, prepared txnlog.Transaction, coordinatorEpoch func() int32) error {
	const complainAfter = 10 * time.Second
	markers := Markers{Marker: markerOf(prepared), Serial: m.serial.Add(1)}
	began, backoff := time.Now(), wait.Backoff{First: 5 * time.Millisecond, Longest: 250 * time.Millisecond}
	for try, left := 1, prepared.Partitions; ; try++ {
		markers.CoordinatorEpoch = coordinatorEpoch()
		failures := m.markOnce(ctx, markers, left)
		maps.DeleteFunc(failures, func(_ kafka.TopicPartition, err error) bool { return needsNoMarker(err) })
		if left = kafka.Sorted(failures); len(left) == 0 {
			return nil
		}
		if !wait.Sleep(ctx, backoff.After(try)) {
			return ctx.Err()
		}
		if time.Since(began) > complainAfter {
			m.complaints.Do(func() {
				m.deps.Log.WithField("partition", left[0].String()).WithError(failures[left[0]]).
					Warnf("cannot end a transaction of producer %d; trying again", markers.ProducerID)
			})
		}
	}
}

func markerOf(prepared txnlog.Transaction) record.Marker {
	return record.Marker{ProducerID: prepared.Producer.ID, ProducerEpoch: prepared.Producer.Epoch, Commit: prepared.State == txnlog.PrepareCommit}
}

var errDeleted = errors.New("the partition has been deleted")

// needsNoMarker reports whether a partition is done with. One that knows a later epoch of the
// producer, or whose format has no transactions, has nothing of this transaction open.
func needsNoMarker(outcome error) bool {
	return outcome == nil || errors.Is(outcome, errDeleted) ||
		errors.Is(outcome, kerr.InvalidProducerEpoch) || errors.Is(outcome, kerr.UnsupportedForMessageFormat)
}

// markOnce asks each partition's leader, all at the same time.
func (m *marking) markOnce(ctx context.Context, markers Markers, partitions []kafka.TopicPartition) Outcomes {
	view, shares := m.deps.Metadata.View(), map[int32]Markers{}
	var unknown []kafka.TopicPartition
	for _, tp := range partitions {
		state, known := view.Partition(tp)
		if !known {
			unknown = append(unknown, tp)
			continue
		}
		share, begun := shares[state.Leader]
		if !begun {
			share = markers
		}
		share.Partitions, share.LeaderEpochs = append(share.Partitions, tp), append(share.LeaderEpochs, state.LeaderEpoch)
		shares[state.Leader] = share
	}
	var asking sync.WaitGroup
	answers := make([]Outcomes, len(shares))
	for i, leader := range slices.Collect(maps.Keys(shares)) {
		asking.Go(func() { answers[i] = m.askLeader(ctx, leader, shares[leader]) })
	}
	outcomes := m.lookUp(ctx, unknown)
	asking.Wait()
	for _, answer := range answers {
		maps.Copy(outcomes, answer)
	}
	return outcomes
}

func (m *marking) askLeader(ctx context.Context, leader int32, markers Markers) Outcomes {
	switch leader {
	case metadata.NoBroker:
		return sameOutcome(markers.Partitions, kerr.LeaderNotAvailable)
	case m.deps.BrokerID:
		return m.WriteMarkers(ctx, []Markers{markers})[0]
	}
	return m.courier.ask(ctx, leader, markers)
}

// lookUp asks ZooKeeper about partitions that this broker does not know, since its metadata may just be incomplete.
func (m *marking) lookUp(ctx context.Context, unknown []kafka.TopicPartition) Outcomes {
	outcomes := Outcomes{}
	for topic, partitions := range kafka.ByTopic(unknown) {
		count, err := m.countInZooKeeper(ctx, topic)
		for _, tp := range kafka.AppendPartitions(nil, topic, partitions) {
			switch {
			case err != nil:
				outcomes[tp] = fmt.Errorf("cannot tell whether the topic was deleted: %w", err)
			case int(tp.Partition) >= count:
				outcomes[tp] = errDeleted
			default:
				outcomes[tp] = kerr.UnknownTopicOrPartition
			}
		}
	}
	return outcomes
}

// countInZooKeeper gives a topic's number of partitions, or 0 if there is no such topic.
func (m *marking) countInZooKeeper(ctx context.Context, name string) (int, error) {
	ctx, cancel := context.WithTimeout(ctx, zooKeeperPatience)
	defer cancel()
	conn, err := m.deps.ZooKeeper(ctx)
	if err == nil {
		err = conn.Sync(ctx)
	}
	if err != nil {
		return 0, err
	}
	topic, err := conn.Topic(ctx, name)
	if errors.Is(err, zkmeta.ErrNoNode) {
		return 0, nil
	}
	return len(topic.Replicas), err
}
