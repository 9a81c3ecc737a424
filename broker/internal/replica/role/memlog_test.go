package role_test

import (
	"slices"

	"github.com/gregor/gregor/broker/internal/replica/role"
	"github.com/gregor/gregor/internal/kafka"
)

// entry is a record. No two appends have the same value.
type entry struct {
	epoch int32
	value int
}

// memLog is a log in memory that starts at offset 0.
type memLog struct {
	entries   []entry
	watermark int64
	// unsynced counts the last entries, which wait for a sync that the topic asks for.
	unsynced int64
	// begun is a leader epoch that has no record yet, or role.NoEpoch.
	begun int32

	topicID    kafka.ID
	replacedIn int32
	// damagedAt, unless 0, is the offset after one that cannot be read.
	damagedAt int64
}

func logOf(epochs ...int32) *memLog {
	log := &memLog{begun: role.NoEpoch}
	for _, epoch := range epochs {
		log.append(entry{epoch: epoch})
	}
	return log
}

func (l *memLog) StartOffset() int64            { return 0 }
func (l *memLog) EndOffset() int64              { return int64(len(l.entries)) }
func (l *memLog) DurableEnd() int64             { return l.EndOffset() - l.unsynced }
func (l *memLog) HighWatermark() int64          { return l.watermark }
func (l *memLog) SetHighWatermark(offset int64) { l.watermark = min(offset, l.EndOffset()) }
func (l *memLog) BeginEpoch(epoch int32)        { l.begun = epoch }

func (l *memLog) EpochAt(offset int64) int32 {
	if offset >= l.EndOffset() {
		return l.begun
	}
	return l.entries[offset].epoch
}

func (l *memLog) EndOffsetForEpoch(epoch int32) (int32, int64) {
	latest := l.begun
	if latest < 0 && len(l.entries) > 0 {
		latest = l.entries[len(l.entries)-1].epoch
	}
	switch {
	case epoch < 0 || epoch > latest:
		return role.NoEpoch, -1
	case epoch == latest:
		return epoch, l.EndOffset()
	}
	end := slices.IndexFunc(l.entries, func(e entry) bool { return e.epoch > epoch })
	if end < 0 {
		end = len(l.entries)
	}
	if end > 0 {
		epoch = l.entries[end-1].epoch
	}
	return epoch, int64(end)
}

func (l *memLog) ChecksumBefore(offset int64) (uint32, bool) {
	return uint32(l.entries[offset-1].value), true
}

func (l *memLog) append(entries ...entry) {
	if len(entries) > 0 {
		l.entries, l.begun = append(l.entries, entries...), role.NoEpoch
	}
}

func (l *memLog) truncate(offset int64) {
	l.unsynced = max(0, min(offset, l.EndOffset())-l.DurableEnd())
	l.entries, l.begun = slices.Clip(l.entries[:min(offset, l.EndOffset())]), role.NoEpoch
	l.SetHighWatermark(l.watermark)
	if l.damagedAt > offset {
		l.damagedAt = 0
	}
}

// boastfulLog calls all its records durable.
type boastfulLog struct{ *memLog }

func (l boastfulLog) DurableEnd() int64 { return l.EndOffset() }
