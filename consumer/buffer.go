package consumer

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/gregor/gregor/internal/base/wait"
	"github.com/gregor/gregor/internal/kafka"
)

// buffer is the place reached in each partition, and the records fetched ahead. It does no I/O.
// This file has the application's side, and prefetch.go the fetcher's.
type buffer struct {
	reset         Reset
	prefetchLimit int
	changed       *wait.Signal

	mu      sync.Mutex
	cursors map[TopicPartition]*cursor
	queue   []chunk // oldest first; none of a paused or absent cursor
	queued  int     // the sum of the queue's sizes
	// unconfirmed has, where the application may still be working on the last Poll's records, the
	// position before them.
	unconfirmed map[*cursor]int64
	// With TrackDone, cursors' pending records stand in for unconfirmed. See done.go.
	pendingLimit int // 0 without it
	pending      int // the sum over the cursors
	deliveries   uint64
}

// unknown is the position of a partition that has yet to be looked up.
const unknown = -1

// cursor is the place in one partition. A partition that comes back gets a new cursor.
type cursor struct {
	tp       TopicPartition
	position int64 // what Poll hands out next
	next     int64 // what is fetched next; the queue holds [position, next)
	// gapFrom follows the last record that was handed out, or is where the last seek went.
	gapFrom int64
	// outOfRange is the position that was outside the log, or else unknown.
	outOfRange int64
	// start is the position from which records were first handed out, or else unknown.
	start  int64
	open   bool // its records may be handed out
	paused bool
	manual bool  // the application chose it, so no rebalance will take it away if it does not exist
	err    error // stops fetching until Poll reaches it in the queue
	// pending has the offsets of the records that await Done, by their Delivery.
	pending map[uint64]int64

	failures int // in a row
	retryAt  time.Time
	maxBytes int32 // raised for a record that a broker sent only the start of
}

// chunk is what one fetch brought for one partition, or else the place of the cursor's error.
type chunk struct {
	cursor  *cursor
	records []Record
	next    int64 // may lie beyond the last record, after compaction or a transaction marker
	size    int
	failed  bool
}

func newBuffer(config Config) *buffer {
	b := &buffer{
		reset: config.Reset, prefetchLimit: config.PrefetchBytes, changed: new(wait.Signal),
		cursors: map[TopicPartition]*cursor{}, unconfirmed: map[*cursor]int64{},
	}
	if config.TrackDone {
		b.pendingLimit = config.MaxPendingRecords
	}
	return b
}

func (b *buffer) partitions() []TopicPartition {
	b.mu.Lock()
	defer b.mu.Unlock()
	return kafka.Sorted(b.cursors)
}

// add starts fetching a partition, from a start that may be unknown. Nothing of it is handed out until open.
func (b *buffer) add(tp TopicPartition, start int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.addLocked(tp, start)
}

func (b *buffer) addLocked(tp TopicPartition, start int64) *cursor {
	if b.cursors[tp] == nil {
		b.cursors[tp] = &cursor{tp: tp, position: start, next: start, gapFrom: start, outOfRange: unknown, start: unknown}
		b.changed.Wake()
	}
	return b.cursors[tp]
}

func (b *buffer) open(partitions []TopicPartition) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, tp := range partitions {
		b.cursors[tp].open = true
	}
}

// replace is Assign. It returns what remove does for the partitions that it drops.
func (b *buffer) replace(partitions []TopicPartition) Offsets {
	dropped := b.remove(without(b.partitions(), partitions))
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, tp := range partitions {
		c := b.addLocked(tp, unknown)
		c.open, c.manual = true, true
	}
	return dropped
}

// remove returns how far the application is known to have got in the partitions.
func (b *buffer) remove(partitions []TopicPartition) Offsets {
	b.mu.Lock()
	defer b.mu.Unlock()
	offsets := Offsets{}
	for _, tp := range partitions {
		c := b.cursors[tp]
		if before, handedOut := b.unconfirmed[c]; handedOut {
			offsets[tp] = before
		} else if c.committable() {
			offsets[tp] = c.resumeAt()
		}
		b.pending -= len(c.pending)
		delete(b.unconfirmed, c)
		delete(b.cursors, tp)
	}
	b.discardLocked(func(c *cursor) bool { return b.cursors[c.tp] != c })
	return offsets
}

// committable is false while the listener has yet to choose where the partition starts.
func (c *cursor) committable() bool { return c.open && c.position != unknown }

// positions is where a successor would have to go on.
func (b *buffer) positions() Offsets {
	b.mu.Lock()
	defer b.mu.Unlock()
	offsets := Offsets{}
	for tp, c := range b.cursors {
		if c.committable() {
			offsets[tp] = c.resumeAt()
		}
	}
	return offsets
}

func (b *buffer) discardLocked(unwanted func(*cursor) bool) {
	b.queue = slices.DeleteFunc(b.queue, func(ch chunk) bool {
		if !unwanted(ch.cursor) {
			return false
		}
		b.queued -= ch.size
		return true
	})
	b.changed.Wake()
}

func (b *buffer) findLocked(partitions []TopicPartition) ([]*cursor, error) {
	cursors := make([]*cursor, len(partitions))
	for i, tp := range partitions {
		cursors[i] = b.cursors[tp]
		if cursors[i] == nil {
			return nil, fmt.Errorf("%s: %w", tp, ErrNotAssigned)
		}
	}
	return cursors, nil
}

// restartLocked forgets what was fetched ahead, so that fetching goes on from the positions.
func (b *buffer) restartLocked(cursors []*cursor) {
	restarted := make(map[*cursor]bool, len(cursors))
	for _, c := range cursors {
		c.next, c.err, c.retryAt = c.position, nil, time.Time{}
		restarted[c] = true
	}
	b.discardLocked(func(c *cursor) bool { return restarted[c] })
}

// seek moves all of the partitions or none.
func (b *buffer) seek(offsets Offsets) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	cursors, err := b.findLocked(slices.Collect(maps.Keys(offsets)))
	if err != nil {
		return err
	}
	for _, c := range cursors {
		c.position, c.gapFrom, c.outOfRange = offsets[c.tp], offsets[c.tp], unknown
		delete(b.unconfirmed, c)
		b.forgetPendingLocked(c)
	}
	b.restartLocked(cursors)
	return nil
}

func (b *buffer) setPaused(partitions []TopicPartition, paused bool) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	cursors, err := b.findLocked(partitions)
	if err != nil {
		return err
	}
	cursors = slices.DeleteFunc(cursors, func(c *cursor) bool { return c.paused == paused })
	for _, c := range cursors {
		c.paused = paused
	}
	b.restartLocked(cursors)
	return nil
}

// position is unknown, with no error, while it is being looked up.
func (b *buffer) position(tp TopicPartition) (int64, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	cursors, err := b.findLocked([]TopicPartition{tp})
	if err != nil {
		return unknown, err
	}
	if c := cursors[0]; c.position == unknown {
		return unknown, c.err
	}
	return cursors[0].position, nil
}
