package broker

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/gregor/gregor/broker/internal/api"
	"github.com/gregor/gregor/broker/internal/growth"
	"github.com/gregor/gregor/broker/internal/witness"
	"github.com/gregor/gregor/internal/base/wait"
	"github.com/gregor/gregor/internal/cluster/roles"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/zkmeta"
)

// join registers the broker in a new session, which it closes if that fails.
func (b *Broker) join(ctx context.Context, conn *zkmeta.Conn) (err error) {
	defer func() {
		if err != nil {
			conn.Close()
		}
	}()
	clusterID, err := conn.ClusterID(ctx)
	if err != nil {
		return err
	}
	if err := b.logs.BindCluster(clusterID); err != nil {
		return err
	}
	if b.clusterID == "" {
		b.clusterID = clusterID
	}
	// The cluster's overrides of the topic defaults must be known before the first log is opened.
	if err := b.configs.Load(ctx, conn, b.id, b.replicas); err != nil {
		return err
	}
	if b.authorizer != nil {
		if err := b.authorizer.Load(ctx, conn); err != nil {
			return fmt.Errorf("read the ACLs: %w", err)
		}
	}
	if err := b.witness.Reconcile(ctx, b.asLeader(conn), b.replicas.Resign); err != nil {
		return err
	}
	registration := zkmeta.Broker{ID: b.id, Rack: b.config.rack, Listeners: b.listeners.Advertised}
	if b.config.api.Era == api.Era08 && b.configs.Hold().AsKafka08() {
		registration.Version = 1
	}
	epoch, err := roles.RegisterBroker(ctx, conn, registration)
	if err != nil {
		return err
	}
	if err := b.witness.Join(ctx, conn); err != nil {
		return err
	}
	b.zooKeeper.set(conn, epoch)
	return nil
}

func (b *Broker) asLeader(conn *zkmeta.Conn) roles.Leader {
	return roles.Leader{Conn: conn, NoticeRoot: b.configs.Hold().NoticeRoot()}
}

// keepRegistered does the session's work, and joins again whenever the session is lost. Leaders
// go on serving meanwhile.
func (b *Broker) keepRegistered() {
	b.runUntilClosed(func(ctx context.Context) {
		for {
			conn := b.zooKeeper.last.Load()
			b.work(ctx, conn)
			conn.Close()
			if ctx.Err() != nil {
				return
			}
			b.log.Warn("the ZooKeeper session was lost; serving as before, and registering again")
			if !b.rejoin(ctx) {
				return
			}
		}
	})
}

// work returns when the session or the context ends.
func (b *Broker) work(ctx context.Context, conn *zkmeta.Conn) {
	ctx, cancel := context.WithCancel(ctx)
	var tasks sync.WaitGroup
	repeat := func(what string, task func() error) {
		tasks.Go(func() {
			for err := task(); ctx.Err() == nil && isLive(conn); err = task() {
				b.log.WithError(err).Errorf("cannot %s; trying again", what)
				wait.Sleep(ctx, time.Second)
			}
		})
	}
	if b.config.quorum.mayControl() {
		repeat("take part in the controller's election", func() error { return b.controller.Run(ctx, conn) })
	}
	repeat("follow changes of settings", func() error {
		return b.configs.Follow(ctx, conn, b.id, b.replicas, func() error { return b.witness.Advance(ctx, witness.Epochs{}) })
	})
	if b.authorizer != nil {
		repeat("follow changes of ACLs", func() error { return b.authorizer.Follow(ctx, conn) })
	}
	repeat("watch the connection to ZooKeeper", func() error { return b.reportReconnections(ctx, conn) })
	grower := growth.Grower{
		BrokerID: b.id, Metadata: b.metadata, Reassign: b.controller.AlterReassignments, Log: b.log,
		Internal: map[string]bool{
			kafka.OffsetsTopic:      b.config.groups.TopicReplicationFactor == 0 && !b.config.groups.AsKafka08,
			kafka.TransactionsTopic: b.config.transactions.TopicReplicationFactor == 0,
		},
	}
	repeat("add replicas to topics that have too few", func() error { return grower.Run(ctx, conn) })
	tasks.Go(func() { b.replicas.Run(ctx, witness.Leader{Leader: b.asLeader(conn), Witness: b.witness}) })
	select {
	case <-conn.Lost():
	case <-ctx.Done():
	}
	cancel()
	tasks.Wait()
}

// rejoin tries until it has registered, and reports false if the broker stops first.
func (b *Broker) rejoin(ctx context.Context) bool {
	backoff := wait.Backoff{First: 50 * time.Millisecond, Longest: 2 * time.Second}
	var reported string
	for try := 1; ; try++ {
		conn, err := b.connect(ctx)
		if err == nil {
			err = b.join(ctx, conn)
		}
		switch {
		case err == nil:
			b.log.Info("registered again")
			return true
		case ctx.Err() != nil:
			return false
		case errors.Is(err, zkmeta.ErrNodeExists): // Two brokers with one id would both take its roles.
			b.fail(err)
			return false
		case err.Error() != reported:
			reported = err.Error()
			b.log.WithError(err).Error("cannot register; still serving, and trying again")
		}
		wait.Sleep(ctx, backoff.After(try))
	}
}
