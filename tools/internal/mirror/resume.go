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

const startOver = "; to copy the topic anew, delete it in the target and start the mirror again"

// resume gives the head to go on with from the target's log end, or why there is no going on. The head must have
// been read before the logs' ends were, and its error counts only if the head is still the newest.
func (m *Mirror) resume(ctx context.Context, s sides, h head, rules topicRules, n *numbering) (head, error) {
	if err := cmp.Or(s.err(), m.checkClusters(h)); err != nil {
		return h, err
	}
	if !h.begun() {
		return m.begin(s, rules)
	}
	if s.target.end < h.Settled {
		return h, doubtful{CodeTargetLost.Errorf("the target's log ends at offset %d, and had reached %d"+startOver, s.target.end, h.Settled)}
	}
	if err := m.checkWriter(ctx, s, h, n); err != nil {
		return h, err
	}
	h, err := m.pickClaim(ctx, s, h)
	if err != nil {
		return h, err
	}
	if err := m.checkSource(ctx, s, h.claim); err != nil {
		return h, err
	}
	if position := h.position(s.target.end); position < s.source.start && !m.options.AcceptGaps {
		return h, CodeSourceOvertaken.Errorf("the source deleted offsets %d to %d before they were copied; --accept-gaps goes on without them", position, s.source.start-1)
	}
	return h, nil
}

func (m *Mirror) begin(s sides, rules topicRules) (head, error) {
	h := head{
		SourceCluster: m.source.ClusterID(), TargetCluster: m.target.ClusterID(), Copy: rand.Text()[:13],
		KeepsOffsets: rules.keepsOffsets, Start: s.source.start, Settled: s.target.end,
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

// pickClaim gives the head whose claim is the one that was written.
func (m *Mirror) pickClaim(ctx context.Context, s sides, h head) (head, error) {
	claims := append([]claim{h.claim}, h.Rivals...)
	failure := CodeOtherWriter.Errorf("the target's log ends at offset %d, and the mirror has written only up to %d"+startOver, s.target.end, h.Runs.end())
	for i, c := range claims {
		if s.target.end > c.Runs.end() {
			continue
		}
		if len(h.Rivals) > 0 {
			// There are rivals only where records have gone from the source.
			_, err := m.compare(ctx, s, c.Runs, h.Settled, s.target.end, true)
			if err != nil && migrate.ProblemOf(err).Code != migrate.CodeRecordsDiffer {
				return h, err
			}
			if failure = cmp.Or(err, failure); err != nil {
				continue
			}
		}
		h.claim, h.Rivals = c, slices.Delete(claims, i, i+1)
		return h, nil
	}
	return h, failure
}

// checkSource finds a log that was truncated, or made again, even if it has since grown.
func (m *Mirror) checkSource(ctx context.Context, s sides, c claim) error {
	if s.source.end < c.Read {
		return doubtful{CodeSourceChanged.Errorf("the source's log ends at offset %d, and had reached %d: it was truncated, or made again"+startOver, s.source.end, c.Read)}
	}
	if c.Witness.Digest == "" || c.Witness.Offset < s.source.start {
		return nil
	}
	for r, err := range m.source.Records(ctx, s.TopicPartition, c.Witness.Offset, c.Witness.Offset+1, route.ReadUncommitted) {
		if err != nil {
			return fmt.Errorf("the source: %w", err)
		}
		if digestOf(r) != c.Witness.Digest {
			return CodeSourceChanged.Errorf("the source has another record at offset %d than it had: it was truncated, or made again"+startOver, r.Offset)
		}
	}
	return nil
}
