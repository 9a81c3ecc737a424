package route

import (
	"cmp"
	"slices"

	"github.com/gregor/gregor/internal/kafka/record"
)

// AbortFilter follows a fetch's aborted transactions through its batches (KIP-98).
type AbortFilter struct {
	ahead   []AbortedTransaction // by first offset
	ongoing map[int64]bool       // by producer id
}

// NewAbortFilter takes Fetched.Aborted.
func NewAbortFilter(aborted []AbortedTransaction) *AbortFilter {
	slices.SortFunc(aborted, func(a, b AbortedTransaction) int { return cmp.Compare(a.FirstOffset, b.FirstOffset) })
	return &AbortFilter{ahead: aborted, ongoing: map[int64]bool{}}
}

// Hides reports whether a batch is aborted, or a marker. It must be shown every batch, in order.
func (f *AbortFilter) Hides(batch record.Batch) bool {
	for len(f.ahead) > 0 && f.ahead[0].FirstOffset <= batch.LastOffset() {
		f.ongoing[f.ahead[0].ProducerID] = true
		f.ahead = f.ahead[1:]
	}
	if batch.Control() { // A marker ends its producer's transaction.
		delete(f.ongoing, batch.ProducerID())
		return true
	}
	return batch.Transactional() && f.ongoing[batch.ProducerID()]
}
