package commitlog

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/gregor/gregor/internal/base/wait"
)

// background is the state of a store's goroutines.
type background struct {
	stop    chan struct{}
	running sync.WaitGroup

	// These wake a goroutine each. Calls that come while it works are merged into one.
	flusher, janitor, healer, retention, damageWatcher chan struct{}

	flushMu sync.Mutex
	toFlush map[*Log]flushScope

	syncSlots chan struct{} // holds one token for each Sync under way
}

func newBackground() background {
	return background{
		stop: make(chan struct{}), toFlush: map[*Log]flushScope{}, syncSlots: make(chan struct{}, concurrentSyncs),
		flusher: make(chan struct{}, 1), janitor: make(chan struct{}, 1), healer: make(chan struct{}, 1),
		retention: make(chan struct{}, 1), damageWatcher: make(chan struct{}, 1),
	}
}

func (s *Store) startBackground(onHealthChange func()) {
	wait.Wake(s.janitor)
	s.repeat(0, s.flusher, s.flushQueued)
	s.repeat(0, s.janitor, s.emptyTrash)
	s.repeat(s.config.RetentionCheckInterval, s.retention, s.enforceRetention)
	s.repeat(s.config.CheckpointInterval, nil, func() { s.spillIndexes(); s.checkpointWorkingDirs() })
	s.repeat(0, s.healer, s.healUntilDone)
	if onHealthChange != nil {
		s.repeat(0, s.damageWatcher, onHealthChange)
	}
	if s.config.CheckBytesPerSecond > 0 {
		s.repeat(s.config.CheckInterval, nil, s.audit)
	}
	if s.config.CleanerEnabled {
		s.repeat(s.config.CleanerInterval, nil, s.compact)
	}
}

// repeat calls work at each interval, if there is one, and whenever it is woken.
func (s *Store) repeat(interval time.Duration, woken <-chan struct{}, work func()) {
	s.running.Go(func() {
		ticks := time.Tick(interval)
		for !s.closing() {
			select {
			case <-s.stop:
				return
			case <-ticks:
			case <-woken:
			}
			work()
		}
	})
}

func (s *Store) stopBackground() {
	close(s.stop)
	s.running.Wait()
}

func (s *Store) closing() bool {
	select {
	case <-s.stop:
		return true
	default:
		return false
	}
}

func (s *Store) flushSoon(l *Log, scope flushScope) {
	s.flushMu.Lock()
	defer s.flushMu.Unlock()
	s.toFlush[l] = max(s.toFlush[l], scope)
	wait.Wake(s.flusher)
}

func (s *Store) flushQueued() {
	s.flushMu.Lock()
	queued := s.toFlush
	s.toFlush = map[*Log]flushScope{}
	s.flushMu.Unlock()
	for l, scope := range queued {
		if !s.closing() {
			l.report("flush", l.flush(scope))
		}
	}
}

func (l *Log) report(task string, err error) {
	if err != nil && !errors.Is(err, ErrClosed) && !errors.Is(err, errInterrupted) {
		l.logger().WithError(err).Errorf("Cannot %s the log", task)
	}
}

func (s *Store) emptyTrash() {
	for _, d := range s.dirs {
		if err := d.emptyTrash(); err != nil {
			s.logger.WithError(err).Error("Cannot remove a deleted log; the next start will")
		}
	}
}

// spillIndexes also has the recovery point catch up with Sync, so that a crash leaves little to check.
func (s *Store) spillIndexes() {
	for _, d := range s.dirs {
		for _, l := range d.all() {
			l.report("index", l.spillIndexes())
			l.report("index", l.saveTxnSumsIfDue())
			if l.synced.Load() > l.recoveryPoint.Load() && d.failure() == nil {
				s.flushSoon(l, wholeLog)
			}
		}
	}
}

func (s *Store) checkpointWorkingDirs() {
	for _, d := range s.dirs {
		if d.failure() == nil {
			if err := d.writeFailed(d.checkpoint()); err != nil {
				s.logger.WithError(err).Error("Cannot write a checkpoint")
			}
		}
	}
}

// enforceRetention stores the new start offsets before it removes files, so that a crash cannot
// bring back part of what went. On a full disk it removes them all the same.
func (s *Store) enforceRetention() {
	logs := s.Logs()
	for _, l := range logs {
		if config := l.config.Load(); config != nil {
			l.report("apply retention to", l.expire(config))
		}
	}
	s.checkpointWorkingDirs()
	for _, l := range logs {
		if l.config.Load() != nil {
			l.report("delete old segments of", l.dropExpired())
			l.report("read the transactions of", l.endHold(l.StartOffset()))
		}
	}
}

func (s *Store) compact() {
	var compacted []*Log
	for _, d := range s.dirs {
		compacted = append(compacted, slices.DeleteFunc(d.all(), func(l *Log) bool { return l.config.Load() == nil || !l.config.Load().Compact })...)
	}
	_ = wait.Pipeline(context.Background(), len(compacted), s.config.CleanerThreads, func(_ context.Context, i int) error { // Each log reports its own error.
		l := compacted[i]
		if config := l.config.Load(); config != nil && config.Compact && l.dir.failure() == nil {
			l.report("compact", l.compact(config))
		}
		return nil
	})
}
