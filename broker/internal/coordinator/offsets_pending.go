package coordinator

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/broker/internal/replica"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/offsetlog"
	"github.com/gregor/gregor/internal/kafka/record"
)

// PendingCommit is offsets that count once their transaction commits.
type PendingCommit struct {
	Caller  Caller
	Sender  Sender
	Offsets map[kafka.TopicPartition]offsetlog.Offset
	// Verified answers the *replica.Unverified of an earlier try.
	Verified replica.Verification
	// Synced answers ErrOnlyIfSynced.
	Synced bool
}

// CommitPending is Commit within a transaction. It fails with *replica.Unverified as an append does.
func (c *Coordinator) CommitPending(ctx context.Context, groupID string, commit PendingCommit) error {
	entries := c.offsetEntries(groupID, commit.Offsets)
	return c.writeAndWait(ctx, groupID, func(s *groupShard, g *hostedGroup, now time.Time) (appended, error) {
		if err := g.allowPending(commit.Caller, commit.Sender); err != nil {
			return appended{}, err
		}
		if err := s.admit(c.limit, groupID); err != nil {
			return appended{}, err
		}
		written, err := s.append(entries, &commit)
		if err != nil {
			return appended{}, forClient(err, kerr.InvalidCommitOffsetSize)
		}
		g.heardFrom(now, commit.Sender)
		for _, entry := range entries {
			s.open.add(g, commit.Sender.Producer.ID, entry)
		}
		return written, nil
	})
}

// appendMarker ends a transaction in a partition of the offsets topic. Like every record there, the
// marker is written under the shard's lock.
func (c *Coordinator) appendMarker(partition int32, marker record.Marker, serial int64, options replica.AppendOptions) (appended, error) {
	s, led := c.shardAt(partition)
	if !led || !s.isLoaded() {
		return appended{}, kerr.NotLeaderForPartition
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	own := s.fenced()
	if s.ctx.Err() != nil || options.Fenced && options.LeaderEpoch != own.LeaderEpoch {
		return appended{}, kerr.NotLeaderForPartition
	}
	written, err := s.journal.appendMarker(partition, marker, serial, own)
	if err == nil && !written.repeat {
		s.open.end(marker, written.end, s.machines, s.settle)
	}
	return written, err
}

// openTransactions has, by producer id, the names of the groups that it has sent offsets to since its last marker.
type openTransactions map[int64]map[string]bool

func (o openTransactions) add(g *hostedGroup, producerID int64, entry offsetlog.Entry) {
	if o[producerID] == nil {
		o[producerID] = map[string]bool{}
	}
	o[producerID][g.id] = true
	g.applyPending(producerID, entry.Key.Partition, *entry.Offset)
}

// end applies a marker, after which the log ends at logEnd, and reports each group that it touched.
func (o openTransactions) end(marker record.Marker, logEnd int64, groups map[string]*hostedGroup, touched func(*hostedGroup)) {
	for id := range o[marker.ProducerID] {
		if g := groups[id]; g != nil {
			g.applyMarker(marker.ProducerID, marker.Commit)
			g.offsetsEnd = logEnd
			touched(g)
		}
	}
	delete(o, marker.ProducerID)
}
