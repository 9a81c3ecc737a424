package producer

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/kafka"
)

// beginTransaction finds the outbox empty.
func (o *outbox) beginTransaction() {
	o.transactions++
	o.abandoned = nil
}

// awaitsCoordinator reports whether a partition has yet to be added to the transaction.
func (o *outbox) awaitsCoordinator(q *queue) bool { return q.transaction != o.transactions }

// outsideTransaction lists the queues whose batches await the coordinator.
func (o *outbox) outsideTransaction() (queues []*queue, partitions []kafka.TopicPartition) {
	for _, q := range o.busy {
		if len(q.batches) > 0 && o.awaitsCoordinator(q) {
			queues, partitions = append(queues, q), append(partitions, q.TopicPartition)
		}
	}
	slices.SortFunc(partitions, kafka.TopicPartition.Compare)
	return queues, partitions
}

// include lets a partition be written to. Its sequence numbers go on across the transactions of an epoch.
func (o *outbox) include(q *queue, producerID int64, epoch int16) {
	q.transaction, q.obstacle = o.transactions, nil
	if !q.next.set || q.next.producerID != producerID || q.next.epoch != epoch {
		q.next, q.pipelined = stamp{set: true, producerID: producerID, epoch: epoch}, false
	}
}

// abandon fails every batch: at once, or else when it comes off the wire undelivered.
func (o *outbox) abandon(err error) {
	o.abandoned = err
	for _, q := range o.busy {
		o.popFinished(q)
	}
}

// settleInTransaction stands in for queue.startOver, since only the coordinator can give a new epoch.
func (o *outbox) settleInTransaction(q *queue) {
	if o.abandoned != nil {
		for _, b := range q.batches {
			if b.state != finished && !b.onWire {
				q.fail(b, o.abandoned)
			}
		}
		return
	}
	first := q.candidate()
	if first == nil || first.state != disputed {
		return
	}
	// The broker has none of these. If each try was answered, no copy is on its way, and their numbers are free again.
	refused := slices.DeleteFunc(slices.Clone(q.window()), func(b *batch) bool { return b.state != disputed })
	reusable := first.oversized && !slices.ContainsFunc(refused, func(b *batch) bool { return b.failures > 0 })
	if reusable {
		q.next = first.stamp
	}
	for _, b := range refused {
		if reusable {
			q.split(b)
		} else {
			q.fail(b, kerr.OutOfOrderSequenceNumber)
		}
	}
}
