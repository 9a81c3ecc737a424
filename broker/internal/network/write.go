package network

import (
	"cmp"
	"errors"
	"fmt"
)

const (
	// writeSize is the most that is written between signs of progress to the sweeper.
	writeSize = 256 << 10
	// copyBelow is the size under which a source is cheaper to copy than to send by calls of its own.
	copyBelow = 2 << 10
	// copySize is the buffer for sources that are copied.
	copySize = 32 << 10
	// roomyCopySize takes its place under TLS, where all is copied, if there is memory to spare.
	roomyCopySize = 128 << 10
)

var (
	errTruncated = errors.New("the records it was being sent were truncated")
	errNoFile    = errors.New("the source has no file to send from")
)

// writeReplies sends and frees a list of replies. A failure closes the connection.
func (c *Conn) writeReplies(r *Reply) {
	c.lastWrite.set(c.server.now())
	c.writing.Store(true)
	for r != nil {
		for r.next != nil && len(r.next.splices) == 0 && r.next.Owner == nil && len(r.Bytes) < writeSize {
			merged := r.next
			r.Grow(len(merged.Bytes))
			r.Bytes, r.next = append(r.Bytes, merged.Bytes...), merged.next
			merged.recycle()
		}
		if cap(r.Bytes) > freeSize {
			c.out.charge.since.set(c.server.now())
			c.out.charge.force(&c.budget().replies, cap(r.Bytes))
		}
		if err := c.writeCorked(r); err != nil {
			c.close(err)
		}
		c.out.charge.release()
		sent := r
		r = r.next
		sent.recycle()
	}
	c.writing.Store(false)
}

// writeCorked spares a large reply over TLS most of its system calls.
func (c *Conn) writeCorked(r *Reply) error {
	if c.underTLS == nil || len(r.splices) == 0 && len(r.Bytes) < copySize {
		return c.writeReply(r)
	}
	c.underTLS.cork(&c.budget().spare)
	err := c.writeReply(r)
	return cmp.Or(err, c.underTLS.uncork())
}

func (c *Conn) writeReply(r *Reply) error {
	if len(r.splices) == 0 {
		return c.write(r.Bytes, false)
	}
	w := gatherer{conn: c}
	defer w.loan.giveBack()
	from := 0
	for i := range r.splices {
		s := &r.splices[i]
		if err := w.addBytes(r.Bytes[from:s.at]); err != nil {
			return err
		}
		if err := w.addSource(s); err != nil {
			return err
		}
		from = s.at
	}
	if err := w.addBytes(r.Bytes[from:]); err != nil {
		return err
	}
	return w.flush(false)
}

// write sends bytes. With more, the system may hold them back to share a packet with what follows.
func (c *Conn) write(bytes []byte, more bool) error {
	for len(bytes) > 0 {
		part := bytes[:min(len(bytes), writeSize)]
		bytes = bytes[len(part):]
		var err error
		if c.direct != nil {
			err = c.direct.write(part, more)
		} else {
			_, err = c.stream.Write(part)
		}
		if err != nil {
			return err
		}
		c.wrote(len(part))
	}
	return nil
}

func (c *Conn) wrote(bytes int) {
	c.lastWrite.set(c.server.now())
	c.server.counters.sent.Add(uint64(bytes))
}

// gatherer joins the small pieces of a reply into few writes.
type gatherer struct {
	conn *Conn
	loan loan
	held int
}

// room returns the unused part of the buffer, which is never empty.
func (g *gatherer) room() ([]byte, error) {
	if g.loan.buffer == nil && g.conn.underTLS != nil {
		g.loan = borrow(&g.conn.budget().spare, roomyCopySize)
	}
	if g.loan.buffer == nil {
		g.loan = loan{buffer: getBuffer(copySize)}
	}
	if g.held == len(g.loan.bytes) {
		if err := g.flush(true); err != nil {
			return nil, err
		}
	}
	return g.loan.bytes[g.held:], nil
}

func (g *gatherer) addBytes(bytes []byte) error {
	for len(bytes) > 0 {
		room, err := g.room()
		if err != nil {
			return err
		}
		n := copy(room, bytes)
		g.held, bytes = g.held+n, bytes[n:]
	}
	return nil
}

func (g *gatherer) addSource(s *splice) error {
	if g.conn.direct != nil && s.size >= copyBelow {
		if err := g.flush(true); err != nil {
			return err
		}
		g.loan.giveBack() // A slow reader must not cost a buffer.
		if err := g.conn.direct.sendFile(s); !errors.Is(err, errNoFile) {
			return err
		}
	}
	for done := 0; done < s.size; {
		room, err := g.room()
		if err != nil {
			return err
		}
		room = room[:min(len(room), s.size-done)]
		n, err := s.source.ReadAt(room, int64(done))
		if !s.source.Valid() {
			return errTruncated
		}
		if n < len(room) {
			// Not wrapped: the end of a file is no hang-up.
			return fmt.Errorf("cannot read the records for a response: %s", err.Error())
		}
		g.held, done = g.held+n, done+n
	}
	return nil
}

func (g *gatherer) flush(more bool) error {
	if g.held == 0 {
		return nil
	}
	held := g.loan.bytes[:g.held]
	g.held = 0
	return g.conn.write(held, more)
}
