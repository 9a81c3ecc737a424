package broker

import (
	"context"
	"strconv"
	"strings"
	"sync"

	"github.com/gregor/gregor/broker/internal/api"
	"github.com/gregor/gregor/broker/internal/controller"
	"github.com/gregor/gregor/broker/internal/coordinator"
	"github.com/gregor/gregor/broker/internal/liveconfig"
	"github.com/gregor/gregor/broker/internal/metrics"
	"github.com/gregor/gregor/broker/internal/network"
	"github.com/gregor/gregor/broker/internal/replica"
	"github.com/gregor/gregor/broker/internal/witness"
	"github.com/gregor/gregor/internal/client/wire"
	"github.com/gregor/gregor/internal/cluster/topics"
	"github.com/gregor/gregor/internal/commitlog"
	"github.com/gregor/gregor/internal/kafka"
)

// start takes what is quickest to refuse first: ports and keys, the logs' locks, then ZooKeeper.
func (b *Broker) start(ctx context.Context) error {
	built := sync.OnceFunc(func() { close(b.partsBuilt) })
	defer built()
	if err := b.startMonitor(); err != nil {
		return err
	}
	if !b.config.quorum.isBroker() {
		return b.startControllerNode(ctx)
	}
	if err := b.listen(); err != nil {
		return err
	}
	if err := b.startVoter(); err != nil {
		return err
	}
	if err := b.openLogs(); err != nil {
		return err
	}
	b.closers = append(b.closers, b.closeLogs)
	if err := b.awaitQuorum(ctx); err != nil {
		return err
	}
	conn, err := b.connect(ctx)
	if err != nil {
		return err
	}
	if err = b.chooseID(ctx, conn); err == nil {
		b.witness, err = witness.Open(b.id, b.logs, b.log)
	}
	if err != nil {
		conn.Close()
		return err
	}
	b.buildParts()
	built()
	if err := b.join(ctx, conn); err != nil {
		return err
	}
	b.keepRegistered()
	b.createInitialTopics(ctx)
	b.serve()
	return nil
}

func (b *Broker) startMonitor() (err error) {
	if b.monitor, err = metrics.Listen(b.config.metrics, b.readiness, b.log); err != nil {
		return err
	}
	b.onClose(b.monitor.Close)
	return nil
}

func (b *Broker) listen() (err error) {
	b.configs = liveconfig.New(b.config.topicDefaults, b.config.plan.UsesSASL(), b.log)
	if b.listeners, err = b.config.plan.Open(b.configs.Credential, b.log); err != nil {
		return err
	}
	b.onClose(b.listeners.Close)
	return nil
}

func (b *Broker) openLogs() (err error) {
	b.logs, err = commitlog.Open(b.config.logs, commitlog.Options{
		BrokerID: b.id, Logger: b.log, Disk: b.config.disk,
		OnDirChange:    func(string, error) { b.tellReplicas((*replica.Manager).DirChanged) },
		OnHealthChange: func() { b.tellReplicas((*replica.Manager).HealthChanged) },
	})
	return err
}

func (b *Broker) closeLogs() error {
	if b.logs == nil {
		return nil
	}
	return b.logs.Close()
}

func (b *Broker) tellReplicas(news func(*replica.Manager)) {
	select {
	case <-b.partsBuilt:
		if b.replicas != nil {
			news(b.replicas)
		}
	default: // No replica has a role yet, and each learns how its log is when it takes one.
	}
}

func (b *Broker) dialer() wire.Dialer {
	return wire.Dialer{ClientID: kafka.BrokerClientID + strconv.Itoa(int(b.id)), Security: b.listeners.Credentials}
}

func (b *Broker) buildParts() {
	b.replicas = replica.New(b.config.replica, replica.Parts{
		BrokerID: b.id, Logs: b.logs, Dialer: b.dialer(), Log: b.log,
		TopicConfig: b.configs.Topic, OnLeadership: b.leadershipChanged, DisksSince: b.witness.DisksSince,
	})
	b.onClose(b.replicas.Close)
	deps := coordinator.Deps{Replicas: b.replicas, Metadata: b.metadata, CreateTopic: b.createTopic, Log: b.log}
	b.groups = coordinator.New(b.config.groups, deps)
	b.onClose(b.groups.Close)
	b.transactions = coordinator.NewTransactions(b.config.transactions, coordinator.TransactionDeps{
		Deps: deps, BrokerID: b.id, Groups: b.groups, Dialer: b.dialer(), Listener: b.listeners.InterBroker, ZooKeeper: b.zooKeeper.await,
	})
	b.onClose(b.transactions.Close)
	b.buildController()
}

func (b *Broker) buildController() {
	b.controller = controller.New(controller.Options{
		Config: b.config.controller, BrokerID: b.id, UncleanByDefault: b.config.topicDefaults.UncleanLeaderElection,
		MinISRByDefault: b.config.topicDefaults.MinInSyncReplicas,
		Listener:        b.listeners.InterBroker, Dialer: b.dialer(), ZooKeeper: b.zooKeeper.await, Log: b.log,
	})
	b.monitor.ReportController(b.controller)
}

func (b *Broker) leadershipChanged(tp kafka.TopicPartition, leaderEpoch int32, leads bool) {
	lead, resign := b.groups.Lead, b.groups.Resign
	if tp.Topic == kafka.TransactionsTopic {
		lead, resign = b.transactions.Lead, b.transactions.Resign
	}
	if leads {
		lead(tp.Partition, leaderEpoch)
	} else {
		resign(tp.Partition)
	}
}

func (b *Broker) createTopic(ctx context.Context, spec topics.Spec) error {
	conn, err := b.zooKeeper.await(ctx)
	if err != nil {
		return err
	}
	_, err = topics.Create(ctx, conn, spec)
	return err
}

// serve comes after the registration, so that no request meant for this broker's predecessor is taken.
func (b *Broker) serve() {
	handler := api.New(api.Parts{
		BrokerID: b.id, ClusterID: b.clusterID, Config: b.config.api, Log: b.log, Settings: b.config.table(),
		Policies: b.listeners.Policies, BrokerEpoch: b.zooKeeper.epoch.Load, Observe: b.monitor.Observer(),
		ZooKeeper: b.zooKeeper.await, Metadata: b.metadata, Configs: b.configs, Logs: b.logs, Witness: b.witness,
		Replicas: b.replicas, Groups: b.groups, Controller: b.controller, DefaultSettings: defaultConfig().table(),
		Transactions: b.transactions, Authorizer: b.authorizer, Quotas: b.configs.Quotas(),
	})
	server := network.NewServer(b.config.limits, handler.NewSession, b.log)
	b.onClose(server.Close)
	var addresses []string
	for i, listener := range b.listeners.Sockets {
		server.Serve(listener)
		addresses = append(addresses, listener.Name+"://"+b.listeners.Advertised[i].Addr())
	}
	b.monitor.ReportBroker(metrics.Sources{
		Network: server, Requests: handler, Replicas: b.replicas, Logs: b.logs,
		Groups: b.groups, Metadata: b.metadata, Dialer: b.dialer(), Listener: b.listeners.InterBroker,
		Transactions: b.transactions, Registered: b.zooKeeper.sure,
	})
	b.serving.Store(true)
	b.log.Infof("broker %d of cluster %s is serving at %s", b.id, b.clusterID, strings.Join(addresses, ", "))
}
