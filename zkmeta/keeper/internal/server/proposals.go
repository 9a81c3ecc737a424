package server

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/gregor/gregor/internal/base/wait"
	"github.com/gregor/gregor/zkmeta/keeper/internal/quorum"
	"github.com/gregor/gregor/zkmeta/keeper/internal/tree"
)

const (
	// fullEntryBytes closes an entry to more commands. Its last may take it beyond that.
	fullEntryBytes = 256 << 10
	// maxWaitingBytes bounds the commands of all connections that are not yet committed.
	maxWaitingBytes = quorum.MaxEntryBytes
)

// proposals puts a voter's commands in the log, in order. One entry is under way at a time, and the
// commands that arrive meanwhile share the next: that is the group commit.
type proposals struct {
	room  *semaphore.Weighted
	ready chan struct{}

	mu      sync.Mutex
	waiting []*batch
	last    tree.Origin // of the newest batch
}

type batch struct {
	origin   tree.Origin
	commands []tree.Command
	bytes    int
}

func newProposals() *proposals {
	return &proposals{
		room: semaphore.NewWeighted(maxWaitingBytes), ready: make(chan struct{}, 1),
		last: tree.Origin{Proposer: randomID()},
	}
}

// add queues commands and returns the origin of their entry. It waits while the queue is full.
func (p *proposals) add(ctx context.Context, commands ...tree.Command) (tree.Origin, error) {
	size := 0
	for _, command := range commands {
		size += command.Size()
	}
	if err := p.room.Acquire(ctx, int64(size)); err != nil {
		return tree.Origin{}, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.waiting) == 0 || p.waiting[len(p.waiting)-1].bytes >= fullEntryBytes {
		p.last.Sequence++
		p.waiting = append(p.waiting, &batch{origin: p.last})
	}
	b := p.waiting[len(p.waiting)-1]
	b.commands = append(b.commands, commands...)
	b.bytes += size
	wait.Wake(p.ready)
	return b.origin, nil
}

func (p *proposals) take() *batch {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.waiting) == 0 {
		return nil
	}
	b := p.waiting[0]
	p.waiting[0], p.waiting = nil, p.waiting[1:]
	return b
}

// run ends with ctx, which is also the only reason that commit may fail.
func (p *proposals) run(ctx context.Context, commit func(context.Context, []byte) error) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-p.ready:
		}
		for b := p.take(); b != nil; b = p.take() {
			entry := tree.Entry{Origin: b.origin, TimeMillis: time.Now().UnixMilli(), Commands: b.commands}
			if commit(ctx, entry.Encode()) != nil {
				return
			}
			p.room.Release(int64(b.bytes))
		}
	}
}
