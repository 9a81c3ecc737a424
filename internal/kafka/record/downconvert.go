package record

import "iter"

// Conversion says how to rewrite stored batches for a client older than magic 2.
type Conversion struct {
	Magic int8
	// From is the first offset wanted; a batch may start before it.
	From int64
	// MaxBytes bounds the result. If even the first message is larger, it is cut, which is how
	// an old client learns that its fetch size is too small; with AtLeastOne it is whole.
	MaxBytes        int
	AtLeastOne      bool
	MaxDecompressed int
}

// wrapperBytes is how many bytes of messages go into one compressed message.
const wrapperBytes = 256 << 10

// converter appends legacy messages to out until it is full.
type converter struct {
	Conversion
	out   []byte
	start int
	full  bool

	inner      []byte // messages that wait to be compressed
	firstInner int64
	compressed []byte
	wrapper    Record // the offset and time that their wrapper will have
}

var converters = pool[converter]{}

// AppendLegacy appends batches to dst as a magic 0 or 1 message set, and takes no more of them than
// it needs. Headers are dropped. The codec is kept, but for zstd, which those formats lack.
// The messages get new checksums, so the caller must have verified batches that came from a disk.
func AppendLegacy(dst []byte, batches iter.Seq2[Batch, error], conversion Conversion) ([]byte, error) {
	r, c := newReader(), converters.get()
	defer r.release()
	defer c.release()
	r.skipHeaders = true
	c.Conversion, c.out, c.start = conversion, dst, len(dst)
	for batch, err := range batches {
		if err == nil && batch.LastOffset() >= c.From && !batch.Control() {
			err = c.convert(r, batch)
		}
		if err != nil {
			return dst, err
		}
		if c.full {
			break
		}
	}
	return c.out, nil
}

func (c *converter) release() {
	*c = converter{inner: keepIfSmall(c.inner), compressed: keepIfSmall(c.compressed)}
	converters.put(c)
}

func (c *converter) convert(r *reader, batch Batch) error {
	if batch.Magic() <= c.Magic {
		mark := len(c.out)
		c.out = append(c.out, batch...)
		c.enforceLimit(mark)
		return nil
	}
	var attributes byte
	if c.Magic == 1 && batch.LogAppendTime() {
		attributes = logAppendTimeBit
	}
	codec := batch.Codec()
	r.open(batch, c.MaxDecompressed)
	if codec == None && !batch.Legacy() && !r.appendTime {
		c.emitSkimmed(r)
	}
	for !c.full && r.next() {
		switch {
		case r.record.Offset < c.From:
		case codec == None || codec == Zstd:
			c.emit(attributes, &r.record)
		default:
			if c.collect(&r.record); len(c.inner) >= wrapperBytes {
				if err := c.wrap(attributes, codec); err != nil {
					return err
				}
			}
		}
	}
	if r.err != nil {
		return r.err
	}
	return c.wrap(attributes, codec)
}

// emitSkimmed converts a batch's first records, for as long as they can be skimmed, and fit both
// the limit and the memory that out has.
func (c *converter) emitSkimmed(r *reader) {
	var skimmed Record
	data, at := r.data, uint(0)
	room, used := c.out[len(c.out):cap(c.out)], 0
	room = room[:max(0, min(len(room), c.MaxBytes-(len(c.out)-c.start)))]
	for ; r.left > 0; r.left-- {
		timeDelta, offsetDelta, key, value, next := skimRecord(data, at)
		if next == 0 {
			break
		}
		skimmed.Offset, skimmed.Timestamp = r.baseOffset+offsetDelta, r.baseTimestamp+timeDelta
		skimmed.Key, skimmed.Value = key.in(data), value.in(data)
		if skimmed.Offset >= c.From {
			end := used + messageSize(c.Magic, &skimmed)
			if end > len(room) {
				break
			}
			Batch(room[used:end]).putMessage(c.Magic, 0, &skimmed)
			used = end
		}
		at = next
	}
	r.data, c.out = data[at:], c.out[:len(c.out)+used]
}

func (c *converter) emit(attributes byte, r *Record) {
	mark := len(c.out)
	c.out = appendMessage(c.out, c.Magic, attributes, r)
	c.enforceLimit(mark)
}

// enforceLimit takes back or cuts the message that starts at mark, if it went over.
func (c *converter) enforceLimit(mark int) {
	if len(c.out)-c.start <= c.MaxBytes {
		return
	}
	c.full = true
	if mark > c.start {
		c.out = c.out[:mark]
	} else if !c.AtLeastOne {
		c.out = c.out[:c.start+max(0, c.MaxBytes)]
	}
}

func (c *converter) collect(r *Record) {
	if len(c.inner) == 0 {
		c.firstInner, c.wrapper.Timestamp = r.Offset, r.Timestamp
	}
	c.wrapper.Offset, c.wrapper.Timestamp = r.Offset, max(c.wrapper.Timestamp, r.Timestamp)
	if c.Magic == 1 {
		r.Offset -= c.firstInner
	}
	c.inner = appendMessage(c.inner, c.Magic, 0, r)
}

func (c *converter) wrap(attributes byte, codec Codec) (err error) {
	if len(c.inner) == 0 {
		return nil
	}
	if c.compressed, err = codec.compress(c.compressed[:0], c.inner, c.Magic); err != nil {
		return err
	}
	c.inner, c.wrapper.Value = c.inner[:0], c.compressed
	c.emit(attributes|byte(codec), &c.wrapper)
	return nil
}
