package mirror

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/gregor/gregor/internal/base/wait"
	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/record"
	"github.com/gregor/gregor/tools/internal/admin"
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
	stops       []entry
	targetsSeen time.Time
}

func (r *runner) newShard(id int32) *shard {
	return &shard{runner: r, ledger: newLedger(r.target, id), known: map[kafka.TopicPartition]*cursor{}}
}

// runShard goes on until ctx ends, or the map cannot be used.
func (r *runner) runShard(ctx context.Context, id int32) error {
	s := r.newShard(id)
	audits := auditor{shard: s}
	defer audits.running.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	for busy, failures := true, 0; ctx.Err() == nil; {
		s.adopt(r.work.of(id))
		var err error
		busy, err = s.round(ctx, busy)
		audits.step(ctx)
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
	s.watchTargets(ctx)
	if err := s.resumeAll(ctx); err != nil {
		return false, err
	}
	due, all := s.takeTurns()
	began, longest := time.Now(), idleWait
	if hurry || !all {
		longest = 0
	}
	parcels, behind := s.packAll(due, s.fetch(ctx, due, longest))
	parcels = s.recheck(ctx, parcels)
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
		how := packing{
			keepsOffsets: c.head.KeepsOffsets, oneBatch: c.rules.compacted && !c.head.KeepsOffsets, takesZstd: s.takesZstd, maxBytes: c.rules.maxBytes, singlyUpTo: c.singlyUpTo,
			maxRuns: roundRuns / len(due), maxBatches: 1000, nowMs: time.Now().UnixMilli(),
		}
		p, err := pack(how, &s.builder, fetched[i], c.position, c.end)
		if err != nil {
			err = CodeRecordRefused.Errorf("%v", err)
		}
		if err = cmp.Or(err, c.resize(fetched[i], p, s.fetchBytes)); err != nil {
			s.fail(c, err)
			continue
		}
		c.unwatched = c.unwatched || time.Since(c.fetchedAt) > s.timing.unwatched+idleWait
		c.fetchedAt, behind = time.Now(), behind || p.Read < fetched[i].End(route.ReadCommitted)
		c.planAudit(fetched[i].End(route.ReadCommitted))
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
		if err := s.pace(ctx, p.fetchedBytes); err != nil {
			return err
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
		entries[i].head.GapsTo = max(p.head.GapsTo, p.gapsTo)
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
	s.courier.deliver(ctx, sending, until)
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
