package mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/gregor/gregor/internal/base/wait"
	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/record"
	"github.com/gregor/gregor/tools/internal/admin"
	"github.com/gregor/gregor/tools/internal/migrate"
)

const (
	// roundBytes bounds what a round asks for, unless one batch is longer.
	roundBytes = 2 << 20
	// roundRuns and roundPartitions bound its entries in the map.
	roundRuns, roundPartitions = 20_000, 1000
	// claimLasts is how long after a claim its records may be sent. By the time that a group hands
	// a shard on, its last owner so has nothing more to send.
	claimLasts = 5 * time.Second
	// idleWait is how long a fetch waits when the last round found nothing.
	idleWait = 250 * time.Millisecond
)

var retryBackoff = wait.Backoff{First: 20 * time.Millisecond, Longest: 2 * time.Second}

// shard copies the partitions whose map is in one ledger.
type shard struct {
	*runner
	ledger  *ledger
	cursors []*cursor
	known   map[kafka.TopicPartition]*cursor
	builder record.Builder
	// stops are yet to be written to the map.
	stops []entry
}

// runShard goes on until ctx ends, or the map cannot be used.
func (r *runner) runShard(ctx context.Context, id int32) error {
	s := &shard{runner: r, ledger: newLedger(r.target, id), known: map[kafka.TopicPartition]*cursor{}}
	for busy, failures := true, 0; ctx.Err() == nil; {
		s.adopt(r.work.of(id))
		var err error
		busy, err = s.round(ctx, busy)
		if err = cmp.Or(err, s.recordStops(ctx)); err == nil || ctx.Err() != nil {
			failures = 0
			continue
		}
		// A topic that has only just been made, or a right that has only just been given, may be refused at first.
		if failures++; failures >= 10 && !passing(err) {
			return err
		}
		if failures%10 == 0 && s.warnings.Allow() {
			s.log.WithError(err).Warn("Cannot go on with some partitions; trying again")
		}
		wait.Sleep(ctx, retryBackoff.After(failures))
	}
	return nil
}

func (s *shard) adopt(work []assigned) {
	for _, a := range work {
		if s.known[a.TopicPartition] == nil {
			s.known[a.TopicPartition] = &cursor{tp: a.TopicPartition, fetchBytes: int32(max(leastFetchBytes, min(int(s.fetchBytes), roundBytes/len(work))))}
			s.cursors = append(s.cursors, s.known[a.TopicPartition])
		}
		s.known[a.TopicPartition].rules = a.topicRules
	}
}

// round fetches, claims and writes once. It reports whether there may be more to do at once.
func (s *shard) round(ctx context.Context, hurry bool) (busy bool, err error) {
	if err := s.resumeAll(ctx); err != nil {
		return false, err
	}
	due, all := s.takeTurns()
	began, longest := time.Now(), idleWait
	if hurry || !all {
		longest = 0
	}
	parcels, behind := s.packAll(due, s.fetch(ctx, due, longest))
	if err := s.limit(ctx, parcels); err != nil {
		return false, err
	}
	if err := s.write(ctx, parcels); err != nil {
		return true, err
	}
	if busy = behind || len(parcels) > 0; !busy && (!hurry || !all) {
		wait.Sleep(ctx, idleWait/5-time.Since(began))
	}
	s.trim(ctx)
	return busy, nil
}

// resumeAll finds the place of each partition that has lost it.
func (s *shard) resumeAll(ctx context.Context) error {
	var lost []kafka.TopicPartition
	for _, c := range s.cursors {
		leader, _ := s.source.Leader(ctx, c.tp) // Without one, it is not that of the last fetch.
		c.ready = c.ready && s.ledger.isCurrent(c.tp, c.head) && leader == c.leader && time.Since(c.fetchedAt) < s.timing.retry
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
	failures := make([]error, len(lost))
	err := wait.Pipeline(ctx, len(lost), atOnce, func(ctx context.Context, i int) error {
		failures[i] = s.resumeOne(ctx, s.known[lost[i]], sides{lost[i], sources[lost[i]], targets[lost[i]]})
		return ctx.Err()
	})
	if err != nil {
		return err
	}
	for i, failure := range failures {
		s.fail(s.known[lost[i]], failure)
	}
	return nil
}

func (s *shard) resumeOne(ctx context.Context, c *cursor, at sides) (err error) {
	stored := s.ledger.heads[c.tp]
	if stored.Opened {
		c.retryAt = time.Now().Add(s.timing.retry)
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, spanPatience)
	defer cancel()
	if c.head, err = s.resume(ctx, at, stored, c.rules, &c.numbering); err != nil {
		return err
	}
	c.ready, c.fetchedAt, c.head.Write = true, time.Now(), stored.Write
	c.end, c.position = at.target.end, max(at.source.start, c.head.position(at.target.end), c.head.Start)
	c.unwritten = !stored.begun() || stored.Stopped != nil || len(stored.Rivals) > 0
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

// takeTurns gives the partitions of this round, and moves them to the back. all is false if some must wait for the next.
func (s *shard) takeTurns() (due []*cursor, all bool) {
	bytes := 0
	for i, c := range s.cursors {
		if !c.ready {
			continue
		}
		if bytes += int(c.fetchBytes); len(due) > 0 && bytes > roundBytes || len(due) == roundPartitions {
			s.cursors = slices.Concat(s.cursors[i:], s.cursors[:i])
			return due, false
		}
		due = append(due, c)
	}
	return due, true
}

// fetch asks each leader at once, and gives an answer for each cursor.
func (s *shard) fetch(ctx context.Context, due []*cursor, longest time.Duration) []route.Fetched {
	fetched, byLeader := make([]route.Fetched, len(due)), map[route.Broker][]int{}
	for i, c := range due {
		byLeader[c.leader] = append(byLeader[c.leader], i)
	}
	var asking sync.WaitGroup
	for leader, places := range byLeader {
		asking.Go(func() {
			request := route.FetchRequest{MaxWait: longest, MinBytes: 1, MaxBytes: route.MostFetchBytes, Isolation: route.ReadCommitted}
			for _, i := range places {
				request.Partitions = append(request.Partitions, route.FetchPartition{TopicPartition: due[i].tp, Offset: due[i].position, MaxBytes: due[i].fetchBytes})
			}
			var answers []route.Fetched
			err := s.source.OnBroker(ctx, leader, func(conn *route.Conn) (err error) {
				answers, err = conn.Fetch(ctx, request)
				return err
			})
			for n, i := range places {
				if fetched[i].Err = err; err == nil {
					fetched[i] = answers[n]
				}
			}
		})
	}
	asking.Wait()
	return fetched
}

// packed is a parcel, and whose it is.
type packed struct {
	*cursor
	parcel
	fetchedBytes int
	// proves that a partition which had stopped can go on, once it is written.
	proves bool
}

// packAll also reports whether any partition has more than it gave.
func (s *shard) packAll(due []*cursor, fetched []route.Fetched) (parcels []packed, behind bool) {
	for i, c := range due {
		if fetched[i].Err != nil {
			s.source.Invalidate()
			s.fail(c, fmt.Errorf("the source: %w", fetched[i].Err))
			continue
		}
		if time.Since(c.fetchedAt) > s.timing.retry { // This process was frozen.
			s.fail(c, errStale)
			continue
		}
		how := packing{
			keepsOffsets: c.head.KeepsOffsets, takesZstd: s.takesZstd, maxBytes: c.rules.maxBytes, singlyUpTo: c.singlyUpTo,
			maxRuns: roundRuns / len(due), maxBatches: 1000, nowMs: time.Now().UnixMilli(),
		}
		p, err := pack(how, &s.builder, fetched[i], c.position, c.end)
		if err != nil {
			err = CodeRecordRefused.Errorf("%v", err)
		}
		if err = cmp.Or(err, c.resize(fetched[i], p.Read, s.fetchBytes)); err != nil {
			s.fail(c, err)
			continue
		}
		c.fetchedAt, behind = time.Now(), behind || p.Read < fetched[i].End(route.ReadCommitted)
		if p.Read > c.position || len(p.batches) > 0 || c.unwritten {
			parcels = append(parcels, packed{c, p, len(fetched[i].Records), len(p.batches) > 0 || p.Read >= fetched[i].End(route.ReadCommitted)})
		} else {
			c.failures = 0
		}
	}
	return parcels, behind
}

func (s *shard) limit(ctx context.Context, parcels []packed) error {
	for _, p := range parcels {
		for left := p.fetchedBytes; left > 0 && s.limiter != nil; left -= s.limiter.Burst() {
			if err := s.limiter.WaitN(ctx, min(left, s.limiter.Burst())); err != nil {
				return err
			}
		}
	}
	return nil
}

// write claims the parcels' offsets, and then sends their batches.
func (s *shard) write(ctx context.Context, parcels []packed) error {
	if len(parcels) == 0 {
		return nil
	}
	entries, until := make([]entry, len(parcels)), time.Now().Add(claimLasts)
	for i, p := range parcels {
		entries[i].tp = p.tp
		entries[i].head, entries[i].page = p.head.extended(p.end, p.claim)
	}
	if err := s.ledger.write(ctx, entries); err != nil {
		return err
	}
	deliveries := make([]*delivery, len(parcels))
	var sending []*delivery
	for i, p := range parcels {
		p.head = s.ledger.heads[p.tp]
		deliveries[i] = &delivery{tp: p.tp, numbering: &p.numbering, batches: p.batches, keepsOffsets: p.head.KeepsOffsets}
		if len(p.head.Rivals) > 0 && len(p.batches) > 0 { // A rival's batch may be acknowledged as ours, so none may follow it unchecked.
			deliveries[i].batches = p.batches[:1]
		}
		if len(p.batches) > 0 {
			sending = append(sending, deliveries[i])
		}
	}
	deliver(ctx, s.target, sending, until)
	for i, p := range parcels {
		for _, batch := range p.batches[:deliveries[i].landed] {
			s.records.Add(int64(batch.Count()))
			s.bytes.Add(int64(len(batch.Batch)))
		}
		err := p.delivered(p.parcel, deliveries[i])
		if p.unwritten = p.head.Stopped != nil; err == nil && p.proves {
			p.head.Stopped = nil
		}
		if err == nil && len(p.head.Rivals) > 0 && len(p.batches) > 0 {
			err = errStale
		}
		s.fail(p.cursor, err)
	}
	return nil
}

// trim makes each copy that keeps its offsets start where its source did.
func (s *shard) trim(ctx context.Context) {
	for _, c := range s.cursors {
		if c.ready && c.untrimmed && c.end >= c.head.Start {
			if err := admin.DeleteRecords(ctx, s.target, c.tp, c.head.Start); err != nil {
				s.fail(c, fmt.Errorf("move the target's log start: %w", err))
			}
			c.untrimmed = false
		}
	}
}
