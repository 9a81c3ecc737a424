package replica

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/broker/internal/replica/role"
	"github.com/gregor/gregor/internal/commitlog"
	"github.com/gregor/gregor/internal/kafka"
)

// Leading lends the log of a partition that this broker leads.
type Leading struct {
	// Log is for reading only.
	Log           *commitlog.Log
	LeaderEpoch   int32
	HighWatermark int64
	// Settled is false while HighWatermark may still be below one that an earlier leader showed.
	Settled bool
}

// Leading returns a partition's log if this broker leads it in currentLeaderEpoch, or AnyEpoch.
func (m *Manager) Leading(tp kafka.TopicPartition, currentLeaderEpoch int32) (Leading, error) {
	p, err := m.partition(tp)
	if err != nil {
		return Leading{}, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.leading(currentLeaderEpoch)
}

func (p *partition) leading(leaderEpoch int32) (Leading, error) {
	if err := p.role.CheckLeader(leaderEpoch); err != nil {
		return Leading{}, err
	}
	return Leading{Log: p.log, LeaderEpoch: p.role.LeaderEpoch(), HighWatermark: p.log.HighWatermark(), Settled: p.role.Settled()}, nil
}

// AwaitCommitted is Leading, once all that the log holds now is below the high watermark.
func (m *Manager) AwaitCommitted(ctx context.Context, tp kafka.TopicPartition, leaderEpoch int32) (leading Leading, err error) {
	p, err := m.partition(tp)
	if err != nil {
		return Leading{}, err
	}
	end := p.log.EndOffset()
	err = p.await(ctx, func() (bool, error) {
		leading, err = p.leading(leaderEpoch)
		return leading.Settled && leading.HighWatermark >= min(end, p.log.EndOffset()), err
	})
	return leading, err
}

// EpochEnd answers OffsetForLeaderEpoch. Both fields are -1 for an epoch that the log cannot place.
func (m *Manager) EpochEnd(tp kafka.TopicPartition, currentLeaderEpoch, epoch int32) (EpochEnd, error) {
	p, err := m.partition(tp)
	if err != nil {
		return role.NoDivergence, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.role.CheckLeader(currentLeaderEpoch); err != nil {
		return role.NoDivergence, err
	}
	found, end := p.log.EndOffsetForEpoch(epoch)
	return EpochEnd{Epoch: found, EndOffset: end}, nil
}

// DeleteRecords moves a partition's log start up to an offset, or with -1 to the high watermark.
// It returns the least log start in the ISR, once that has followed.
func (m *Manager) DeleteRecords(ctx context.Context, tp kafka.TopicPartition, before int64) (lowWatermark int64, err error) {
	p, err := m.partition(tp)
	if err != nil {
		return -1, err
	}
	p.update(func() { before, err = p.advanceStart(before) })
	if err != nil {
		return -1, err
	}
	if err := p.log.Checkpoint(); err != nil {
		return -1, err
	}
	err = p.await(ctx, func() (bool, error) {
		if !p.role.Leads() {
			return false, kerr.NotLeaderForPartition
		}
		lowWatermark = p.role.LowWatermark()
		return lowWatermark >= before, nil
	})
	if err != nil {
		return -1, err
	}
	return lowWatermark, nil
}

func (p *partition) advanceStart(offset int64) (int64, error) {
	switch watermark := p.log.HighWatermark(); {
	case !p.role.Leads():
		return 0, kerr.NotLeaderForPartition
	case !p.log.Config().Delete && !p.log.Config().Mirrored: // A copy starts where its source does.
		return 0, fmt.Errorf("the cleanup.policy of %s does not include delete: %w", p.Topic, kerr.PolicyViolation)
	case offset == -1:
		offset = watermark
	case offset < 0 || offset > watermark:
		return 0, fmt.Errorf("offset %d is outside 0 to %d: %w", offset, watermark, kerr.OffsetOutOfRange)
	}
	if offset <= p.log.StartOffset() {
		return offset, nil
	}
	p.consumers.notify(plenty)
	p.followers.notify(plenty)
	return offset, p.log.AdvanceStartOffset(offset)
}

// await checks a condition, with the partition locked, now and after each update.
func (p *partition) await(ctx context.Context, condition func() (bool, error)) error {
	for {
		p.mu.Lock()
		holds, err := condition()
		if p.changed == nil {
			p.changed = make(chan struct{})
		}
		changed := p.changed
		p.mu.Unlock()
		if holds || err != nil {
			return err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
