package role

import (
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
)

// leadership is what a leader knows within one leader epoch.
type leadership struct {
	// startOffset was the log's end on taking over. An earlier leader may have committed anything
	// below it, however low the high watermark that this replica inherited.
	startOffset int64
	followers   []progress
	// writing is set from the first ISR write at the known version of the znode until a later
	// version is seen. Until then any of those writes may still land.
	writing bool
	// deposed is set once ZooKeeper shows another epoch, after which no write can succeed.
	deposed bool
}

func (r *Replica) lead(replicas []int32, now time.Time) {
	r.log.BeginEpoch(r.state.LeaderEpoch)
	r.leadership = &leadership{startOffset: r.log.EndOffset()}
	r.leadership.enlist(replicas, r.options.BrokerID, now)
	r.adoptISR(now)
}

// enlist starts tracking the brokers that are not tracked yet.
func (l *leadership) enlist(brokers []int32, self int32, now time.Time) {
	for _, id := range brokers {
		if id != self && l.follower(id) == nil {
			l.followers = append(l.followers, progress{id: id, endOffset: unknownOffset, caughtUpAt: now})
		}
	}
}

func (l *leadership) follower(id int32) *progress {
	for i := range l.followers {
		if l.followers[i].id == id {
			return &l.followers[i]
		}
	}
	return nil
}

// CheckAppend refuses an append unless this replica leads, with at least minISR replicas in sync.
func (r *Replica) CheckAppend(minISR int32) error {
	if !r.Leads() {
		return kerr.NotLeaderForPartition
	}
	if inSync := len(r.state.ISR); inSync < int(minISR) {
		return fmt.Errorf("%d replicas are in sync, and min.insync.replicas is %d: %w", inSync, minISR, kerr.NotEnoughReplicas)
	}
	return nil
}

// Appended tells the leader that its log has grown past previousEnd.
func (r *Replica) Appended(previousEnd int64, now time.Time) {
	// A follower at the log end has nothing to say, so its lag counts from this moment.
	for i := range r.leadership.followers {
		if f := &r.leadership.followers[i]; f.endOffset >= previousEnd {
			f.caughtUpAt = now
		}
	}
	r.advanceWatermark()
}

// AcknowledgeAlone is Acknowledge for acks=1, which waits only for the leader's own sync.
func (r *Replica) AcknowledgeAlone(leaderEpoch int32, nextOffset int64) (settled bool, err error) {
	if !r.Leads() || leaderEpoch != r.state.LeaderEpoch {
		return true, kerr.NotLeaderForPartition // Those offsets may hold other records by now.
	}
	return r.log.DurableEnd() >= nextOffset, nil
}

// Acknowledge decides the answer to an acks=all append that was made in leaderEpoch and ends
// before nextOffset. While settled is false it must wait.
func (r *Replica) Acknowledge(leaderEpoch int32, nextOffset int64, minISR int32) (settled bool, err error) {
	switch {
	case !r.Leads() || leaderEpoch != r.state.LeaderEpoch:
		// Those offsets may hold other records by now.
		return true, kerr.NotLeaderForPartition
	case r.log.HighWatermark() < nextOffset:
		return false, nil
	case len(r.state.ISR) < int(minISR):
		return true, kerr.NotEnoughReplicasAfterAppend
	}
	return true, nil
}

// Copies counts the members of the ISR that have all below an offset. Only a leader knows it.
func (r *Replica) Copies(nextOffset int64) int {
	copies := 1
	for i := range r.leadership.followers {
		if f := &r.leadership.followers[i]; f.written && f.endOffset >= nextOffset {
			copies++
		}
	}
	return copies
}

// EpochEnd is the offset after the last record of a leader epoch.
type EpochEnd struct {
	Epoch     int32
	EndOffset int64
}

// NoDivergence is the answer to a fetch whose log agrees with the leader's.
var NoDivergence = EpochEnd{Epoch: NoEpoch, EndOffset: unknownOffset}

// Position is where a fetch starts.
type Position struct {
	// LeaderEpoch is the epoch that the fetcher believes the leader to be in, or NoEpoch.
	LeaderEpoch int32
	Offset      int64
	// LastEpoch is the leader epoch of the record before Offset, or NoEpoch.
	LastEpoch int32
	// LogStart is a follower's own first offset.
	LogStart int64
	// LastChecksum is that of a follower's last batch. It is given after an unclean election, which
	// may follow a restore of ZooKeeper: then two leaders can have written in one epoch.
	LastChecksum Checksum
}

// Checksum is that of a batch, or with the zero value, none.
type Checksum struct {
	CRC   uint32
	Known bool
}

// CheckFetch decides whether records may be served from a position. If the fetcher holds records
// that the leader does not, it returns the last epoch that the two may share.
func (r *Replica) CheckFetch(at Position) (EpochEnd, error) {
	if err := r.CheckLeader(at.LeaderEpoch); err != nil {
		return NoDivergence, err
	}
	if at.LastEpoch >= 0 {
		epoch, end := r.log.EndOffsetForEpoch(at.LastEpoch)
		if end < 0 {
			return NoDivergence, fmt.Errorf("the log has no leader epoch %d: %w", at.LastEpoch, kerr.OffsetOutOfRange)
		}
		if at.Offset >= r.log.StartOffset() && (epoch < at.LastEpoch || end < at.Offset) {
			return EpochEnd{Epoch: epoch, EndOffset: end}, nil
		}
		if r.differsBefore(at) {
			epoch, end = r.log.EndOffsetForEpoch(at.LastEpoch - 1)
			return EpochEnd{Epoch: epoch, EndOffset: max(end, 0)}, nil
		}
	}
	if start, end := r.log.StartOffset(), r.log.EndOffset(); at.Offset < start || at.Offset > end {
		return NoDivergence, fmt.Errorf("offset %d is outside %d to %d: %w", at.Offset, start, end, kerr.OffsetOutOfRange)
	}
	return NoDivergence, nil
}

// onlyOneHasEpoch reports whether just one of the two replicas knows an epoch for the record before a position.
func (r *Replica) onlyOneHasEpoch(at Position) bool {
	return r.log.StartOffset() < at.Offset && at.Offset <= r.log.EndOffset() && (r.log.EpochAt(at.Offset-1) < 0) != (at.LastEpoch < 0)
}

// differsBefore reports whether a fetcher's last batch is known to be another than this log has there.
func (r *Replica) differsBefore(at Position) bool {
	if !at.LastChecksum.Known {
		return false
	}
	own, known := r.log.ChecksumBefore(at.Offset)
	return known && (own != at.LastChecksum.CRC || at.LastEpoch >= 0 && r.log.EpochAt(at.Offset-1) != at.LastEpoch)
}

// FollowerFetched is CheckFetch for a follower, whose position also tells what it has stored.
func (r *Replica) FollowerFetched(id int32, at Position, now time.Time) (EpochEnd, error) {
	if err := r.CheckLeader(at.LeaderEpoch); err != nil {
		return NoDivergence, err
	}
	f := r.leadership.follower(id)
	switch {
	case f == nil:
		return NoDivergence, fmt.Errorf("broker %d is not a replica: %w", id, kerr.NotLeaderForPartition)
	case at.LeaderEpoch < 0:
		return NoDivergence, fmt.Errorf("a follower must name its leader epoch: %w", kerr.FencedLeaderEpoch)
	case at.LastEpoch < 0 && at.Offset > r.log.EndOffset():
		return EpochEnd{Epoch: r.state.LeaderEpoch, EndOffset: r.log.EndOffset()}, nil
	case at.LastEpoch < 0 && r.differsBefore(at):
		// The follower's log is all from before leader epochs, so it shares at most that part of this one.
		_, firstWithEpoch := r.log.EndOffsetForEpoch(0)
		return EpochEnd{Epoch: NoEpoch, EndOffset: max(firstWithEpoch, 0)}, nil
	case (at.LastEpoch >= 0 || at.LastChecksum.Known) && r.onlyOneHasEpoch(at):
		// Equal checksums show little here: that of a message covers neither its offset nor its time.
		return EpochEnd{Epoch: NoEpoch, EndOffset: at.Offset}, nil
	}
	if diverging, err := r.CheckFetch(at); err != nil || diverging != NoDivergence {
		return diverging, err
	}
	f.fetched(at, r.log.EndOffset(), now)
	if !f.wanted && at.Offset >= max(r.log.HighWatermark(), r.leadership.startOffset) {
		f.wanted, f.caughtUpAt = true, now
	}
	r.advanceWatermark()
	return NoDivergence, nil
}

// Synced tells a replica that its log's DurableEnd may have moved.
func (r *Replica) Synced() {
	if r.Leads() {
		r.advanceWatermark()
	}
}

// advanceWatermark moves the high watermark up to the least durable end among the replicas that
// ZooKeeper may name as in sync. Followers name no other end.
func (r *Replica) advanceWatermark() {
	least := r.log.DurableEnd()
	for i := range r.leadership.followers {
		if f := &r.leadership.followers[i]; f.counts() {
			least = min(least, f.endOffset)
		}
	}
	if least > r.log.HighWatermark() {
		r.log.SetHighWatermark(least)
	}
}

// Settled reports whether the leader's high watermark has passed every one that an earlier
// leader can have shown.
func (r *Replica) Settled() bool {
	return r.Leads() && r.log.HighWatermark() >= r.leadership.startOffset
}

// LowWatermark gives the least log start among the replicas in sync. Only a leader knows it.
func (r *Replica) LowWatermark() int64 {
	least := r.log.StartOffset()
	for i := range r.leadership.followers {
		if f := &r.leadership.followers[i]; f.counts() {
			least = min(least, f.startOffset)
		}
	}
	return least
}

// ReplicatedTo gives an offset that every replica has reached, in sync or not. Only a leader knows it.
func (r *Replica) ReplicatedTo() int64 {
	least := r.log.HighWatermark()
	for i := range r.leadership.followers {
		least = min(least, r.leadership.followers[i].endOffset)
	}
	return max(least, 0)
}
