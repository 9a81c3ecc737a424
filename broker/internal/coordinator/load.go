package coordinator

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/base/wait"
	"github.com/gregor/gregor/internal/kafka/offsetlog"
	"github.com/gregor/gregor/internal/kafka/record"
)

// loadUntilDone reads the partition's log, again and again if it must. It returns false if the
// leadership ended first.
func (s *shard) loadUntilDone() bool {
	backoff := wait.Backoff{First: 50 * time.Millisecond, Longest: 5 * time.Second}
	for try := 1; ; try++ {
		err := s.load()
		if err == nil {
			return true
		}
		if s.ctx.Err() == nil {
			s.log.WithError(err).Error("cannot load groups; they stay unavailable until that works")
		}
		if !wait.Sleep(s.ctx, backoff.After(try)) {
			return false
		}
	}
}

// loader folds a log into groups.
type loader struct {
	shard  *shard
	groups map[string]*hostedGroup
	// generations holds each group's latest membership, to be restored when the log has been read.
	generations map[string]*offsetlog.Group

	skipped   int
	firstSkip error
}

// load reads up to the end of the log, past the high watermark: a leader never takes back what
// it has, and readers of an offset wait for the watermark.
func (s *shard) load() error {
	started := time.Now()
	l := loader{shard: s, groups: map[string]*hostedGroup{}, generations: map[string]*offsetlog.Group{}}
	if err := s.journal.replay(s.ctx, s.partition, l.read); err != nil {
		return err
	}
	if l.skipped > 0 {
		report := s.log.WithError(l.firstSkip).Errorf
		if errors.Is(l.firstSkip, offsetlog.ErrUnknownVersion) {
			report = s.log.WithError(l.firstSkip).Warnf
		}
		report("skipped %d records that cannot be read; they stay in the log", l.skipped)
	}
	count, deleted := l.install()
	s.removeEverywhere("their topic was deleted", offsetsOf(deleted))
	close(s.loaded)
	if count > 0 {
		s.log.Infof("loaded %d groups in %v", count, time.Since(started).Round(time.Millisecond))
	}
	return nil
}

func (l *loader) read(r *record.Record) {
	entry, err := offsetlog.Decode(r.Key, r.Value)
	if err != nil {
		if l.skipped++; l.firstSkip == nil {
			l.firstSkip = err
		}
		return
	}
	for _, header := range r.Headers {
		if entry.Offset != nil && string(header.Key) == offsetlog.TopicIDHeader {
			copy(entry.Offset.TopicID[:], header.Value)
		}
	}
	id := entry.Key.Group
	g := l.groups[id]
	if g == nil {
		g = l.shard.newGroup(id)
		l.groups[id] = g
	}
	if entry.Key.Kind == offsetlog.KindGroup {
		l.generations[id] = entry.Group
	} else {
		g.apply(entry)
		g.offsetsEnd = r.Offset + 1
	}
	if len(g.offsets) == 0 && l.generations[id] == nil {
		delete(l.groups, id)
		delete(l.generations, id)
	}
}

// install hands the groups to the shard. It returns their number, and the topics deleted meanwhile.
func (l *loader) install() (count int, deletedTopics map[string]bool) {
	s := l.shard
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	for id, g := range l.groups {
		if stored := l.generations[id]; stored != nil {
			g.restore(now, stored)
		}
		s.settle(g)
	}
	deletedTopics, s.deletedWhileLoading = s.deletedWhileLoading, nil
	return len(s.groups), deletedTopics
}

func (s *shard) awaitLoaded(ctx context.Context) error {
	select {
	case <-s.loaded:
		return nil
	default:
	}
	select {
	case <-s.loaded:
		return nil
	case <-s.ctx.Done():
		return kerr.NotCoordinator
	case <-ctx.Done():
	case <-time.After(loadPatience):
	}
	return kerr.CoordinatorLoadInProgress
}
