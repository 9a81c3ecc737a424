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

// Coordinator finds a group's coordinator. The first such request to a cluster creates its offsets topic.
func (c *Cluster) Coordinator(ctx context.Context, group string) (Broker, error) {
	c.coordinatorsMu.Lock()
	broker, cached := c.coordinators[group]
	c.coordinatorsMu.Unlock()
	if cached {
		return broker, nil
	}
	broker, err := AskAny(ctx, c, func(ctx context.Context, conn *Conn) (Broker, error) {
		version, err := conn.Version(kmsg.FindCoordinator, 0, 1)
		if err != nil {
			return Broker{}, err
		}
		response, err := call(ctx, conn, (*sarama.Broker).FindCoordinator, &sarama.FindCoordinatorRequest{Version: version, CoordinatorKey: group})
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
		return Broker{}, fmt.Errorf("find the coordinator of group %s: %w", group, err)
	}
	c.coordinatorsMu.Lock()
	defer c.coordinatorsMu.Unlock()
	c.coordinators[group] = broker
	return broker, nil
}

// OnCoordinator lends use a connection to the group's coordinator, and looks for it afresh next
// time if use's error says that it has moved.
func (c *Cluster) OnCoordinator(ctx context.Context, group string, use func(*Conn) error) error {
	broker, err := c.Coordinator(ctx, group)
	if err != nil {
		return err
	}
	err = c.OnBroker(ctx, broker, use)
	if errs.IsAny(err, wire.ErrConnection, kerr.NotCoordinator, kerr.CoordinatorNotAvailable) {
		c.coordinatorsMu.Lock()
		defer c.coordinatorsMu.Unlock()
		delete(c.coordinators, group)
	}
	return err
}
