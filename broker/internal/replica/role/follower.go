package role

import (
	"errors"
	"fmt"
	"slices"

	"github.com/gregor/gregor/zkmeta"
)

// ErrWouldLoseCommitted is a follower's refusal to drop committed records that its leader lacks,
// when no unclean election explains the difference.
var ErrWouldLoseCommitted = errors.New("the leader lacks committed records")

// matching is how a follower finds where its log differs from its leader's. Only byEpoch names an epoch in fetches.
type matching int8

const (
	byEpoch matching = iota
	// byWatermark drops uncommitted records before the first fetch, as Kafka 0.8 did.
	byWatermark
	// byLastMessage is for records that a Kafka before 0.11 wrote, which have no epochs. A member of the ISR
	// may be elected at any time, and its high watermark may lag, so it cuts only if the leader's record is another.
	byLastMessage
	// byWatermarkAndLastMessage is for such records outside the ISR: it cuts first, and then compares.
	byWatermarkAndLastMessage
	// unmatched follows a last message that differed. The log is cut to its high watermark, and nothing is left to compare.
	unmatched
)

func (m matching) cutsToWatermark() bool { return m == byWatermark || m == byWatermarkAndLastMessage }

func (m matching) comparesLastMessage() bool {
	return m == byLastMessage || m == byWatermarkAndLastMessage
}

func (r *Replica) follow() {
	r.leaderWatermark = unknownOffset
	r.matching = byEpoch
	if r.options.TruncateToHighWatermark || LastEpoch(r.log) < 0 && r.log.EndOffset() > r.log.StartOffset() {
		r.matching = r.matchingWithoutEpochs()
	}
}

func (r *Replica) matchingWithoutEpochs() matching {
	switch {
	case r.options.TruncateToHighWatermark:
		return byWatermark
	case slices.Contains(r.state.ISR, r.options.BrokerID):
		return byLastMessage
	}
	return byWatermarkAndLastMessage
}

// Follows reports whether this replica should be fetching.
func (r *Replica) Follows() bool {
	return r.leadership == nil && r.Leader() != zkmeta.NoLeader
}

// CutBeforeFetch gives the offset, if any, to which a follower must truncate before it fetches.
func (r *Replica) CutBeforeFetch() (offset int64, cut bool) {
	offset = r.log.HighWatermark()
	return offset, r.matching.cutsToWatermark() && r.leaderWatermark == unknownOffset && offset < r.log.EndOffset()
}

// Position gives the place from which a follower fetches next.
func (r *Replica) Position() Position {
	at := Position{LeaderEpoch: r.state.LeaderEpoch, Offset: r.log.EndOffset(), LastEpoch: NoEpoch, LogStart: r.log.StartOffset()}
	if r.matching == byEpoch {
		at.LastEpoch = LastEpoch(r.log)
	}
	if r.leaderWatermark == unknownOffset && at.Offset > at.LogStart && (r.matching.comparesLastMessage() || at.LastEpoch >= 0 && at.LastEpoch < r.state.UncleanEpoch) {
		at.LastChecksum.CRC, at.LastChecksum.Known = r.log.ChecksumBefore(at.Offset)
	}
	return at
}

// LastEpoch gives the leader epoch of a log's last record, or NoEpoch.
func LastEpoch(log Log) int32 {
	if end := log.EndOffset(); end > log.StartOffset() {
		return log.EpochAt(end - 1)
	}
	return NoEpoch
}

// Awaits reports whether the answer to a fetch from a position still applies.
func (r *Replica) Awaits(asked Position) bool {
	now := r.Position()
	now.LogStart = asked.LogStart // Retention may move it at any time.
	return r.Follows() && asked == now
}

// Cut is where a follower truncates its log.
type Cut struct {
	Offset int64
	// MayBeCommitted means that the records from there on must be set aside, and not destroyed.
	MayBeCommitted bool
}

// Diverged gives the cut to make, when the leader has answered that its own log holds
// nothing of this one's beyond an epoch's end. The next fetch may find an earlier difference.
func (r *Replica) Diverged(leader EpochEnd) (Cut, error) {
	offset := min(leader.EndOffset, r.log.EndOffset())
	if _, end := r.log.EndOffsetForEpoch(leader.Epoch); end >= 0 {
		offset = min(offset, end)
	}
	watermark := r.log.HighWatermark()
	if leader == (EpochEnd{NoEpoch, r.log.EndOffset()}) && r.matching == byEpoch {
		// Kafka has had the leader's log, and dropped its epochs. This broker was down, and kept its own.
		r.matching = r.matchingWithoutEpochs()
		return Cut{Offset: r.log.EndOffset()}, nil
	}
	if r.matching.comparesLastMessage() && leader.Epoch == NoEpoch && offset >= watermark {
		if offset == r.log.EndOffset() { // The two differ, and nothing shows from where. Kafka's own rule is all that is left.
			r.matching, offset = unmatched, watermark
		}
		return Cut{offset, offset < r.log.EndOffset()}, nil
	}
	firstCut := max(offset, r.log.StartOffset())
	// A high watermark may lag, so it does not show that nothing was committed before an unclean election.
	overruled := r.state.UncleanEpoch > 0 && r.log.EpochAt(firstCut) < r.state.UncleanEpoch
	if overruled || firstCut >= watermark || r.options.TruncateToHighWatermark {
		return Cut{offset, overruled || firstCut < watermark}, nil
	}
	return Cut{}, fmt.Errorf("%w: broker %d would have this log cut to offset %d, below its high watermark %d",
		ErrWouldLoseCommitted, r.state.Leader, offset, watermark)
}

// OverruledBelow reports whether all of this log is from before an unclean election, and lies below
// the leader's first offset. Nothing then shows that the leader ever had these records.
func (r *Replica) OverruledBelow(leaderStart int64) bool {
	end := r.log.EndOffset()
	return !r.AgreesWithLeader() && r.log.StartOffset() < end && end <= leaderStart && r.state.UncleanEpoch > max(LastEpoch(r.log), 0)
}

// AgreesWithLeader reports whether the leader's log is known to start with all of this one.
func (r *Replica) AgreesWithLeader() bool {
	return r.Leads() || r.Follows() && r.leaderWatermark != unknownOffset
}

// Replicated tells a follower that it has stored an answer from the leader, whose log therefore
// starts with all of this one.
func (r *Replica) Replicated(leaderWatermark int64) {
	r.leaderWatermark = leaderWatermark
	if r.matching != byEpoch && r.matching != byWatermark && LastEpoch(r.log) == r.state.LeaderEpoch {
		r.matching = byEpoch
	}
	if committed := min(leaderWatermark, r.log.EndOffset()); committed > r.log.HighWatermark() {
		r.log.SetHighWatermark(committed)
	}
}

// CatchingUp reports whether a follower lacks committed records, which puts it outside the ISR.
func (r *Replica) CatchingUp() bool { return r.log.EndOffset() < r.leaderWatermark }
