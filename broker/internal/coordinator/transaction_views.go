package coordinator

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/kafka/txnlog"
)

// Describe shows an id, once no failover can take that back. Its partitions must not be changed.
func (c *Transactions) Describe(ctx context.Context, id string) (described txnlog.Transaction, err error) {
	var end int64
	s, err := c.visit(ctx, id, func(_ *transactionShard, t *hostedTransaction, _ time.Time) error {
		if t.isBlank() {
			return kerr.TransactionalIDNotFound
		}
		described, end = t.Transaction, t.logEnd
		return nil
	})
	if err != nil {
		return described, err
	}
	return described, s.awaitCommitted(ctx, end)
}

// List shows the ids of this broker. If some are still loading, it returns the others beside
// kerr.CoordinatorLoadInProgress.
func (c *Transactions) List(ctx context.Context) (map[string]txnlog.Transaction, error) {
	listed := map[string]txnlog.Transaction{}
	return listed, c.eachLoaded(ctx, func(s *transactionShard) {
		s.each(func(t *hostedTransaction) { listed[t.id] = t.Transaction })
	})
}

type transactionCounters struct{ committed, aborted, timedOut atomic.Int64 }

func (c *transactionCounters) countEnd(prepared txnlog.State) {
	if prepared == txnlog.PrepareCommit {
		c.committed.Add(1)
	} else {
		c.aborted.Add(1)
	}
}

// TransactionStats is one broker's share of the cluster's transactions.
type TransactionStats struct {
	IDs int
	// Open counts those that are ongoing or await markers, and Oldest is the age of the first of them.
	Open   int
	Oldest time.Duration
	// Aborted includes TimedOut.
	Committed, Aborted, TimedOut int64
}

// Stats is for metrics.
func (c *Transactions) Stats() TransactionStats {
	stats := TransactionStats{Committed: c.counters.committed.Load(), Aborted: c.counters.aborted.Load(), TimedOut: c.counters.timedOut.Load()}
	for _, s := range c.currentShards() {
		s.each(func(t *hostedTransaction) {
			stats.IDs++
			if t.State == txnlog.Ongoing || t.isPrepared() {
				stats.Open++
				stats.Oldest = max(stats.Oldest, time.Since(t.Started))
			}
		})
	}
	return stats
}
