package network

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// budget is the memory of one class of peers. Small buffers have a pool of their own, so that
// ordinary requests never queue behind huge ones, and a buffer that must grow never waits for
// memory held by others that must grow.
type budget struct {
	small, large, replies pool
	// spare is not among the pools: nobody waits for it, so nobody is closed for holding it.
	spare pool
}

// spareBytes bounds the buffers that only save system calls. A connection that finds it used up does without.
const spareBytes = 32 << 20

func newBudget(limits Limits) *budget {
	requests := limits.QueuedRequestBytes
	if requests <= 0 {
		requests = defaultQueuedBytes
	}
	requests = max(requests, 4*readSize)
	return &budget{
		small:   pool{limit: requests / 4},
		large:   pool{limit: requests - requests/4},
		replies: pool{limit: limits.QueuedResponseBytes},
		spare:   pool{limit: spareBytes},
	}
}

func (b *budget) pools() []*pool { return []*pool{&b.small, &b.large, &b.replies} }

// forRequests returns the pool that pays for a read buffer, or nil if it is too small to count.
func (b *budget) forRequests(size int) *pool {
	switch {
	case size <= freeSize:
		return nil
	case size <= readSize:
		return &b.small
	}
	return &b.large
}

func (b *budget) inUse() (bytes int64) {
	for _, p := range b.pools() {
		p.mu.Lock()
		bytes += p.used
		p.mu.Unlock()
	}
	return bytes
}

// pool counts bytes against a limit and serves its waiters in order. Unlike a semaphore it can be
// overdrawn, by memory that is already in use.
type pool struct {
	limit int64

	mu      sync.Mutex
	used    int64
	waiters []*waiter
	// granted is set when a waiter is served. The sweeper takes it to keep movedAt.
	granted bool
	movedAt time.Duration
}

type waiter struct {
	bytes   int64
	granted chan struct{}
}

func (p *pool) tryTake(bytes int64) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.waiters) > 0 || p.used+bytes > p.limit {
		return false
	}
	p.used += bytes
	return true
}

func (p *pool) take(ctx context.Context, bytes int64) error {
	if p.tryTake(bytes) {
		return nil
	}
	w := &waiter{bytes: bytes, granted: make(chan struct{})}
	p.mu.Lock()
	p.waiters = append(p.waiters, w)
	p.grant()
	p.mu.Unlock()
	select {
	case <-w.granted:
		return nil
	case <-ctx.Done():
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if i := slices.Index(p.waiters, w); i >= 0 {
		p.waiters = slices.Delete(p.waiters, i, i+1)
	} else {
		p.used -= bytes
	}
	p.grant()
	return ctx.Err()
}

// adjust takes bytes whatever the limit, or gives them back if negative.
func (p *pool) adjust(bytes int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.used += bytes
	p.grant()
}

func (p *pool) grant() {
	for len(p.waiters) > 0 && p.used+p.waiters[0].bytes <= p.limit {
		p.used += p.waiters[0].bytes
		close(p.waiters[0].granted)
		p.waiters, p.granted = p.waiters[1:], true
	}
}

// shortfall is how much must be given back to be within the limit with every waiter served.
func (p *pool) shortfall() int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	wanted := p.used
	for _, w := range p.waiters {
		wanted += w.bytes
	}
	return wanted - p.limit
}

// flowing reports whether the pool is within its limit, and has served a waiter within the grace.
func (p *pool) flowing(now time.Duration) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.granted {
		p.granted, p.movedAt = false, now
	}
	return p.used <= p.limit && p.movedAt > 0 && now-p.movedAt <= grace
}

// charge is what one buffer costs a pool. One goroutine at a time changes it; the sweeper reads it.
// A buffer larger than its pool costs the whole pool, and so is alone in it.
type charge struct {
	pool  atomic.Pointer[pool]
	bytes atomic.Int64
	since instant
}

// await makes the charge so many bytes of p, waiting its turn for them.
func (c *charge) await(ctx context.Context, p *pool, bytes int) error {
	if p == nil {
		c.release()
		return nil
	}
	cost := min(int64(bytes), p.limit)
	if extra := cost - c.heldIn(p); extra > 0 {
		if err := p.take(ctx, extra); err != nil {
			return err
		}
		c.record(p, cost)
	}
	return nil
}

// try is await for memory that is welcome but not needed. Nothing may be charged to p yet.
func (c *charge) try(p *pool, bytes int) bool {
	if !p.tryTake(int64(bytes)) {
		return false
	}
	c.record(p, int64(bytes))
	return true
}

// force is await for memory that is already in use.
func (c *charge) force(p *pool, bytes int) {
	if p == nil {
		c.release()
		return
	}
	cost := min(int64(bytes), p.limit)
	p.adjust(cost - c.heldIn(p))
	c.record(p, cost)
}

func (c *charge) heldIn(p *pool) int64 {
	if c.pool.Load() != p {
		return 0
	}
	return c.bytes.Load()
}

func (c *charge) record(p *pool, cost int64) {
	if c.pool.Load() != p {
		c.release()
		c.pool.Store(p)
	}
	c.bytes.Store(cost)
}

func (c *charge) release() {
	if p := c.pool.Load(); p != nil {
		c.pool.Store(nil)
		p.adjust(-c.bytes.Load())
	}
}
