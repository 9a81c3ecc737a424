package mirror

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/tools/internal/migrate"
)

// A gap in a compacted source may have held a tombstone, whose key the target then keeps. Only both logs, read
// whole, can show that. So the map records each gap before the copy passes it, and an audit follows beside the copying.

// auditsAtOnce bounds the memory that audits take, of all shards together.
const auditsAtOnce = 2

// audited is the outcome of one partition's audit, which accounts for the gaps of a head.
type audited struct {
	tp   kafka.TopicPartition
	head head
	err  error
}

// auditor runs a shard's audits, a batch at a time.
type auditor struct {
	*shard
	running sync.WaitGroup
	// outcomes is nil while no batch is under way.
	outcomes chan []audited
}

// step takes in the batch that has ended, or starts the next. It comes between rounds.
func (a *auditor) step(ctx context.Context) {
	if a.outcomes != nil {
		select {
		case outcomes := <-a.outcomes:
			a.outcomes = nil
			for _, outcome := range outcomes {
				a.settle(a.known[outcome.tp], outcome)
			}
		default:
		}
		return
	}
	var due []kafka.TopicPartition
	for _, c := range a.cursors {
		if c.auditDue() {
			due = append(due, c.tp)
		}
	}
	if len(due) > 0 {
		outcomes := make(chan []audited, 1)
		a.outcomes = outcomes
		a.running.Go(func() { outcomes <- a.auditAll(ctx, a.ledger.tp.Partition, due) })
	}
}

func (a *auditor) settle(c *cursor, outcome audited) {
	c.auditAt = 0
	switch {
	case outcome.err != nil:
		c.auditAfter = time.Now().Add(a.timing.retry)
		a.fail(c, outcome.err)
	case outcome.head.Copy == c.head.Copy: // If the cursor loses its place before this is written, the audit is made again.
		c.head.AuditedTo, c.unwritten = outcome.head.GapsTo, true
	}
}

// planAudit lets the copy first reach the source's present end, so that one audit serves many gaps.
func (c *cursor) planAudit(sourceEnd int64) {
	if c.auditAt == 0 && c.head.awaitsAudit() {
		c.auditAt = sourceEnd
	}
}

func (c *cursor) auditDue() bool {
	return c.ready && c.auditAt > 0 && c.position >= c.auditAt && time.Now().After(c.auditAfter)
}

// auditAll reads the map anew, since a shard keeps no pages.
func (r *runner) auditAll(ctx context.Context, shard int32, partitions []kafka.TopicPartition) (outcomes []audited) {
	if r.audits.Acquire(ctx, 1) != nil {
		return nil
	}
	defer r.audits.Release(1)
	mapped := r.newOffsetMap(true)
	mapped.ledgers[shard].wants = func(topic string) bool {
		return slices.ContainsFunc(partitions, func(tp kafka.TopicPartition) bool { return tp.Topic == topic })
	}
	for _, tp := range partitions {
		h, err := mapped.audit(ctx, tp)
		if isDifference(err) { // The cleaners may have worked between the two halves of a reading. What is lost stays so.
			h, err = mapped.audit(ctx, tp)
		}
		if isDifference(err) {
			err = fmt.Errorf("%w"+startOver, err)
		}
		outcomes = append(outcomes, audited{tp, h, err})
	}
	return outcomes
}

func isDifference(err error) bool {
	return err != nil && migrate.ProblemOf(err).Code == migrate.CodeRecordsDiffer
}

// audit compares all that has been copied of a compacted partition, and gives the head that it went by.
func (o *offsetMap) audit(ctx context.Context, tp kafka.TopicPartition) (head, error) {
	only := []kafka.TopicPartition{tp}
	// In this order, as in look.
	target := spansOf(ctx, o.target, only, route.ReadUncommitted)[tp]
	if err := o.ledgers[shardOf(tp)].catchUp(ctx); err != nil {
		return head{}, err
	}
	s, h := sides{tp, spansOf(ctx, o.source, only, route.ReadUncommitted)[tp], target}, o.head(tp)
	both, err := o.settings.of(ctx, tp.Topic)
	if err = cmp.Or(s.err(), err); err != nil || !h.awaitsAudit() || !both.source.parsed().Compact {
		return h, err
	}
	all := o.runsOf(tp)
	// All that was copied before the head's last gap is settled, even if the target's end was read before that.
	_, err = o.compare(ctx, s, h.withTail(all), all[0].target, max(h.Settled, h.landed(target.end)), supersededMayLack)
	return h, err
}
