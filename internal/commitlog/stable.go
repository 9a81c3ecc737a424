package commitlog

// A reader of committed records stays below the last stable offset: there, every transaction's fate is known.

// stableHold keeps such readers back while damage may hide a marker.
type stableHold struct {
	// from is where the oldest transaction in doubt begins, and until where the damage ends. The zero value holds nothing.
	from, until int64
}

// Transactional reports whether the log may hold transactions.
func (l *Log) Transactional() bool { return l.transactional.Load() }

// LastStableOffset is the high watermark, or where the oldest transaction begins whose marker is not below that.
func (l *Log) LastStableOffset() int64 { return l.StableBelow(l.HighWatermark()) }

// StableBelow is LastStableOffset for a reader who may otherwise read up to an offset.
func (l *Log) StableBelow(offset int64) int64 {
	if !l.Transactional() {
		return offset
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.transactions.forgetReplicated(l.HighWatermark())
	first := l.transactions.firstUnstable()
	if l.isHeld() {
		first = min(first, l.hold.from)
	}
	return min(offset, max(first, l.StartOffset()))
}

// isHeld needs mu.
func (l *Log) isHeld() bool { return l.hold.until > 0 }

// holdStable lasts until the next replay. Meanwhile no snapshot is written, so a start finds the doubt again. It needs mu.
func (l *Log) holdStable(from, until int64) {
	if l.isHeld() {
		from, until = min(from, l.hold.from), max(until, l.hold.until)
	}
	l.hold = stableHold{from, until}
	l.transactional.Store(true)
}

// doubtTransactions comes before a segment gains transactional batches that were not seen as they were appended.
func (l *Log) doubtTransactions(s *source) error {
	defer l.exclude()()
	l.holdStable(s.base, s.limit)
	return l.abandon(l.removeSnapshotsAfter(s.base))
}

// endHold reads the log again if all that is in doubt lies below an offset: after a mend, or once retention has passed it.
func (l *Log) endHold(below int64) error {
	l.mu.Lock()
	due := l.isHeld() && l.hold.until <= below
	l.mu.Unlock()
	if !due {
		return nil
	}
	return l.relearnProducers(l.EndOffset())
}
