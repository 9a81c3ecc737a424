package coordinator

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/broker/internal/control"
	"github.com/gregor/gregor/internal/client/wire"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/txnlog"
)

// Claim is a producer's word that some partitions are in its transaction. Their leader has it verified
// before the first append, since no marker would follow a write that came too late (KIP-890).
type Claim struct {
	TransactionalID string
	Producer        txnlog.Producer
	Partitions      []kafka.TopicPartition
	// CoordinatorEpoch is the highest in the producer's markers there. A coordinator of a lower one has
	// been deposed, and may not know that the transaction is over.
	CoordinatorEpoch int32
	// Synced means that one of the partitions syncs every write.
	Synced bool
}

// ErrOnlyIfSynced vouches for a partition of the offsets topic, provided that it syncs the transaction.
var ErrOnlyIfSynced = fmt.Errorf("the transaction's offsets must be synced: %w", kerr.PolicyViolation)

func (c Claim) partitions() []kafka.TopicPartition { return c.Partitions }

// Vouch answers a claim about an id of this broker. It agrees only to what no failover can take back.
func (c *Transactions) Vouch(ctx context.Context, claim Claim) Outcomes {
	outcomes := make(Outcomes, len(claim.Partitions))
	var end int64
	s, err := c.visit(ctx, claim.TransactionalID, func(s *transactionShard, t *hostedTransaction, _ time.Time) error {
		if s.leaderEpoch.Load() < claim.CoordinatorEpoch {
			return kerr.NotCoordinator
		}
		for _, tp := range claim.Partitions {
			if outcomes[tp] = t.vouch(claim.Producer, tp); outcomes[tp] != nil {
				continue
			}
			if claim.Synced && !t.synced { // Or a power cut could leave the records, and no coordinator that knows of them.
				next := t.transaction
				next.synced = true
				if _, err := s.write(t, next); err != nil {
					return err
				}
			}
			if t.synced && tp.Topic == kafka.OffsetsTopic {
				outcomes[tp] = ErrOnlyIfSynced
			}
		}
		end = t.logEnd
		return nil
	})
	if err == nil {
		err = s.awaitCommitted(ctx, end)
	}
	if err != nil {
		return sameOutcome(claim.Partitions, err)
	}
	return outcomes
}

// Verify puts a claim to its coordinator, wherever that is. Where there is no verdict, the outcome is
// kerr.CoordinatorNotAvailable.
func (c *Transactions) Verify(ctx context.Context, claim Claim) Outcomes {
	ctx, cancel := context.WithTimeout(ctx, replicationPatience)
	defer cancel()
	var outcomes Outcomes
	deps := c.marking.deps
	switch coordinator, _, err := c.Locate(ctx, claim.TransactionalID, deps.Listener); {
	case err != nil:
		return sameOutcome(claim.Partitions, err)
	case coordinator == deps.BrokerID:
		outcomes = c.Vouch(ctx, claim)
	default:
		outcomes = c.verifier.ask(ctx, coordinator, claim)
	}
	for tp, err := range outcomes {
		outcomes[tp] = asVerdict(err)
	}
	return outcomes
}

// asVerdict words an outcome for the producer that wrote.
func asVerdict(outcome error) error {
	switch {
	case outcome == nil, errors.Is(outcome, kerr.InvalidProducerIDMapping), errors.Is(outcome, kerr.InvalidRequest):
		return outcome
	case errors.Is(outcome, kerr.PolicyViolation):
		return ErrOnlyIfSynced
	case errors.Is(outcome, kerr.TransactionAbortable):
		return errNotAdded
	case errors.Is(outcome, kerr.ProducerFenced):
		return fmt.Errorf("the transactional id has gone to a later epoch: %w", kerr.InvalidProducerEpoch)
	}
	return unavailable(outcome)
}

// askCoordinator is an exchangeFunc.
func askCoordinator(ctx context.Context, conn *wire.Conn, claims []Claim, outcomes []Outcomes) error {
	const betweenBrokers = 5
	req, resp := &kmsg.AddPartitionsToTxnRequest{Version: betweenBrokers}, &kmsg.AddPartitionsToTxnResponse{}
	for _, claim := range claims {
		req.Transactions = append(req.Transactions, claim.encode())
	}
	if err := conn.RoundTrip(ctx, req, resp); err != nil {
		return err
	}
	if err := kerr.ErrorForCode(resp.ErrorCode); err != nil {
		return err
	}
	if len(resp.Transactions) != len(claims) {
		return errMismatchedResponse
	}
	for i, answer := range resp.Transactions {
		for _, topic := range answer.Topics {
			for _, p := range topic.Partitions {
				outcomes[i][kafka.TopicPartition{Topic: topic.Topic, Partition: p.Partition}] = kerr.ErrorForCode(p.ErrorCode)
			}
		}
	}
	return nil
}

func (c Claim) encode() kmsg.AddPartitionsToTxnRequestTransaction {
	encoded := kmsg.AddPartitionsToTxnRequestTransaction{
		TransactionalID: c.TransactionalID, ProducerID: c.Producer.ID, ProducerEpoch: c.Producer.Epoch, VerifyOnly: true,
	}
	control.SetTag(&encoded.UnknownTags, control.TagCoordinatorEpoch, int64(c.CoordinatorEpoch))
	control.SetFlag(&encoded.UnknownTags, control.TagSynced, c.Synced)
	for topic, partitions := range kafka.ByTopic(c.Partitions) {
		encoded.Topics = append(encoded.Topics, kmsg.AddPartitionsToTxnRequestTransactionTopic{Topic: topic, Partitions: partitions})
	}
	return encoded
}

// DecodeClaim reads one entry of an AddPartitionsToTxn request.
func DecodeClaim(encoded kmsg.AddPartitionsToTxnRequestTransaction) Claim {
	claim := Claim{
		TransactionalID: encoded.TransactionalID, Producer: txnlog.Producer{ID: encoded.ProducerID, Epoch: encoded.ProducerEpoch},
		CoordinatorEpoch: int32(control.ReadTag(&encoded.UnknownTags, control.TagCoordinatorEpoch, -1)),
		Synced:           control.ReadTag(&encoded.UnknownTags, control.TagSynced, 0) != 0,
	}
	for _, topic := range encoded.Topics {
		claim.Partitions = kafka.AppendPartitions(claim.Partitions, topic.Topic, topic.Partitions)
	}
	return claim
}
