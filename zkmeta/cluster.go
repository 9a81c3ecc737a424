package zkmeta

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/gregor/gregor/internal/kafka"
)

const producerIDsPerBlock = 1000

// basePaths are the nodes that Kafka's brokers make, and that its tools expect.
var basePaths = []string{
	consumersPath, brokerIDsPath, topicsPath, brokerSequencePath, deleteTopicsPath,
	configChangesPath, configPath + "/" + EntityTopics, brokerConfigsPath, clientConfigsPath, userConfigsPath,
	isrChangesPath, logDirEventsPath, producerIDBlockPath,
}

type clusterNode struct {
	Version string `json:"version"`
	ID      string `json:"id"`
}

// InitCluster makes the znodes that every cluster has, and returns the cluster's id. A cluster
// without one takes the proposed id, or a random one if that is empty.
func (c *Conn) InitCluster(ctx context.Context, proposedID string) (clusterID string, err error) {
	err = pipeline(ctx, len(basePaths), pipelineDepth, func(ctx context.Context, i int) error {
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
	data := encode(clusterNode{Version: "1", ID: cmp.Or(proposedID, kafka.NewID().String())})
	if err := c.createOnce(ctx, CreateOp(clusterIDPath, data)); unless(err, ErrNodeExists) != nil {
		return "", err
	}
	return c.ClusterID(ctx)
}

// ClusterID reads the cluster's id. Kafka has none before 0.10.1: that is ErrNoNode.
func (r Reader) ClusterID(ctx context.Context) (string, error) {
	return readOne(ctx, r, clusterIDPath, decodeClusterID)
}

func decodeClusterID(from Node) (string, error) {
	node, err := decodeObject[struct{ ID string }](from.Data)
	if err == nil && node.ID == "" {
		err = errors.New("it has no id")
	}
	return node.ID, err
}

// NextBrokerID counts 1, 2 and so on across the cluster. It may skip a number, but repeats none.
func (c *Conn) NextBrokerID(ctx context.Context) (int32, error) {
	for {
		results, err := c.multi(ctx, []Op{SetOp(brokerSequencePath, []byte{}, AnyVersion)})
		if err == nil {
			return results[0].Stat.Version, nil
		}
		if !errors.Is(err, ErrUnknownOutcome) {
			return 0, err
		}
	}
}

type producerIDBlockNode struct {
	Version int   `json:"version"`
	Broker  int32 `json:"broker"`
	First   int64 `json:"block_start,string"`
	Last    int64 `json:"block_end,string"`
}

// nextProducerID gives the first id after the block in a node, which may be empty.
func nextProducerID(from Node) (int64, error) {
	if len(from.Data) == 0 {
		return 0, nil
	}
	block, err := decodeObject[producerIDBlockNode](from.Data)
	if err == nil && (block.Last <= block.First || block.First < 0 || block.Last > math.MaxInt64-producerIDsPerBlock) {
		err = fmt.Errorf("no block can follow %d to %d", block.First, block.Last)
	}
	return block.Last + 1, err
}

// NextProducerIDBlock reserves producer ids that nobody else is ever given, from first to last.
func (c *Conn) NextProducerIDBlock(ctx context.Context, brokerID int32) (first, last int64, err error) {
	for {
		node, err := c.optionalNode(ctx, producerIDBlockPath)
		if err != nil {
			return 0, 0, err
		}
		if first, err = nextProducerID(node); err != nil {
			return 0, 0, node.malformed(err)
		}
		last = first + producerIDsPerBlock - 1
		// A block whose answer was lost is simply left unused.
		err = c.Multi(ctx, node.replaceOp(encode(producerIDBlockNode{1, brokerID, first, last})))
		if !isAny(err, ErrBadVersion, ErrNodeExists, ErrUnknownOutcome) {
			return first, last, err
		}
	}
}
