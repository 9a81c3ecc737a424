package role

import (
	"slices"
	"time"

	"github.com/gregor/gregor/zkmeta"
)

// CheckLag gives up on followers that have been behind for too long. They hold the high
// watermark back until their removal is written.
func (r *Replica) CheckLag(now time.Time) {
	if !r.Leads() {
		return
	}
	for i := range r.leadership.followers {
		if f := &r.leadership.followers[i]; f.lags(r.log.EndOffset(), now, r.options) {
			f.wanted = false
		}
	}
	r.advanceWatermark()
}

// NeedsWrite reports whether Propose has something to write.
func (r *Replica) NeedsWrite() bool {
	if !r.Leads() || r.leadership.deposed {
		return false
	}
	for i := range r.leadership.followers {
		if f := &r.leadership.followers[i]; f.wanted != f.written {
			return true
		}
	}
	// Only a later version rules out an earlier write whose outcome is unknown.
	return r.leadership.writing
}

// Propose gives the state to write to the partition's znode, on condition that the znode still
// has the state's version. Whatever the znode holds afterwards goes to Learn; if that is not
// known, propose again.
func (r *Replica) Propose() (zkmeta.PartitionState, bool) {
	if !r.NeedsWrite() {
		return zkmeta.PartitionState{}, false
	}
	next := r.state
	next.ISR = []int32{r.options.BrokerID}
	for i := range r.leadership.followers {
		if f := &r.leadership.followers[i]; f.wanted {
			f.proposed = true
			next.ISR = append(next.ISR, f.id)
		}
	}
	r.leadership.writing = true
	return next, true
}

// Learn takes in what the partition's znode was seen to hold.
func (r *Replica) Learn(stored zkmeta.PartitionState, now time.Time) {
	switch {
	case r.leadership == nil || stored.Version <= r.state.Version:
	case stored.LeaderEpoch != r.state.LeaderEpoch || stored.Leader != r.state.Leader:
		// Roles come from the controller alone. Meanwhile the old ISR still counts, and its
		// members stop fetching as they hear of the new epoch.
		r.leadership.deposed = true
	default:
		r.state = stored
		r.adoptISR(now)
	}
}

// Disown stops ISR writes for this leader epoch, because the znode is not the one it knew.
func (r *Replica) Disown(leaderEpoch int32) {
	if r.leadership != nil && leaderEpoch == r.state.LeaderEpoch {
		r.leadership.deposed = true
	}
}

func (r *Replica) adoptISR(now time.Time) {
	l := r.leadership
	l.enlist(r.state.ISR, r.options.BrokerID, now)
	l.writing = false
	for i := range l.followers {
		f := &l.followers[i]
		written := slices.Contains(r.state.ISR, f.id)
		if written && !f.counts() {
			f.wanted, f.caughtUpAt = true, now
		}
		f.written, f.proposed = written, false
	}
	r.advanceWatermark()
}

// ISR gives the in-sync replicas as last written. Only a leader's is up to date. The caller must
// not change it.
func (r *Replica) ISR() []int32 { return r.state.ISR }

// InSync reports whether the leader's high watermark waits for a follower.
func (r *Replica) InSync(id int32) bool {
	if r.leadership == nil {
		return false
	}
	f := r.leadership.follower(id)
	return f != nil && f.counts()
}

// UnderReplicated reports whether this replica leads, and some follower is outside the ISR.
func (r *Replica) UnderReplicated() bool {
	return r.Leads() && len(r.state.ISR) <= len(r.leadership.followers)
}
