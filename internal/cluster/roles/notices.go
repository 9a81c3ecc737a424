package roles

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/gregor/gregor/internal/base/errs"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/znode"
	"github.com/gregor/gregor/zkmeta"
)

// configChangeLifetime is how long brokers have to see a change of settings, as in Kafka.
const configChangeLifetime = 15 * time.Minute

func (l Leader) isrChangeOp(partitions []kafka.TopicPartition) zkmeta.Op {
	return zkmeta.SequentialOp(znode.Child(l.NoticeRoot+znode.ISRChangesPath, "isr_change_"), encodePartitions(partitions, nil))
}

type logDirEventNode struct {
	Version int    `json:"version"`
	Broker  *int32 `json:"broker"`
	Event   int    `json:"event"`
}

func decodeLogDirEvent(from zkmeta.Node) ([]int32, error) {
	node, err := znode.DecodeObject[logDirEventNode](from.Data)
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
func (l Leader) NotifyLogDirEvent(ctx context.Context, brokerID int32) error {
	data := znode.Encode(logDirEventNode{Version: 1, Broker: &brokerID, Event: 1})
	return Repeat(ctx, l.Conn, zkmeta.SequentialOp(znode.Child(l.NoticeRoot+znode.LogDirEventsPath, "log_dir_event_"), data))
}

// TakeISRChanges removes the leaders' notices and returns the partitions that they named.
// Pass the Reader of a Watcher to hear of the next.
func (t *Term) TakeISRChanges(ctx context.Context, r zkmeta.Reader) ([]kafka.TopicPartition, error) {
	partitions, err := takeNotices(ctx, t, r, znode.ISRChangesPath, decodePartitions)
	slices.SortFunc(partitions, kafka.TopicPartition.Compare)
	return slices.Compact(partitions), err
}

// TakeLogDirEvents removes the brokers' notices and returns who sent them.
// Pass the Reader of a Watcher to hear of the next.
func (t *Term) TakeLogDirEvents(ctx context.Context, r zkmeta.Reader) ([]int32, error) {
	brokers, err := takeNotices(ctx, t, r, znode.LogDirEventsPath, decodeLogDirEvent)
	slices.Sort(brokers)
	return slices.Compact(brokers), err
}

// takeNotices may remove a notice before it is acted on, since a new controller reads everything.
func takeNotices[T any](ctx context.Context, t *Term, r zkmeta.Reader, dir string, decode func(zkmeta.Node) ([]T, error)) ([]T, error) {
	var nodes []zkmeta.Node
	// A broker keeps to one place for its session, though the formats may be raised meanwhile.
	for _, root := range []string{"", znode.HoldPath} {
		found, err := childNodes(ctx, r, root+dir)
		if err != nil {
			return nil, err
		}
		nodes = append(nodes, found...)
	}
	var subjects []T
	var faults []error
	for _, node := range nodes {
		named, err := decode(node)
		if subjects = append(subjects, named...); err != nil {
			faults = append(faults, malformed(node, err))
		}
	}
	if err := t.removeNotices(ctx, nodes); err != nil {
		return nil, err
	}
	return subjects, errors.Join(faults...)
}

// PurgeConfigChanges removes the notices of changed settings that every broker has had time to see.
func (t *Term) PurgeConfigChanges(ctx context.Context, now time.Time) error {
	nodes, err := childNodes(ctx, t.conn.Reader, znode.ConfigChangesPath)
	if err != nil {
		return err
	}
	return t.removeNotices(ctx, slices.DeleteFunc(nodes, func(node zkmeta.Node) bool {
		return now.Sub(node.Stat.Created) < configChangeLifetime
	}))
}

// removeNotices leaves behind any that it fails to remove. Those are only seen once more.
func (t *Term) removeNotices(ctx context.Context, nodes []zkmeta.Node) error {
	var ops []zkmeta.Op
	for _, node := range nodes {
		if node.Stat.NumChildren == 0 {
			ops = append(ops, zkmeta.DeleteOp(node.Path, zkmeta.AnyVersion))
		}
	}
	for batch := range slices.Chunk(ops, znode.BatchSize) {
		if err := t.commit(ctx, batch...); err != nil {
			return errs.Unless(err, zkmeta.ErrNoNode, zkmeta.ErrNotEmpty, zkmeta.ErrUnknownOutcome)
		}
	}
	return nil
}
