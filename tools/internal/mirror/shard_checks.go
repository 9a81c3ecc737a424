package mirror

import (
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/tools/internal/migrate"
)

// resumeAll finds the place of each partition that has lost it.
func (s *shard) resumeAll(ctx context.Context) error {
	var lost []kafka.TopicPartition
	for _, c := range s.cursors {
		leader, _ := s.source.Leader(ctx, c.tp) // Without one, it is not that of the last fetch.
		c.ready = c.ready && s.ledger.isCurrent(c.tp, c.head) && leader == c.leader
		if !c.ready && time.Now().After(c.retryAt) {
			c.leader, lost = leader, append(lost, c.tp)
		}
	}
	if len(lost) == 0 {
		return nil
	}
	if err := s.ledger.catchUp(ctx); err != nil {
		return err
	}
	targets, sources := spansOf(ctx, s.target, lost, route.ReadUncommitted), spansOf(ctx, s.source, lost, route.ReadUncommitted)
	s.checkEach(ctx, lost, func(ctx context.Context, c *cursor) error {
		return s.resumeOne(ctx, c, sides{c.tp, sources[c.tp], targets[c.tp]})
	})
	return ctx.Err()
}

func (s *shard) resumeOne(ctx context.Context, c *cursor, at sides) (err error) {
	stored := s.ledger.heads[c.tp]
	if stored.Opened || c.rules.opened && !stored.begun() {
		c.retryAt = time.Now().Add(s.timing.retry)
		return nil
	}
	if c.head, err = s.resume(ctx, at, stored, c.rules, &c.numbering); err != nil {
		return err
	}
	c.ready, c.unwatched, c.fetchedAt, c.head.Write = true, false, at.source.at, stored.Write
	c.end, c.position = at.target.end, max(at.source.start, c.head.position(at.target.end), c.head.Start)
	c.unwritten = !stored.begun() || stored.Stopped != nil || len(stored.Rivals) > 0 || len(c.head.Lost) > len(stored.Lost)
	c.untrimmed = c.head.KeepsOffsets && at.target.start < c.head.Start
	return nil
}

// fail has a partition tried again. One whose trouble will not pass is marked in the map as stopped.
func (s *shard) fail(c *cursor, err error) {
	if err == nil {
		return
	}
	now := time.Now()
	if c.failures++; c.failures == 1 {
		c.failingSince = now
	}
	_, doubted := errors.AsType[doubtful](err)
	if !doubted || c.doubtedSince.IsZero() {
		c.doubtedSince = now
	}
	c.ready, c.retryAt = false, now.Add(retryBackoff.After(c.failures))
	if passing(err) || doubted && now.Sub(c.doubtedSince) < s.timing.doubt || errors.Is(err, context.Canceled) {
		if now.Sub(c.failingSince) > spanPatience && s.warnings.Allow() {
			s.log.WithError(err).Warnf("%s has not moved for %v; trying again", c.tp, now.Sub(c.failingSince).Round(time.Second))
		}
		return
	}
	h := s.ledger.heads[c.tp]
	h.Stopped, c.retryAt = &stop{migrate.ProblemOf(err), now.UTC()}, now.Add(s.timing.retry)
	s.stops = append(s.stops, entry{tp: c.tp, head: h})
}

// recordStops drops those that come too late: their cause may be another mirror's progress.
func (s *shard) recordStops(ctx context.Context) error {
	stops := s.stops
	s.stops = nil
	for some := range slices.Chunk(stops, roundPartitions) {
		if err := s.ledger.write(ctx, some); err != nil {
			for _, e := range stops {
				s.known[e.tp].retryAt = time.Time{}
			}
			return err
		}
	}
	return nil
}

// watchTargets notices a log that has changed under an idle partition, which no write would show.
func (s *shard) watchTargets(ctx context.Context) {
	if time.Since(s.targetsSeen) < s.timing.retry {
		return
	}
	var ready []kafka.TopicPartition
	for _, c := range s.cursors {
		if c.ready {
			ready = append(ready, c.tp)
		}
	}
	for tp, span := range spansOf(ctx, s.target, ready, route.ReadUncommitted) {
		s.known[tp].ready = span.err != nil || span.end == s.known[tp].end
	}
	s.targetsSeen = time.Now()
}

// recheck drops the parcels that came from another log than the one before them. That is only looked for after a time without a fetch.
func (s *shard) recheck(ctx context.Context, parcels []packed) []packed {
	var unwatched []kafka.TopicPartition
	for _, p := range parcels {
		if p.unwatched {
			unwatched = append(unwatched, p.tp)
		}
	}
	if len(unwatched) == 0 {
		return parcels
	}
	sources := spansOf(ctx, s.source, unwatched, route.ReadUncommitted)
	s.checkEach(ctx, unwatched, func(ctx context.Context, c *cursor) error {
		at := sides{TopicPartition: c.tp, source: sources[c.tp]}
		if c.unwatched = false; at.source.err != nil {
			return at.err()
		}
		return s.checkSource(ctx, at, c.head)
	})
	return slices.DeleteFunc(parcels, func(p packed) bool { return !p.ready })
}

// checkEach runs a check on several partitions at once, and fails those that do not pass.
func (s *shard) checkEach(ctx context.Context, partitions []kafka.TopicPartition, check func(context.Context, *cursor) error) {
	failures := make([]error, len(partitions))
	var checking errgroup.Group
	checking.SetLimit(atOnce / 2)
	for i, tp := range partitions {
		checking.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, spanPatience)
			defer cancel()
			failures[i] = check(ctx, s.known[tp])
			return nil
		})
	}
	_ = checking.Wait() // Each failure is its partition's own.
	for i, failure := range failures {
		s.fail(s.known[partitions[i]], failure)
	}
}
