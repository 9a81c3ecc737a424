package replica

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/commitlog"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/record"
)

// AppendOptions qualify one append.
type AppendOptions struct {
	// Version is that of the Produce request, which decides the formats that records may have.
	Version int16
	// AcksAll refuses the append while the ISR is below its minimum.
	AcksAll bool
	// Fenced refuses the append outside LeaderEpoch.
	Fenced      bool
	LeaderEpoch int32
	// FromCoordinator and Verified are for transactional batches; see commitlog.Origin.
	FromCoordinator bool
	Verified        Verification
}

// Append fails with *Unverified when a batch would begin a transaction.
type (
	Unverified   = commitlog.Unverified
	Verification = commitlog.Verification
)

// Appended is records in the leader's log, which the ISR may not have yet.
type Appended struct {
	FirstOffset, NextOffset int64
	// LogAppendTime is -1 unless the topic stamps records with it.
	LogAppendTime int64
	LogStart      int64
	// Unsynced means that even acks=1 must wait, with NotifySynced.
	Unsynced bool
	// Duplicate means that nothing was written, as the log had it already.
	Duplicate bool

	partition   *partition
	leaderEpoch int32
}

// Append checks records and writes them to the log of a partition that this broker leads. It
// changes their bytes, and does not keep them. It waits for neither followers nor the disk.
func (m *Manager) Append(tp kafka.TopicPartition, records []byte, options AppendOptions) (Appended, error) {
	set := RecordSet{Records: records}
	m.AppendEach(tp, []*RecordSet{&set}, options)
	return set.Appended, set.Err
}

// RecordSet is what one request has for one partition, and what became of it.
type RecordSet struct {
	Records  []byte
	Appended Appended
	Err      error
}

// MostJoined is how many record sets can share a write.
const MostJoined = 8

// AppendEach has the effect of an Append for each set in turn, with fewer writes.
func (m *Manager) AppendEach(tp kafka.TopicPartition, sets []*RecordSet, options AppendOptions) {
	for len(sets) > 0 {
		some := sets[:min(MostJoined, len(sets))]
		p, err := m.partition(tp)
		if err == nil {
			some = some[:p.admitAndAppend(some, options)]
		}
		sets = sets[len(some):]
		for _, set := range some {
			if err != nil {
				set.Appended, set.Err = Appended{}, err
			} else if set.Err != nil && errors.Is(set.Err, kerr.UnsupportedForMessageFormat) {
				set.Err = fmt.Errorf("%s: %w", kafka.RaiseAdvice, set.Err)
				m.formatComplaints.Do(func() { p.logger().WithError(set.Err).Warn("Refusing records that the message format cannot hold") })
			}
		}
	}
}

// mostGrowth bounds what conversion may have added to the sets that are held while another is admitted. No budget counts that.
const mostGrowth = 256 << 10

// admitAndAppend settles the first few sets, and returns their number.
func (p *partition) admitAndAppend(sets []*RecordSet, options AppendOptions) (settled int) {
	passed, admitted := make([]*RecordSet, 0, MostJoined), make([]record.Admitted, 0, MostJoined)
	for growth := 0; settled < len(sets) && growth <= mostGrowth; settled++ {
		set := sets[settled]
		if a, err := p.log.Admit(set.Records, options.Version); err != nil {
			_, notLeading := p.manager.Leading(p.TopicPartition, AnyEpoch) // The leader's settings may be newer.
			set.Appended, set.Err = Appended{}, cmp.Or(notLeading, err)
		} else {
			passed, admitted = append(passed, set), append(admitted, a)
			growth += len(a.Batches) - len(set.Records)
		}
	}
	for done := 0; done < len(passed); {
		done += p.appendSome(passed[done:], admitted[done:], options)
	}
	for i := range admitted {
		admitted[i].Release()
	}
	return settled
}

// appendSome settles the first set, and those that share its write. It returns their number.
func (p *partition) appendSome(sets []*RecordSet, admitted []record.Admitted, options AppendOptions) int {
	origin := commitlog.Origin{FromCoordinator: options.FromCoordinator, Verified: options.Verified}
	var written commitlog.Appended
	p.update(func() {
		sets[0].Appended, sets[0].Err = p.append(options, func(epoch int32) (_ commitlog.Appended, err error) {
			written, err = p.log.Append(admitted[0], epoch, origin, admitted[1:]...)
			return written, err
		})
	})
	rest := &sets[0].Appended
	for i := written.Joined; i > 0; i-- {
		sets[i].Appended, sets[i].Err = *rest, nil
		rest.NextOffset -= int64(admitted[i].Records)
		sets[i].Appended.FirstOffset = rest.NextOffset
	}
	return 1 + written.Joined
}

// AppendMarker is Append for the end of a transaction. Only this leader remembers the serial, so a
// marker that has one should be Fenced. See commitlog.Log.AppendMarker.
func (m *Manager) AppendMarker(tp kafka.TopicPartition, marker record.Marker, serial int64, options AppendOptions) (appended Appended, err error) {
	p, err := m.partition(tp)
	if err != nil {
		return Appended{}, err
	}
	p.update(func() {
		appended, err = p.append(options, func(epoch int32) (commitlog.Appended, error) { return p.log.AppendMarker(marker, serial, epoch) })
	})
	return appended, err
}

func (p *partition) append(options AppendOptions, write func(leaderEpoch int32) (commitlog.Appended, error)) (Appended, error) {
	epoch, minISR := p.role.LeaderEpoch(), int32(0)
	if options.Fenced && options.LeaderEpoch != epoch {
		return Appended{}, kerr.NotLeaderForPartition
	}
	if options.AcksAll {
		minISR = p.minISR()
	}
	if err := p.role.CheckAppend(minISR); err != nil {
		return Appended{}, err
	}
	previousEnd := p.log.EndOffset()
	written, err := write(epoch)
	if err != nil {
		return Appended{}, err
	}
	if !written.Duplicate {
		p.role.Appended(previousEnd, time.Now())
		p.hiddenBytes = min(p.hiddenBytes+int64(written.Bytes), plenty)
		p.followers.notify(int64(written.Bytes))
	}
	return Appended{
		FirstOffset: written.FirstOffset, NextOffset: written.LastOffset + 1,
		LogAppendTime: written.LogAppendTime, LogStart: p.log.StartOffset(), Duplicate: written.Duplicate, Unsynced: p.log.DurableEnd() <= written.LastOffset,
		partition: p, leaderEpoch: epoch,
	}, nil
}

// Notify calls done once, with nil when the records are on every replica of a large enough ISR.
// It may call it before returning. done must not block.
func (a Appended) Notify(deadline time.Time, done func(error)) {
	if a.Unsynced {
		a.afterSync(done, func(synced Appended) { synced.Notify(deadline, done) })
		return
	}
	p := a.partition
	p.mu.Lock()
	settled, err := p.role.Acknowledge(a.leaderEpoch, a.NextOffset, p.minISR())
	if !settled {
		p.acks.add(ack{leaderEpoch: a.leaderEpoch, nextOffset: a.NextOffset, deadline: deadline, done: done}, p.expireAcks)
	}
	p.mu.Unlock()
	if settled {
		done(err)
	}
}

// NotifyCopies is Notify for Kafka 0.8's acks above 1: so many replicas of the ISR must have the records.
func (a Appended) NotifyCopies(copies int, deadline time.Time, done func(error)) {
	if a.Unsynced {
		a.afterSync(done, func(synced Appended) { synced.NotifyCopies(copies, deadline, done) })
		return
	}
	p := a.partition
	go func() {
		ctx, cancel := context.WithDeadline(p.manager.ctx, deadline)
		defer cancel()
		done(p.await(ctx, func() (bool, error) {
			if !p.role.Leads() || p.role.LeaderEpoch() != a.leaderEpoch {
				return false, kerr.NotLeaderForPartition
			}
			return p.role.Copies(a.NextOffset) >= copies, nil
		}))
	}()
}

// Wait is Notify for a caller that can block.
func (a Appended) Wait(ctx context.Context) error {
	deadline, bounded := ctx.Deadline()
	if !bounded {
		deadline = time.Now().Add(time.Hour)
	}
	result := make(chan error, 1)
	a.Notify(deadline, func(err error) { result <- err })
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (p *partition) expireAcks() {
	p.mu.Lock()
	expired := p.acks.takeExpired(time.Now())
	p.mu.Unlock()
	answer(expired)
}
