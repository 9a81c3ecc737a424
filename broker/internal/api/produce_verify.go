package api

import (
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/broker/internal/coordinator"
	"github.com/gregor/gregor/broker/internal/replica"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/record"
)

const (
	// verifications is how often a write is verified, if markers keep coming between the answer and the append.
	verifications = 3
	// verificationPatience is for all the transactions that another broker asks about at once.
	verificationPatience = 4 * time.Second
)

var (
	errNoTransactionalID = kafka.Refuse(kerr.TransactionalIDAuthorizationFailed, "a transactional batch needs a transactional id in the request")
	errTwoProducers      = kafka.Refuse(kerr.InvalidProducerIDMapping, "the request has transactional batches of more than one producer")
)

// checkTransactional refuses the whole request, if it has transactional batches that the client may not write.
func (p *production) checkTransactional(c *call) error {
	var first record.Batch
	for i := range p.partitions {
		batch, _, err := record.Next(p.partitions[i].Records)
		switch {
		case err != nil || batch.Legacy() || !batch.Transactional():
		case first == nil:
			first = batch
		case batch.ProducerID() != first.ProducerID() || batch.ProducerEpoch() != first.ProducerEpoch():
			return errTwoProducers
		}
	}
	switch {
	case first == nil:
		return nil
	case len(p.transactionalID) == 0:
		return errNoTransactionalID
	}
	return c.checkTransactionalID(string(p.transactionalID))
}

// appendVerified asks the coordinator about the partitions where a batch would begin a transaction, and
// appends there. The connection reads nothing meanwhile, which keeps the producer's batches in order.
func (p *production) appendVerified(c *call, options replica.AppendOptions) {
	for round := 0; ; round++ {
		claim := p.claim()
		if len(claim.Partitions) == 0 {
			return
		}
		c.conn.Flush()
		verdicts := p.handler.Transactions.Verify(c.ctx, claim)
		for i := range p.partitions {
			part := &p.partitions[i]
			unverified, is := errors.AsType[*replica.Unverified](part.Err)
			switch verdict := verdicts[part.TopicPartition]; {
			case !is:
			case errors.Is(verdict, kerr.CoordinatorNotAvailable):
				part.Err = notVerified(verdict)
			case verdict != nil:
				part.Err = c.wordAbortable(verdict, 11)
			case round == verifications:
				part.Err = notVerified(errors.New("markers of the producer keep arriving"))
			default:
				options.Verified = unverified.Verification
				part.Appended, part.Err = p.handler.Replicas.Append(part.TopicPartition, part.Records, options)
			}
		}
	}
}

// claim has all the request's unverified partitions.
func (p *production) claim() (claim coordinator.Claim) {
	for i := range p.partitions {
		unverified, is := errors.AsType[*replica.Unverified](p.partitions[i].Err)
		if !is {
			continue
		}
		if claim.Partitions == nil {
			claim = claimOf(string(p.transactionalID), unverified)
		}
		claim.Partitions = append(claim.Partitions, p.partitions[i].TopicPartition)
		claim.CoordinatorEpoch = max(claim.CoordinatorEpoch, unverified.CoordinatorEpoch)
		claim.Synced = claim.Synced || unverified.Synced
	}
	return claim
}

// notVerified has the code on which every producer tries again, and looks for no other leader.
func notVerified(cause error) error {
	return fmt.Errorf("cannot verify that the partition is in the transaction (%s): %w", cause.Error(), kerr.NotEnoughReplicas)
}
