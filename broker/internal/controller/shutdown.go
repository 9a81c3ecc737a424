package controller

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/internal/base/wait"
	"github.com/gregor/gregor/zkmeta"
)

const leavePollInterval = 50 * time.Millisecond

// Leave asks the controller, wherever it is, to hand this broker's partitions to others. Call it
// while the broker still serves and Run still runs. After an error the broker can stop all the
// same, at the cost of a pause for the partitions that it leads.
func (c *Controller) Leave(ctx context.Context, conn *zkmeta.Conn, brokerEpoch int64) error {
	if !c.options.ControlledShutdown {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, max(time.Duration(c.options.ShutdownRetries)*c.options.ShutdownBackoff, 2*propagationTimeout))
	defer cancel()
	for {
		// Without ZooKeeper no leadership can move.
		if !conn.Sure() {
			return errors.New("hand over leadership: ZooKeeper cannot be reached")
		}
		remaining, err := c.askToLeave(ctx, conn, brokerEpoch)
		if err == nil && remaining == 0 {
			return nil
		} else if err == nil {
			err = fmt.Errorf("%d partitions have no other replica in sync", remaining)
		}
		if !wait.Sleep(ctx, leavePollInterval) {
			return fmt.Errorf("hand over leadership: %w", err)
		}
	}
}

func (c *Controller) askToLeave(ctx context.Context, conn *zkmeta.Conn, brokerEpoch int64) (remaining int, err error) {
	// The attempt is given up when the controller changes, or ZooKeeper falls silent.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	election := conn.Watch()
	defer election.Close()
	go func() {
		select {
		case <-election.Changed():
		case <-conn.Unsure():
		case <-ctx.Done():
		}
		cancel()
	}()

	id, err := election.Controller(ctx)
	switch {
	case err != nil:
		return 0, err
	case id < 0:
		return 0, errors.New("there is no controller")
	}
	controller, err := conn.Broker(ctx, id)
	if id == c.options.BrokerID || errors.Is(err, zkmeta.ErrNoNode) { // It is here, or is no broker and has no listener.
		led, err := c.ControlledShutdown(ctx, c.options.BrokerID, brokerEpoch)
		return len(led), err
	} else if err != nil {
		return 0, err
	}
	channel := brokerConn{Options: c.options, broker: controller}
	defer channel.close()
	response, err := channel.request(ctx, &kmsg.ControlledShutdownRequest{Version: 3, BrokerID: c.options.BrokerID, BrokerEpoch: brokerEpoch})
	if err != nil {
		return 0, err
	}
	answer, ok := response.(*kmsg.ControlledShutdownResponse)
	if !ok {
		return 0, fmt.Errorf("the controller answered with a %T", response)
	}
	return len(answer.PartitionsRemaining), kerr.ErrorForCode(answer.ErrorCode)
}
