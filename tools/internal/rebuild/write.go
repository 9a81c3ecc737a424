package rebuild

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/gregor/gregor/internal/cluster/hold"
	"github.com/gregor/gregor/internal/cluster/roles"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/znode"
	"github.com/gregor/gregor/zkmeta"
)

// With no leader and nobody in sync, the controller waits for every replica and elects the longest log.
var leaderless = zkmeta.PartitionState{Leader: zkmeta.NoLeader}

// Write puts the cluster into a ZooKeeper that holds none. No broker may be running.
func Write(ctx context.Context, conn *zkmeta.Conn, cluster Cluster) error {
	if _, err := conn.Stat(ctx, "/brokers"); err == nil {
		return errors.New("ZooKeeper has /brokers already; rebuild into an empty ZooKeeper, or under a new chroot")
	} else if !errors.Is(err, zkmeta.ErrNoNode) {
		return err
	}
	forEver := "-1"
	if cluster.Held { // Which release it was is lost, and every one reads what 0.8 does.
		forEver = strconv.FormatInt(math.MaxInt64, 10)
		if err := conn.Put(ctx, znode.HoldPath, znode.Hold{Release: hold.Kafka08}.Encode()); err != nil {
			return err
		}
	}
	if _, err := conn.InitCluster(ctx, cluster.ID); err != nil {
		return err
	}
	// A producer id that was given out before would make new records look like duplicates.
	// Ids count up from 0 in blocks of 1,000, so the clock is far beyond any of them.
	if _, _, err := roles.NextProducerIDBlock(ctx, conn, cluster.Brokers[0], time.Now().UnixMicro()); err != nil {
		return err
	}
	for _, topic := range cluster.Topics {
		if err := writeTopic(ctx, conn, topic, forEver); err != nil {
			return fmt.Errorf("%w; start no broker, and rebuild again into an empty ZooKeeper", err)
		}
	}
	return nil
}

func writeTopic(ctx context.Context, conn *zkmeta.Conn, topic zkmeta.Topic, retentionMs string) error {
	// The topic's own settings are lost, and the brokers' defaults might delete its records.
	config := map[string]string{"cleanup.policy": "delete", "retention.ms": retentionMs, "retention.bytes": "-1"}
	if kafka.IsInternal(topic.Name) {
		config = map[string]string{"cleanup.policy": "compact", "compression.type": "producer", "segment.bytes": "104857600"}
	}
	if topic.Name == kafka.TransactionsTopic { // A coordinator that is behind would take back decisions.
		config["unclean.leader.election.enable"] = "false"
	}
	if err := conn.CreateTopic(ctx, topic, config); err != nil {
		return err
	}
	for _, tp := range topic.Partitions() {
		if err := conn.Put(ctx, znode.StatePath(tp), leaderless.Encode()); err != nil {
			return err
		}
	}
	return nil
}
