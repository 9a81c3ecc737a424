package api

import "github.com/twmb/franz-go/pkg/kmsg"

// endTxn answers once the outcome is decided for good, and does not wait for the markers.
func (h *Handler) endTxn(c *call, req *kmsg.EndTxnRequest) *kmsg.EndTxnResponse {
	err := c.checkTransactionalID(req.TransactionalID)
	if err == nil {
		err = h.Transactions.End(c.ctx, req.TransactionalID, c.sender(req.ProducerID, req.ProducerEpoch), req.Commit)
	}
	c.hangUpIfSuperseded(err)
	return &kmsg.EndTxnResponse{ErrorCode: h.code(c.wordFenced(err, 2))}
}
