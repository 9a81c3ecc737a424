package replica

import (
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/zkmeta"
)

// fetcherPool keeps one fetcher running for each leader that this broker follows. Changes
// gather until commit, so that a request about a thousand partitions interrupts a fetcher once.
type fetcherPool struct {
	manager  *Manager
	leaderOf map[kafka.TopicPartition]int32
	leaders  map[int32]*followed
}

// followed is a leader, and what this broker copies from it.
type followed struct {
	addr       string // "" until the controller has named it
	partitions map[kafka.TopicPartition]struct{}
	fetcher    *fetcher

	changed []kafka.TopicPartition
	hurry   bool
}

func newFetcherPool(m *Manager) fetcherPool {
	return fetcherPool{manager: m, leaderOf: map[kafka.TopicPartition]int32{}, leaders: map[int32]*followed{}}
}

// follow notes a partition's new term under a leader, or under zkmeta.NoLeader.
func (p *fetcherPool) follow(tp kafka.TopicPartition, leader int32) {
	if former, follows := p.leaderOf[tp]; follows {
		f := p.leaders[former]
		delete(f.partitions, tp)
		delete(p.leaderOf, tp)
		f.changed = append(f.changed, tp)
	}
	if leader == zkmeta.NoLeader {
		return
	}
	f := p.leaders[leader]
	if f == nil {
		f = &followed{partitions: map[kafka.TopicPartition]struct{}{}}
		p.leaders[leader] = f
	}
	p.leaderOf[tp], f.partitions[tp] = leader, struct{}{}
	f.changed, f.hurry = append(f.changed, tp), true
}

// refresh notes that a partition may have become able, or unable, to fetch.
func (p *fetcherPool) refresh(tp kafka.TopicPartition) {
	if leader, follows := p.leaderOf[tp]; follows {
		p.follow(tp, leader)
	}
}

// locate takes the leaders' addresses from a list of live brokers.
func (p *fetcherPool) locate(brokers []zkmeta.Broker) {
	for _, broker := range brokers {
		f := p.leaders[broker.ID]
		if f == nil {
			continue
		}
		listener, err := broker.Listener("") // The controller sends only the one for brokers.
		if err != nil {
			p.manager.parts.Log.WithError(err).Errorf("Cannot follow broker %d; check inter.broker.listener.name", broker.ID)
			continue
		}
		f.addr = listener.Addr()
	}
}

// commit starts, stops and tells fetchers.
func (p *fetcherPool) commit() {
	for leader, f := range p.leaders {
		if f.fetcher != nil && (len(f.partitions) == 0 || f.fetcher.addr != f.addr) {
			f.fetcher.stop()
			f.fetcher = nil
		}
		switch {
		case len(f.partitions) == 0:
			delete(p.leaders, leader)
		case f.fetcher != nil:
			f.fetcher.touch(f.changed, f.hurry)
		case f.addr != "":
			f.fetcher = p.manager.startFetcher(leader, f.addr, f.partitions)
		}
		f.changed, f.hurry = nil, false
	}
}
