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
func (m *Manager) Append(tp kafka.TopicPartition, records []byte, options AppendOptions) (appended Appended, err error) {
	p, err := m.partition(tp)
	if err != nil {
		return Appended{}, err
	}
	defer func() {
		if err != nil && errors.Is(err, kerr.UnsupportedForMessageFormat) {
			err = fmt.Errorf("%s: %w", kafka.RaiseAdvice, err)
			m.formatComplaints.Do(func() { p.logger().WithError(err).Warn("Refusing records that the message format cannot hold") })
		}
	}()
	admitted, err := p.log.Admit(records, options.Version)
	if err != nil {
		_, notLeading := m.Leading(tp, AnyEpoch) // The leader's settings may be newer.
		return Appended{}, cmp.Or(notLeading, err)
	}
	defer admitted.Release()
	origin := commitlog.Origin{FromCoordinator: options.FromCoordinator, Verified: options.Verified}
	p.update(func() {
		appended, err = p.append(options, func(epoch int32) (commitlog.Appended, error) { return p.log.Append(admitted, epoch, origin) })
	})
	return appended, err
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
