package api

import (
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// listTransactions lists this broker's ids that pass every filter. v1 adds the least age.
func (h *Handler) listTransactions(c *call, req *kmsg.ListTransactionsRequest) *kmsg.ListTransactionsResponse {
	resp := kmsg.NewPtrListTransactionsResponse()
	all, err := h.Transactions.List(c.ctx)
	if err != nil {
		resp.ErrorCode = h.code(err)
		return resp
	}
	states, producers := onceEach[string]{}, map[int64]bool{}
	for _, state := range req.StateFilters {
		if states.isNew(state) && !slices.Contains(kmsg.TransactionStateStrings(), state) {
			resp.UnknownStateFilters = append(resp.UnknownStateFilters, state)
		}
	}
	for _, id := range req.ProducerIDFilters {
		producers[id] = true
	}
	now := time.Now().UnixMilli()
	for _, id := range slices.Sorted(maps.Keys(all)) {
		switch t := all[id]; {
		case len(states) > 0 && !states[t.State.String()]:
		case len(producers) > 0 && !producers[t.Producer.ID]:
		case req.DurationFilterMillis >= 0 && now-t.StartMillis() <= req.DurationFilterMillis:
		case c.mayTransactionalID(id):
			resp.TransactionStates = append(resp.TransactionStates,
				kmsg.ListTransactionsResponseTransactionState{TransactionalID: id, ProducerID: t.Producer.ID, TransactionState: t.State.String()})
		}
	}
	return resp
}
