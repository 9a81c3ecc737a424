package producer

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync/atomic"

	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/kafka"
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
		if err := p.block(ctx, p.config.lookupLimit(), p.cluster.Refresh); err != nil {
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
	err := p.block(ctx, p.config.lookupLimit(), func(ctx context.Context) error {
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
