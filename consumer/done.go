package consumer

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"
)

// Done says that records are dealt with, and may be called from any goroutine, in any order. It needs
// Config.TrackDone. A partition is then committed up to its first record that awaits Done, so every
// record that Poll hands out must come here, or else be sought back to.
//
// It does not block, and commits nothing itself. It passes over a record that was marked before, that
// a seek will hand out again, or whose partition has been taken away since.
func (c *Consumer) Done(records ...Record) error {
	if !c.config.TrackDone {
		return errors.New("set Config.TrackDone to use Done: without it, each Poll counts the records of the last as dealt with")
	}
	if i := slices.IndexFunc(records, func(r Record) bool { return r.Delivery == 0 }); i >= 0 {
		return fmt.Errorf("the record at offset %d of %s has no Delivery: give Done the record that Poll returned", records[i].Offset, records[i].TopicPartition())
	}
	c.buffer.markDone(records)
	return nil
}

// awaitPending gives the records of partitions that are about to go a while to finish, so that the
// next owner need not repeat them. Close ends a wait that began before it.
func (c *Consumer) awaitPending(ctx context.Context, partitions []TopicPartition) {
	ctx, cancel := context.WithTimeout(ctx, c.config.PendingWait)
	defer cancel()
	for was := c.currentMode(); ; {
		changed := c.changed.Next()
		count := c.buffer.pendingIn(partitions)
		if count == 0 || c.currentMode() != was {
			return
		}
		select {
		case <-changed:
		case <-ctx.Done():
			c.log.Warnf("Giving up %v while %d records await Done; they will be read again", partitions, count)
			return
		}
	}
}

// watchForStall warns if MaxPendingRecords keeps Poll from handing out anything more for long.
func (c *Consumer) watchForStall() {
	switch patience := c.config.connection.Overdue(); {
	case !c.config.TrackDone:
	case c.stallTimer != nil:
		c.stallTimer.Reset(patience)
	default:
		c.stallTimer = time.AfterFunc(patience, func() {
			if c.buffer.pendingIn(c.buffer.partitions()) >= c.config.MaxPendingRecords {
				c.log.Warnf("%d records await Done, which is max.pending.records; Poll hands out no more until some get it", c.config.MaxPendingRecords)
			}
		})
	}
}

func (c *Consumer) stopWatchingForStall() {
	if c.stallTimer != nil {
		c.stallTimer.Stop()
	}
}

// resumeAt is the offset below which every record that was handed out is dealt with. Only records
// that await Done take memory, so one that is slow costs nothing for those that overtake it.
func (c *cursor) resumeAt() int64 {
	offset := c.position
	for _, pending := range c.pending {
		offset = min(offset, pending)
	}
	return offset
}

func (b *buffer) notePendingLocked(c *cursor, records []Record) {
	if c.pending == nil {
		c.pending = make(map[uint64]int64, len(records))
	}
	for i := range records {
		b.deliveries++
		records[i].Delivery = b.deliveries
		c.pending[b.deliveries] = records[i].Offset
	}
	b.pending += len(records)
}

// forgetPendingLocked drops the records that a seek has put ahead of the position again.
func (b *buffer) forgetPendingLocked(c *cursor) {
	before := len(c.pending)
	maps.DeleteFunc(c.pending, func(_ uint64, offset int64) bool { return offset >= c.position })
	b.pending -= before - len(c.pending)
}

func (b *buffer) markDone(records []Record) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for i := range records {
		record := &records[i]
		c := b.cursors[record.TopicPartition()]
		if c == nil {
			continue
		}
		if offset, awaited := c.pending[record.Delivery]; !awaited || offset != record.Offset {
			continue
		}
		if b.pending == b.pendingLimit || len(c.pending) == 1 { // Poll may be waiting for room, or to give up the partition.
			b.changed.Wake()
		}
		delete(c.pending, record.Delivery)
		b.pending--
	}
}

func (b *buffer) pendingIn(partitions []TopicPartition) (count int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, tp := range partitions {
		if c := b.cursors[tp]; c != nil {
			count += len(c.pending)
		}
	}
	return count
}
