package api

import (
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/broker/internal/coordinator"
	"github.com/gregor/gregor/broker/internal/replica"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/txnlog"
)

// errOldFormats has the one code about transactions that every client gives up on at once.
var errOldFormats = kafka.Refuse(kerr.TransactionalIDAuthorizationFailed,
	"transactions need the record format of Kafka 0.11, and the cluster keeps an older one; %s", kafka.RaiseAdvice)

// checkTransactionFormat refuses transactions where the logs cannot hold them.
func (h *Handler) checkTransactionFormat() error {
	if config := h.Configs.Topic(kafka.TransactionsTopic); config.Magic() >= 2 {
		return nil
	}
	h.formatComplaints.Do(func() { h.Log.Warnf("refusing a transactional producer: %v", errOldFormats) })
	return errOldFormats
}

func (c *call) sender(producerID int64, epoch int16) coordinator.Sender {
	return coordinator.Sender{Producer: txnlog.Producer{ID: producerID, Epoch: epoch}, Connected: c.conn.Accepted()}
}

// hangUpIfSuperseded has a client that is still there come back on a new connection.
func (c *call) hangUpIfSuperseded(err error) {
	if errors.Is(err, coordinator.ErrSuperseded) {
		c.hangUp = fmt.Errorf("its %s may be a late copy, and must be sent again on a new connection", c.key.Name())
	}
}

// wordFenced replaces the error that a request has only from some version on (KIP-588).
func (c *call) wordFenced(err error, since int16) error {
	if c.version < since && errors.Is(err, kerr.ProducerFenced) {
		return kerr.InvalidProducerEpoch
	}
	return err
}

// wordAbortable does the same for the error of KIP-890.
func (c *call) wordAbortable(err error, since int16) error {
	if c.version < since && errors.Is(err, kerr.TransactionAbortable) {
		return kafka.Refuse(kerr.InvalidTxnState, "the partition was not added to the transaction")
	}
	return err
}

// claimOf begins the claim that an unverified append makes.
func claimOf(transactionalID string, unverified *replica.Unverified) coordinator.Claim {
	return coordinator.Claim{
		TransactionalID: transactionalID, Producer: txnlog.Producer{ID: unverified.ProducerID, Epoch: unverified.ProducerEpoch},
		CoordinatorEpoch: unverified.CoordinatorEpoch, Synced: unverified.Synced,
	}
}
