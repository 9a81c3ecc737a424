package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/txnlog"
)

// describeTransactions goes to each id's coordinator.
func (h *Handler) describeTransactions(c *call, req *kmsg.DescribeTransactionsRequest) *kmsg.DescribeTransactionsResponse {
	ctx, cancel := c.within(patience)
	defer cancel()
	resp, seen := kmsg.NewPtrDescribeTransactionsResponse(), onceEach[string]{}
	for _, id := range req.TransactionalIDs {
		if seen.isNew(id) {
			resp.TransactionStates = append(resp.TransactionStates, h.describeTransaction(ctx, c, id))
		}
	}
	return resp
}

func (h *Handler) describeTransaction(ctx context.Context, c *call, id string) kmsg.DescribeTransactionsResponseTransactionState {
	var t txnlog.Transaction
	err := c.checkTransactionalID(id)
	if err == nil {
		t, err = h.Transactions.Describe(ctx, id)
	}
	if err != nil {
		return kmsg.DescribeTransactionsResponseTransactionState{TransactionalID: id, ErrorCode: h.code(err)}
	}
	described := kmsg.DescribeTransactionsResponseTransactionState{
		TransactionalID: id, State: t.State.String(), ProducerID: t.Producer.ID, ProducerEpoch: t.Producer.Epoch,
		TimeoutMillis: int32(t.Timeout.Milliseconds()), StartTimestamp: t.StartMillis(),
	}
	for topic, partitions := range kafka.ByTopic(t.Partitions) {
		if c.mayTopic(topic) {
			described.Topics = append(described.Topics, kmsg.DescribeTransactionsResponseTransactionStateTopic{Topic: topic, Partitions: partitions})
		}
	}
	return described
}
