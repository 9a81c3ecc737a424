package migrate

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/zkmeta"
)

// checkSameCluster refuses brokers of another cluster, where the offsets would look plausible and be wrong.
func (m *Migration) checkSameCluster(ctx context.Context) error {
	difference, err := m.clusterDifference(ctx)
	if err != nil || difference == "" {
		return err
	}
	return fmt.Errorf("the brokers are not this ZooKeeper's: %s; check the addresses and the chroot, "+
		"or pass --different-cluster if both clusters hold the same records at the same offsets", difference)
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
