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

// basePaths lists the nodes that the brokers of a Kafka release make, and that its tools expect.
func basePaths(hold znode.Hold) []string {
	paths := []string{
		znode.ConsumersPath, znode.BrokerIDsPath, znode.TopicsPath, znode.DeleteTopicsPath, znode.ConfigChangesPath, znode.ConfigPath + "/" + EntityTopics,
		hold.NoticeRoot() + znode.ISRChangesPath, hold.NoticeRoot() + znode.LogDirEventsPath,
	}
	if !hold.Release.Before(kafka.Release{0, 9}) {
		paths = append(paths, znode.BrokerSequencePath, znode.ClientConfigsPath)
	}
	if !hold.Active() {
		paths = append(paths, znode.BrokerConfigsPath, znode.UserConfigsPath, znode.ProducerIDBlockPath)
	}
	return paths
}

// InitCluster makes the znodes that every cluster has, and returns the cluster's id. A cluster
// without one takes the proposed id, or a random one if that is empty.
func (c *Conn) InitCluster(ctx context.Context, proposedID string) (clusterID string, err error) {
	hold, err := c.hold(ctx)
	if err != nil {
		return "", err
	}
	paths := basePaths(hold)
	err = wait.Pipeline(ctx, len(paths), znode.PipelineDepth, func(ctx context.Context, i int) error { return c.ensure(ctx, paths[i]) })
	if err == nil && c.rights.enforced {
		err = c.secureExisting(ctx)
	}
	if err != nil {
		return "", err
	}
	if clusterID, err = c.ClusterID(ctx); !errors.Is(err, ErrNoNode) {
		return clusterID, err
	}
	data := znode.EncodeClusterID(cmp.Or(proposedID, kafka.NewID().String()))
	if err := c.Create(ctx, znode.ClusterIDPath, data); errs.Unless(err, ErrNodeExists) != nil {
		return "", err
	}
	return c.ClusterID(ctx)
}

// ClusterID reads the cluster's id. Kafka has none before 0.10.1: that is ErrNoNode.
func (r Reader) ClusterID(ctx context.Context) (string, error) {
	id, err := readOne(ctx, r, znode.ClusterIDPath, decodeClusterID)
	if !errors.Is(err, ErrNoNode) {
		return id, err
	}
	if hold, holdErr := r.hold(ctx); holdErr != nil || hold.AsKafka08() {
		return hold.ClusterID, holdErr
	}
	return "", err
}

func (r Reader) hold(ctx context.Context) (znode.Hold, error) {
	hold, err := readOne(ctx, r, znode.HoldPath, func(node Node) (znode.Hold, error) { return znode.DecodeHold(node.Data) })
	if errs.IsAny(err, ErrNoNode, ErrNoAuth) {
		return znode.NoHold, nil
	}
	return hold, err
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
