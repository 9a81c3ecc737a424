package network

import (
	"bytes"
	"encoding/binary"
)

// PeekTwin returns the frame behind the one that is being served, if all of it has been read and it has the
// same head, and so the same terms. Otherwise it returns nil. Only Serve may call it, for a pipelined frame.
func (c *Conn) PeekTwin() []byte {
	rest := c.in.unread()[lengthSize+len(c.frame):]
	if c.pause > 0 || len(c.frame) < headSize || len(rest) < lengthSize {
		return nil
	}
	size, rest := int(int32(binary.BigEndian.Uint32(rest))), rest[lengthSize:]
	if size < headSize || size > min(len(rest), int(c.terms.MaxBytes), int(c.server.limits.MaxRequestBytes)) || !bytes.HasPrefix(rest, c.frame[:headSize]) {
		return nil
	}
	return rest[:size:size]
}

// TakeTwin makes what PeekTwin returned the frame that is being served. Those before it stay valid until Serve returns.
func (c *Conn) TakeTwin() {
	twin := c.PeekTwin()
	c.in.start += lengthSize + len(c.frame)
	c.frame = twin
}
