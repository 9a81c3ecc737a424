package producer

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/base/errs"
	"github.com/gregor/gregor/internal/base/wait"
	"github.com/gregor/gregor/internal/client/route"
)

// addPartitions tells the coordinator of each partition before the transaction writes to it.
func (p *Producer) addPartitions() {
	for {
		select {
		case <-p.running.Done():
			return
		case <-p.transaction.newPartition:
		}
		if err := p.withCoordinator(p.running, p.addPendingPartitions); err != nil {
			p.log.WithError(err).Debug("Partitions were not added to the transaction")
			wait.Sleep(p.running, p.outbox.backoff)
			wait.Wake(p.transaction.newPartition)
		}
	}
}

// addPendingPartitions returns the errors that call for another try. The batches hear of the others.
func (p *Producer) addPendingPartitions(c *coordinator) error {
	p.mu.Lock()
	queues, partitions := p.outbox.outsideTransaction()
	p.mu.Unlock()
	if len(queues) == 0 {
		return nil
	}
	err := c.addPartitions(p.running, partitions)
	again := route.Retriable(err) || errs.IsAny(err, kerr.ConcurrentTransactions, context.DeadlineExceeded)
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, q := range queues {
		switch {
		case err == nil:
			p.outbox.include(q, c.self.ProducerID, c.self.Epoch)
			p.wakeSender(q.leader)
		case again:
			q.obstacle = err
		default:
			p.outbox.failQueue(q, err)
		}
	}
	p.wakeCallbacks()
	if again {
		return err
	}
	return nil
}
