package commitlog

import (
	"cmp"
	"errors"
	"hash/maphash"
	"slices"
	"time"

	"github.com/gregor/gregor/internal/base/errs"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/offsetlog"
	"github.com/gregor/gregor/internal/kafka/record"
	"github.com/gregor/gregor/internal/kafka/topicconfig"
)

// fate is what compaction does with a record.
type fate int8

const (
	fateDropped fate = iota
	fateKept
	fateKeptAsTombstone
)

// cleaner is one pass of compaction: it learns the last offset of each key in the dirty part of
// a log, and then copies the log without the records that those supersede.
type cleaner struct {
	log    *Log
	config *topicconfig.Config
	nowMs  int64

	seeds  [2]maphash.Seed
	latest *offsetMap
	upTo   int64 // latest covers the offsets below this, and only those are compacted
	// producerEnds are batches that stay, if only as a header, for a follower to learn sequences from.
	producerEnds map[int64]int64

	// inTransaction has the producers with batches since their last marker. That marker must stay.
	inTransaction map[int64]bool

	// unseen are keys on their way to latest. In sift, places has the index of each in fates.
	unseen []keyedOffset
	places []int
	fates  []fate // of the batch that is being sifted

	builder     record.Builder
	nextHorizon int64
	heldUntil   int64
	joinedFrom  int64
	// metTombstones is set for a message whose tombstones have no horizon yet.
	metTombstones        bool
	bytesRead, bytesKept int64
}

func newCleaner(l *Log, config *topicconfig.Config, now time.Time) *cleaner {
	l.mu.Lock()
	defer l.mu.Unlock()
	return &cleaner{
		log: l, config: config, nowMs: now.UnixMilli(),
		seeds: [...]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()},
		upTo:  max(l.compactedTo.Load(), l.StartOffset()), producerEnds: l.producers.lastOffsets(), inTransaction: map[int64]bool{},
	}
}

func (c *cleaner) hash(key []byte) keyHash {
	if c.log.tp.Topic == kafka.OffsetsTopic {
		key = offsetlog.CompactionKey(key)
	}
	return keyHash{maphash.Bytes(c.seeds[0], key), maphash.Bytes(c.seeds[1], key)}
}

// eachBatch visits a source's batches, and says which is its last.
func (c *cleaner) eachBatch(s *source, visit func(batch record.Batch, last bool) error) error {
	scanner := s.scan(0, wholeBatches)
	defer scanner.close()
	scanner.ahead = nil // Stepping over damage would drop it from the log.
	for scanner.next() {
		if c.log.waiting.Load() > 0 || c.log.store.closing() {
			return errInterrupted
		}
		if err := visit(scanner.batch, scanner.position+int64(len(scanner.batch)) == s.size); err != nil {
			return err
		}
	}
	if err := scanner.finish(); isDamage(err) {
		return errors.Join(err, c.log.inspectInUse(&s.segment))
	}
	return scanner.err
}

var errMapFull = errors.New("the cleaner's map is full")

func (c *cleaner) learnKeys(sources []source) error {
	config := &c.log.store.config
	mostRecords, mostKeys := sources[len(sources)-1].limit-c.upTo, config.CleanerBufferBytes/int64(config.CleanerThreads)/bytesPerKey
	c.latest = newOffsetMap(int(max(1, min(mostRecords+1, mostKeys))))
	var aborted abortSet
	learn := func(batch record.Batch, _ bool) error {
		if aborted.hides(batch) {
			return nil
		}
		for r, err := range batch.Records(c.log.store.config.MaxDecompressedBytes) {
			if err == nil && r.Offset >= c.upTo && r.Key != nil {
				c.unseen = append(c.unseen, keyedOffset{c.hash(r.Key), r.Offset})
			}
			if len(c.unseen) == lookupsAtOnce {
				err = c.learnUnseen()
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
	for i := range sources {
		if sources[i].limit <= c.upTo {
			continue
		}
		var err error
		if aborted, err = c.log.abortsBetween(sources[i].base, sources[i].limit); err != nil {
			return err
		}
		if err = c.eachBatch(&sources[i], learn); err == nil {
			err = c.learnUnseen()
		}
		if err != nil {
			return errs.Unless(err, errMapFull)
		}
		c.upTo = sources[i].limit
	}
	return nil
}

func (c *cleaner) learnUnseen() error {
	unseen := c.unseen
	c.unseen = unseen[:0]
	c.latest.prefetch(unseen)
	for _, seen := range unseen {
		if c.latest.full() {
			return errMapFull
		}
		c.latest.put(seen)
		c.upTo = seen.offset + 1
	}
	return nil
}

// write fills the segment that is to replace a group.
func (c *cleaner) write(w *segmentWriter, group []source) error {
	mayEndShort := false
	for i := range group {
		err := c.eachBatch(&group[i], func(batch record.Batch, last bool) error {
			// The group's last batch stays, so that the new segment ends where the group did.
			kept, err := c.sift(batch, w.aborted, last && i == len(group)-1)
			if err != nil {
				return err
			}
			c.bytesKept += int64(len(kept))
			mayEndShort = c.mustNotBeEmpty(batch)
			return w.add(kept)
		})
		if err != nil {
			return err
		}
		c.bytesRead += group[i].size
	}
	if err := w.flush(); err != nil {
		return err
	}
	limit := group[len(group)-1].limit
	switch {
	case w.segment.nextOffset >= limit:
	case mayEndShort && c.log.joinsNext(limit):
		return c.log.allowGapBefore(limit)
	default:
		c.joinedFrom = max(c.joinedFrom, limit)
	}
	return nil
}

// mustNotBeEmpty is true of the old formats, which have no empty batch, and of transactions' states.
// Kafka 3.9 never finishes loading those if a segment ends in one.
func (c *cleaner) mustNotBeEmpty(batch record.Batch) bool {
	return batch.Legacy() || c.log.tp.Topic == kafka.TransactionsTopic
}

// sift returns what is left of a batch. A tombstone is first given a delete horizon, and goes
// in a later pass once that is over, so that a reader who saw the value has time to see it too.
// A marker counts as a tombstone once an earlier pass has taken all batches of its transaction.
func (c *cleaner) sift(batch record.Batch, aborts abortSet, needed bool) (record.Batch, error) {
	if c.endsTransaction(batch) {
		return batch, nil
	}
	_, aborted := aborts.of(batch)
	horizon, hasHorizon := batch.DeleteHorizon()
	// Without an empty batch, only its last message can show a follower where the log ends.
	endsLog := c.mustNotBeEmpty(batch) && batch.LastOffset()+1 == c.log.EndOffset()
	needed = needed && (endsLog || !c.mustNotBeEmpty(batch))
	if batch.Legacy() {
		horizon, hasHorizon = c.log.tombstones.horizonOf(batch)
	}
	overdue := hasHorizon && horizon <= c.nowMs && !endsLog
	held := overdue && batch.LastOffset() >= c.log.ReplicatedTo()
	overdue = overdue && !held
	if err := c.judge(batch, aborted, overdue); err != nil {
		return nil, err
	}
	fates, tombstones := c.fates, slices.Contains(c.fates, fateKeptAsTombstone)
	sieve := record.Sieve{MaxDecompressed: c.log.store.config.MaxDecompressedBytes, Keep: func(*record.Record) bool {
		next := fates[0]
		fates = fates[1:]
		return next != fateDropped
	}}
	if tombstones && batch.LastOffset() < c.upTo && !endsLog {
		if !hasHorizon {
			c.metTombstones = c.metTombstones || batch.Legacy()
			horizon = c.nowMs + c.config.DeleteRetention.Milliseconds()
		}
		sieve.DeleteHorizon = horizon
		if held {
			c.heldUntil = cmp.Or(c.heldUntil, batch.LastOffset()+1)
		} else if c.nextHorizon == 0 || horizon < c.nextHorizon {
			c.nextHorizon = horizon
		}
	}
	end, tracked := c.producerEnds[batch.ProducerID()]
	switch {
	case !tombstones && !slices.Contains(fates, fateKept) && !needed && (!tracked || end != batch.LastOffset()):
		return nil, nil
	case !slices.Contains(fates, fateDropped) && (hasHorizon || batch.Legacy() || sieve.DeleteHorizon == 0):
		return batch, nil
	}
	return c.builder.Sift(batch, sieve)
}

// judge fills in the fate of each of a batch's records. With overdue, its tombstones go.
func (c *cleaner) judge(batch record.Batch, aborted, overdue bool) error {
	c.fates = c.fates[:0]
	for r, err := range batch.Records(c.log.store.config.MaxDecompressedBytes) {
		if err != nil {
			return err
		}
		tombstone, verdict := r.Value == nil && r.Key != nil || batch.Control(), fateKept
		if tombstone {
			verdict = fateKeptAsTombstone
		}
		switch {
		case r.Offset >= c.upTo:
		case tombstone && overdue, aborted && !batch.Control():
			verdict = fateDropped
		case r.Key != nil && !batch.Control():
			c.unseen, c.places = append(c.unseen, keyedOffset{c.hash(r.Key), r.Offset}), append(c.places, len(c.fates))
		}
		c.fates = append(c.fates, verdict)
		if len(c.unseen) == lookupsAtOnce {
			c.dropSuperseded()
		}
	}
	c.dropSuperseded()
	return nil
}

func (c *cleaner) dropSuperseded() {
	c.latest.prefetch(c.unseen)
	for i, seen := range c.unseen {
		if c.latest.supersedes(seen) {
			c.fates[c.places[i]] = fateDropped
		}
	}
	c.unseen, c.places = c.unseen[:0], c.places[:0]
}

// endsTransaction must be shown every batch, in order. It picks the markers whose transactions still have batches.
func (c *cleaner) endsTransaction(batch record.Batch) bool {
	id := batch.ProducerID()
	if batch.Transactional() && !batch.Control() {
		c.inTransaction[id] = true
	}
	if !batch.IsMarker() || !c.inTransaction[id] {
		return false
	}
	delete(c.inTransaction, id)
	return true
}
