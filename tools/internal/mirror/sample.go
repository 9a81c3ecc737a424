package mirror

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/record"
)

// sample reads the beginning of each log, for the topic's size, its oldest record and any that is too large.
func (p *planner) sample(ctx context.Context, plan *TopicPlan, partitions []kafka.TopicPartition, source topicSettings) error {
	spans := spansOf(ctx, p.source, partitions, route.ReadCommitted)
	var oldestMs, longest int64 = math.MaxInt64, 0
	for _, tp := range partitions {
		span := spans[tp]
		found, err := p.sampleLog(ctx, tp, span, int(plan.target.MaxMessageBytes))
		if err != nil {
			return fmt.Errorf("the source: %w", err)
		}
		if found.tooLarge != nil {
			plan.object(found.tooLarge)
		}
		plan.Offsets, plan.Bytes = plan.Offsets+span.end-span.start, plan.Bytes+found.bytes
		oldestMs, longest = min(oldestMs, found.oldestMs), max(longest, found.bytes)
	}
	theirs, ours := source.parsed(), plan.target
	if source.knows("max.message.bytes") && theirs.MaxMessageBytes > ours.MaxMessageBytes {
		plan.note("The source takes batches of %d bytes, and the target of %d. Longer ones are split; `plan --read-all` looks for records that cannot be.", theirs.MaxMessageBytes, ours.MaxMessageBytes)
	}
	if plan.begun {
		return nil
	}
	// What the source is about to delete too is no loss.
	const remedy = "; --topic-config, or the topic's own setting in the target, changes that"
	age := time.Since(time.UnixMilli(min(oldestMs, time.Now().UnixMilli())))
	byAge, bySize := source.outlasts(ours)
	if byAge && age > ours.Retention {
		plan.object(CodeRetention.Errorf("the oldest record is %v old, and the target's retention.ms=%d would delete its copy at once"+remedy, age.Round(time.Second), ours.Retention.Milliseconds()))
	}
	if bySize && longest > ours.RetentionBytes {
		plan.object(CodeRetention.Errorf("a partition has about %d bytes, and the target's retention.bytes=%d would delete copies at once"+remedy, longest, ours.RetentionBytes))
	}
	return nil
}

type sampled struct {
	// bytes is the estimated size of the whole log.
	bytes, oldestMs int64
	tooLarge        error
}

func (p *planner) sampleLog(ctx context.Context, tp kafka.TopicPartition, span span, maxBytes int) (found sampled, _ error) {
	found.oldestMs = math.MaxInt64
	if span.err != nil {
		return found, span.err
	}
	for batch, err := range p.source.Batches(ctx, tp, span.start, span.end, route.ReadCommitted) {
		if err != nil {
			return found, err
		}
		if batch.MaxTimestamp() >= 0 {
			found.oldestMs = min(found.oldestMs, batch.MaxTimestamp())
		}
		if found.tooLarge == nil && len(batch)+record.BatchHeaderSize > maxBytes {
			found.tooLarge = findTooLarge(tp, batch, maxBytes)
		}
		if found.bytes += int64(len(batch)); found.bytes >= p.sampleBytes {
			found.bytes = int64(float64(found.bytes) * float64(span.end-span.start) / float64(batch.LastOffset()+1-span.start))
			break
		}
	}
	return found, nil
}

// findTooLarge packs a batch's records one by one, as a run would.
func findTooLarge(tp kafka.TopicPartition, batch record.Batch, maxBytes int) error {
	singly := packing{takesZstd: true, maxBytes: maxBytes, singlyUpTo: math.MaxInt64, maxRuns: math.MaxInt, maxBatches: math.MaxInt}
	p, err := pack(singly, new(record.Builder), route.Fetched{Records: batch}, 0, 0)
	if err != nil {
		return CodeRecordRefused.Errorf("%s: %v", tp, err)
	}
	for _, one := range p.batches {
		if len(one.Batch) > maxBytes {
			return CodeRecordRefused.Errorf("%s would stop at offset %d, whose record of %d bytes is over the target's max.message.bytes=%d", tp, one.first, len(one.Batch), maxBytes)
		}
	}
	return nil
}
