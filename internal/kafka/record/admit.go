package record

import (
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
)

// Rules are what a topic and a request's version demand of produced records.
type Rules struct {
	ProduceVersion  int16
	MaxBatchBytes   int
	MaxDecompressed int // for all of the data together
	RequireKeys     bool
	// With Recompress, batches are stored in Codec whatever they came in.
	Recompress bool
	Codec      Codec
	// Timestamps, other than NoTimestamp, must lie from Earliest to Latest.
	Earliest, Latest int64
	// Mirrored takes only a mirror's batches, which may have gaps as compacted ones do.
	Mirrored bool
	// With Legacy, records are stored as messages of LegacyMagic.
	Legacy      bool
	LegacyMagic int8
}

// MirrorProducerID is that of every batch that a mirror writes. No broker hands out one so high.
const MirrorProducerID = 1<<62 + 0x477265676f72

// Admitted is produced data that passed the rules, as one or more magic 2 batches. For a log in an
// old format it is the data as it came, which Number turns into messages.
type Admitted struct {
	// Batches may be the very bytes that were given to Admit.
	Batches []byte
	Records int
	buffer  *[]byte
	set     messageSet
}

var buffers = pool[[]byte]{}

// Release gives back the memory of converted batches.
func (a *Admitted) Release() {
	if a.buffer != nil {
		*a.buffer = keepIfSmall(a.Batches)
		buffers.put(a.buffer)
	}
	*a = Admitted{}
}

func (a *Admitted) useBuffer() {
	a.buffer = buffers.get()
	a.Batches = *a.buffer
}

func invalid(format string, args ...any) error {
	return fmt.Errorf("%s: %w", fmt.Sprintf(format, args...), kerr.InvalidRecord)
}

// Admit checks one partition's data from a produce request. A magic 2 batch is checked, and
// its header corrected, in place; older messages are converted. On error, data is unchanged.
func Admit(data []byte, rules Rules) (admitted Admitted, err error) {
	first, rest, err := Next(data)
	if errors.Is(err, ErrPartial) {
		return Admitted{}, corrupt("the request holds no whole batch")
	} else if err != nil {
		return Admitted{}, err
	}
	r := newReader()
	defer r.release()
	r.skipHeaders = true
	switch {
	case rules.Mirrored && first.ProducerID() != MirrorProducerID:
		err = fmt.Errorf("the topic is being mirrored, and takes other records after `gregor mirror cutover`: %w", kerr.PolicyViolation)
	case first.Legacy() && rules.ProduceVersion >= 3:
		err = invalid("Produce v%d cannot carry magic %d", rules.ProduceVersion, first.Magic())
	case !first.Legacy() && len(rest) > 0:
		err = invalid("the request holds more than one batch for the partition")
	case rules.Legacy:
		admitted, err = admitMessageSet(data, rules)
	case first.Legacy():
		admitted, err = upconvert(r, data, rules)
	default:
		err = admitted.checkBatch(r, first, &rules)
	}
	if err != nil {
		admitted.Release()
	}
	return admitted, err
}

func (rules *Rules) checkEntry(b Batch) error {
	if err := rules.checkSize(b); err != nil {
		return err
	}
	return b.Verify()
}

func (rules *Rules) checkSize(b Batch) error {
	if len(b) > rules.MaxBatchBytes {
		return fmt.Errorf("a batch of %d bytes is over max.message.bytes, %d: %w", len(b), rules.MaxBatchBytes, kerr.MessageTooLarge)
	}
	return nil
}

var errSetsAppendTime = fmt.Errorf("only a broker may set LogAppendTime: %w", kerr.InvalidTimestamp)

func (rules *Rules) checkHeader(b Batch) error {
	switch {
	case b.Control():
		return invalid("only a broker may write a control batch")
	case b.Transactional() && b.ProducerID() < 0:
		return invalid("a transactional batch needs a producer id")
	case b.LogAppendTime():
		return errSetsAppendTime
	case b.attributes()&^(codecBits|transactionalBit) != 0:
		return invalid("a producer may not set the attributes %#x", b.attributes())
	case b.Codec() == Zstd && rules.ProduceVersion < 7:
		return fmt.Errorf("zstd needs Produce v7: %w", kerr.UnsupportedCompressionType)
	case b.Count() < 0 || b.int32(lastDeltaAt) < max(0, b.Count()-1), !rules.Mirrored && b.int32(lastDeltaAt) != b.Count()-1:
		return invalid("a batch of %d records ends at offset delta %d", b.Count(), b.int32(lastDeltaAt))
	case b.ProducerID() >= 0 && (b.BaseSequence() < 0 || b.ProducerEpoch() < 0):
		return invalid("producer %d sent epoch %d and sequence %d", b.ProducerID(), b.ProducerEpoch(), b.BaseSequence())
	}
	return nil
}

func (rules *Rules) accepts(hasKey bool, timestamp int64) bool {
	return (hasKey || !rules.RequireKeys) &&
		(timestamp == NoTimestamp || rules.Earliest <= timestamp && timestamp <= rules.Latest)
}

// refusal explains why accepts said no.
func (rules *Rules) refusal(r *Record) error {
	if r.Key == nil && rules.RequireKeys {
		return invalid("a compacted topic needs a key on every record")
	}
	return fmt.Errorf("timestamp %d is outside %d to %d: %w", r.Timestamp, rules.Earliest, rules.Latest, kerr.InvalidTimestamp)
}

// RefusedRecords is the error of a batch that is refused for some of its records. It counts as the first one's.
type RefusedRecords []RefusedRecord

// RefusedRecord is a record's place in its batch, and what is wrong with it.
type RefusedRecord struct {
	Index int
	Cause error
}

func (e RefusedRecords) Error() string { return e[0].Cause.Error() }
func (e RefusedRecords) Unwrap() error { return e[0].Cause }

func (e *RefusedRecords) add(index int, rules *Rules, r *Record) {
	const mostNamed = 1000
	if len(*e) < mostNamed {
		*e = append(*e, RefusedRecord{index, rules.refusal(r)})
	}
}

func (rules *Rules) storedCodec(sent Codec) Codec {
	if rules.Recompress {
		return rules.Codec
	}
	return sent
}

// skim moves a reader past a batch's first records, for as long as they can be skimmed, are numbered
// in order and keep the rules. It returns their count and their latest time.
func (rules *Rules) skim(r *reader) (count int, latest int64) {
	at, latest := uint(0), int64(NoTimestamp)
	for ; count < int(r.left); count++ {
		timeDelta, offsetDelta, key, _, next := skimRecord(r.data, at)
		timestamp := r.baseTimestamp + timeDelta
		if next == 0 || offsetDelta != int64(count) || !rules.accepts(!key.null(), timestamp) {
			break
		}
		at, latest = next, max(latest, timestamp)
	}
	r.data, r.left = r.data[at:], r.left-int32(count)
	return count, latest
}

func (a *Admitted) checkBatch(r *reader, b Batch, rules *Rules) (err error) {
	if err := rules.checkEntry(b); err != nil {
		return err
	}
	if err := rules.checkHeader(b); err != nil {
		return err
	}
	r.open(b, rules.MaxDecompressed)
	records := r.data
	var latest int64
	var refused RefusedRecords
	a.Records, latest = rules.skim(r)
	for least := int64(a.Records); r.next(); a.Records++ {
		// Each record after this one needs an offset too.
		delta, most := r.record.Offset-r.baseOffset, int64(b.int32(lastDeltaAt)-b.Count())+int64(a.Records)+1
		if delta < least || delta > most {
			return invalid("record %d has offset delta %d", a.Records, delta)
		}
		least = delta + 1
		if !rules.accepts(r.record.Key != nil, r.record.Timestamp) {
			refused.add(a.Records, rules, &r.record)
		}
		latest = max(latest, r.record.Timestamp)
	}
	if r.err != nil {
		return r.err
	}
	if len(refused) > 0 {
		return refused
	}
	a.Batches = b
	if codec := rules.storedCodec(b.Codec()); codec != b.Codec() {
		a.useBuffer()
		if a.Batches, err = appendBatch(a.Batches, b, records, codec); err != nil {
			return err
		}
		b = a.Batches
		if err := rules.checkEntry(b); err != nil {
			return err
		}
	}
	if b.MaxTimestamp() != latest { // sarama leaves it at -1
		b.putInt64(maxTimestampAt, latest)
		b.seal()
	}
	return nil
}
