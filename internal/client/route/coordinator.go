package route

import (
	"context"
	"fmt"

	"github.com/Shopify/sarama"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/internal/base/errs"
	"github.com/gregor/gregor/internal/client/wire"
	"github.com/gregor/gregor/internal/kafka"
)

// coordinated is a group or a transactional id.
type coordinated struct {
	kind sarama.CoordinatorType
	name string
}

func (c coordinated) String() string {
	if c.kind == sarama.CoordinatorTransaction {
		return "transactional id " + c.name
	}
	return "group " + c.name
}

func (c *Cluster) coordinator(ctx context.Context, of coordinated) (Broker, error) {
	c.coordinatorsMu.Lock()
	broker, cached := c.coordinators[of]
	c.coordinatorsMu.Unlock()
	if cached {
		return broker, nil
	}
	broker, err := AskAny(ctx, c, func(ctx context.Context, conn *Conn) (Broker, error) {
		version, err := conn.Version(kmsg.FindCoordinator, int16(of.kind), 1) // Version 0 knows only groups.
		if err != nil {
			return Broker{}, err
		}
		response, err := call(ctx, conn, (*sarama.Broker).FindCoordinator, &sarama.FindCoordinatorRequest{Version: version, CoordinatorKey: of.name, CoordinatorType: of.kind})
		switch {
		case err != nil:
			return Broker{}, err
		case response.Err != sarama.ErrNoError:
			return Broker{}, kafka.ErrorFor(int16(response.Err), response.ErrMsg)
		case response.Coordinator == nil:
			return Broker{}, kerr.CoordinatorNotAvailable
		}
		return Broker{ID: response.Coordinator.ID(), Addr: response.Coordinator.Addr()}, nil
	})
	if err != nil {
		return Broker{}, fmt.Errorf("find the coordinator of %s: %w", of, err)
	}
	c.coordinatorsMu.Lock()
	defer c.coordinatorsMu.Unlock()
	c.coordinators[of] = broker
	return broker, nil
}

// OnCoordinator lends use a connection to the group's coordinator, and looks for it afresh next
// time if use's error says that it has moved. The first call to a cluster creates its offsets topic.
func (c *Cluster) OnCoordinator(ctx context.Context, group string, use func(*Conn) error) error {
	return c.onCoordinator(ctx, coordinated{sarama.CoordinatorGroup, group}, use)
}

// OnTransactionCoordinator is OnCoordinator for a transactional id. The first call creates __transaction_state.
func (c *Cluster) OnTransactionCoordinator(ctx context.Context, transactionalID string, use func(*Conn) error) error {
	return c.onCoordinator(ctx, coordinated{sarama.CoordinatorTransaction, transactionalID}, use)
}

func (c *Cluster) onCoordinator(ctx context.Context, of coordinated, use func(*Conn) error) error {
	broker, err := c.coordinator(ctx, of)
	if err != nil {
		return err
	}
	err = c.OnBroker(ctx, broker, use)
	if errs.IsAny(err, wire.ErrConnection, kerr.NotCoordinator, kerr.CoordinatorNotAvailable) {
		c.coordinatorsMu.Lock()
		defer c.coordinatorsMu.Unlock()
		delete(c.coordinators, of)
	}
	return err
}
