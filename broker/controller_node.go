package broker

import (
	"context"
	"errors"
	"time"

	"github.com/gregor/gregor/internal/base/wait"
	"github.com/gregor/gregor/zkmeta"
)

// startControllerNode starts a node that votes and may become the controller, but is no broker:
// it has no logs, no registration, and no listener for Kafka's clients.
func (b *Broker) startControllerNode(ctx context.Context) (err error) {
	if b.listeners, err = b.config.quorum.openOutbound(); err != nil {
		return err
	}
	if err := b.startVoter(); err != nil {
		return err
	}
	if err := b.awaitQuorum(ctx); err != nil {
		return err
	}
	b.buildController()

	b.runUntilClosed(func(ctx context.Context) {
		for {
			err := b.controlForASession(ctx)
			if ctx.Err() != nil {
				return
			}
			b.log.WithError(err).Warn("cannot take part in the controller's election; trying again")
			wait.Sleep(ctx, time.Second)
		}
	})
	b.serving.Store(true)
	return nil
}

func (b *Broker) controlForASession(ctx context.Context) error {
	config := b.config.zooKeeper
	config.Logger = b.log
	conn, err := zkmeta.Dial(ctx, config)
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := awaitCluster(ctx, conn); err != nil {
		return err
	}
	return b.controller.Run(ctx, conn)
}

// awaitCluster leaves it to the first broker to write the cluster's id, which its logs may hold already.
func awaitCluster(ctx context.Context, conn *zkmeta.Conn) error {
	watcher := conn.Watch()
	defer watcher.Close()
	for {
		if _, err := watcher.ClusterID(ctx); !errors.Is(err, zkmeta.ErrNoNode) {
			return err
		}
		select {
		case <-watcher.Changed():
		case <-conn.Lost():
		case <-ctx.Done():
		}
	}
}
