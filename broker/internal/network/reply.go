package network

import (
	"encoding/binary"
	"io"
	"os"
	"sync"
)

// Source is a stretch of a file that goes into a reply.
type Source interface {
	// ReadAt counts offsets from the start of the stretch.
	io.ReaderAt
	// WithFile keeps the file open during a call. It may be nil, which rules out sendfile.
	WithFile(use func(*os.File) error) error
	// Valid turns false when the bytes have been truncated away.
	Valid() bool
}

// Releaser owns the sources of a reply.
type Releaser interface{ Release() }

// Reply is one response frame under construction. It must be given to exactly one of Send,
// SendLater and Abort, and not used afterwards.
type Reply struct {
	// Bytes is the frame so far, without its spliced sources. Append to it.
	Bytes []byte
	// Owner, if set, is released once the reply is sent or abandoned.
	Owner Releaser

	conn    *Conn
	backing *buffer
	splices []splice
	ready   bool   // guarded by the outbox's lock
	next    *Reply // the same
}

// splice puts size bytes of a source after the first `at` of the reply's own.
type splice struct {
	at       int
	source   Source
	position int64
	size     int
}

var replyPool = sync.Pool{New: func() any { return new(Reply) }}

// NewReply takes the next place in the order of replies. Only Serve may call it.
func (c *Conn) NewReply() *Reply {
	r := replyPool.Get().(*Reply)
	r.conn, r.backing = c, getBuffer(0)
	r.Bytes = r.backing.bytes[:lengthSize]
	c.out.push(r)
	return r
}

// Reserve waits until there is memory for building a reply of about so many bytes, and holds it
// until the reply is sent. Only Serve may call it, and not for a pipelined frame.
func (c *Conn) Reserve(bytes int) error {
	if bytes <= freeSize {
		return nil
	}
	err := c.out.charge.await(c.ctx, &c.budget().replies, bytes)
	c.out.charge.since.set(c.server.now())
	return err
}

// TryReserve is Reserve for memory that the reply can do without. It never waits.
func (c *Conn) TryReserve(bytes int) bool {
	if bytes <= freeSize {
		return true
	}
	replies := &c.budget().replies
	c.out.charge.release()
	c.out.charge.since.set(c.server.now())
	return c.out.charge.try(replies, int(min(int64(bytes), replies.limit)))
}

// Grow makes room for so many more bytes, from pooled memory.
func (r *Reply) Grow(bytes int) {
	if cap(r.Bytes)-len(r.Bytes) >= bytes {
		return
	}
	grown := getBuffer(max(len(r.Bytes)+bytes, 2*len(r.Bytes)))
	r.Bytes = grown.bytes[:copy(grown.bytes, r.Bytes)]
	r.backing.recycle()
	r.backing = grown
}

// Splice continues the frame with size bytes of a source, which lie at position in its file.
func (r *Reply) Splice(source Source, position int64, size int) {
	r.splices = append(r.splices, splice{at: len(r.Bytes), source: source, position: position, size: size})
}

// Send completes the reply from within Serve. It is written before the connection next waits,
// together with any others that are ready by then.
func (r *Reply) Send() {
	r.seal()
	out := &r.conn.out
	out.mu.Lock()
	defer out.mu.Unlock()
	r.ready = true
}

// SendLater completes the reply from any goroutine, and never waits for the peer.
func (r *Reply) SendLater() {
	r.seal()
	c := r.conn
	c.out.mu.Lock()
	defer c.out.mu.Unlock()
	r.ready = true
	switch {
	case c.out.abandoned:
		r.recycle()
	case c.out.claim():
		go c.writeReady()
	}
}

// Abort is Send for a reply that cannot be completed: it closes the connection.
func (r *Reply) Abort(cause error) {
	r.conn.close(cause)
	r.Bytes, r.splices = r.backing.bytes[:lengthSize], nil
	r.Send()
}

func (r *Reply) seal() {
	size := len(r.Bytes) - lengthSize
	for i := range r.splices {
		size += r.splices[i].size
	}
	binary.BigEndian.PutUint32(r.Bytes, uint32(size))
}

func (r *Reply) recycle() {
	if r.Owner != nil {
		r.Owner.Release()
	}
	r.backing.recycle()
	clear(r.splices)
	*r = Reply{splices: r.splices[:0]}
	replyPool.Put(r)
}
