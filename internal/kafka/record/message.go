package record

import "slices"

// messageHeaderSize is what precedes the key's length.
func messageHeaderSize(magic int8) int { return messageTimestampAt + 8*int(magic) }

// Payload returns a legacy message's key and value as stored, without decompressing.
func (b Batch) Payload() (key, value []byte, err error) {
	key, at := messageField(b, messageHeaderSize(b.Magic()))
	value, at = messageField(b, at)
	if at != len(b) {
		return nil, nil, corrupt("the key and value do not fill the message")
	}
	return key, value, nil
}

func messageField(data []byte, at int) (value []byte, next int) {
	if at > len(data)-4 {
		return nil, malformed
	}
	return span(data, at+4, int64(Batch(data).int32(at)))
}

// Unwrap returns the run of messages inside a compressed legacy message.
func (b Batch) Unwrap(maxDecompressed int) ([]byte, error) {
	_, value, err := b.Payload()
	if err != nil {
		return nil, err
	}
	return b.Codec().decompress(nil, value, b.Magic(), maxDecompressed)
}

func (r *reader) openMessage(maxDecompressed int) error {
	r.baseOffset = 0
	if r.batch.Codec() == None {
		r.data = r.batch
		return nil
	}
	_, value, err := r.batch.Payload()
	if err != nil {
		return err
	}
	if err := r.decompress(value, maxDecompressed); err != nil {
		return err
	}
	last, err := checkWrapped(r.data, r.batch.Magic())
	// Magic 1 numbers the inner messages from 0, and the wrapper has the last one's true offset.
	if r.batch.Magic() == 1 {
		r.baseOffset = r.batch.LastOffset() - last
	}
	return err
}

// checkWrapped checks the messages inside a wrapper, and returns the last one's offset field.
func checkWrapped(data []byte, magic int8) (lastOffset int64, err error) {
	if len(data) == 0 {
		return 0, corrupt("a compressed message wraps nothing")
	}
	for len(data) > 0 {
		var inner Batch
		if inner, data, err = Next(data); err != nil {
			return 0, corrupt("inside a compressed message: %v", err)
		}
		if inner.Magic() != magic || inner.Codec() != None {
			return 0, corrupt("a magic %d message wraps one of magic %d and codec %s", magic, inner.Magic(), inner.Codec())
		}
		if err := inner.Verify(); err != nil {
			return 0, err
		}
		lastOffset = inner.LastOffset()
	}
	return lastOffset, nil
}

// nextMessage relies on Next or checkWrapped having checked the framing.
func (r *reader) nextMessage() bool {
	if len(r.data) == 0 {
		return false
	}
	size := Batch(r.data).Size()
	message := Batch(r.data[:size])
	r.data = r.data[size:]
	r.record.Offset = r.baseOffset + message.LastOffset()
	r.record.Timestamp = message.MaxTimestamp()
	if r.appendTime {
		r.record.Timestamp = r.batch.MaxTimestamp()
	}
	r.record.Headers = r.record.Headers[:0]
	r.record.Key, r.record.Value, r.err = message.Payload()
	return r.err == nil
}

// appendMessage encodes one legacy message. The old formats have no headers.
func appendMessage(dst []byte, magic int8, attributes byte, r *Record) []byte {
	start, size := len(dst), messageSize(magic, r)
	dst = slices.Grow(dst, size)[:start+size]
	Batch(dst[start:]).putMessage(magic, attributes, r)
	return dst
}

func messageSize(magic int8, r *Record) int {
	return messageHeaderSize(magic) + 4 + len(r.Key) + 4 + len(r.Value)
}

// putMessage fills b, whose length is messageSize.
func (b Batch) putMessage(magic int8, attributes byte, r *Record) {
	head := b[:messageTimestampAt+8]
	head.putInt64(0, r.Offset)
	head.putInt32(lengthAt, int32(len(b)-framingSize))
	head[magicAt], head[messageAttributesAt] = byte(magic), attributes
	head.putInt64(messageTimestampAt, r.Timestamp) // In magic 0, what follows overwrites it.
	keyAt, valueAt := messageHeaderSize(magic)+4, len(b)-len(r.Value)
	b.putInt32(keyAt-4, int32(lengthOf(r.Key)))
	b.putInt32(valueAt-4, int32(lengthOf(r.Value)))
	if len(r.Key) > 0 {
		copy(b[keyAt:], r.Key)
	}
	copy(b[valueAt:], r.Value)
	head.putInt32(messageCRCAt, int32(messageChecksum(b)))
}

// lengthOf is the length that the formats store: -1 for null.
func lengthOf(value []byte) int64 {
	if value == nil {
		return -1
	}
	return int64(len(value))
}
