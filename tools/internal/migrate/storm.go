package migrate

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"strings"

	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/znode"
	"github.com/gregor/gregor/tools/internal/groups"
	"github.com/gregor/gregor/zkmeta"
)

// stormSource reads what Storm's Kafka spout keeps at <root>/<id>/partition_<n>. A spout
// registers no members, so only its moving offsets show that it runs.
type stormSource struct {
	conn *zkmeta.Conn
	root string
}

func (stormSource) name() string { return "storm" }

func (s stormSource) groups(ctx context.Context) ([]string, error) {
	return s.conn.Children(ctx, s.root)
}

func (s stormSource) read(ctx context.Context, id string) (reading, error) {
	if err := znode.ValidateName("spout", id); err != nil {
		return reading{}, err
	}
	nodes, err := s.conn.ChildNodes(ctx, path.Join(s.root, id))
	if errors.Is(err, zkmeta.ErrNoNode) {
		return reading{absent: fmt.Errorf("%w under %s: %q", groups.ErrNotFound, s.root, id)}, nil
	}
	r := reading{offsets: positions{}}
	for _, node := range nodes {
		tp, offset, err := parseSpoutState(node)
		if err != nil {
			malformed := zkmeta.MalformedError{Path: node.Path, Data: node.Data, Err: err}
			r.faults = append(r.faults, fault{kafka.TopicPartition{Partition: -1}, malformed.Error()})
			continue
		}
		r.offsets[tp] = route.Committed{Offset: offset}
	}
	return r, err
}

func (s stormSource) reread(ctx context.Context, id string, _ reading) (reading, error) {
	return s.read(ctx, id)
}

func parseSpoutState(node zkmeta.Node) (kafka.TopicPartition, int64, error) {
	state := struct {
		kafka.TopicPartition
		Offset int64 `json:"offset"`
	}{kafka.TopicPartition{Partition: -1}, -1}
	err := json.Unmarshal(node.Data, &state)
	switch {
	case err != nil || state.Partition < 0 || state.Offset < 0:
		err = errors.New("want JSON with a topic, a partition and an offset")
	case !strings.HasSuffix(node.Path, fmt.Sprintf("/partition_%d", state.Partition)):
		err = fmt.Errorf("want it to be named partition_%d", state.Partition)
	default:
		err = kafka.ValidateTopic(state.Topic)
	}
	return state.TopicPartition, state.Offset, err
}
