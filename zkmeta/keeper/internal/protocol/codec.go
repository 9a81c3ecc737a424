// Package protocol reads and writes ZooKeeper's client protocol.
//
// Every packet is a 32-bit length and that many bytes. Numbers are big-endian. Strings, byte
// buffers and lists start with a 32-bit count, where -1 means null. The keeper's log entries and
// snapshots are built from the same primitives.
package protocol

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
)

// ErrMalformed reports bytes that end early or hold an impossible count.
var ErrMalformed = errors.New("malformed packet")

// ReadPacket reads one packet of at most limit bytes. Memory is taken as the bytes arrive.
func ReadPacket(r io.Reader, limit int) ([]byte, error) {
	var header [4]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return nil, err
	}
	size := int64(binary.BigEndian.Uint32(header[:]))
	if size > int64(limit) {
		return nil, fmt.Errorf("%w: %d bytes is over the limit of %d", ErrMalformed, size, limit)
	}
	const smallPacket = 4 << 10
	if size <= smallPacket {
		packet := make([]byte, size)
		_, err := io.ReadFull(r, packet)
		return packet, err
	}
	var packet bytes.Buffer
	_, err := io.CopyN(&packet, r, size)
	return packet.Bytes(), err
}

// Packet returns what fill writes, behind its length.
func Packet(fill func(*Encoder)) []byte {
	e := Encoder{Bytes: make([]byte, 4, 128)}
	fill(&e)
	binary.BigEndian.PutUint32(e.Bytes, uint32(len(e.Bytes)-4))
	return e.Bytes
}

// Encoder appends values to Bytes.
type Encoder struct{ Bytes []byte }

func (e *Encoder) Int32(v int32) { e.Bytes = binary.BigEndian.AppendUint32(e.Bytes, uint32(v)) }
func (e *Encoder) Int64(v int64) { e.Bytes = binary.BigEndian.AppendUint64(e.Bytes, uint64(v)) }

func (e *Encoder) Bool(v bool) {
	var b byte
	if v {
		b = 1
	}
	e.Bytes = append(e.Bytes, b)
}

func (e *Encoder) Text(v string) {
	e.Int32(int32(len(v)))
	e.Bytes = append(e.Bytes, v...)
}

// Buffer writes nil as null, which ZooKeeper tells apart from empty.
func (e *Encoder) Buffer(v []byte) {
	if v == nil {
		e.Int32(-1)
		return
	}
	e.Int32(int32(len(v)))
	e.Bytes = append(e.Bytes, v...)
}

// WriteList writes a count and then each item.
func WriteList[T any](e *Encoder, items []T, write func(*Encoder, T)) {
	e.Int32(int32(len(items)))
	for _, item := range items {
		write(e, item)
	}
}

// Decoder reads values in turn. After a failure every read gives a zero value; check Err at the end.
type Decoder struct {
	rest []byte
	err  error
}

// NewDecoder reads from data. What it returns never aliases data.
func NewDecoder(data []byte) *Decoder { return &Decoder{rest: data} }

// Err is the first failure, if any.
func (d *Decoder) Err() error { return d.err }

// Len is the number of unread bytes.
func (d *Decoder) Len() int { return len(d.rest) }

func (d *Decoder) fail() { d.rest, d.err = nil, ErrMalformed }

func (d *Decoder) take(n int) []byte {
	if n < 0 || n > len(d.rest) {
		d.fail()
		return nil
	}
	taken := d.rest[:n]
	d.rest = d.rest[n:]
	return taken
}

func (d *Decoder) Int32() int32 {
	if b := d.take(4); b != nil {
		return int32(binary.BigEndian.Uint32(b))
	}
	return 0
}

func (d *Decoder) Int64() int64 {
	if b := d.take(8); b != nil {
		return int64(binary.BigEndian.Uint64(b))
	}
	return 0
}

func (d *Decoder) Bool() bool {
	b := d.take(1)
	return b != nil && b[0] != 0
}

func (d *Decoder) sized() []byte {
	size := d.Int32()
	if size == -1 {
		return nil
	}
	return d.take(int(size))
}

// Text reads null as the empty string.
func (d *Decoder) Text() string { return string(d.sized()) }

// Buffer reads null as nil.
func (d *Decoder) Buffer() []byte { return bytes.Clone(d.sized()) }

// ReadList reads a count and then each item. It grows with the items found, not with the count.
func ReadList[T any](d *Decoder, read func(*Decoder) T) []T {
	count := d.Int32()
	if count < -1 {
		d.fail()
	}
	var items []T
	for ; count > 0 && d.err == nil; count-- {
		items = append(items, read(d))
	}
	return items
}
