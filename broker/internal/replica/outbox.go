package replica

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/gregor/gregor/internal/base/wait"
	"github.com/gregor/gregor/internal/cluster/roles"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/zkmeta"
)

// outbox holds what must be written to ZooKeeper, through any outage.
type outbox struct {
	filled chan struct{}

	mu         sync.Mutex
	isrChanges map[*partition]struct{}
	diskNotice bool
}

func newOutbox() *outbox {
	return &outbox{filled: make(chan struct{}, 1), isrChanges: map[*partition]struct{}{}}
}

func (o *outbox) addISRChange(p *partition) { o.add(func() { o.isrChanges[p] = struct{}{} }) }

func (o *outbox) addDiskNotice() { o.add(func() { o.diskNotice = true }) }

func (o *outbox) add(item func()) {
	o.mu.Lock()
	item()
	o.mu.Unlock()
	wait.Wake(o.filled)
}

func (o *outbox) take() (isrChanges map[*partition]struct{}, diskNotice bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	isrChanges, diskNotice = o.isrChanges, o.diskNotice
	o.isrChanges, o.diskNotice = map[*partition]struct{}{}, false
	return isrChanges, diskNotice
}

// ZooKeeper is the part of a roles.Leader that a Manager uses.
type ZooKeeper interface {
	WriteISRs(context.Context, map[kafka.TopicPartition]zkmeta.PartitionState) (map[kafka.TopicPartition]roles.StateResult, error)
	NotifyLogDirEvent(ctx context.Context, brokerID int32) error
	Lost() <-chan struct{}
}

// Run writes ISR changes and notices of disk health until ctx ends or the session is lost.
// Between sessions they wait, and the data path goes on.
func (m *Manager) Run(ctx context.Context, zk ZooKeeper) {
	var retry <-chan time.Time
	for filled := m.outbox.filled; ; {
		select {
		case <-ctx.Done():
			return
		case <-zk.Lost():
			return
		case <-retry:
		case <-filled:
		}
		filled, retry = m.outbox.filled, nil
		if err := m.emptyOutbox(ctx, zk); err != nil {
			if ctx.Err() == nil {
				m.parts.Log.WithError(err).Warn("Cannot write to ZooKeeper; will try again")
			}
			filled, retry = nil, time.After(m.config.FetchBackoff)
		}
	}
}

func (m *Manager) emptyOutbox(ctx context.Context, zk ZooKeeper) error {
	isrChanges, diskNotice := m.outbox.take()
	var noticeErr error
	if diskNotice {
		if noticeErr = zk.NotifyLogDirEvent(ctx, m.parts.BrokerID); noticeErr != nil {
			m.outbox.addDiskNotice()
		}
	}
	return errors.Join(noticeErr, m.writeISRs(ctx, zk, isrChanges))
}

func (m *Manager) writeISRs(ctx context.Context, zk ZooKeeper, changed map[*partition]struct{}) error {
	proposals := map[kafka.TopicPartition]zkmeta.PartitionState{}
	var proposers []*partition
	for p := range changed {
		p.mu.Lock()
		if state, needed := p.role.Propose(); needed {
			// No follower can copy the offsets that were skipped, so none joins the ISR unless the state has them.
			state.ResumeAt = max(state.ResumeAt, p.log.ResumeAt())
			proposals[p.TopicPartition], proposers = state, append(proposers, p)
		}
		p.mu.Unlock()
	}
	if len(proposals) == 0 {
		return nil
	}
	results, err := zk.WriteISRs(ctx, proposals)
	for _, p := range proposers {
		// Where the outcome is unknown, the update puts the partition back in the outbox.
		p.update(func() {
			if result, known := results[p.TopicPartition]; known {
				p.learn(proposals[p.TopicPartition], result)
			}
		})
	}
	return err
}

func (p *partition) learn(proposed zkmeta.PartitionState, result roles.StateResult) {
	if !result.Exists || result.State.Version <= proposed.Version {
		p.role.Disown(proposed.LeaderEpoch)
		p.logger().Warn("Cannot change the ISR: the partition's state znode is gone, or was replaced")
		return
	}
	before := p.role.ISR()
	p.role.Learn(result.State, time.Now())
	after := p.role.ISR()
	if hasOutsider(before, after) {
		p.manager.isrShrinks.Add(1)
		p.logger().Warnf("The ISR shrank from %v to %v", before, after)
	}
	if hasOutsider(after, before) {
		p.manager.isrExpands.Add(1)
		p.logger().Debugf("The ISR grew from %v to %v", before, after)
	}
}

func hasOutsider(brokers, set []int32) bool {
	return slices.ContainsFunc(brokers, func(id int32) bool { return !slices.Contains(set, id) })
}
