package consumer

import (
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/client/route"
)

// read asks for a partition's records from an offset. While the offset is unknown, it asks
// where to start.
type read struct {
	cursor   *cursor // only to be handed back: its fields belong to the buffer
	tp       TopicPartition
	offset   int64
	maxBytes int32
	manual   bool
	// outOfRange is the position that was outside the log, or else unknown.
	outOfRange int64
	start      int64 // the cursor's
}

// outcome answers a read.
type outcome struct {
	read
	records []Record
	next    int64
	size    int
	// uncommittedStart marks a start that a successor would not find again, unless it is committed.
	uncommittedStart bool
	// With retry the read is made again later; without it, Poll reports err.
	err   error
	retry bool
}

// demand is what the fetcher should be doing now.
type demand struct {
	reads, lookups []read
	nextRetry      time.Time // zero if nothing is waiting out a failure
}

func (b *buffer) fullLocked() bool { return b.queued >= b.prefetchLimit }

// demand asks for all partitions or for none. Leaving out only those with records queued
// would make the busy ones wait behind long polls for the idle ones.
func (b *buffer) demand(now time.Time) demand {
	b.mu.Lock()
	defer b.mu.Unlock()
	var d demand
	for _, c := range b.cursors {
		r := read{cursor: c, tp: c.tp, offset: c.next, maxBytes: c.maxBytes, manual: c.manual, outOfRange: c.outOfRange, start: c.start}
		switch {
		case c.err != nil:
		case c.retryAt.After(now):
			if d.nextRetry.IsZero() || c.retryAt.Before(d.nextRetry) {
				d.nextRetry = c.retryAt
			}
		case c.next == unknown:
			d.lookups = append(d.lookups, r)
		case !c.paused && !b.fullLocked():
			d.reads = append(d.reads, r)
		}
	}
	return d
}

// deliver files the outcomes that are still wanted, and returns those that keep failing.
func (b *buffer) deliver(outcomes []outcome, now time.Time) (stuck []outcome) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, o := range outcomes {
		c := o.cursor
		if b.cursors[c.tp] != c || c.next != o.offset || c.err != nil || c.paused && o.offset != unknown {
			continue
		}
		if o.err == nil {
			b.advanceLocked(c, o)
			continue
		}
		c.failures++
		c.retryAt = now.Add(backoff.After(c.failures))
		missing := c.manual && c.failures >= failuresWorthAWarning && errors.Is(o.err, kerr.UnknownTopicOrPartition) && !route.Retriable(o.err)
		if !o.retry || missing {
			b.failLocked(c, o.err)
		} else if c.failures == failuresWorthAWarning {
			stuck = append(stuck, o)
		}
	}
	return stuck
}

func (b *buffer) advanceLocked(c *cursor, o outcome) {
	c.failures, c.maxBytes = 0, o.maxBytes
	switch {
	case o.offset == unknown:
		c.position, c.next, c.outOfRange = o.next, o.next, unknown
		if c.gapFrom == unknown {
			c.gapFrom = o.next
		}
	case o.next > c.next:
		c.next = o.next
		b.queue = append(b.queue, chunk{cursor: c, records: o.records, next: o.next, size: o.size})
		b.queued += o.size
	default:
		return
	}
	b.changed.Wake()
}

func (b *buffer) failLocked(c *cursor, err error) {
	c.err = err
	if !c.paused {
		b.queue = append(b.queue, chunk{cursor: c, failed: true})
	}
	b.changed.Wake()
}

// clearFailureLocked lets the partition be tried again, and returns what the application must hear.
func (b *buffer) clearFailureLocked(c *cursor) error {
	err := c.err
	c.err = nil
	b.changed.Wake()
	if errors.Is(err, ErrOffsetOutOfRange) && b.reset != NoReset {
		c.outOfRange = c.position
		c.position, c.next, c.retryAt = unknown, unknown, time.Time{}
		return nil
	}
	return err
}

// hurry ends every pause after a failure, since a new leader may be the cure.
func (b *buffer) hurry() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, c := range b.cursors {
		c.retryAt = time.Time{}
	}
}
