package api

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/internal/kafka"
)

var errCoordinatorKind = kafka.Refuse(kerr.InvalidRequest, "only groups and transactions have coordinators")

// findCoordinator serves FindCoordinator. v1 adds the kind of coordinator and an error
// message; v4 asks about many keys at once.
func (h *Handler) findCoordinator(c *call, req *kmsg.FindCoordinatorRequest) *kmsg.FindCoordinatorResponse {
	ctx, cancel := c.within(patience)
	defer cancel()
	resp := kmsg.NewPtrFindCoordinatorResponse()
	if c.version < 4 {
		found := h.coordinatorOf(ctx, c, req.CoordinatorType, req.CoordinatorKey)
		resp.ErrorCode, resp.ErrorMessage = found.ErrorCode, found.ErrorMessage
		resp.NodeID, resp.Host, resp.Port = found.NodeID, found.Host, found.Port
		return resp
	}
	seen := onceEach[string]{}
	for _, key := range req.CoordinatorKeys {
		if seen.isNew(key) {
			resp.Coordinators = append(resp.Coordinators, h.coordinatorOf(ctx, c, req.CoordinatorType, key))
		}
	}
	return resp
}

func (h *Handler) coordinatorOf(ctx context.Context, c *call, kind int8, key string) kmsg.FindCoordinatorResponseCoordinator {
	const groupKind, transactionKind = 0, 1
	found := kmsg.FindCoordinatorResponseCoordinator{Key: key, NodeID: -1, Port: -1}
	locate, refusal := h.Groups.Locate, errCoordinatorKind
	switch kind {
	case groupKind:
		refusal = c.checkGroup(key)
	case transactionKind:
		locate, refusal = h.Transactions.Locate, cmp.Or(c.checkTransactionalID(key), h.checkTransactionFormat())
	}
	if refusal != nil {
		found.ErrorCode, found.ErrorMessage = h.code(refusal), message(refusal)
		return found
	}
	id, at, err := locate(ctx, key, c.listener)
	if found.ErrorCode, found.ErrorMessage = h.code(err), message(err); err == nil {
		found.NodeID, found.Host, found.Port = id, at.Host, at.Port
	}
	return found
}
