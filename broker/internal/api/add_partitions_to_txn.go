package api

import (
	"cmp"
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/broker/internal/control"
	"github.com/gregor/gregor/broker/internal/coordinator"
	"github.com/gregor/gregor/internal/kafka"
)

// addPartitionsToTxn comes from producers up to v3. From v4 it comes from brokers, for many
// transactions at once, and may only ask whether the partitions have been added.
func (h *Handler) addPartitionsToTxn(c *call, req *kmsg.AddPartitionsToTxnRequest) *kmsg.AddPartitionsToTxnResponse {
	resp := kmsg.NewPtrAddPartitionsToTxnResponse()
	if c.version < 4 {
		resp.Topics = h.addForProducer(c, req)
		return resp
	}
	if err := c.checkCluster(); err != nil {
		resp.ErrorCode = h.code(err)
		return resp
	}
	if c.isBrokerAsClient() { // Producers that hold all the clients' memory may be waiting for this answer.
		c.conn.MarkAsBroker()
	}
	ctx, cancel := c.within(verificationPatience)
	defer cancel()
	for _, asked := range req.Transactions {
		resp.Transactions = append(resp.Transactions, h.addForBroker(ctx, c, asked))
	}
	return resp
}

func (h *Handler) addForProducer(c *call, req *kmsg.AddPartitionsToTxnRequest) (topics []kmsg.AddPartitionsToTxnResponseTopic) {
	var partitions []kafka.TopicPartition
	for _, topic := range req.Topics {
		partitions = kafka.AppendPartitions(partitions, topic.Topic, topic.Partitions)
	}
	var refusals coordinator.Outcomes
	err := c.checkTransactionalID(req.TransactionalID)
	if err == nil {
		refusals, err = checkAll(partitions, func(tp kafka.TopicPartition) error {
			if kafka.IsInternal(tp.Topic) {
				return kerr.TopicAuthorizationFailed
			}
			return cmp.Or(c.CheckTopic(tp.Topic), h.checkExists(tp))
		})
	}
	if err == nil {
		err = c.wordFenced(h.Transactions.Add(c.ctx, req.TransactionalID, c.sender(req.ProducerID, req.ProducerEpoch), partitions), 2)
	}
	for topic, indexes := range kafka.ByTopic(partitions) {
		answer := kmsg.AddPartitionsToTxnResponseTopic{Topic: topic}
		for _, index := range indexes {
			code := h.code(cmp.Or(refusals[kafka.TopicPartition{Topic: topic, Partition: index}], err))
			answer.Partitions = append(answer.Partitions, kmsg.AddPartitionsToTxnResponseTopicPartition{Partition: index, ErrorCode: code})
		}
		topics = append(topics, answer)
	}
	return topics
}

func (h *Handler) addForBroker(ctx context.Context, c *call, asked kmsg.AddPartitionsToTxnRequestTransaction) kmsg.AddPartitionsToTxnResponseTransaction {
	claim := coordinator.DecodeClaim(asked)
	outcomes, err := checkAll(claim.Partitions, h.checkExists)
	switch {
	case err != nil:
	case asked.VerifyOnly:
		outcomes = h.Transactions.Vouch(ctx, claim)
	default: // The connection is not the producer's, and says nothing about those that are.
		err = h.Transactions.Add(ctx, claim.TransactionalID, coordinator.Sender{Producer: claim.Producer}, claim.Partitions)
	}
	answered := kmsg.AddPartitionsToTxnResponseTransaction{TransactionalID: asked.TransactionalID}
	for topic, indexes := range kafka.ByTopic(claim.Partitions) {
		answer := kmsg.AddPartitionsToTxnResponseTransactionTopic{Topic: topic}
		for _, index := range indexes {
			outcome := cmp.Or(outcomes[kafka.TopicPartition{Topic: topic, Partition: index}], err)
			code := control.Code(outcome)
			if !errors.Is(outcome, coordinator.ErrOnlyIfSynced) { // That is no failure, to be counted.
				code = h.code(outcome)
			}
			answer.Partitions = append(answer.Partitions, kmsg.AddPartitionsToTxnResponseTransactionTopicPartition{Partition: index, ErrorCode: code})
		}
		answered.Topics = append(answered.Topics, answer)
	}
	return answered
}

// checkAll is for partitions that are added all or none. If any is refused, others is the answer for the rest.
func checkAll(partitions []kafka.TopicPartition, check func(kafka.TopicPartition) error) (refusals coordinator.Outcomes, others error) {
	refusals = coordinator.Outcomes{}
	for _, tp := range partitions {
		if err := check(tp); err != nil {
			refusals[tp], others = err, kerr.OperationNotAttempted
		}
	}
	return refusals, others
}
