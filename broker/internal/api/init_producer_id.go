package api

import (
	"context"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/internal/cluster/roles"
)

// producerIDs is what is left of the block that this broker took from ZooKeeper.
type producerIDs struct {
	mu        sync.Mutex
	next, end int64
}

// initProducerID gives a new id even to a producer that has one, as Kafka does without transactions.
func (h *Handler) initProducerID(c *call, req *kmsg.InitProducerIDRequest) *kmsg.InitProducerIDResponse {
	id, err := int64(-1), errNoTransactions
	if req.TransactionalID == nil {
		err = c.checkIdempotence()
	}
	if err == nil {
		id, err = h.nextProducerID(c)
	}
	if err != nil {
		return &kmsg.InitProducerIDResponse{ErrorCode: h.code(err), ProducerID: -1, ProducerEpoch: -1}
	}
	return &kmsg.InitProducerIDResponse{ProducerID: id}
}

// checkIdempotence takes the right to write any topic, as KIP-679 says, or the older right to the cluster.
func (c *call) checkIdempotence() error {
	if c.mayCluster() || c.acls.AllowsSome(c.client, c.needs.topic, aTopic) {
		return nil
	}
	return c.checkCluster()
}

func (h *Handler) nextProducerID(c *call) (int64, error) {
	ctx, cancel := c.within(zooKeeperPatience)
	defer cancel()
	ids := &h.producerIDs
	ids.mu.Lock()
	defer ids.mu.Unlock()
	if ids.next == ids.end {
		first, last, err := h.takeProducerIDBlock(ctx)
		if err != nil {
			h.Log.WithError(err).Warn("cannot take a block of producer ids")
			return 0, kerr.CoordinatorLoadInProgress // Clients try again.
		}
		ids.next, ids.end = first, last+1
	}
	ids.next++
	return ids.next - 1, nil
}

func (h *Handler) takeProducerIDBlock(ctx context.Context) (first, last int64, err error) {
	conn, err := h.ZooKeeper(ctx)
	if err != nil {
		return 0, 0, err
	}
	// A restored ZooKeeper would give out ids again, and their first batches would pass for repeats.
	// The clock does not go back with it, and covers ids that only other brokers have seen.
	const idsPerMillisecond, plausible = 1000, 1 << 62
	least := max(time.Now().UnixMilli()*idsPerMillisecond, h.Logs.HighestProducerID(plausible)+1)
	return roles.NextProducerIDBlock(ctx, conn, h.BrokerID, least)
}
