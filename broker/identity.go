package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/gregor/gregor/broker/internal/api"
	"github.com/gregor/gregor/internal/base/wait"
	"github.com/gregor/gregor/internal/cluster/hold"
	"github.com/gregor/gregor/internal/cluster/roles"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/zkmeta"
)

// connect opens a session with the ZooKeeper that the broker's logs belong to.
func (b *Broker) connect(ctx context.Context) (*zkmeta.Conn, error) {
	config := b.config.zooKeeper
	config.Logger, config.CreateChroot = b.log, b.isNew()
	conn, err := b.dial(ctx, config)
	if errors.Is(err, zkmeta.ErrNoNode) {
		return nil, b.emptyZooKeeper()
	} else if err != nil {
		return nil, err
	}
	if b.clusterID == "" {
		err = b.awaitNoKafka(ctx, conn)
	}
	if err == nil {
		err = b.checkCluster(ctx, conn)
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

// awaitNoKafka refuses a cluster that has Kafka's brokers, but waits out the session of the one whose place this broker takes.
func (b *Broker) awaitNoKafka(ctx context.Context, conn *zkmeta.Conn) error {
	// Kafka's sessions last 18 s by default. A Gregor shows itself a moment after it registers.
	const forPredecessor, forOurs = 30 * time.Second, 10 * time.Second
	for began, try := time.Now(), 0; ; try++ {
		_, ownErr := conn.Broker(ctx, b.id)
		err := hold.RefuseLiveKafka(ctx, conn)
		other, live := errors.AsType[*hold.LiveKafka](err)
		if !live {
			return err
		}
		waited := time.Since(began)
		patient := ownErr == nil && waited < forPredecessor || other.MayBeOurs && waited < forOurs
		if !patient || !wait.Sleep(ctx, 100*time.Millisecond) {
			return fmt.Errorf("%w, and the two cannot replicate from each other. Nothing was changed. "+
				"To take the cluster over, stop every Kafka broker and wait until /brokers/ids is empty; "+
				"to run beside it, give zookeeper.connect another chroot", err)
		}
		if try == 0 && ownErr == nil {
			b.log.Infof("Waiting up to %v for Kafka's registration of broker %d to expire", forPredecessor, b.id)
		}
	}
}

func (b *Broker) isNew() bool { return b.logs.ClusterID() == "" && len(b.logs.Logs()) == 0 }

// checkCluster writes nothing to a ZooKeeper that has lost the cluster, so that it can be restored.
func (b *Broker) checkCluster(ctx context.Context, conn *zkmeta.Conn) error {
	own := b.logs.ClusterID()
	found, err := conn.ClusterID(ctx)
	switch {
	case err == nil && own != "" && own != found:
		return fmt.Errorf("the logs in %s belong to cluster %s, but ZooKeeper at %s holds cluster %s. Nothing was changed. %s",
			b.logDirs(), own, b.config.zooKeeper.Connect, found, recoveryAdvice)
	case errors.Is(err, zkmeta.ErrNoNode) && !b.isNew():
		// Kafka before 0.10.1 has topics and no cluster id.
		if topics, err := conn.TopicNames(ctx); err != nil && !errors.Is(err, zkmeta.ErrNoNode) {
			return err
		} else if len(topics) == 0 {
			return b.emptyZooKeeper()
		}
	case err != nil && !errors.Is(err, zkmeta.ErrNoNode):
		return err
	}
	if err := b.holdOldFormats(ctx, conn); err != nil {
		return err
	}
	_, err = conn.InitCluster(ctx, own)
	return err
}

// holdOldFormats keeps the way back open, if the cluster is being taken over from a Kafka before 0.11.
func (b *Broker) holdOldFormats(ctx context.Context, conn *zkmeta.Conn) (err error) {
	arrival := hold.Arrival{AsKafka08: b.config.api.Era == api.Era08, ClusterID: cmp.Or(b.logs.ClusterID(), kafka.NewID().String())}
	arrival.NewestMagic = b.logs.NewestMagic
	arrival.DropDeleteRequests = b.config.controller.DeleteTopics && !b.config.deletionChosen
	if arrival.Least, arrival.Most, err = b.logs.LeftBy(); err != nil {
		return err
	}
	held, err := hold.Arrive(ctx, conn, arrival)
	b.logs.NestDeletedDirs(held.Active())
	if err == nil && held.Active() && !arrival.AsKafka08 {
		b.log.Infof("keeping the formats of Kafka %s, so that it can take the cluster back; %s", held.Release, kafka.RaiseAdvice)
	}
	return err
}

const recoveryAdvice = "Check zookeeper.connect and its chroot. If ZooKeeper lost its data, restore it from a backup or " +
	"rebuild it from the log directories (docs/operations.md); to start a new cluster, move the log directories away"

func (b *Broker) emptyZooKeeper() error {
	return fmt.Errorf("ZooKeeper at %s is empty, but %s belongs to a cluster and holds %d partitions. No log was deleted. %s",
		b.config.zooKeeper.Connect, b.logDirs(), len(b.logs.Logs()), recoveryAdvice)
}

func (b *Broker) logDirs() string {
	var paths []string
	for _, dir := range b.logs.Dirs() {
		paths = append(paths, dir.Path)
	}
	return strings.Join(paths, ", ")
}

// chooseID takes the id in the settings, or else in the logs' meta.properties, or else a new one.
func (b *Broker) chooseID(ctx context.Context, conn *zkmeta.Conn) error {
	if b.id = b.logs.BrokerID(); b.id >= 0 {
		return nil
	}
	if !b.config.generateID {
		return errors.New("set broker.id, or broker.id.generation.enable")
	}
	sequence, err := roles.NextBrokerID(ctx, conn)
	if err != nil {
		return fmt.Errorf("generate a broker id: %w", err)
	}
	b.id = b.config.maxReservedID + sequence
	err = b.logs.Close()
	if b.logs = nil; err != nil {
		return err
	}
	return b.openLogs()
}
