package coordinator

import (
	"errors"
	"time"

	"github.com/gregor/gregor/internal/kafka/offsetlog"
	"github.com/gregor/gregor/internal/kafka/record"
)

// loader folds a log into groups.
type loader struct {
	shard  *groupShard
	groups map[string]*hostedGroup
	open   openTransactions
	// generations holds each group's latest membership, to be restored when the log has been read.
	generations map[string]*offsetlog.Group

	skipped   int
	firstSkip error
}

func (s *groupShard) load() error {
	started := time.Now()
	l := loader{shard: s, groups: map[string]*hostedGroup{}, open: openTransactions{}, generations: map[string]*offsetlog.Group{}}
	if err := s.journal.replay(s.ctx, s.partition, l.readBatch); err != nil {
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
	if count > 0 {
		s.log.Infof("loaded %d groups in %v", count, time.Since(started).Round(time.Millisecond))
	}
	return nil
}

func (l *loader) readBatch(batch record.Batch) error {
	if batch.Control() {
		return l.readMarker(batch)
	}
	for r, err := range batch.Records(record.DefaultMaxDecompressed) {
		if err != nil {
			return err
		}
		l.read(batch, r)
	}
	return nil
}

func (l *loader) readMarker(batch record.Batch) error {
	if !batch.IsMarker() { // Compaction took the marker, after all that it ended.
		return nil
	}
	marker, err := batch.Marker()
	if err == nil {
		l.open.end(marker, batch.LastOffset()+1, l.groups, l.dropIfEmpty)
	}
	return err
}

func (l *loader) read(batch record.Batch, r *record.Record) {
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
		g = l.shard.blank(id)
		l.groups[id] = g
	}
	switch {
	case entry.Key.Kind == offsetlog.KindGroup:
		l.generations[id] = entry.Group
	case batch.Transactional() && entry.Offset != nil:
		l.open.add(g, batch.ProducerID(), entry)
	default:
		g.apply(entry)
		g.offsetsEnd = r.Offset + 1
	}
	l.dropIfEmpty(g)
}

func (l *loader) dropIfEmpty(g *hostedGroup) {
	if g.isBlank() && l.generations[g.id] == nil {
		delete(l.groups, g.id)
		delete(l.generations, g.id)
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
		g.loadedAt = s.began
		s.settle(g)
	}
	s.open = l.open
	deletedTopics, s.deletedWhileLoading = s.deletedWhileLoading, nil
	return len(s.machines), deletedTopics
}
