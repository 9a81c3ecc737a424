package replica

import (
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/zkmeta"
)

// fetcherPool keeps up to num.replica.fetchers fetchers running for each leader that this broker follows.
// Changes gather until commit, so that a request about a thousand partitions interrupts a fetcher once.
type fetcherPool struct {
	manager  *Manager
	leaderOf map[kafka.TopicPartition]int32
	// addrs has the leaders that the controller has named.
	addrs   map[int32]string
	sources map[source]*followed
}

// source is one of the fetchers of a leader.
type source struct{ leader, fetcher int32 }

// followed is what this broker copies from a source.
type followed struct {
	partitions map[kafka.TopicPartition]struct{}
	fetcher    *fetcher

	changed []kafka.TopicPartition
	hurry   bool
}

func newFetcherPool(m *Manager) fetcherPool {
	return fetcherPool{manager: m, leaderOf: map[kafka.TopicPartition]int32{}, addrs: map[int32]string{}, sources: map[source]*followed{}}
}

// sourceOf never changes for a leader, so no two fetchers have a partition at once.
func (p *fetcherPool) sourceOf(tp kafka.TopicPartition, leader int32) source {
	count := p.manager.config.Fetchers
	return source{leader, (kafka.PartitionByHashCode(tp.Topic, count) + tp.Partition%count) % count}
}

// follow notes a partition's new term under a leader, or under zkmeta.NoLeader.
func (p *fetcherPool) follow(tp kafka.TopicPartition, leader int32) {
	if former, follows := p.leaderOf[tp]; follows {
		f := p.sources[p.sourceOf(tp, former)]
		delete(f.partitions, tp)
		delete(p.leaderOf, tp)
		f.changed = append(f.changed, tp)
	}
	if leader == zkmeta.NoLeader {
		return
	}
	from := p.sourceOf(tp, leader)
	f := p.sources[from]
	if f == nil {
		f = &followed{partitions: map[kafka.TopicPartition]struct{}{}}
		p.sources[from] = f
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
		listener, err := broker.Listener("") // The controller sends only the one for brokers.
		if err != nil {
			p.manager.parts.Log.WithError(err).Errorf("Cannot follow broker %d; check inter.broker.listener.name", broker.ID)
			continue
		}
		p.addrs[broker.ID] = listener.Addr()
	}
}

// commit starts, stops and tells fetchers.
func (p *fetcherPool) commit() {
	for from, f := range p.sources {
		addr := p.addrs[from.leader]
		if f.fetcher != nil && (len(f.partitions) == 0 || f.fetcher.addr != addr) {
			f.fetcher.stop()
			f.fetcher = nil
		}
		switch {
		case len(f.partitions) == 0:
			delete(p.sources, from)
		case f.fetcher != nil:
			f.fetcher.touch(f.changed, f.hurry)
		case addr != "":
			f.fetcher = p.manager.startFetcher(from.leader, addr, f.partitions)
		}
		f.changed, f.hurry = nil, false
	}
}
