package coordinator

import (
	"maps"
	"slices"
	"time"

	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/offsetlog"
)

// pendingOffset is an offset in a transaction that has yet to end.
type pendingOffset struct {
	producerID int64
	offsetlog.Offset
}

// committer is a producer that has lately sent offsets.
type committer struct {
	succession
	heard time.Time
}

// committerMemory is how long a producer's connections are remembered, and so how late a copy can be told.
const committerMemory = time.Hour

// allowPending decides whether the caller may add offsets to a transaction. Producers before KIP-447
// name no member, and are fenced by their transactional id alone.
func (g *group) allowPending(caller Caller, from Sender) error {
	if caller.Generation >= 0 || g.state != Empty && caller.Identity != (Identity{}) {
		if _, err := g.current(caller); err != nil {
			return err
		}
	}
	known := g.committers[from.Producer.ID]
	known.since = g.loadedAt
	if known.supersedes(from.Connected) {
		return ErrSuperseded
	}
	return nil
}

// heardFrom remembers the connection that a producer's offsets were accepted on.
func (g *group) heardFrom(now time.Time, from Sender) {
	if g.committers == nil {
		g.committers = map[int64]committer{}
	}
	g.committers[from.Producer.ID] = committer{succession{newest: from.Connected}, now}
}

func (g *group) forgetCommitters(now time.Time) {
	maps.DeleteFunc(g.committers, func(_ int64, c committer) bool { return now.Sub(c.heard) > committerMemory })
}

// applyPending takes in an offset of a producer's transaction.
func (g *group) applyPending(producerID int64, partition kafka.TopicPartition, offset offsetlog.Offset) {
	if g.pending == nil {
		g.pending = map[kafka.TopicPartition][]pendingOffset{}
	}
	others := slices.DeleteFunc(g.pending[partition], func(p pendingOffset) bool { return p.producerID == producerID })
	g.pending[partition] = append(others, pendingOffset{producerID, offset})
}

// applyMarker ends a producer's transaction. Of two committed offsets the later record counts, whichever
// marker came first: that is also the one that compaction keeps.
func (g *group) applyMarker(producerID int64, commit bool) {
	for partition, pending := range g.pending {
		at := slices.IndexFunc(pending, func(p pendingOffset) bool { return p.producerID == producerID })
		switch {
		case at < 0:
		case commit:
			g.offsets[partition] = pending[at].Offset
			pending = pending[at+1:]
		default:
			pending = slices.Delete(pending, at, at+1)
		}
		if len(pending) == 0 {
			delete(g.pending, partition)
		} else {
			g.pending[partition] = pending
		}
	}
}
