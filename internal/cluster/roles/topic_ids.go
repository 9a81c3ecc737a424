package roles

import (
	"context"
	"errors"

	"github.com/gregor/gregor/internal/base/errs"
	"github.com/gregor/gregor/internal/base/wait"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/znode"
	"github.com/gregor/gregor/zkmeta"
)

// savedIDNode is /brokers/topics/<topic>/partitions, where Kafka keeps no data.
type savedIDNode struct {
	Version int    `json:"version"`
	ID      string `json:"topic_id"`
}

func decodeSavedID(from zkmeta.Node) (kafka.ID, error) {
	if len(from.Data) == 0 {
		return kafka.ID{}, nil
	}
	node, err := znode.DecodeObject[savedIDNode](from.Data)
	if err != nil {
		return kafka.ID{}, err
	}
	return kafka.ParseID(node.ID)
}

// SavedTopicIDs reads the copies that SaveTopicID made, and leaves out topics that have none.
func (t *Term) SavedTopicIDs(ctx context.Context, topics []string) (map[string]kafka.ID, error) {
	saved, faults := make([]kafka.ID, len(topics)), make([]error, len(topics))
	err := wait.Pipeline(ctx, len(topics), znode.PipelineDepth, func(ctx context.Context, i int) error {
		if err := znode.CheckStep("topic", topics[i]); err != nil {
			return err
		}
		node, err := lookup(ctx, t.conn.Reader, znode.PartitionsPath(topics[i]))
		if err == nil {
			saved[i], err = decodeSavedID(node)
		} else if !errors.Is(err, zkmeta.ErrNoAuth) { // One that is barred holds up no other.
			return err
		}
		if err != nil {
			faults[i] = malformed(node, err)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	ids := make(map[string]kafka.ID, len(topics))
	for i, id := range saved {
		if !id.IsZero() {
			ids[topics[i]] = id
		}
	}
	return ids, errors.Join(faults...)
}

// SaveTopicID keeps a copy of a topic's id where old tools, which overwrite the topic's znode,
// leave it alone. Given the zero id, it only makes the znode.
func (t *Term) SaveTopicID(ctx context.Context, topic string, id kafka.ID) error {
	if err := kafka.ValidateTopic(topic); err != nil {
		return err
	}
	if id.IsZero() {
		return errs.Unless(t.repeatCommit(ctx, zkmeta.CreateOp(znode.PartitionsPath(topic), nil)), zkmeta.ErrNodeExists)
	}
	return t.put(ctx, znode.PartitionsPath(topic), znode.Encode(savedIDNode{Version: 1, ID: id.String()}))
}
