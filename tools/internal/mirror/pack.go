package mirror

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/kafka/record"
)

const (
	// mergedBytes is the size up to which records are gathered in one batch.
	mergedBytes = 900 << 10
	// wholeFrom is the size from which an uncompressed batch is worth a request of its own.
	wholeFrom = 128 << 10
	// widestBatch is the most offsets that one batch is made to cover, and widestGap the most that a row of empty ones is.
	widestBatch, widestGap = 1 << 30, 1 << 46
)

// packing says how batches are to be made.
type packing struct {
	keepsOffsets bool
	takesZstd    bool
	// oneBatch gathers as much as fits in one batch, and leaves the rest.
	oneBatch bool
	// maxBytes is the target's max.message.bytes.
	maxBytes int
	// singlyUpTo is an offset of the source up to which each record goes alone, to find one that the target refuses.
	singlyUpTo int64
	// maxRuns and maxBatches end a parcel early.
	maxRuns, maxBatches int
	// nowMs is the time for records that have none.
	nowMs int64
}

// parcel is what one round writes to one partition, and the claim that goes before it.
type parcel struct {
	claim
	batches []outgoing
	// used is how many of the fetched bytes went into it.
	used int
	// gapsTo is the source's offset after the last that had no record, or 0.
	gapsTo int64
}

// packer turns the source's batches into the target's. It does no I/O.
type packer struct {
	packing
	parcel
	// end is the target's offset after all that is packed, or in the builder.
	end int64

	builder *record.Builder
	// building is the batch in the builder, without its bytes. It begins at the target's offset base.
	building outgoing
	base     int64
	codec    record.Codec
}

// pack takes what a fetch from a position gave, to be written at the target's end. It changes the fetched bytes.
// If a batch cannot be read, the parcel ends before it; the error comes once nothing precedes it.
func pack(how packing, builder *record.Builder, fetched route.Fetched, position, end int64) (parcel, error) {
	p := &packer{packing: how, builder: builder, end: end}
	p.Read, p.OneBatch = position, how.oneBatch
	builder.Reset()
	err := p.cover(position)
	aborts := route.NewAbortFilter(fetched.Aborted)
	for batch, badFraming := range record.Batches(fetched.Records) {
		if err != nil || p.full() {
			break
		}
		if err = badFraming; err == nil {
			err, p.used = p.add(batch, aborts), p.used+len(batch)
		}
	}
	if err != nil && p.Read == position {
		return parcel{}, fmt.Errorf("the batch at offset %d cannot be copied: %w", position, err)
	}
	if err := cmp.Or(p.cover(p.Read), p.flush()); err != nil {
		return parcel{}, err
	}
	if how.keepsOffsets && p.end > end {
		p.Runs = runs{{end, end, p.end - end}}
	}
	err = p.noteWitness()
	return p.parcel, err
}

func (p *packer) full() bool {
	return len(p.Runs) >= p.maxRuns || len(p.batches) >= p.maxBatches || p.oneBatch && len(p.batches) > 0
}

func (p *packer) add(batch record.Batch, aborts *route.AbortFilter) error {
	if err := batch.Verify(); err != nil {
		return err
	}
	next := max(p.Read, batch.LastOffset()+1)
	switch {
	case aborts.Hides(batch) || next == p.Read:
		p.skipTo(batch.BaseOffset())
		p.Read = next
	case p.passes(batch):
		if err := cmp.Or(p.cover(batch.BaseOffset()), p.flush()); err != nil {
			return err
		}
		whole := outgoing{batch, batch.BaseOffset(), batch.LastOffset()}
		batch.Stamp(p.place(whole.first, int64(batch.Count())), -1)
		p.batches = append(p.batches, whole)
	default:
		for r, err := range batch.Records(record.DefaultMaxDecompressed) {
			if err != nil || p.full() {
				return err
			}
			if r.Offset >= p.Read {
				if err := p.addRecord(r, batch.Codec()); err != nil || p.Read <= r.Offset {
					return err
				}
			}
		}
	}
	p.skipTo(next)
	return nil
}

// skipTo passes the offsets before one, at which the source has nothing.
func (p *packer) skipTo(offset int64) {
	if offset > p.Read {
		p.Read, p.gapsTo = offset, offset
	}
}

// passes reports whether a batch can go as it is, with a new header.
func (p *packer) passes(batch record.Batch) bool {
	_, compacted := batch.DeleteHorizon()
	switch {
	case batch.Legacy() || compacted || batch.LogAppendTime() || batch.MaxTimestamp() < 0:
		return false
	case batch.BaseOffset() < max(p.Read, p.singlyUpTo) || int64(batch.Count()) != batch.LastOffset()-batch.BaseOffset()+1:
		return false
	case (batch.Codec() == record.None || p.oneBatch) && len(batch) < wholeFrom, p.oneBatch && p.builder.Count() > 0:
		return false
	}
	return len(batch) <= p.maxBytes && (p.takesZstd || batch.Codec() != record.Zstd)
}

// place gives the target's offset for so many of the source's in a row.
func (p *packer) place(source, count int64) (target int64) {
	p.skipTo(source)
	if target = source; !p.keepsOffsets {
		target = p.end
		p.Runs.add(run{source, target, count})
	}
	p.end, p.Read = target+count, source+count
	return target
}

// addRecord leaves the record out if that ends the parcel.
func (p *packer) addRecord(r *record.Record, codec record.Codec) error {
	if codec == record.Zstd && !p.takesZstd {
		codec = record.Gzip
	}
	size := len(r.Key) + len(r.Value) + 32
	for _, header := range r.Headers {
		size += len(header.Key) + len(header.Value) + 10
	}
	// A sixteenth is left for a codec that makes them longer.
	if codec != p.codec && !p.oneBatch || p.builder.Size()+size > min(mergedBytes, p.maxBytes-p.maxBytes/16) || p.building.first < p.singlyUpTo {
		if err := p.flush(); err != nil || p.oneBatch && p.full() {
			return err
		}
	}
	if p.builder.Count() == 0 {
		p.base = p.end
	}
	if p.keepsOffsets && r.Offset-p.base >= widestBatch {
		if err := p.cover(r.Offset); err != nil {
			return err
		}
		p.base = p.end
	}
	if p.building.last = r.Offset; p.builder.Count() == 0 {
		p.building.first, p.codec = r.Offset, codec
	}
	timestamp := r.Timestamp
	if timestamp < 0 {
		timestamp = p.nowMs
	}
	p.builder.AddAt(p.place(r.Offset, 1)-p.base, timestamp, r.Key, r.Value, r.Headers)
	return nil
}

func (p *packer) flush() error {
	if p.builder.Count() == 0 {
		return nil
	}
	batch, err := p.builder.FinishOver(int32(p.end-p.base), p.codec)
	if err != nil {
		return err
	}
	p.building.Batch = slices.Clone(batch)
	p.building.Stamp(p.base, -1)
	p.batches = append(p.batches, p.building)
	p.builder.Reset()
	return nil
}

// cover, where offsets are kept, ends the batches just before an offset. The log so has no gap that would look like damage.
func (p *packer) cover(offset int64) error {
	if !p.keepsOffsets {
		return nil
	}
	if offset-p.end > widestGap {
		return fmt.Errorf("a gap of %d offsets is too wide to keep", offset-p.end)
	}
	if p.builder.Count() > 0 {
		p.end = min(offset, p.base+widestBatch)
	}
	if err := p.flush(); err != nil {
		return err
	}
	for p.end < offset {
		next := min(offset, p.end+widestBatch)
		p.batches, p.end = append(p.batches, outgoing{record.EmptyBatch(p.end, next-1, -1), p.end, next - 1}), next
	}
	return nil
}

func (p *packer) noteWitness() error {
	for _, batch := range slices.Backward(p.batches) {
		left := batch.Count()
		for r, err := range batch.Records(record.DefaultMaxDecompressed) {
			if left--; err != nil {
				return fmt.Errorf("the batch at offset %d cannot be copied: %w", batch.first, err)
			} else if left == 0 {
				p.Witness = witness{batch.last, digestOf(r)}
				return nil
			}
		}
	}
	return nil
}
