package coordinator

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/kafka"
)

// hostedShard is a shard of either kind, as its host sees it.
type hostedShard interface {
	// run returns when the shard has resigned, and its goroutines have ended.
	run()
	setLeaderEpoch(int32)
	resign()
	awaitLoaded(context.Context) error
}

// host keeps a shard for each partition of an internal topic that this broker leads.
type host[S hostedShard] struct {
	journal  journal
	newShard func(partition int32) S
	running  sync.WaitGroup

	mu sync.RWMutex
	// shards is nil once the host is closed.
	shards map[int32]S
}

func newHost[S hostedShard](journal journal, newShard func(partition int32) S) *host[S] {
	return &host[S]{journal: journal, newShard: newShard, shards: map[int32]S{}}
}

// Lead says that this broker leads a partition of the topic, in the given epoch.
// It never blocks. Calls to Lead and Resign must come in the order of the events.
func (h *host[S]) Lead(partition, leaderEpoch int32) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.shards == nil {
		return
	}
	if s, led := h.shards[partition]; led {
		// Only a follower's log is changed by others, so memory is still right.
		s.setLeaderEpoch(leaderEpoch)
		return
	}
	s := h.newShard(partition)
	s.setLeaderEpoch(leaderEpoch)
	h.shards[partition] = s
	h.running.Go(s.run)
}

// Resign forgets what a partition holds, and sends its waiting clients to look for the new
// coordinator. It never blocks, and does nothing if the partition is not led.
func (h *host[S]) Resign(partition int32) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if s, led := h.shards[partition]; led {
		s.resign()
		delete(h.shards, partition)
	}
}

// Close resigns from everything, and waits for the shards' goroutines.
func (h *host[S]) Close() {
	h.mu.Lock()
	for _, s := range h.shards {
		s.resign()
	}
	h.shards = nil
	h.mu.Unlock()
	h.running.Wait()
}

func (h *host[S]) currentShards() []S {
	h.mu.RLock()
	defer h.mu.RUnlock()
	return slices.Collect(maps.Values(h.shards))
}

func (h *host[S]) shardAt(partition int32) (s S, led bool) {
	h.mu.RLock()
	defer h.mu.RUnlock()
	s, led = h.shards[partition]
	return s, led
}

// loadedShard returns the shard that a group or a transactional id belongs to.
func (h *host[S]) loadedShard(ctx context.Context, name string) (none S, err error) {
	partitions := h.journal.partitions()
	if partitions == 0 {
		return none, kerr.NotCoordinator
	}
	s, led := h.shardAt(kafka.PartitionByHashCode(name, partitions))
	if !led {
		return none, kerr.NotCoordinator
	}
	return s, s.awaitLoaded(ctx)
}

// eachLoaded visits the shards, and gives kerr.CoordinatorLoadInProgress if it had to leave some out.
func (h *host[S]) eachLoaded(ctx context.Context, visit func(S)) (err error) {
	ctx, cancel := context.WithTimeout(ctx, loadPatience)
	defer cancel()
	for _, s := range h.currentShards() {
		if failure := s.awaitLoaded(ctx); failure == nil {
			visit(s)
		} else if errors.Is(failure, kerr.CoordinatorLoadInProgress) {
			err = failure
		}
	}
	return err
}
