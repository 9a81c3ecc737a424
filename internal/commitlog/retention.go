package commitlog

import (
	"slices"
	"time"

	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/topicconfig"
)

// expire moves the start offset past the segments that either limit of retention has caught up
// with, and forgets silent producers. The files stay until dropExpired.
func (l *Log) expire(config *topicconfig.Config) error {
	now := l.store.now()
	l.mu.Lock()
	l.expireProducers(now.Add(-l.store.config.ProducerExpiration))
	l.mu.Unlock()
	// A truncation between the look and the move would make the new start a wrong one.
	if !config.Delete || !l.reshaping.TryLock() {
		return nil
	}
	defer l.reshaping.Unlock()
	l.mu.Lock()
	size, start := totalSize(l.segments), l.segments[0].base
	l.mu.Unlock()
	if size == 0 {
		return nil
	}
	err := l.lookUp(start, func(s segment, limit int64) (bool, error) {
		if limit > l.HighWatermark() {
			return true, nil
		}
		expired := limit <= l.StartOffset() || config.RetentionBytes >= 0 && size-s.size >= config.RetentionBytes
		if !expired && config.Retention >= 0 {
			var err error
			if expired, err = l.olderThan(&s, now.Add(-config.Retention)); err != nil {
				return true, err
			}
			// Until 0.10.1, Kafka went by the file's time alone.
			expired = expired && (!config.Protocol.Before(kafka.Release{0, 10, 1}) || s.modTime.Before(now.Add(-config.Retention)))
		}
		if expired {
			start, size = limit, size-s.size
		}
		return !expired, nil
	})
	l.mu.Lock()
	defer l.mu.Unlock()
	l.advanceStart(min(start, l.HighWatermark()))
	return err
}

// olderThan goes by the file's own time if the segment is too damaged to tell. It belongs inside lookUp.
func (l *Log) olderThan(view *segment, cutoff time.Time) (bool, error) {
	if err := l.summarized(view); isDamage(err) {
		return view.modTime.Before(cutoff), nil
	} else if err != nil {
		return false, err
	}
	return view.newestTime() < cutoff.UnixMilli(), nil
}

// DoubtRetention has the next pass of retention set segments aside. A ZooKeeper that went back
// in time may have brought back a shorter retention than the records were kept under.
func (l *Log) DoubtRetention() { l.doubtedTo.Store(l.EndOffset()) }

// endDoubt follows a pass of retention, which has seen all that was doubted if that is committed.
func (l *Log) endDoubt() {
	if doubtedTo := l.doubtedTo.Load(); l.HighWatermark() >= doubtedTo {
		l.doubtedTo.CompareAndSwap(doubtedTo, 0)
	}
}

// dropExpired removes the segments that lie wholly below the start offset. Whoever is still
// being sent their bytes keeps them until done.
func (l *Log) dropExpired() error {
	if !l.hasExpired() {
		l.endDoubt()
		return nil
	}
	if !l.reshaping.TryLock() {
		return nil
	}
	defer l.reshaping.Unlock()
	expired, err := l.detachExpired()
	if len(expired) == 0 {
		return err
	}
	// The name of the segment that is left may be all that says where the log ends.
	if err := l.store.disk.SyncDir(l.path); err != nil {
		return l.dir.writeFailed(err)
	}
	if l.doubtedTo.Load() > 0 {
		if err := l.setAsideExpired(expired); err != nil {
			return l.dir.writeFailed(err)
		}
		l.endDoubt()
	}
	if err := l.removeFiles(expired...); err != nil {
		return l.dir.writeFailed(err)
	}
	l.logger().Infof("Deleted %d segments; the log now starts at offset %d", len(expired), l.StartOffset())
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.dir.writeFailed(l.removeSnapshots(l.snapshotIsSpare))
}

func (l *Log) hasExpired() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.unusable == nil && l.limitOf(0) <= l.StartOffset() && (len(l.segments) > 1 || l.active().size > 0)
}

// detachExpired goes on if the active segment cannot be rolled: a full disk needs the room.
func (l *Log) detachExpired() (expired []*segment, err error) {
	defer l.exclude()()
	if l.unusable != nil {
		return nil, nil
	}
	if l.StartOffset() == l.EndOffset() {
		err = l.roll(l.EndOffset())
	}
	count := l.segmentFor(l.StartOffset())
	expired = slices.Clone(l.segments[:count])
	l.segments = slices.Delete(l.segments, 0, count)
	for _, s := range expired {
		s.retire()
	}
	return expired, err
}
