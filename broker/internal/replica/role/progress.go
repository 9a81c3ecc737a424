package role

import "time"

const unknownOffset int64 = -1

// progress is a leader's view of one follower.
type progress struct {
	id int32
	// The follower's log, as of its last fetch in this leader epoch. Until that fetch, endOffset
	// is unknownOffset, which holds the high watermark still.
	startOffset, endOffset int64

	// caughtUpAt is the latest time at which the leader had nothing that the follower has now.
	caughtUpAt time.Time
	// goal was the leader's log end at goalAt, the time of a fetch. It stays until the follower reaches it.
	goal   int64
	goalAt time.Time

	// written: it is in the ISR that ZooKeeper was last seen to hold.
	written bool
	// proposed: it is in an ISR whose write may yet land.
	proposed bool
	// wanted: the leader judges it to be in sync.
	wanted bool
}

// counts reports whether the high watermark must wait for this follower: whether it is in the
// ISR, or may get there, and so may be elected.
func (p *progress) counts() bool { return p.written || p.proposed || p.wanted }

func (p *progress) fetched(at Position, leaderEnd int64, now time.Time) {
	switch {
	case at.Offset >= leaderEnd:
		p.caughtUpAt = now
	case at.Offset >= p.goal && p.goalAt.After(p.caughtUpAt):
		// Under steady load a healthy follower is always behind: by many fetches, if a producer pipelines.
		p.caughtUpAt = p.goalAt
	}
	p.startOffset, p.endOffset = at.LogStart, at.Offset
	if at.Offset >= p.goal {
		p.goal, p.goalAt = leaderEnd, now
	}
}

func (p *progress) lags(leaderEnd int64, now time.Time, limits Options) bool {
	tooFar := limits.MaxLagMessages > 0 && p.endOffset != unknownOffset && leaderEnd-p.endOffset > limits.MaxLagMessages
	return tooFar || p.endOffset < leaderEnd && now.Sub(p.caughtUpAt) > limits.MaxLag
}
