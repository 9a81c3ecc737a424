package replica

import (
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/broker/internal/control"
	"github.com/gregor/gregor/broker/internal/replica/role"
)

// setback keeps one failing partition out of its fetcher's rounds for a while.
type setback struct {
	cause string // logged once, however often it repeats
	until time.Time
}

// plan is what a follower wants from the next fetch.
type plan struct {
	role.Position
	// fetch is false if the partition should be left out.
	fetch bool
	// throttled is set if its records count against the follower's throttle.
	throttled bool
	// retryAt, unless zero, is when to ask for another plan.
	retryAt time.Time
}

func (p *partition) planFetch(leader int32, now time.Time) plan {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.role.Follows() || p.role.Leader() != leader || p.diskFailed {
		return plan{}
	}
	if now.Before(p.setback.until) {
		return plan{retryAt: p.setback.until}
	}
	if offset, cut := p.role.CutBeforeFetch(); cut {
		if err := p.truncate(role.Cut{Offset: offset}); err != nil {
			p.backOff(err, now)
			return plan{retryAt: p.setback.until}
		}
	}
	if p.log.SyncDue() { // The leader would take the offset asked for as stored.
		return plan{retryAt: now}
	}
	return plan{Position: p.role.Position(), fetch: true, throttled: p.followerThrottled && p.role.CatchingUp()}
}

// absorb applies the leader's answer to a fetch from a position, and reports whether the
// partition needs another plan.
func (p *partition) absorb(asked role.Position, answer *kmsg.FetchResponseTopicPartition, now time.Time) (replan bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.role.Awaits(asked) {
		return true
	}
	if err := p.store(answer, now); err != nil {
		p.backOff(err, now)
		return true
	}
	p.setback = setback{}
	return p.role.Position() != asked
}

func (p *partition) store(answer *kmsg.FetchResponseTopicPartition, now time.Time) error {
	switch err := kerr.ErrorForCode(answer.ErrorCode); {
	case !isAboutRoles(err) && p.role.OverruledBelow(answer.LogStartOffset):
		return p.truncate(role.Cut{Offset: p.log.StartOffset(), MayBeCommitted: true})
	case errors.Is(err, kerr.OffsetOutOfRange) && answer.LogStartOffset > p.log.EndOffset():
		p.logger().Infof("The leader's log starts at %d, after this one's end; starting again there", answer.LogStartOffset)
		return p.log.ResetTo(answer.LogStartOffset)
	case isAboutRoles(err):
		return nil // The leader holds the next fetch until one of us hears from the controller.
	case err != nil:
		return fmt.Errorf("the leader refused a fetch from offset %d: %w", p.log.EndOffset(), err)
	}
	if diverging := answer.DivergingEpoch; diverging.EndOffset >= 0 {
		cut, err := p.role.Diverged(EpochEnd{Epoch: diverging.Epoch, EndOffset: diverging.EndOffset})
		if err != nil {
			return err
		}
		return p.truncate(cut)
	}
	epochs, err := control.ReadEpochs(&answer.UnknownTags)
	if err != nil {
		return err
	}
	appended, err := p.log.AppendReplicated(answer.RecordBatches, epochs...)
	if err != nil {
		return err
	}
	p.manager.bytesReplicated.Add(uint64(appended.Bytes))
	p.role.Replicated(answer.HighWatermark)
	if p.compacted {
		p.log.SetReplicatedTo(control.ReadTag(&answer.UnknownTags, control.TagReplicatedTo, 0))
	}
	if p.followerThrottled && p.role.CatchingUp() {
		p.manager.followerThrottle.charge(int64(appended.Bytes), now)
	}
	if start := min(answer.LogStartOffset, p.log.HighWatermark()); start > p.log.StartOffset() {
		return p.log.AdvanceStartOffset(start)
	}
	return nil
}

func isAboutRoles(err error) bool {
	return errors.Is(err, kerr.UnknownLeaderEpoch) || errors.Is(err, kerr.FencedLeaderEpoch) ||
		errors.Is(err, kerr.NotLeaderForPartition) || errors.Is(err, kerr.UnknownTopicOrPartition)
}

func (p *partition) truncate(cut role.Cut) error {
	p.logger().Infof("Truncating the log from offset %d to %d, to follow broker %d", p.log.EndOffset(), cut.Offset, p.role.Leader())
	p.manager.truncations.Add(1)
	if !cut.MayBeCommitted {
		return p.log.TruncateTo(cut.Offset)
	}
	return p.log.SetAsideFrom(cut.Offset, fmt.Sprintf("broker %d leads without offsets %d to %d, which may have been committed",
		p.role.Leader(), cut.Offset, p.log.EndOffset()-1))
}

func (p *partition) backOff(err error, now time.Time) {
	if cause := err.Error(); cause != p.setback.cause {
		p.setback.cause = cause
		p.logger().WithError(err).Errorf("Cannot follow broker %d; the log is kept as it is", p.role.Leader())
	}
	p.setback.until = now.Add(p.manager.config.FetchBackoff)
}
