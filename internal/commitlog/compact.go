package commitlog

import (
	"errors"
	"math"
	"slices"
	"time"

	"github.com/gregor/gregor/internal/kafka/topicconfig"
)

// errInterrupted ends a compaction that something more urgent is waiting for.
var errInterrupted = errors.New("interrupted")

// compact leaves only the last record of each key in the sealed, stable segments, if enough
// has changed to be worth it. When the keys do not all fit in memory, it does the older part.
func (l *Log) compact(config *topicconfig.Config) error {
	if !l.reshaping.TryLock() {
		return nil
	}
	defer l.reshaping.Unlock()
	if l.Damaged() {
		return nil
	}
	now := l.store.now()
	if err := l.rollIfOverdue(config, now); err != nil {
		return err
	}
	sources, err := l.dueForCompaction(config, now)
	if err != nil || len(sources) == 0 {
		return err
	}
	if err := l.flush(sealedSegments); err != nil {
		return err
	}
	l.tombstones.advance(now.UnixMilli())
	c := newCleaner(l, config, now)
	if err := c.learnKeys(sources); err != nil {
		return err
	}
	sources = slices.DeleteFunc(sources, func(s source) bool { return s.base >= c.upTo })
	if len(sources) > 0 && !l.joinsNext(sources[len(sources)-1].limit+1) { // Not all that Kafka compacted is due.
		c.joinedFrom = min(l.joinedFrom.Load(), l.compactedTo.Load())
	}
	for len(sources) > 0 {
		count := groupSize(sources, config)
		if err := l.replace(sources[:count], func(w *segmentWriter) error { return c.write(w, sources[:count]) }); err != nil {
			return err
		}
		sources = sources[count:]
	}
	if err := l.saveJoinedFrom(c.joinedFrom, c.upTo); err != nil {
		return err
	}
	l.compactedTo.Store(c.upTo)
	if c.metTombstones {
		l.tombstones.start(c.upTo, c.nowMs+config.DeleteRetention.Milliseconds())
	}
	l.nextHorizon, l.heldUntil = c.nextHorizon, c.heldUntil
	l.logger().Infof("Compacted up to offset %d, from %d bytes to %d", c.upTo, c.bytesRead, c.bytesKept)
	return nil
}

// rollIfOverdue seals an active segment whose records max.compaction.lag.ms wants compacted.
func (l *Log) rollIfOverdue(config *topicconfig.Config, now time.Time) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if config.MaxCompactionLag == forever || l.writable() != nil || !l.tooOld(now.UnixMilli(), now, config.MaxCompactionLag, 0) {
		return nil
	}
	return l.roll(l.EndOffset())
}

// source is a view of a sealed segment, and where its range ends. Holding reshaping keeps its .log file as it is.
type source struct {
	segment
	limit int64
}

// dueForCompaction returns the segments that may be compacted, or none if it is too soon.
func (l *Log) dueForCompaction(config *topicconfig.Config, now time.Time) (sources []source, err error) {
	stable := l.LastStableOffset()
	l.mu.Lock()
	sealedTo, dirtyFrom := min(l.active().base, stable), max(l.compactedTo.Load(), l.StartOffset())
	l.mu.Unlock()
	due := l.nextHorizon != 0 && l.nextHorizon <= now.UnixMilli() || l.heldUntil != 0 && l.heldUntil <= l.ReplicatedTo()
	if dirtyFrom >= sealedTo && !due {
		return nil, nil
	}
	var total, dirty int64
	err = l.lookUp(l.StartOffset(), func(s segment, limit int64) (bool, error) {
		if limit > sealedTo || s.base >= sealedTo {
			return true, nil
		}
		if limit > dirtyFrom {
			if err := errors.Join(l.summarized(&s), s.readFirstTime()); err != nil {
				return true, err
			}
			if config.MinCompactionLag > 0 && s.newestTime() > now.Add(-config.MinCompactionLag).UnixMilli() {
				return true, nil
			}
			due = due || s.firstTime >= 0 && now.UnixMilli()-s.firstTime > config.MaxCompactionLag.Milliseconds()
			dirty += s.size
		}
		total += s.size
		sources = append(sources, source{s, limit})
		return false, nil
	})
	if err != nil || !due && (dirty == 0 || float64(dirty) < config.MinCleanableDirtyRatio*float64(total)) {
		return nil, err
	}
	return sources, nil
}

// groupSize is how many of the sources fit in one segment.
func groupSize(sources []source, config *topicconfig.Config) int {
	count, size := 1, sources[0].size
	for _, s := range sources[1:] {
		if size += s.size; size > int64(config.SegmentBytes) || s.limit-sources[0].base > math.MaxInt32 {
			break
		}
		count++
	}
	return count
}
