package network

import "sync"

// maxPendingReplies is how deep a client may pipeline before its requests wait to be read.
const maxPendingReplies = 128

// outbox is a connection's replies, in the order of their requests.
type outbox struct {
	// charge belongs to the writer, or to Serve while no reply is ready.
	charge charge

	mu          sync.Mutex
	progress    sync.Cond
	first, last *Reply
	pending     int  // promised and not yet written
	claimed     bool // some goroutine is the writer
	abandoned   bool
}

func (out *outbox) push(r *Reply) {
	out.mu.Lock()
	defer out.mu.Unlock()
	if out.first == nil {
		out.first = r
	} else {
		out.last.next = r
	}
	out.last = r
	out.pending++
}

// claim makes the caller the writer, if there is work and no writer. The caller holds mu.
func (out *outbox) claim() bool {
	if out.claimed || out.first == nil || !out.first.ready {
		return false
	}
	out.claimed = true
	return true
}

// takeReady unlinks the replies that can leave now. The caller holds mu.
func (out *outbox) takeReady() (first *Reply, count int) {
	first = out.first
	var last *Reply
	for ; out.first != nil && out.first.ready; count++ {
		last, out.first = out.first, out.first.next
	}
	if count == 0 {
		return nil, 0
	}
	last.next = nil
	if out.first == nil {
		out.last = nil
	}
	return first, count
}

// Flush writes the replies that are ready, unless another goroutine is at it.
func (c *Conn) Flush() {
	c.out.mu.Lock()
	claimed := c.out.claim()
	c.out.mu.Unlock()
	if claimed {
		c.writeReady()
	}
}

// awaitReplies returns once at most so many replies are pending, or the connection is closed.
func (c *Conn) awaitReplies(most int) {
	out := &c.out
	out.mu.Lock()
	defer out.mu.Unlock()
	for out.pending > most && c.ctx.Err() == nil {
		if out.claim() {
			out.mu.Unlock()
			c.writeReady()
			out.mu.Lock()
		} else {
			out.progress.Wait()
		}
	}
}

// abandonReplies frees a closed connection's replies. Those not yet complete free themselves.
func (c *Conn) abandonReplies() {
	out := &c.out
	out.mu.Lock()
	defer out.mu.Unlock()
	for out.claimed {
		out.progress.Wait()
	}
	out.abandoned = true
	for out.first != nil {
		r := out.first
		if out.first = r.next; r.ready {
			r.recycle()
		}
	}
	out.charge.release()
}

// writeReady is run by the goroutine that claimed the outbox.
func (c *Conn) writeReady() {
	out := &c.out
	out.mu.Lock()
	defer out.mu.Unlock()
	for {
		first, count := out.takeReady()
		if count == 0 {
			out.claimed = false
			return
		}
		out.mu.Unlock()
		c.writeReplies(first)
		out.mu.Lock()
		out.pending -= count
		out.progress.Broadcast()
	}
}
