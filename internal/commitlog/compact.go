package commitlog

import (
	"errors"
	"math"
	"slices"
	"time"

	"github.com/gregor/gregor/internal/commitlog/format"
	"github.com/gregor/gregor/internal/kafka/topicconfig"
)

// errInterrupted ends a compaction that something more urgent is waiting for.
var errInterrupted = errors.New("interrupted")

// compact leaves only the last record of each key in the sealed, committed segments, if enough
// has changed to be worth it. When the keys do not all fit in memory, it does the older part.
func (l *Log) compact(config *topicconfig.Config) error {
	if !l.reshaping.TryLock() {
		return nil
	}
	defer l.reshaping.Unlock()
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
	c := newCleaner(l, config, now)
	if err := c.learnKeys(sources); err != nil {
		return err
	}
	sources = slices.DeleteFunc(sources, func(s source) bool { return s.base >= c.upTo })
	for len(sources) > 0 {
		count := groupSize(sources, config)
		if err := l.replace(sources[:count], c); err != nil {
			return err
		}
		sources = sources[count:]
	}
	l.compactedTo.Store(c.upTo)
	l.nextHorizon = c.nextHorizon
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
	l.mu.Lock()
	sealedTo, dirtyFrom := min(l.active().base, l.HighWatermark()), max(l.compactedTo.Load(), l.StartOffset())
	l.mu.Unlock()
	due := l.nextHorizon != 0 && l.nextHorizon <= now.UnixMilli()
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

// replace turns a group of segments into one. That is written as .cleaned, which a start
// discards, and then renamed to .swap, which a start puts in the group's place.
func (l *Log) replace(group []source, c *cleaner) error {
	cleaned := l.newSegment(group[0].base, format.Cleaned)
	if err := c.write(cleaned, group); err != nil {
		cleaned.retire()
		if removeErr := l.removeFiles(cleaned); removeErr != nil {
			l.mu.Lock()
			defer l.mu.Unlock()
			return l.abandon(removeErr)
		}
		return err
	}
	if err := l.swapIn(cleaned, len(group)); err != nil {
		l.mu.Lock()
		defer l.mu.Unlock()
		cleaned.retire()
		return l.abandon(err)
	}
	return nil
}

func (l *Log) swapIn(cleaned *segment, count int) error {
	d := l.store.disk
	if err := cleaned.file.Rename(l.pathOf(cleaned.base, format.Log+format.Swap)); err != nil {
		return err
	}
	if err := d.SyncDir(l.path); err != nil {
		return err
	}
	handles := cleaned.handles()
	if err := l.removeFiles(l.substitute(cleaned, count)...); err != nil {
		return err
	}
	// The .swap name must outlast the old segments, or a crash could leave both old and new.
	if err := d.SyncDir(l.path); err != nil {
		return err
	}
	for i, suffix := range [...]string{format.OffsetIndex, format.TimeIndex, format.Log} {
		if err := handles[i].Rename(l.pathOf(cleaned.base, suffix)); err != nil {
			return err
		}
	}
	if err := d.SyncDir(l.path); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.removeSnapshots(l.snapshotIsSpare)
}

// substitute makes readers see the cleaned segment, and returns the retired ones that it replaces.
func (l *Log) substitute(cleaned *segment, count int) []*segment {
	defer l.exclude()()
	first := l.segmentFor(cleaned.base)
	old := slices.Clone(l.segments[first : first+count])
	l.segments = slices.Replace(l.segments, first, first+count, cleaned)
	for _, s := range old {
		s.retire()
	}
	return old
}
