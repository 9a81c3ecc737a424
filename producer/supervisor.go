package producer

import (
	"fmt"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/gregor/gregor/internal/base/wait"
)

// supervise follows the routes, and times batches out.
func (p *Producer) supervise() {
	const longestTick = 250 * time.Millisecond
	ticker := time.NewTicker(max(time.Millisecond, min(longestTick, p.config.DeliveryTimeout/10)))
	defer ticker.Stop()
	warnings := rate.Sometimes{Interval: 30 * time.Second}
	changed := p.followRoutes()
	for {
		select {
		case <-p.running.Done():
			return
		case <-changed:
			changed = p.followRoutes()
		case now := <-ticker.C:
			if err := p.expire(now); err != nil {
				warnings.Do(func() { p.log.WithError(err).Warn("Records are held up; still trying") })
			}
		}
	}
}

// expire times batches out, and returns what is holding up a partition, if that is known.
func (p *Producer) expire(now time.Time) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	stuck := p.outbox.expire(now)
	if len(p.outbox.finished) > 0 {
		p.wakeCallbacks()
		p.wakeAll()
	}
	if stuck == nil {
		return nil
	}
	p.cluster.Invalidate() // A frozen leader sends no error that would.
	switch {
	case stuck.obstacle != nil:
		return fmt.Errorf("%s: %w", stuck.TopicPartition, stuck.obstacle)
	case now.Sub(stuck.movedAt)-p.outbox.linger > p.config.connection.Overdue():
		return fmt.Errorf("%s: broker %d is not answering", stuck.TopicPartition, stuck.leader)
	}
	return nil
}

// followRoutes keeps one sender to each live broker and a leader on each queue. The channel closes when that is due again.
func (p *Producer) followRoutes() <-chan struct{} {
	p.mu.Lock()
	defer p.mu.Unlock()
	changed := p.cluster.Changed()
	if p.running.Err() != nil {
		return changed
	}
	brokers := p.cluster.Brokers()
	for id, l := range p.senders {
		if !slices.Contains(brokers, l.broker) {
			l.stop() // Frees the batches that a frozen broker would hold until the request timeout.
			delete(p.senders, id)
		}
	}
	for _, broker := range brokers {
		if p.senders[broker.ID] == nil {
			p.senders[broker.ID] = p.startSender(broker)
		}
	}
	for _, known := range p.topics.Range {
		p.routeTopic(known.(*topic))
	}
	p.wakeAll()
	return changed
}

// wakeSender and wakeAll are called under the lock.
func (p *Producer) wakeSender(broker int32) {
	if l := p.senders[broker]; l != nil {
		wait.Wake(l.wake)
	}
}

func (p *Producer) wakeAll() {
	for _, l := range p.senders {
		wait.Wake(l.wake)
	}
}
