package consumer

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/base/wait"
	"github.com/gregor/gregor/internal/client/offsets"
	"github.com/gregor/gregor/internal/client/route"
)

// origin is where a subscription with NoSkip starts in the topics that are new to its group: at
// the logs' ends as of Subscribe. Any other partition without a commit starts at its beginning.
type origin struct {
	mu   sync.Mutex
	ends Offsets
}

// noteEnds leaves out what it cannot learn in time, since reading too much skips nothing.
func (o *origin) noteEnds(ctx context.Context, view topicView) {
	ctx, cancel := context.WithTimeout(ctx, view.config.connection.ConnectTimeout)
	defer cancel()
	partitions, err := view.allPartitions(ctx)
	var ends Offsets
	if err == nil {
		ends, err = view.cluster.ListOffsetsIsolated(ctx, partitions, route.Latest, view.config.isolation())
	}
	if err != nil {
		view.config.Logger.WithError(err).Warn("Cannot tell where some logs end; without a commit, they are read from the beginning")
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.ends = ends
}

// dropCommittedTopics must run before the member joins. Later, the first commits of members that
// started with it would make the topic look like one that the group has long been reading.
func (o *origin) dropCommittedTopics(ctx context.Context, store *offsetStore) {
	o.mu.Lock()
	partitions := slices.Collect(maps.Keys(o.ends))
	o.mu.Unlock()
	results := store.read(ctx, identity{}, partitions)
	for failures := 1; unread(results) && wait.Sleep(ctx, backoff.After(failures)); failures++ {
		if failures == failuresWorthAWarning {
			store.config.Logger.WithError(results.Err()).Warn("Cannot read the group's offsets; still trying")
		}
		results = store.read(ctx, identity{}, partitions)
	}
	known := map[string]bool{}
	for tp, result := range results {
		known[tp.Topic] = known[tp.Topic] || result.State != offsets.NoCommit
	}
	o.forget(slices.DeleteFunc(partitions, func(tp TopicPartition) bool { return !known[tp.Topic] }))
}

// unread reports whether it is still in doubt which partitions have a commit. One that a transaction
// has pending counts as having it: in a busy group there might never be a moment without any.
func unread(results offsets.Results) bool {
	for _, result := range results {
		if transient(result.Err) && !errors.Is(result.Err, kerr.UnstableOffsetCommit) {
			return true
		}
	}
	return false
}

func (o *origin) end(tp TopicPartition) (offset int64, noted bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	offset, noted = o.ends[tp]
	return offset, noted
}

// forget is also for partitions that were deleted or have a commit, so that a later partition of
// the same name does not inherit their ends.
func (o *origin) forget(partitions []TopicPartition) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, tp := range partitions {
		delete(o.ends, tp)
	}
}
