package mirror

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"slices"

	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/kafka/record"
	"github.com/gregor/gregor/tools/internal/migrate"
)

// doubtful is a fault that a leader may show for a moment after its election, when it has yet to learn how much is committed.
type doubtful struct{ error }

func (d doubtful) Unwrap() error { return d.error }

const startOver = "; to copy the topic anew, stop every mirror, delete it in the target, and start them again"

// resume gives the head to go on with from the target's log end, or why there is no going on. The head must have
// been read before the logs' ends were, and its error counts only if the head is still the newest.
func (m *Mirror) resume(ctx context.Context, s sides, h head, rules topicRules, n *numbering) (head, error) {
	if err := cmp.Or(s.err(), m.checkClusters(h)); err != nil {
		return h, err
	}
	if !h.begun() {
		return m.begin(ctx, s, rules)
	}
	if h.stoppedFor(CodeOtherWriter, migrate.CodeRecordsDiffer) { // Retention would take the evidence away, and not the fault.
		return h, h.Stopped.Code.Errorf("%s", h.Stopped.Message)
	}
	if s.target.end < h.Settled {
		return h, doubtful{CodeTargetLost.Errorf("the target's log ends at offset %d, and had reached %d"+startOver, s.target.end, h.Settled)}
	}
	if err := m.checkWriter(ctx, s, h, n); err != nil {
		return h, err
	}
	if err := m.checkSource(ctx, s, h); err != nil {
		return h, err
	}
	h, err := m.pickClaim(ctx, s, h)
	if err != nil {
		return h, err
	}
	switch position := h.position(s.target.end); {
	case position >= s.source.start || h.lost(position) && h.lost(s.source.start-1):
	case m.options.AcceptGaps:
		h.Lost = append(slices.Clone(h.Lost), [2]int64{position, s.source.start})
	default:
		return h, CodeSourceOvertaken.Errorf("the source deleted offsets %d to %d before they were copied; --accept-gaps goes on without them", position, s.source.start-1)
	}
	return h, nil
}

func (m *Mirror) begin(ctx context.Context, s sides, rules topicRules) (head, error) {
	topic, err := m.identify(ctx, s)
	if err != nil {
		return head{}, err
	}
	h := head{
		SourceCluster: m.source.ClusterID(), TargetCluster: m.target.ClusterID(), Copy: rand.Text()[:13],
		SourceTopic: topic, KeepsOffsets: rules.keepsOffsets, Start: s.source.start, Settled: s.target.end,
		claim: claim{Runs: runs{{s.source.start, s.target.end, 0}}, Read: s.source.start},
	}
	if s.target.start < s.target.end || h.KeepsOffsets && s.target.end > s.source.start {
		return head{}, CodeTargetHasRecords.Errorf("the target's log has reached offset %d, and no mirror wrote that"+startOver, s.target.end)
	}
	if h.KeepsOffsets {
		h.Runs[0].source, h.Read = s.target.end, s.target.end
	}
	return h, nil
}

// checkWriter looks for batches that are not ours among those that no round has accounted for, and learns the numbering from the last.
func (m *Mirror) checkWriter(ctx context.Context, s sides, h head, n *numbering) error {
	from := max(s.target.start, min(h.Settled, s.target.end-1))
	for batch, err := range m.target.Batches(ctx, s.TopicPartition, from, s.target.end, route.ReadUncommitted) {
		if err != nil {
			return fmt.Errorf("the target: %w", err)
		}
		if batch.ProducerID() != record.MirrorProducerID {
			return CodeOtherWriter.Errorf("another producer wrote to the target at offset %d"+startOver, batch.BaseOffset())
		}
		n.follow(batch)
	}
	return nil
}

// pickClaim gives the head whose claim is the one that was written, by the records that no round has accounted for.
func (m *Mirror) pickClaim(ctx context.Context, s sides, h head) (head, error) {
	claims := append([]claim{h.claim}, h.Rivals...)
	failure := CodeOtherWriter.Errorf("the target's log ends at offset %d, and the mirror has written only up to %d"+startOver, s.target.end, h.Runs.end())
	last := ""
	if len(h.Rivals) > 0 && s.target.end > max(h.Settled, s.target.start) {
		for r, err := range m.target.Records(ctx, s.TopicPartition, s.target.end-1, s.target.end, route.ReadUncommitted) {
			if err != nil {
				return h, fmt.Errorf("the target: %w", err)
			}
			last = digestOf(r)
		}
	}
	for i, c := range claims {
		if s.target.end > c.Runs.end() || c.OneBatch && last != "" && (s.target.end != c.Runs.end() || last != c.Witness.Digest) {
			continue
		}
		_, err := m.compare(ctx, s, c.Runs, max(c.Runs[0].target, h.Settled-1), s.target.end, anyMayLack)
		if err == nil {
			h.claim, h.Rivals = c, slices.Delete(claims, i, i+1)
			return h, nil
		}
		if !isDifference(err) {
			return h, err
		}
		failure = fmt.Errorf("%w"+startOver, err)
	}
	return h, failure
}

// checkSource finds a log that was truncated, or made again, even if it has since grown.
func (m *Mirror) checkSource(ctx context.Context, s sides, h head) error {
	topic, err := m.identify(ctx, s)
	switch {
	case err != nil:
		return err
	case topic.differs(h.SourceTopic):
		return CodeSourceChanged.Errorf("the source's topic was deleted and made again" + startOver)
	case s.source.end < h.Read:
		return doubtful{CodeSourceChanged.Errorf("the source's log ends at offset %d, and had reached %d: it was truncated, or made again"+startOver, s.source.end, h.Read)}
	}
	if h.Witness.Digest != "" && h.Witness.Offset >= s.source.start {
		for r, err := range m.source.Records(ctx, s.TopicPartition, h.Witness.Offset, h.Witness.Offset+1, route.ReadUncommitted) {
			switch {
			case err != nil:
				return fmt.Errorf("the source: %w", err)
			case digestOf(r) != h.Witness.Digest:
				return CodeSourceChanged.Errorf("the source has another record at offset %d than it had: it was truncated, or made again"+startOver, r.Offset)
			default:
				return nil
			}
		}
	}
	// With no witness left, nothing shows that a log which once looked wrong is right.
	switch {
	case h.stoppedFor(CodeSourceChanged):
		return CodeSourceChanged.Errorf("%s", h.Stopped.Message)
	case s.source.start < h.Start && !topic.matches(h.SourceTopic):
		return doubtful{CodeSourceChanged.Errorf("the source's log starts at offset %d, and had started at %d: it was made again"+startOver, s.source.start, h.Start)}
	}
	return nil
}
