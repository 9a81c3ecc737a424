package commitlog

import (
	"sync/atomic"
	"time"

	"github.com/gregor/gregor/internal/commitlog/format"
)

const (
	// auditStep is how many bytes the background check reads between pauses.
	auditStep = batchWindow
	// segmentCost is what opening a segment counts as, in bytes.
	segmentCost = 16 << 10
)

// audit reads every log once, slowly, to find damage before a reader does and while a good copy exists.
func (s *Store) audit() {
	pause := time.Duration(float64(time.Second) * auditStep / float64(s.config.CheckBytesPerSecond))
	owed := 0
	pace := func(bytes int) bool {
		for owed += bytes; owed >= auditStep; owed -= auditStep {
			select {
			case <-s.stop:
				return false
			case <-time.After(pause):
			}
		}
		return true
	}
	for _, l := range s.Logs() {
		if !s.closing() {
			l.report("check", l.audit(pace))
		}
	}
}

func (l *Log) audit(pace func(bytes int) bool) error {
	for offset, end := l.StartOffset(), l.EndOffset(); offset < end; {
		var a auditor
		err := l.lookUp(offset, func(view segment, _ int64) (done bool, err error) {
			a = auditor{view: view, version: view.file.Version()}
			if a.offsets, err = view.offsets.entries(); err != nil {
				return true, err
			}
			if a.times, err = view.times.entries(); err == nil {
				view.file.Hold()
			}
			return true, err
		})
		if err != nil {
			return err
		}
		err = a.run(pace, &l.store.bytesChecked)
		a.view.file.Unhold()
		switch {
		case a.view.file.Version() != a.version: // It was truncated meanwhile.
		case callsForInspection(err):
			if err := l.inspectInUse(&a.view); err != nil {
				return err
			}
		case err != nil:
			return err
		default:
			l.markChecked(&a.view)
		}
		offset = max(offset+1, a.view.expect.limit)
		end = min(end, l.EndOffset())
	}
	return nil
}

func (l *Log) markChecked(view *segment) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if s := l.segments[l.segmentFor(view.base)]; s.file == view.file {
		s.unchecked = 0
	}
}

// auditor checks one segment's batches, and its indexes against them. It holds no lock.
type auditor struct {
	view    segment
	version uint32
	// The entries that no batch has matched yet.
	offsets, times []format.IndexEntry
}

func (a *auditor) run(pace func(bytes int) bool, bytesChecked *atomic.Uint64) error {
	scanner := a.view.scan(0, wholeBatches)
	defer scanner.close()
	scanner.opensWrappers = true
	// Kafka's keys may be any offset from an entry's batch up to the next entry's.
	lastKey, cost := int64(-1), segmentCost
	for before := a.view.base; scanner.next(); before = scanner.nextOffset {
		batch := scanner.batch
		if !pace(cost + len(batch)) {
			return errInterrupted
		}
		cost = 0
		bytesChecked.Add(uint64(len(batch)))
		if len(a.offsets) > 0 && a.offsets[0].Value <= scanner.position {
			entry := a.offsets[0]
			if entry.Value != scanner.position || entry.Key < before || lastKey >= before && scanner.passed == nil {
				return errBadIndex
			}
			a.offsets, lastKey = a.offsets[1:], entry.Key
		}
		if len(a.times) > 0 && a.times[0].Value <= batch.LastOffset() {
			if a.times[0].Key != batch.MaxTimestamp() {
				return errBadIndex
			}
			a.times = a.times[1:]
		}
	}
	if scanner.err == nil && (len(a.offsets)+len(a.times) > 0 || lastKey >= scanner.nextOffset) {
		return errBadIndex
	}
	if len(a.view.damage) > 0 { // An inspection has seen to the end.
		return scanner.err
	}
	return scanner.finish()
}
