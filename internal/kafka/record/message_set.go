package record

import (
	"fmt"
	"math"

	"github.com/twmb/franz-go/pkg/kerr"
)

// messageSet says how admitted data becomes messages of an old format.
type messageSet struct {
	rules Rules
	codec Codec
	// verbatim data needs only its offsets, and has been checked in full.
	verbatim bool
}

func beyondFormat(magic int8, what string) error {
	return fmt.Errorf("the topic is stored in magic %d, which cannot hold %s: %w", magic, what, kerr.UnsupportedForMessageFormat)
}

// admitMessageSet checks all that can be checked without decompressing.
func admitMessageSet(data []byte, rules Rules) (admitted Admitted, err error) {
	sent, sameMagic := None, true
	for rest := data; len(rest) > 0; admitted.Records++ {
		var entry Batch
		if entry, rest, err = Next(rest); err != nil || entry.Legacy() != Batch(data).Legacy() {
			return Admitted{}, corrupt("the message set is cut short or mixes formats")
		}
		if err := rules.checkForMessageSet(entry); err != nil {
			return Admitted{}, err
		}
		if entry.Codec() != None {
			sent = entry.Codec()
		}
		sameMagic = sameMagic && entry.Magic() == rules.LegacyMagic
	}
	stored := rules.storedCodec(sent)
	switch {
	case stored == Zstd: // The old formats lack it, and gzip comes nearest in size.
		stored = Gzip
	case stored == LZ4 && rules.LegacyMagic == 0 && !sameMagic && !rules.Recompress:
		stored = Snappy // Some of today's clients cannot read magic 0's lz4, and would not get their own records back.
	}
	admitted.Batches = data
	admitted.set = messageSet{rules: rules, codec: stored, verbatim: sameMagic && sent == None && stored == None}
	return admitted, nil
}

func (rules *Rules) checkForMessageSet(entry Batch) (err error) {
	if err := rules.checkEntry(entry); err != nil {
		return err
	}
	switch {
	case entry.ProducerID() >= 0:
		return beyondFormat(rules.LegacyMagic, "an idempotent producer's batches")
	case !entry.Legacy():
		return rules.checkHeader(entry)
	case entry.LogAppendTime():
		return errSetsAppendTime
	case entry.Codec() != None:
		return nil
	}
	r := Record{Timestamp: entry.MaxTimestamp()}
	if r.Key, _, err = entry.Payload(); err == nil && !rules.accepts(r.Key != nil, r.Timestamp) {
		return rules.refusal(&r)
	}
	return err
}

// Legacy reports whether the data is for a log in an old format, and so needs Number.
func (a *Admitted) Legacy() bool { return a.set.rules.Legacy }

// Magic is the format that a legacy set was admitted in. The topic's may have changed since.
func (a *Admitted) Magic() int8 { return a.set.rules.LegacyMagic }

// Numbering is the place of a message set in a log.
type Numbering struct {
	FirstOffset int64
	// AppendTime, unless NoTimestamp, is the time of every message.
	AppendTime      int64
	MaxDecompressed int
}

// Number returns the messages that a log stores, to be released. Magic 0 has true offsets inside
// a compressed message, so that cannot be made before they are known. As in Kafka, the whole set becomes one.
func (a *Admitted) Number(n Numbering) (Admitted, error) {
	if a.set.verbatim {
		numberInPlace(a.Batches, n)
		return Admitted{Batches: a.Batches, Records: a.Records}, nil
	}
	var numbered Admitted
	numbered.useBuffer()
	c := newRewriter(numbered.Batches, a.set.rules.LegacyMagic, a.set.codec, n.AppendTime != NoTimestamp)
	defer c.release()
	var err error
	if numbered.Records, err = a.set.rewrite(c, a.Batches, n); err == nil {
		numbered.Batches, err = c.finish()
	}
	for message := range Batches(numbered.Batches) {
		if err == nil {
			err = a.set.rules.checkSize(message)
		}
	}
	if err != nil {
		numbered.Release()
	}
	return numbered, err
}

func numberInPlace(data []byte, n Numbering) {
	offset := n.FirstOffset
	for message := range Batches(data) {
		message.putInt64(0, offset)
		offset++
		if n.AppendTime != NoTimestamp {
			message[messageAttributesAt] |= logAppendTimeBit
			message.putInt64(messageTimestampAt, n.AppendTime)
			message.seal()
		}
	}
}

func (s *messageSet) rewrite(c rewriter, data []byte, n Numbering) (count int, err error) {
	r := newReader()
	defer r.release()
	budget := n.MaxDecompressed + len(data)
	for entry := range Batches(data) {
		for r.open(entry, min(budget, n.MaxDecompressed)); r.next(); count++ {
			switch next := &r.record; {
			case len(next.Headers) > 0:
				return 0, beyondFormat(s.rules.LegacyMagic, "headers")
			case !s.rules.accepts(next.Key != nil, next.Timestamp):
				return 0, s.rules.refusal(next)
			case n.AppendTime != NoTimestamp:
				next.Timestamp = n.AppendTime
			}
			if budget -= messageSize(s.rules.LegacyMagic, &r.record); budget < 0 {
				return 0, ErrExpandsTooFar
			}
			r.record.Offset = n.FirstOffset + int64(count)
			c.add(&r.record)
		}
		if r.err != nil {
			return 0, r.err
		}
	}
	return count, nil
}

// rewriter makes plain messages of records, or one compressed message of them all.
type rewriter struct {
	*converter
	codec      Codec
	attributes byte
}

func newRewriter(dst []byte, magic int8, codec Codec, appendTime bool) rewriter {
	c := rewriter{converter: converters.get(), codec: codec}
	c.Conversion, c.out, c.start = Conversion{Magic: magic, MaxBytes: math.MaxInt}, dst, len(dst)
	if appendTime {
		c.attributes = logAppendTimeBit
	}
	return c
}

func (c rewriter) add(r *Record) {
	if c.codec == None {
		c.emit(c.attributes, r)
	} else {
		c.collect(r)
	}
}

func (c rewriter) finish() ([]byte, error) {
	err := c.wrap(c.attributes, c.codec)
	return c.out, err
}

// Magics is a set of formats.
type Magics uint8

// With adds a format.
func (m Magics) With(magic int8) Magics { return m | 1<<magic }

// HasLegacy reports whether one of them is older than magic 2.
func (m Magics) HasLegacy() bool { return m&0b11 != 0 }

// AtMost reports whether none is newer than a format.
func (m Magics) AtMost(magic int8) bool { return m>>(magic+1) == 0 }

// PassMessages passes over the whole messages of one old format that data starts with, for as long as their
// offsets rise from least and stay at or below most. It checks no CRC, and returns the offset after the last.
func PassMessages(data []byte, magic int8, least, most int64) (size int, nextOffset int64) {
	smallest, rest := smallestEntry[magic], data
	for len(rest) > magicAt {
		head := Batch(rest[:magicAt+1])
		offset, length := head.int64(0), framingSize+int(head.int32(lengthAt))
		if offset < least || offset > most || length < smallest || length > len(rest) || head.Magic() != magic {
			break
		}
		rest, least = rest[length:], offset+1
	}
	return len(data) - len(rest), least
}
