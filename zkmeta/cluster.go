package zkmeta

import (
	"cmp"
	"context"
	"errors"

	"github.com/gregor/gregor/internal/base/errs"
	"github.com/gregor/gregor/internal/base/wait"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/znode"
)

// basePaths are the nodes that Kafka's brokers make, and that its tools expect.
var basePaths = []string{
	znode.ConsumersPath, znode.BrokerIDsPath, znode.TopicsPath, znode.BrokerSequencePath, znode.DeleteTopicsPath,
	znode.ConfigChangesPath, znode.ConfigPath + "/" + EntityTopics, znode.BrokerConfigsPath, znode.ClientConfigsPath, znode.UserConfigsPath,
	znode.ISRChangesPath, znode.LogDirEventsPath, znode.ProducerIDBlockPath,
}

type clusterNode struct {
	Version string `json:"version"`
	ID      string `json:"id"`
}

// InitCluster makes the znodes that every cluster has, and returns the cluster's id. A cluster
// without one takes the proposed id, or a random one if that is empty.
func (c *Conn) InitCluster(ctx context.Context, proposedID string) (clusterID string, err error) {
	err = wait.Pipeline(ctx, len(basePaths), znode.PipelineDepth, func(ctx context.Context, i int) error {
		return c.ensure(ctx, basePaths[i])
	})
	if err == nil && c.rights.enforced {
		err = c.secureExisting(ctx)
	}
	if err != nil {
		return "", err
	}
	if clusterID, err = c.ClusterID(ctx); !errors.Is(err, ErrNoNode) {
		return clusterID, err
	}
	data := znode.Encode(clusterNode{Version: "1", ID: cmp.Or(proposedID, kafka.NewID().String())})
	if err := c.Create(ctx, znode.ClusterIDPath, data); errs.Unless(err, ErrNodeExists) != nil {
		return "", err
	}
	return c.ClusterID(ctx)
}

// ClusterID reads the cluster's id. Kafka has none before 0.10.1: that is ErrNoNode.
func (r Reader) ClusterID(ctx context.Context) (string, error) {
	return readOne(ctx, r, znode.ClusterIDPath, decodeClusterID)
}

func decodeClusterID(from Node) (string, error) {
	node, err := znode.DecodeObject[struct{ ID string }](from.Data)
	if err == nil && node.ID == "" {
		err = errors.New("it has no id")
	}
	return node.ID, err
}

// Controller gives the id of the controller, or -1 if there is none.
func (r Reader) Controller(ctx context.Context) (int32, error) {
	id, err := readOne(ctx, r, znode.ControllerPath, func(node Node) (int32, error) { return znode.DecodeController(node.Data) })
	if err != nil {
		return -1, errs.Unless(err, ErrNoNode)
	}
	return id, nil
}

// ControllerEpoch gives the number of controller elections so far.
func (r Reader) ControllerEpoch(ctx context.Context) (int32, error) {
	epoch, err := readOne(ctx, r, znode.ControllerEpochPath, func(node Node) (int32, error) { return znode.DecodeControllerEpoch(node.Data) })
	return epoch, errs.Unless(err, ErrNoNode)
}
