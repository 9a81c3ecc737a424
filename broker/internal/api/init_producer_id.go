package api

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/broker/internal/coordinator"
	"github.com/gregor/gregor/internal/cluster/roles"
	"github.com/gregor/gregor/internal/kafka/txnlog"
)

// producerIDs is what is left of the block that this broker took from ZooKeeper.
type producerIDs struct {
	mu        sync.Mutex
	next, end int64
}

// initProducerID serves InitProducerId. From v3 a producer may name the id and epoch that it has (KIP-360).
func (h *Handler) initProducerID(c *call, req *kmsg.InitProducerIDRequest) *kmsg.InitProducerIDResponse {
	producer, err := h.initProducer(c, req)
	if err != nil {
		producer = txnlog.NoProducer
	}
	return &kmsg.InitProducerIDResponse{ErrorCode: h.code(c.wordFenced(err, 4)), ProducerID: producer.ID, ProducerEpoch: producer.Epoch}
}

func (h *Handler) initProducer(c *call, req *kmsg.InitProducerIDRequest) (producer txnlog.Producer, err error) {
	if req.TransactionalID == nil {
		err = c.checkIdempotence()
	} else {
		err = cmp.Or(c.checkTransactionalID(*req.TransactionalID), h.checkTransactionFormat())
	}
	switch claim := (txnlog.Producer{ID: req.ProducerID, Epoch: req.ProducerEpoch}); {
	case err != nil:
	case (claim.ID == txnlog.NoProducer.ID) != (claim.Epoch == txnlog.NoProducer.Epoch):
		err = kerr.InvalidRequest
	case req.TransactionalID == nil: // As in Kafka, even one that has an id gets a new one.
		producer.ID, err = h.nextProducerID(c)
	default:
		producer, err = h.Transactions.Init(c.ctx, *req.TransactionalID, coordinator.InitRequest{
			Claim: claim, Timeout: millis(req.TransactionTimeoutMillis), NewProducerID: func() (int64, error) { return h.nextProducerID(c) },
		})
	}
	return producer, err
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
