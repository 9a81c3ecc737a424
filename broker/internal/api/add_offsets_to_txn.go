package api

import (
	"cmp"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/internal/kafka"
)

// addOffsetsToTxn adds the group's partition of __consumer_offsets.
func (h *Handler) addOffsetsToTxn(c *call, req *kmsg.AddOffsetsToTxnRequest) *kmsg.AddOffsetsToTxnResponse {
	if err := cmp.Or(c.checkTransactionalID(req.TransactionalID), c.checkGroup(req.Group)); err != nil {
		return &kmsg.AddOffsetsToTxnResponse{ErrorCode: h.code(err)}
	}
	home, err := h.Groups.Home(c.ctx, req.Group)
	if err == nil {
		err = h.Transactions.Add(c.ctx, req.TransactionalID, c.sender(req.ProducerID, req.ProducerEpoch), []kafka.TopicPartition{home})
	}
	return &kmsg.AddOffsetsToTxnResponse{ErrorCode: h.code(c.wordFenced(err, 2))}
}
