package producer

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/route"
)

// topic is where one topic's records are queued. Producer.mu guards all but count.
type topic struct {
	name string
	// count is the number of partitions, or 0 while the topic is gone.
	count atomic.Int32
	// queues only grows, so that a partition once chosen always has one.
	queues []*queue
	// candidates are the partitions with a leader, or all if none has one. It is never empty.
	candidates []int32
	spreader   spreader
}

// setRoutes takes the topic's partitions, or the reason why it has none.
func (t *topic) setRoutes(partitions []route.Partition, missing error) {
	for id := len(t.queues); id < len(partitions); id++ {
		t.queues = append(t.queues, &queue{TopicPartition: kafka.TopicPartition{Topic: t.name, Partition: int32(id)}, leader: route.NoBroker})
	}
	var all, led []int32
	for id, q := range t.queues {
		if id >= len(partitions) {
			q.setLeader(route.NoBroker)
			q.obstacle = missing
			continue
		}
		q.setLeader(partitions[id].Leader)
		if all = append(all, q.Partition); q.leader != route.NoBroker {
			led = append(led, q.Partition)
		}
	}
	if len(led) > 0 {
		t.candidates = led
	} else if len(all) > 0 {
		t.candidates = all
	}
	t.count.Store(int32(len(partitions)))
}

// place finds a record's topic and its partition, which may be AnyPartition.
func (p *Producer) place(ctx context.Context, record *Record) (*topic, int32, error) {
	to, count := p.knownTopic(record.Topic)
	for count == 0 {
		if err := p.learnTopic(ctx, record.Topic); err != nil {
			return nil, 0, err
		}
		to, count = p.knownTopic(record.Topic)
	}
	if record.Partition == nil {
		partition := p.config.Partitioner(*record, count)
		if partition < AnyPartition || partition >= count {
			return nil, 0, fmt.Errorf("the partitioner chose partition %d, but topic %s has %d", partition, record.Topic, count)
		}
		return to, partition, nil
	}
	partition := *record.Partition
	if partition >= count { // It may have been added a moment ago.
		if err := p.block(ctx, p.config.MaxBlock, p.cluster.Refresh); err != nil {
			return nil, 0, err
		}
		p.followRoutes()
		count = to.count.Load()
	}
	if partition < 0 || partition >= count {
		return nil, 0, fmt.Errorf("topic %s has no partition %d: it has %d", record.Topic, partition, count)
	}
	return to, partition, nil
}

func (p *Producer) knownTopic(name string) (*topic, int32) {
	if known, found := p.topics.Load(name); found {
		return known.(*topic), known.(*topic).count.Load()
	}
	return nil, 0
}

// learnTopic waits until the topic exists, and starts to follow it.
func (p *Producer) learnTopic(ctx context.Context, name string) error {
	// max.block.ms=0 asks that a full buffer never block, but a first lookup cannot be instant.
	limit := max(p.config.MaxBlock, time.Second)
	err := p.block(ctx, limit, func(ctx context.Context) error {
		return p.cluster.Retry(ctx, func() error {
			_, err := p.cluster.AutoCreate(ctx, name)
			return err
		})
	})
	if err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return ErrClosed
	}
	random := rand.New(rand.NewPCG(rand.Uint64(), rand.Uint64()))
	known, _ := p.topics.LoadOrStore(name, &topic{name: name, spreader: newSpreader(p.config.Keyless, p.outbox.batchSize, random)})
	p.routeTopic(known.(*topic))
	p.wakeAll()
	return nil
}

// routeTopic is called under the lock. The cluster tracks the topic already, so this does not block.
func (p *Producer) routeTopic(t *topic) {
	t.setRoutes(p.cluster.Partitions(p.running, t.name))
}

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
				warnings.Do(func() { p.cluster.Log().WithError(err).Warn("records are held up; still trying") })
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

// followRoutes keeps one link to each live broker and a leader on each queue. The channel closes when that is due again.
func (p *Producer) followRoutes() <-chan struct{} {
	p.mu.Lock()
	defer p.mu.Unlock()
	changed := p.cluster.Changed()
	if p.running.Err() != nil {
		return changed
	}
	brokers := p.cluster.Brokers()
	for id, l := range p.links {
		if !slices.Contains(brokers, l.broker) {
			l.stop() // Frees the batches that a frozen broker would hold until the request timeout.
			delete(p.links, id)
		}
	}
	for _, broker := range brokers {
		if p.links[broker.ID] == nil {
			p.links[broker.ID] = p.startLink(broker)
		}
	}
	for _, known := range p.topics.Range {
		p.routeTopic(known.(*topic))
	}
	p.wakeAll()
	return changed
}

// wakeLink and wakeAll are called under the lock.
func (p *Producer) wakeLink(broker int32) {
	if l := p.links[broker]; l != nil {
		signal(l.wake)
	}
}

func (p *Producer) wakeAll() {
	for _, l := range p.links {
		signal(l.wake)
	}
}
