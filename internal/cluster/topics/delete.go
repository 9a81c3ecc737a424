package topics

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/base/errs"
	"github.com/gregor/gregor/internal/base/wait"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/znode"
	"github.com/gregor/gregor/zkmeta"
)

// Delete marks a topic for deletion, unless it already is. See AwaitDeleted.
func Delete(ctx context.Context, conn *zkmeta.Conn, name string) error {
	if err := checkName(name); err != nil {
		return err
	}
	switch name {
	case kafka.OffsetsTopic:
		return kafka.Refuse(kerr.InvalidTopicException, "%s cannot be deleted: it holds every group's offsets", name)
	case kafka.TransactionsTopic:
		return kafka.Refuse(kerr.InvalidTopicException, "%s cannot be deleted: it holds the state of every transaction", name)
	}
	switch err := conn.RequestDelete(ctx, name); {
	case errors.Is(err, zkmeta.ErrNoNode):
		return unknownTopic(name)
	case errors.Is(err, zkmeta.ErrNodeExists):
		return nil
	default:
		return err
	}
}

// AwaitDeleted waits until the controller has dealt with a request to delete a topic.
func AwaitDeleted(ctx context.Context, conn *zkmeta.Conn, name string) error {
	before, err := conn.Topic(ctx, name)
	if errors.Is(err, zkmeta.ErrNoNode) {
		return nil
	} else if err != nil && !errors.Is(err, zkmeta.ErrMalformed) {
		return err
	}
	return AwaitAllDeleted(ctx, conn, map[string]kafka.ID{name: before.ID})[name]
}

// AwaitAllDeleted is AwaitDeleted for many topics, given with their ids. Each succeeds or fails alone.
func AwaitAllDeleted(ctx context.Context, conn *zkmeta.Conn, ids map[string]kafka.ID) map[string]error {
	outcomes, waiting := make(map[string]error, len(ids)), slices.Sorted(maps.Keys(ids))
	err := await(ctx, conn, func(w *zkmeta.Watcher) (bool, error) {
		for len(waiting) > 0 {
			// Watching the list of requests would have it read again for each one that goes.
			_, err := w.Stat(ctx, znode.Child(znode.DeleteTopicsPath, waiting[len(waiting)-1]))
			if !errors.Is(err, zkmeta.ErrNoNode) {
				return false, err
			}
			requests, err := conn.DeleteRequests(ctx)
			if err != nil {
				return false, err
			}
			var left, done []string
			for _, name := range waiting {
				if _, requested := slices.BinarySearch(requests, name); requested {
					left = append(left, name)
				} else {
					done = append(done, name)
				}
			}
			for i, err := range checkAllGone(ctx, conn, done, ids) {
				outcomes[done[i]] = err
			}
			waiting = left
		}
		return true, nil
	})
	for _, name := range waiting {
		outcomes[name] = err
	}
	return outcomes
}

func checkAllGone(ctx context.Context, conn *zkmeta.Conn, names []string, ids map[string]kafka.ID) []error {
	outcomes := make([]error, len(names))
	_ = wait.Pipeline(ctx, len(names), znode.PipelineDepth, func(ctx context.Context, i int) error { // The errors are in the outcomes.
		after, err := conn.Topic(ctx, names[i])
		if err == nil && !after.ID.IsZero() && after.ID == ids[names[i]] { // With another id, a client has had it created again.
			err = kafka.Refuse(kerr.TopicDeletionDisabled, "the controller kept topic %q; set delete.topic.enable=true on the brokers", names[i])
		}
		outcomes[i] = errs.Unless(err, zkmeta.ErrNoNode)
		return nil
	})
	return outcomes
}
