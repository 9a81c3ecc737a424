package consumer

import "slices"

// take hands out up to limit records and moves the positions past them. A partition's error
// comes alone, after every record that was fetched before it.
func (b *buffer) take(limit int) ([]Record, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.pendingLimit > 0 {
		limit = min(limit, b.pendingLimit-b.pending)
	}
	var records []Record
	for len(b.queue) > 0 && len(records) < limit {
		head := &b.queue[0]
		if !head.cursor.open || head.failed && len(records) > 0 {
			break
		}
		if head.failed {
			if err := b.clearFailureLocked(b.popLocked().cursor); err != nil {
				return nil, err
			}
			continue
		}
		taken := b.takeFromLocked(head, limit-len(records))
		if records == nil {
			records = slices.Clip(taken)
		} else {
			records = append(records, taken...)
		}
	}
	return records, nil
}

func (b *buffer) takeFromLocked(head *chunk, limit int) []Record {
	c, count := head.cursor, min(limit, len(head.records))
	if c.start == unknown {
		c.start = c.position
	}
	taken := head.records[:count]
	head.records = head.records[count:]
	if b.pendingLimit > 0 {
		b.notePendingLocked(c, taken)
	} else if _, earlier := b.unconfirmed[c]; !earlier && count > 0 {
		b.unconfirmed[c] = c.position
	}
	for i := range taken {
		taken[i].Gap = max(taken[i].Offset-c.gapFrom, 0)
		c.gapFrom = taken[i].Offset + 1
	}
	c.position = c.gapFrom
	if len(head.records) == 0 {
		c.position = head.next
		b.popLocked()
	}
	return taken
}

func (b *buffer) popLocked() chunk {
	head := b.queue[0]
	b.queue[0] = chunk{}
	b.queue = b.queue[1:]
	wasFull := b.fullLocked()
	b.queued -= head.size
	if wasFull && !b.fullLocked() {
		b.changed.Wake()
	}
	return head
}

// confirm notes that the application has dealt with the records before the offsets, or with nil all.
func (b *buffer) confirm(offsets Offsets) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if offsets == nil {
		clear(b.unconfirmed)
	}
	for c, before := range b.unconfirmed {
		if offset, given := offsets[c.tp]; given {
			b.unconfirmed[c] = min(max(before, offset), c.position)
		}
	}
}

// startOver has every partition looked up again. The cursors are new, so no answer that is under way counts.
func (b *buffer) startOver() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for tp, old := range b.cursors {
		delete(b.cursors, tp)
		c := b.addLocked(tp, unknown)
		c.open, c.paused, c.manual, c.start = old.open, old.paused, old.manual, old.start
		if c.start == unknown {
			c.start = old.position
		}
	}
	clear(b.unconfirmed)
	b.pending = 0
	b.discardLocked(func(*cursor) bool { return true })
}

// putBack moves the positions back before the records that were handed out but not confirmed.
func (b *buffer) putBack() {
	b.mu.Lock()
	defer b.mu.Unlock()
	var moved []*cursor
	for c, before := range b.unconfirmed {
		c.position, c.gapFrom = before, before
		moved = append(moved, c)
	}
	clear(b.unconfirmed)
	b.restartLocked(moved)
}
