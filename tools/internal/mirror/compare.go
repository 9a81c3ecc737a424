package mirror

import (
	"bytes"
	"context"
	"fmt"
	"iter"
	"slices"

	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/kafka/record"
	"github.com/gregor/gregor/tools/internal/migrate"
)

// Comparison counts what a walk through both logs has met.
type Comparison struct {
	// Equal records are in both.
	Equal int64 `json:"equal"`
	// Compacted ones are in one log, and compaction has taken them from the other.
	Compacted int64 `json:"compacted"`
}

// compare walks both logs through some of the target's offsets, as far as retention has left them in both.
// It holds one fetch of each. With compacted, a record may be missing on either side.
func (m *Mirror) compare(ctx context.Context, s sides, mapped runs, from, to int64, compacted bool) (Comparison, error) {
	sourceStart, _ := mapped.targetOf(s.source.start)
	if from = max(from, s.target.start, sourceStart); from >= to {
		return Comparison{}, nil
	}
	sourceTo := mapped.sourceOf(to-1) + 1
	if s.source.end < sourceTo {
		return Comparison{}, doubtful{CodeSourceChanged.Errorf("the source's log ends at offset %d, and had reached %d", s.source.end, sourceTo)}
	}
	copies, stop := iter.Pull2(m.target.Records(ctx, s.TopicPartition, from, to, route.ReadUncommitted))
	defer stop()
	w := walk{mapped: mapped, compacted: compacted, copies: copies}
	err := w.advance()
	for original, readErr := range m.source.Records(ctx, s.TopicPartition, mapped.sourceOf(from), sourceTo, route.ReadCommitted) {
		if readErr != nil {
			err = fmt.Errorf("the source: %w", readErr)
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
	return w.Comparison, err
}

// walk follows the target's records while it is shown the source's.
type walk struct {
	Comparison
	mapped    runs
	compacted bool
	copies    func() (*record.Record, error, bool)
	// next is the first copy that has not been accounted for, or nil after the last.
	next *record.Record
}

func (w *walk) advance() (err error) {
	if w.next, err, _ = w.copies(); err != nil {
		return fmt.Errorf("the target: %w", err)
	}
	return nil
}

// passTo accounts for the copies before an offset, whose originals were not met.
func (w *walk) passTo(offset int64) error {
	for ; w.next != nil && w.next.Offset < offset; w.Compacted++ {
		if !w.compacted {
			return migrate.CodeRecordsDiffer.Errorf("the target has a record at offset %d, and the source none at %d", w.next.Offset, w.mapped.sourceOf(w.next.Offset))
		}
		if err := w.advance(); err != nil {
			return err
		}
	}
	return nil
}

func (w *walk) find(original *record.Record) error {
	offset, copied := w.mapped.targetOf(original.Offset)
	if !copied {
		return migrate.CodeRecordsDiffer.Errorf("the source has a record at offset %d that was never copied", original.Offset)
	}
	if err := w.passTo(offset); err != nil {
		return err
	}
	switch missing := w.next == nil || w.next.Offset > offset; {
	case missing && w.compacted:
		w.Compacted++
		return nil
	case missing:
		return migrate.CodeRecordsDiffer.Errorf("the source has a record at offset %d, and the target none at %d", original.Offset, offset)
	case !sameRecord(original, w.next):
		return migrate.CodeRecordsDiffer.Errorf("the source's record at offset %d is not the target's at %d", original.Offset, offset)
	}
	w.Equal++
	return w.advance()
}

func sameRecord(original, copied *record.Record) bool {
	same := func(a, b []byte) bool { return bytes.Equal(a, b) && (a == nil) == (b == nil) }
	return same(original.Key, copied.Key) && same(original.Value, copied.Value) &&
		(original.Timestamp < 0 || original.Timestamp == copied.Timestamp) &&
		slices.EqualFunc(original.Headers, copied.Headers, func(a, b record.Header) bool { return bytes.Equal(a.Key, b.Key) && same(a.Value, b.Value) })
}
