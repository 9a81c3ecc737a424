package migrate

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/tools/internal/groups"
	"github.com/gregor/gregor/zkmeta"
)

// findOldCluster refuses brokers of another cluster than the ZooKeeper's, where the offsets would look
// plausible and be wrong. If that is meant, it reaches the ZooKeeper's own brokers too.
func (m *Migration) findOldCluster(ctx context.Context, config route.Config) error {
	difference, err := m.clusterDifference(ctx)
	if err != nil || difference == "" {
		return err
	}
	if !m.options.DifferentCluster {
		return CodeOtherCluster.Errorf("the brokers are not this ZooKeeper's: %s; check the addresses and the chroot, "+
			"or pass --different-cluster if both clusters hold the same records at the same offsets", difference)
	}
	if m.options.OldCluster != nil {
		config = *m.options.OldCluster
	}
	config.Bootstrap = nil
	old, err := route.Open(ctx, config)
	if err == nil && len(old.Brokers()) == 0 {
		old.Close()
		err = errors.New("none is registered")
	}
	switch {
	case err == nil:
		m.oldKafka = newKafkaStore(old, config.RequestTimeout)
	case m.options.TrustOffsets:
		m.notices = append(m.notices, "The old cluster's brokers cannot be reached, so offsets that it kept in Kafka were not looked for.")
	default:
		return CodeRecordsUnknown.Errorf("the old cluster's brokers are needed to compare records, and cannot be reached: %w; "+
			"--source-command-config gives their settings, and --trust-offsets does without them", err)
	}
	return nil
}

// origin gives what the target's records must be compared with, or nil if they are the source's own.
// to is the cluster that the offsets are meant for.
func (m *Migration) origin(ctx context.Context, groupCount int) (from origin, to *route.Cluster, err error) {
	own, to := m.oldKafka.Cluster, m.cluster
	if m.options.To == groups.InZooKeeper {
		own, to = to, own
	}
	switch {
	case m.options.TrustOffsets, m.translator != nil: // A translator compares records itself.
		return nil, to, nil
	case m.file != nil && m.file.records != nil && (m.file.cluster == "" || m.file.cluster != to.ClusterID()):
		return m.file.records, to, nil
	case own == to:
		return nil, to, nil
	}
	ownLogs, err := openLogs(ctx, own, groupCount)
	return liveOrigin{ownLogs}, to, err
}

// brokerAddrs tells clusters apart that have no id.
func brokerAddrs(cluster *route.Cluster) (addrs []string) {
	for _, broker := range cluster.Brokers() {
		addrs = append(addrs, broker.Addr)
	}
	return addrs
}

func (m *Migration) clusterDifference(ctx context.Context) (string, error) {
	id, err := m.conn.ClusterID(ctx)
	if err != nil && !errors.Is(err, zkmeta.ErrNoNode) {
		return "", err
	}
	if brokersID := m.cluster.ClusterID(); id != "" && brokersID != "" {
		if id == brokersID {
			return "", nil
		}
		return fmt.Sprintf("its cluster id is %s and theirs is %s", id, brokersID), nil
	}

	// Kafka before 0.10.1 has no cluster id, so the brokers themselves are compared.
	if _, err := m.conn.Stat(ctx, "/brokers"); errors.Is(err, zkmeta.ErrNoNode) {
		m.notices = append(m.notices, "ZooKeeper holds no Kafka cluster, so nothing shows that these offsets belong to these brokers.")
		return "", nil
	}
	registered, err := m.conn.Brokers(ctx)
	if err != nil {
		return "", err
	}
	if slices.ContainsFunc(m.cluster.Brokers(), func(broker route.Broker) bool { return isRegistered(broker, registered) }) {
		return "", nil
	}
	return "none of them is registered under /brokers/ids", nil
}

func isRegistered(broker route.Broker, registered []zkmeta.Broker) bool {
	return slices.ContainsFunc(registered, func(candidate zkmeta.Broker) bool {
		return candidate.ID == broker.ID &&
			slices.ContainsFunc(candidate.Listeners, func(listener zkmeta.Listener) bool { return listener.Addr() == broker.Addr })
	})
}
