package mirror

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"iter"
	"maps"
	"slices"

	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/record"
	"github.com/gregor/gregor/tools/internal/migrate"
	"github.com/gregor/gregor/tools/internal/study/narrate"
)

// Comparison counts what a walk through both logs has met.
type Comparison struct {
	// Equal records are in both.
	Equal int64 `json:"equal"`
	// Compacted ones are in one log, and compaction has taken them from the other.
	Compacted int64 `json:"compacted"`
}

// leniency says which records may be in only one of two logs.
type leniency int8

const (
	noneMayLack leniency = iota
	// anyMayLack is for a part of logs that may be compacted.
	anyMayLack
	// supersededMayLack is for the whole of them: there must be a later record of the key, unless it is a deletion itself.
	supersededMayLack
)

func (l leniency) ifCompacted(compacted bool) leniency {
	if compacted {
		return l
	}
	return noneMayLack
}

// mostUnexplained bounds the keys that a walk remembers, at about 40 bytes each.
const mostUnexplained = 4 << 20

// compare walks both logs through some of the target's offsets, as far as retention has left them in both.
// It holds one fetch of each.
func (m *Mirror) compare(ctx context.Context, s sides, mapped runs, from, to int64, lenient leniency) (Comparison, error) {
	sourceStart, _ := mapped.targetOf(s.source.start)
	if from = max(from, s.target.start, sourceStart); from >= to {
		return Comparison{}, nil
	}
	sourceTo := mapped.sourceOf(to-1) + 1
	if lenient == supersededMayLack { // A gap after the last copy may hide a tombstone too.
		sourceTo = max(sourceTo, mapped.sourceOf(to))
	}
	if s.source.end < sourceTo {
		return Comparison{}, doubtful{CodeSourceChanged.Errorf("the source's log ends at offset %d, and had reached %d", s.source.end, sourceTo)}
	}
	copies, stop := iter.Pull2(m.target.Records(ctx, s.TopicPartition, from, to, route.ReadUncommitted))
	defer stop()
	w := walk{mapped: mapped, lenient: lenient, copies: copies, seed: maphash.MakeSeed(), unexplained: map[uint64]int64{}, deleted: map[uint64]struct{}{}}
	err := w.advance()
	for original, readErr := range m.source.Records(ctx, s.TopicPartition, mapped.sourceOf(from), sourceTo, route.ReadCommitted) {
		if readErr != nil {
			err = fmt.Errorf("the source: %w", readErr)
		}
		if err == nil && lenient == supersededMayLack { // Other walks are short, and a round waits for them.
			err = m.pace(ctx, len(original.Key)+len(original.Value))
		}
		if err == nil {
			err = w.find(original)
		}
		if err != nil {
			break
		}
	}
	if err == nil {
		err = w.passTo(to)
	}
	if err == nil && len(w.deleted) > 0 {
		err = w.findUndeleted(m.target.Records(ctx, s.TopicPartition, from, to, route.ReadUncommitted))
	}
	if err == nil && len(w.unexplained) > 0 {
		err = m.explain(ctx, &w, s.TopicPartition, sourceTo, to)
	}
	return w.Comparison, err
}

// explain looks for the later records among those that have come since.
func (m *Mirror) explain(ctx context.Context, w *walk, tp kafka.TopicPartition, sourceFrom, targetFrom int64) error {
	supersede := func(r *record.Record) (bool, error) {
		w.met(r)
		return len(w.unexplained) > 0, nil
	}
	err := errors.Join(
		m.source.ScanIsolated(ctx, tp, sourceFrom, route.ReadCommitted, supersede), // An aborted record supersedes nothing.
		m.target.ScanIsolated(ctx, tp, targetFrom, route.ReadCommitted, supersede))
	if err != nil || len(w.unexplained) == 0 {
		return err
	}
	return migrate.CodeRecordsDiffer.Errorf("only one cluster has a value for %s, as when a deletion had left the source before it was copied; the first is from its offset %d",
		narrate.Count(len(w.unexplained), "key"), slices.Min(slices.Collect(maps.Values(w.unexplained))))
}

// walk follows the target's records while it is shown the source's.
type walk struct {
	Comparison
	mapped  runs
	lenient leniency
	// unexplained has, by the hash of its key, the source's offset of each record that only one log has and none has superseded.
	unexplained map[uint64]int64
	// deleted has the keys whose last record is a tombstone that only the source has.
	deleted map[uint64]struct{}
	seed    maphash.Seed
	copies  func() (*record.Record, error, bool)
	// next is the first copy that has not been accounted for, or nil after the last.
	next *record.Record
}

func (w *walk) advance() (err error) {
	if w.next, err, _ = w.copies(); err != nil {
		return fmt.Errorf("the target: %w", err)
	}
	return nil
}

func (w *walk) met(r *record.Record) {
	if len(w.unexplained)+len(w.deleted) > 0 {
		key := maphash.Bytes(w.seed, r.Key)
		delete(w.unexplained, key)
		delete(w.deleted, key)
	}
}

// lacking counts a record that compaction may have taken from the other log.
func (w *walk) lacking(r *record.Record, sourceOffset int64) error {
	w.Compacted++
	if w.met(r); w.lenient != supersededMayLack || r.Key == nil || r.Value == nil {
		return nil
	}
	w.unexplained[maphash.Bytes(w.seed, r.Key)] = sourceOffset
	return w.checkSize()
}

// uncopied is lacking for a record of the source.
func (w *walk) uncopied(original *record.Record) error {
	err := w.lacking(original, original.Offset)
	if err != nil || w.lenient != supersededMayLack || original.Key == nil || original.Value != nil {
		return err
	}
	w.deleted[maphash.Bytes(w.seed, original.Key)] = struct{}{}
	return w.checkSize()
}

func (w *walk) checkSize() error {
	if len(w.unexplained)+len(w.deleted) > mostUnexplained {
		return migrate.CodeRecordsUnknown.Errorf("over %d keys are compacted in only one cluster; try again once the other's cleaner has run", mostUnexplained)
	}
	return nil
}

// findUndeleted reads the copies again, for values of deleted keys. The replica that was copied may have
// dropped a tombstone that the one which leads now still has.
func (w *walk) findUndeleted(copies iter.Seq2[*record.Record, error]) error {
	for r, err := range copies {
		if err != nil {
			return fmt.Errorf("the target: %w", err)
		}
		key := maphash.Bytes(w.seed, r.Key)
		switch _, deleted := w.deleted[key]; {
		case !deleted || r.Key == nil:
		case r.Value == nil:
			delete(w.unexplained, key)
		default:
			w.unexplained[key] = w.mapped.sourceOf(r.Offset)
		}
	}
	return nil
}

// passTo accounts for the copies before an offset, whose originals were not met.
func (w *walk) passTo(offset int64) error {
	for w.next != nil && w.next.Offset < offset {
		if w.lenient == noneMayLack {
			return migrate.CodeRecordsDiffer.Errorf("the target has a record at offset %d, and the source none at %d", w.next.Offset, w.mapped.sourceOf(w.next.Offset))
		}
		if err := cmp.Or(w.lacking(w.next, w.mapped.sourceOf(w.next.Offset)), w.advance()); err != nil {
			return err
		}
	}
	return nil
}

func (w *walk) find(original *record.Record) error {
	offset, copied := w.mapped.targetOf(original.Offset)
	switch {
	case !copied && w.lenient != noneMayLack: // Each replica compacts in its own time, and another one may have led.
		return cmp.Or(w.passTo(offset), w.uncopied(original))
	case !copied:
		return migrate.CodeRecordsDiffer.Errorf("the source has a record at offset %d that was never copied", original.Offset)
	}
	if err := w.passTo(offset); err != nil {
		return err
	}
	switch missing := w.next == nil || w.next.Offset > offset; {
	case missing && w.lenient != noneMayLack:
		return w.uncopied(original)
	case missing:
		return migrate.CodeRecordsDiffer.Errorf("the source has a record at offset %d, and the target none at %d", original.Offset, offset)
	case !sameRecord(original, w.next):
		return migrate.CodeRecordsDiffer.Errorf("the source's record at offset %d is not the target's at %d", original.Offset, offset)
	}
	w.Equal++
	w.met(original)
	return w.advance()
}

func sameRecord(original, copied *record.Record) bool {
	same := func(a, b []byte) bool { return bytes.Equal(a, b) && (a == nil) == (b == nil) }
	return same(original.Key, copied.Key) && same(original.Value, copied.Value) &&
		(original.Timestamp < 0 || original.Timestamp == copied.Timestamp) &&
		slices.EqualFunc(original.Headers, copied.Headers, func(a, b record.Header) bool { return bytes.Equal(a.Key, b.Key) && same(a.Value, b.Value) })
}
