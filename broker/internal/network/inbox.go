package network

// growth is how many times larger than the bytes that have really arrived a buffer may be made.
const growth = 16

// inbox holds bytes that were read and not yet served. Only the connection's goroutine uses it.
type inbox struct {
	buffer     *buffer // nil when there is nothing to hold
	start, end int
	want       int // how many unread bytes are being waited for
	charge     charge
	// backlogged is set once a read has filled a buffer with more than one request, until a large one comes.
	backlogged bool
	// first takes a stream's first bytes, so that waiting for them needs no buffer.
	first [lengthSize]byte
}

func (in *inbox) unread() []byte {
	if in.buffer == nil {
		return nil
	}
	return in.buffer.bytes[in.start:in.end]
}

func (in *inbox) capacity() int {
	if in.buffer == nil {
		return 0
	}
	return len(in.buffer.bytes)
}

// room is where the next read goes. It ends with a large frame, whose buffer is then given back.
func (in *inbox) room() []byte {
	if in.want <= readSize {
		return in.buffer.bytes[in.end:min(in.capacity(), in.start+backlogSize)]
	}
	return in.buffer.bytes[in.end:min(in.capacity(), in.start+in.want)]
}

func (in *inbox) moveTo(size int) {
	moved := getBuffer(size)
	in.start, in.end = 0, copy(moved.bytes, in.unread())
	in.buffer.recycle()
	in.buffer = moved
}

func (in *inbox) discard() {
	in.buffer.recycle()
	in.buffer, in.start, in.end = nil, 0, 0
	in.charge.release()
}

// receive reads until the inbox holds so many bytes.
func (c *Conn) receive(want int) error {
	c.in.want = want
	for len(c.in.unread()) < want {
		c.Flush()
		held := len(c.in.unread())
		if held == 0 {
			c.in.discard()
			c.phase.CompareAndSwap(serving, idle)
		} else {
			c.phase.Store(serving)
			if err := c.makeRoom(want); err != nil {
				return err
			}
			c.lastRead.set(c.server.now())
			c.phase.Store(receiving)
		}
		if err := c.read(); err != nil {
			return err
		}
		c.server.counters.received.Add(uint64(len(c.in.unread()) - held))
		if held == 0 {
			c.frameBegan.set(c.server.now())
		}
	}
	return nil
}

// makeRoom leaves space after the unread bytes. Memory is taken as bytes arrive, not as a length
// announces them.
func (c *Conn) makeRoom(want int) error {
	in := &c.in
	in.backlogged = want <= readSize && (in.backlogged || in.end == readSize)
	switch held := in.end - in.start; {
	case held == in.capacity():
		size := grownSize(held, want)
		cost := size
		if size > readSize { // All at once, or large frames that are half read would wait for each other.
			cost = roundUp(want)
		}
		if err := in.charge.await(c.ctx, c.budget().forRequests(size), cost); err != nil {
			return err
		}
		in.charge.since.set(c.server.now())
		in.moveTo(size)
	case in.backlogged && in.capacity() == readSize && in.charge.try(&c.budget().spare, backlogSize):
		in.moveTo(backlogSize)
	case in.start > 0:
		in.start, in.end = 0, copy(in.buffer.bytes, in.unread())
	}
	return nil
}

// grownSize is the next size of a full buffer. Each step is a copy, so one short of the last is as small as it can be.
func grownSize(held, want int) int {
	switch {
	case held < readSize:
		return min(roundUp(min(want, held*growth)), readSize)
	case want <= held*growth:
		return roundUp(want)
	}
	return roundUp(min(want/growth+1, held*growth))
}

// openInbox takes a buffer for bytes that have just arrived: a roomy one, if that needs no wait.
func (c *Conn) openInbox() {
	size := freeSize
	if c.in.backlogged && c.in.charge.try(&c.budget().spare, backlogSize) {
		size = backlogSize
	} else if c.in.charge.try(&c.budget().small, readSize) {
		size = readSize
	}
	c.in.charge.since.set(c.server.now())
	c.in.moveTo(size)
}

// shrinkInbox gives back, before a wait, any room beyond so many times what the unread bytes need.
func (c *Conn) shrinkInbox(slack int) {
	held := len(c.in.unread())
	if held == 0 {
		c.in.discard()
	} else if size := roundUp(held + 1); c.in.capacity() > size*slack || size <= freeSize && c.in.capacity() > freeSize {
		c.in.charge.force(c.budget().forRequests(size), size)
		c.in.moveTo(size)
	}
}

// read waits for at least one more byte.
func (c *Conn) read() error {
	switch {
	case c.direct != nil:
		return c.direct.read()
	case c.underTLS != nil:
		return c.readTLS()
	}
	return c.readStream(func() { c.in.moveTo(freeSize) })
}

// readStream reads once. If the inbox has no buffer, open gives it one after the wait.
func (c *Conn) readStream(open func()) error {
	in := &c.in
	if in.buffer == nil {
		n, err := c.stream.Read(in.first[:])
		if n == 0 {
			return err
		}
		open()
		in.end = copy(in.buffer.bytes, in.first[:n])
		return nil
	}
	n, err := c.stream.Read(in.room())
	if in.end += n; n == 0 {
		return err
	}
	return nil
}
