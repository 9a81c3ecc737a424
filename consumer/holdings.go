package consumer

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/kafka"
)

// holdings is the state that the application, the fetcher, the committer and the membership
// share: the partitions held, the place reached in each, and the records fetched ahead. It
// does no I/O and calls nothing that blocks. This file has the application's side,
// prefetch.go the fetcher's, and handover.go the membership's.
type holdings struct {
	reset           Reset
	prefetchLimit   int
	maxPollInterval time.Duration

	mu      sync.Mutex
	changed chan struct{} // nil while nobody waits
	cursors map[TopicPartition]*cursor
	queue   []chunk // oldest first; none of a paused or absent cursor
	queued  int     // the sum of the queue's sizes
	handover
}

// unknown is the position of a partition that has yet to be looked up.
const unknown = -1

// cursor is one spell of holding a partition: a partition that comes back gets a new cursor.
type cursor struct {
	tp        TopicPartition
	position  int64 // what Poll hands out next
	next      int64 // what is fetched next; the queue holds [position, next)
	resetting bool  // the position was out of range, so the commit is no guide either
	paused    bool
	manual    bool  // the application chose it, so no rebalance will take it away if it does not exist
	announced bool  // Listener.Assigned has accepted it
	released  bool  // another member may have it, so no commit may follow
	err       error // stops fetching until Poll reaches it in the queue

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

func newHoldings(config Config, now time.Time) *holdings {
	return &holdings{
		reset:           config.Reset,
		prefetchLimit:   config.PrefetchBytes,
		maxPollInterval: config.MaxPollInterval,
		cursors:         map[TopicPartition]*cursor{},
		handover:        handover{identity: identity{member: route.NoMember}, lastPoll: now},
	}
}

// changes is closed at the next change that anyone may be waiting for. Take it before looking.
func (h *holdings) changes() <-chan struct{} {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.changed == nil {
		h.changed = make(chan struct{})
	}
	return h.changed
}

func (h *holdings) wake() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.wakeLocked()
}

func (h *holdings) wakeLocked() {
	if h.changed != nil {
		close(h.changed)
		h.changed = nil
	}
}

func (h *holdings) partitions() []TopicPartition {
	h.mu.Lock()
	defer h.mu.Unlock()
	return kafka.Sorted(h.cursors)
}

// replace makes these the partitions held, and returns the last positions of those it drops.
func (h *holdings) replace(partitions []TopicPartition) Offsets {
	h.mu.Lock()
	defer h.mu.Unlock()
	dropped := maps.Clone(h.cursors)
	for _, tp := range partitions {
		delete(dropped, tp)
		c := h.addLocked(tp)
		c.announced, c.manual = true, true
	}
	return h.removeLocked(slices.Collect(maps.Values(dropped)))
}

func (h *holdings) addLocked(tp TopicPartition) *cursor {
	if h.cursors[tp] == nil {
		h.cursors[tp] = &cursor{tp: tp, position: unknown, next: unknown}
		h.wakeLocked()
	}
	return h.cursors[tp]
}

func (h *holdings) removeLocked(cursors []*cursor) Offsets {
	for _, c := range cursors {
		if h.cursors[c.tp] == c {
			delete(h.cursors, c.tp)
		}
	}
	h.discardLocked(func(c *cursor) bool { return h.cursors[c.tp] != c })
	return positionsOf(cursors)
}

// positionsOf leaves out a partition whose listener has yet to choose where it starts.
func positionsOf(cursors []*cursor) Offsets {
	offsets := Offsets{}
	for _, c := range cursors {
		if c.announced && c.position != unknown {
			offsets[c.tp] = c.position
		}
	}
	return offsets
}

func (h *holdings) discardLocked(unwanted func(*cursor) bool) {
	h.queue = slices.DeleteFunc(h.queue, func(ch chunk) bool {
		if !unwanted(ch.cursor) {
			return false
		}
		h.queued -= ch.size
		return true
	})
	h.wakeLocked()
}

func (h *holdings) findLocked(partitions []TopicPartition) ([]*cursor, error) {
	cursors := make([]*cursor, len(partitions))
	for i, tp := range partitions {
		if cursors[i] = h.cursors[tp]; cursors[i] == nil {
			return nil, fmt.Errorf("%s: %w", tp, ErrNotAssigned)
		}
	}
	return cursors, nil
}

// restartLocked forgets what was fetched ahead, so that fetching goes on from the positions.
func (h *holdings) restartLocked(cursors []*cursor) {
	restarted := make(map[*cursor]bool, len(cursors))
	for _, c := range cursors {
		c.next, c.err, c.retryAt = c.position, nil, time.Time{}
		restarted[c] = true
	}
	h.discardLocked(func(c *cursor) bool { return restarted[c] })
}

// seek moves all of the partitions or none.
func (h *holdings) seek(offsets Offsets) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	cursors, err := h.findLocked(slices.Collect(maps.Keys(offsets)))
	if err != nil {
		return err
	}
	for _, c := range cursors {
		c.position = offsets[c.tp]
	}
	h.restartLocked(cursors)
	return nil
}

func (h *holdings) setPaused(partitions []TopicPartition, paused bool) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	cursors, err := h.findLocked(partitions)
	if err != nil {
		return err
	}
	cursors = slices.DeleteFunc(cursors, func(c *cursor) bool { return c.paused == paused })
	for _, c := range cursors {
		c.paused = paused
	}
	h.restartLocked(cursors)
	return nil
}

// position is unknown, with no error, while it is being looked up.
func (h *holdings) position(tp TopicPartition) (int64, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	cursors, err := h.findLocked([]TopicPartition{tp})
	if err != nil {
		return unknown, err
	}
	if c := cursors[0]; c.position == unknown {
		return unknown, c.err
	}
	return cursors[0].position, nil
}

// take hands out up to limit records and moves the positions past them. A partition's error
// comes alone, after every record that was fetched before it.
func (h *holdings) take(limit int) ([]Record, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.identity.sure() {
		return nil, nil
	}
	var records []Record
	for len(h.queue) > 0 && len(records) < limit {
		head := &h.queue[0]
		if !head.cursor.announced || head.failed && len(records) > 0 {
			break
		}
		if head.failed {
			if err := h.clearFailureLocked(h.popLocked().cursor); err != nil {
				return nil, err
			}
			continue
		}
		count := min(limit-len(records), len(head.records))
		if records == nil {
			records = head.records[:count:count]
		} else {
			records = append(records, head.records[:count]...)
		}
		if head.records = head.records[count:]; len(head.records) > 0 {
			head.cursor.position = records[len(records)-1].Offset + 1
		} else {
			head.cursor.position = head.next
			h.popLocked()
		}
	}
	return records, nil
}

func (h *holdings) popLocked() chunk {
	head := h.queue[0]
	h.queue[0] = chunk{}
	h.queue = h.queue[1:]
	wasFull := h.fullLocked()
	if h.queued -= head.size; wasFull && !h.fullLocked() {
		h.wakeLocked()
	}
	return head
}
