package zkmeta

import (
	"context"
	"errors"
	"slices"
	"time"
)

// configChangeLifetime is how long brokers have to see a change of settings, as in Kafka.
const configChangeLifetime = 15 * time.Minute

func isrChangeOp(partitions []TopicPartition) Op {
	return sequentialOp(child(isrChangesPath, "isr_change_"), encodePartitions(partitions, nil))
}

type logDirEventNode struct {
	Version int    `json:"version"`
	Broker  *int32 `json:"broker"`
	Event   int    `json:"event"`
}

func decodeLogDirEvent(from Node) ([]int32, error) {
	node, err := decodeObject[logDirEventNode](from.Data)
	if err != nil {
		return nil, err
	}
	if node.Broker == nil {
		return nil, errors.New("it names no broker")
	}
	return []int32{*node.Broker}, nil
}

// NotifyLogDirEvent tells the controller that one of a broker's log directories has failed or
// recovered. The controller then asks that broker about each of its replicas.
func (c *Conn) NotifyLogDirEvent(ctx context.Context, brokerID int32) error {
	data := encode(logDirEventNode{Version: 1, Broker: &brokerID, Event: 1})
	return c.repeatMulti(ctx, sequentialOp(child(logDirEventsPath, "log_dir_event_"), data))
}

// TakeISRChanges removes the leaders' notices and returns the partitions that they named.
// Pass the Reader of a Watcher to hear of the next.
func (t *Term) TakeISRChanges(ctx context.Context, r Reader) ([]TopicPartition, error) {
	partitions, err := takeNotices(ctx, t, r, isrChangesPath, decodePartitions)
	slices.SortFunc(partitions, TopicPartition.Compare)
	return slices.Compact(partitions), err
}

// TakeLogDirEvents removes the brokers' notices and returns who sent them.
// Pass the Reader of a Watcher to hear of the next.
func (t *Term) TakeLogDirEvents(ctx context.Context, r Reader) ([]int32, error) {
	brokers, err := takeNotices(ctx, t, r, logDirEventsPath, decodeLogDirEvent)
	slices.Sort(brokers)
	return slices.Compact(brokers), err
}

// takeNotices may remove a notice before it is acted on, since a new controller reads everything.
func takeNotices[T any](ctx context.Context, t *Term, r Reader, dir string, decode func(Node) ([]T, error)) ([]T, error) {
	names, err := r.optionalChildren(ctx, dir)
	if err != nil {
		return nil, err
	}
	var subjects []T
	var nodes []Node
	malformed := decodeEach(ctx, r.unwatched(), names, under(dir), func(_ string, node Node) error {
		named, err := decode(node)
		subjects, nodes = append(subjects, named...), append(nodes, node)
		return err
	})
	if unless(malformed, ErrMalformed) != nil {
		return nil, malformed
	}
	if err := t.removeNotices(ctx, nodes); err != nil {
		return nil, err
	}
	return subjects, malformed
}

// PurgeConfigChanges removes the notices of changed settings that every broker has had time to see.
func (t *Term) PurgeConfigChanges(ctx context.Context, now time.Time) error {
	paths, err := t.conn.childPaths(ctx, []string{configChangesPath})
	if err != nil {
		return err
	}
	nodes, err := t.conn.GetAll(ctx, paths)
	if err != nil {
		return err
	}
	return t.removeNotices(ctx, slices.DeleteFunc(nodes, func(node Node) bool {
		return !node.Exists || now.Sub(node.Stat.Created) < configChangeLifetime
	}))
}

// removeNotices leaves behind any that it fails to remove. Those are only seen once more.
func (t *Term) removeNotices(ctx context.Context, nodes []Node) error {
	var paths []string
	for _, node := range nodes {
		if node.Stat.NumChildren == 0 {
			paths = append(paths, node.Path)
		}
	}
	return unless(deleteAll(ctx, paths, t.commit), ErrNoNode, ErrNotEmpty, ErrUnknownOutcome)
}
