package api

import (
	"encoding/binary"
	"math"

	"github.com/twmb/franz-go/pkg/kbin"
)

// Produce and Fetch are read and written by hand, to allocate nothing and to leave records in
// their files. These helpers hide the difference between plain and flexible versions.

// noTags is an empty section of tagged fields.
const noTags byte = 0

type decoder struct {
	kbin.Reader
	flexible bool
}

func (c *call) decoder() decoder {
	return decoder{Reader: kbin.Reader{Src: c.body}, flexible: c.flexible}
}

// count reads an array's length, which kbin has checked against the bytes that are left.
func (d *decoder) count() int32 {
	if d.flexible {
		return d.CompactArrayLen()
	}
	return d.ArrayLen()
}

// text reads a string in place. Null is nil.
func (d *decoder) text() []byte {
	var length int
	if d.flexible {
		length = int(d.Uvarint()) - 1
	} else {
		length = int(d.Int16())
	}
	if length == -1 {
		return nil
	}
	return d.Span(length)
}

// name is text for a string that goes back into the response, and so must fit any version of it.
func (d *decoder) name() []byte {
	name := d.text()
	if len(name) > math.MaxInt16 {
		return d.Span(-1) // Marks the request as malformed.
	}
	return name
}

func (d *decoder) records() []byte {
	if d.flexible {
		return d.CompactNullableBytes()
	}
	return d.NullableBytes()
}

func (d *decoder) endStruct() {
	if d.flexible {
		skipTags(&d.Reader)
	}
}

// endStructWith is endStruct that reads the tagged fields as ours, which are numbers.
func (d *decoder) endStructWith(take func(tag uint32, value int64)) {
	if !d.flexible {
		return
	}
	for count := d.Uvarint(); count > 0 && d.Ok(); count-- {
		tag := d.Uvarint()
		value, _ := binary.Varint(d.Span(int(d.Uvarint())))
		take(tag, value)
	}
}

// skipTags is kmsg.SkipTags without the interface, which would move the reader to the heap.
func skipTags(r *kbin.Reader) {
	for count := r.Uvarint(); count > 0 && r.Ok(); count-- {
		r.Uvarint()
		r.Span(int(r.Uvarint()))
	}
}

// encoding is the version of a response that is written by hand.
type encoding struct {
	version  int16
	flexible bool
}

func (c *call) encoding() encoding { return encoding{c.version, c.flexible} }

// count appends the length of an array or of bytes; -1 is null.
func (e encoding) count(dst []byte, n int) []byte {
	if e.flexible {
		return kbin.AppendUvarint(dst, uint32(n+1))
	}
	return kbin.AppendInt32(dst, int32(n))
}

func (e encoding) text(dst []byte, text string) []byte {
	if e.flexible {
		return kbin.AppendCompactString(dst, text)
	}
	return kbin.AppendString(dst, text)
}

func (e encoding) nullableText(dst []byte, text *string) []byte {
	if e.flexible {
		return kbin.AppendCompactNullableString(dst, text)
	}
	return kbin.AppendNullableString(dst, text)
}

func (e encoding) endStruct(dst []byte) []byte {
	if e.flexible {
		return append(dst, noTags)
	}
	return dst
}
