package replica

import (
	"slices"
	"time"

	"github.com/gregor/gregor/broker/internal/replica/role"
)

// syncState says what a leader is doing about records that must be synced.
type syncState int8

const (
	syncIdle syncState = iota
	syncRunning
	// syncFailed lasts for one update, so that a failure does not start the next try.
	syncFailed
)

// syncer holds the appends that wait for the leader's own disk. One sync serves all that came before it began.
type syncer struct {
	state   syncState
	waiting []ack
}

// takeSettled removes the appends that are synced, or can no longer be acknowledged.
func (s *syncer) takeSettled(replica *role.Replica) (taken []ack) {
	s.waiting = slices.DeleteFunc(s.waiting, func(a ack) (settled bool) {
		if settled, a.err = replica.AcknowledgeAlone(a.leaderEpoch, a.nextOffset); settled {
			taken = append(taken, a)
		}
		return settled
	})
	return taken
}

// takeAll removes every append, with an error for its answer.
func (s *syncer) takeAll(err error) (taken []ack) {
	taken, s.waiting = s.waiting, nil
	for i := range taken {
		taken[i].err = err
	}
	return taken
}

// syncIfDue is part of every update: an append, a new setting and a new role can each make a sync due.
func (p *partition) syncIfDue() {
	switch {
	case p.syncer.state == syncFailed:
		p.syncer.state = syncIdle
	case p.syncer.state == syncIdle && p.role.Leads() && p.log.SyncDue():
		p.syncer.state = syncRunning
		p.manager.running.Go(p.syncAsLeader)
	}
	p.role.Synced() // The log also syncs by itself, and tells no one.
}

func (p *partition) syncAsLeader() {
	err := p.log.Sync()
	var failed []ack
	p.update(func() {
		p.syncer.state = syncIdle
		if err != nil {
			p.syncer.state, failed = syncFailed, p.syncer.takeAll(err)
		}
	})
	answer(failed)
}

func (p *partition) syncAsFollower(now time.Time) {
	if err := p.log.Sync(); err != nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.backOff(err, now)
	}
}

// NotifySynced is Notify for acks=1: the leader has the records as durably as their topic asks.
// As in Kafka, a request's timeout does not cut short the wait for the leader's disk.
func (a Appended) NotifySynced(done func(error)) {
	p := a.partition
	p.update(func() {
		p.syncer.waiting = append(p.syncer.waiting, ack{leaderEpoch: a.leaderEpoch, nextOffset: a.NextOffset, done: done})
	})
}

// afterSync goes on to the next wait once the leader has synced.
func (a Appended) afterSync(failed func(error), next func(synced Appended)) {
	a.Unsynced = false
	a.NotifySynced(func(err error) {
		if err != nil {
			failed(err)
		} else {
			next(a)
		}
	})
}
