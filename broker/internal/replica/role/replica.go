// Package role decides what one replica of one partition does: whether it leads or follows, who
// is in sync, where the high watermark stands, when an append may be acknowledged, and where a
// follower cuts its log.
//
// It does no I/O, reads no clock and takes no lock. Package replica drives it with real logs,
// sockets and ZooKeeper; the simulation drives the same code with seeded faults.
package role

import (
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/zkmeta"
)

// NoEpoch stands for an unknown leader epoch, or for a request that does not name one.
const NoEpoch int32 = -1

// Log is what a replica knows of its log. Only ChecksumBefore touches the disk, and it is rarely needed.
type Log interface {
	StartOffset() int64
	EndOffset() int64
	// DurableEnd is EndOffset, less the records that wait for a sync which their topic asks for.
	DurableEnd() int64
	HighWatermark() int64
	SetHighWatermark(offset int64)
	// BeginEpoch records that a leader epoch starts at the log's end.
	BeginEpoch(epoch int32)
	// EpochAt gives the leader epoch of the record at an offset, or NoEpoch.
	EpochAt(offset int64) int32
	// EndOffsetForEpoch gives the latest epoch up to the one asked for, and where it ends.
	// Both are negative if the log cannot tell.
	EndOffsetForEpoch(epoch int32) (found int32, endOffset int64)
	// ChecksumBefore tells batches apart that end just before an offset.
	ChecksumBefore(offset int64) (checksum uint32, known bool)
}

// Options are the same for every replica on a broker.
type Options struct {
	BrokerID int32
	// MaxLag is how long a follower may stay behind the leader's log end and remain in sync.
	MaxLag time.Duration
	// MaxLagMessages, unless 0, is how many records it may be behind, as in Kafka 0.8.
	MaxLagMessages int64
	// TruncateToHighWatermark makes followers cut their logs as Kafka 0.8 did, which can lose
	// acknowledged records.
	TruncateToHighWatermark bool
}

// Replica is one broker's view of one partition.
type Replica struct {
	options Options
	log     Log
	// state is the partition's znode as last seen. Its leader epoch never goes back.
	state zkmeta.PartitionState
	// stopped suspends the role without forgetting it, because a leader that resumes within its
	// epoch must still allow for the ISR writes that it has started.
	stopped bool

	leadership *leadership // nil unless state names this broker as the leader
	matching   matching
	// leaderWatermark is the last high watermark that a follower heard of in this epoch.
	leaderWatermark int64
}

// New returns a replica with no role.
func New(options Options, log Log) *Replica {
	return &Replica{options: options, log: log, state: zkmeta.PartitionState{Leader: zkmeta.NoLeader, LeaderEpoch: NoEpoch}}
}

// Assign takes the role that the controller gives. It reports whether a new term began: appends
// and fetches of the one before are void.
func (r *Replica) Assign(state zkmeta.PartitionState, replicas []int32, now time.Time) (newTerm bool, err error) {
	if state.LeaderEpoch < r.state.LeaderEpoch {
		return false, fmt.Errorf("leader epoch %d is older than %d: %w", state.LeaderEpoch, r.state.LeaderEpoch, kerr.FencedLeaderEpoch)
	}
	resumed := r.stopped
	r.stopped = false
	if state.LeaderEpoch == r.state.LeaderEpoch {
		if r.leadership != nil {
			r.leadership.enlist(replicas, r.options.BrokerID, now)
		}
		r.Learn(state, now)
		return resumed, nil
	}
	r.state, r.leadership = state, nil
	if state.Leader == r.options.BrokerID {
		r.lead(replicas, now)
	} else {
		r.follow()
	}
	return true, nil
}

// Stop suspends the role, unless the request is from an earlier leader epoch. A request with a
// negative epoch always applies.
func (r *Replica) Stop(leaderEpoch int32) (stopped bool) {
	if leaderEpoch >= 0 && leaderEpoch < r.state.LeaderEpoch {
		return false
	}
	r.stopped = true
	return true
}

// Leader gives the broker that this replica takes for the leader, or zkmeta.NoLeader.
func (r *Replica) Leader() int32 {
	if r.stopped {
		return zkmeta.NoLeader
	}
	return r.state.Leader
}

// LeaderEpoch gives the latest leader epoch that the controller has named.
func (r *Replica) LeaderEpoch() int32 { return r.state.LeaderEpoch }

// Leads reports whether this replica is the leader.
func (r *Replica) Leads() bool { return r.leadership != nil && !r.stopped }

// CheckLeader refuses a request unless this replica leads, in the epoch that the request names.
func (r *Replica) CheckLeader(leaderEpoch int32) error {
	switch {
	case leaderEpoch > r.state.LeaderEpoch:
		return kerr.UnknownLeaderEpoch
	case leaderEpoch >= 0 && leaderEpoch < r.state.LeaderEpoch:
		return kerr.FencedLeaderEpoch
	case !r.Leads():
		return kerr.NotLeaderForPartition
	}
	return nil
}
