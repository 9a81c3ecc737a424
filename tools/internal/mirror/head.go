package mirror

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/gregor/gregor/internal/kafka/record"
	"github.com/gregor/gregor/tools/internal/migrate"
)

const mapVersion = 1

// mostRivals is more than a mirror can make in the time that a write may be under way.
const mostRivals = 64

// head is the newest part of one partition's map. Earlier runs are in pages, which never change.
type head struct {
	Version       int    `json:"version"`
	SourceCluster string `json:"sourceCluster"`
	TargetCluster string `json:"targetCluster"`
	// Copy tells this copy's pages from those of an earlier topic of the name.
	Copy string `json:"copy,omitempty"`
	// KeepsOffsets is set if both sides have the same offsets. There is then one run, which covers the gaps too.
	KeepsOffsets bool     `json:"keepsOffsets,omitempty"`
	SourceTopic  identity `json:"sourceTopic,omitzero"`
	// Start is the source's offset at which the copy began.
	Start int64 `json:"start"`
	// Lost are the source's offsets, from and below, that retention took before they were copied.
	Lost [][2]int64 `json:"lost,omitempty"`
	// Settled is an offset that the target is known to have reached.
	Settled int64 `json:"settled"`
	// GapsTo is the source's offset after the last gap that the copy has come to. Those below AuditedTo hid no deletion.
	GapsTo    int64 `json:"gapsTo,omitempty"`
	AuditedTo int64 `json:"auditedTo,omitempty"`
	claim
	// Rivals are claims that were given up, as when the source no longer had their records. A write that
	// was under way may still make one of them true, and only the target's records can tell.
	Rivals []claim `json:"rivals,omitempty"`
	// Opened is set by the topic's cutover, after which the target has other writers.
	Opened  bool  `json:"opened,omitempty"`
	Stopped *stop `json:"stopped,omitempty"`
	// Write names the write to the map that this came with.
	Write string `json:"write"`
}

// claim says where records are to go, before they are written.
type claim struct {
	// Runs begin with the last one that has begun to be written. There is none until the copy begins.
	Runs runs `json:"runs,omitempty"`
	// Read is the source's offset after all that the runs account for.
	Read    int64   `json:"read"`
	Witness witness `json:"witness,omitzero"`
	// OneBatch is set if all that the claim adds is one batch, as it is where compaction can take claimed records away.
	// Whichever rival's batch lands then fences the others, and shows by its last record whose it is.
	OneBatch bool `json:"oneBatch,omitempty"`
}

// witness is the last record that was read. While the source has it, its log is the one that was copied.
type witness struct {
	Offset int64  `json:"offset"`
	Digest string `json:"digest"`
}

// digestOf leaves out the time, which a record of Kafka 0.8 gets only in the target.
func digestOf(r *record.Record) string {
	sum := sha256.New()
	fmt.Fprintf(sum, "%d %s%s", len(r.Key), r.Key, r.Value)
	return hex.EncodeToString(sum.Sum(nil)[:8])
}

// stop is why a partition is not being copied, as of a time.
type stop struct {
	migrate.Problem
	Time time.Time `json:"time"`
}

// stoppedFor reports whether the partition has stopped with one of the codes.
func (h head) stoppedFor(codes ...migrate.Code) bool {
	return h.Stopped != nil && slices.Contains(codes, h.Stopped.Code)
}

// lost reports whether the record at an offset of the source was gone before it could be copied.
func (h head) lost(offset int64) bool {
	return offset < h.Start || slices.ContainsFunc(h.Lost, func(gap [2]int64) bool { return gap[0] <= offset && offset < gap[1] })
}

func (h head) awaitsAudit() bool { return h.GapsTo > h.AuditedTo && !h.Opened }

func (c claim) begun() bool { return len(c.Runs) > 0 }

// position is where to go on in the source, once the target's log ends at an offset within the claim.
func (h head) position(end int64) int64 {
	if end == h.Runs.end() {
		return h.Read
	}
	return max(h.Start, h.Runs.sourceOf(end))
}

// withTail adds to all the partition's runs an empty one, where the reading has got to beyond them.
func (h head) withTail(all runs) runs {
	if len(h.Rivals) > 0 || h.Runs.end() != all.end() {
		return all
	}
	return append(slices.Clip(all), run{h.Read, all.end(), 0})
}

// written is an offset that the target's log has had.
func (h head) written() int64 {
	if h.Opened {
		return h.Runs.end()
	}
	return h.Settled
}

// landed is how much of the map is true, for a reader who saw the target's log end at an offset, and then read the head.
func (h head) landed(end int64) int64 {
	if len(h.Rivals) > 0 {
		return min(end, h.Settled)
	}
	return min(end, h.Runs.end())
}

// extended gives the head that claims a parcel, which is to be written at the target's end, and the runs that leave it for a page.
func (h head) extended(end int64, p claim) (next head, page runs) {
	written := h.Runs.between(0, end)
	if len(written) == 0 {
		written = runs{{h.Runs[0].source, end, 0}}
	}
	page, last := written[:len(written)-1], written[len(written)-1:]
	rest := func(c claim) claim {
		c.Runs = last.joined(c.Runs.between(end, math.MaxInt64))
		return c
	}
	next = h
	next.Settled, next.claim, next.Rivals = end, rest(p), nil
	next.Witness = cmp.Or(p.Witness, h.Witness)
	for _, rival := range h.Rivals {
		if fenced := rival.OneBatch && end > h.Settled; !fenced && rival.Runs.end() > end && slices.Equal(rival.Runs.between(0, end), h.Runs.between(0, end)) {
			next.Rivals = append(next.Rivals, rest(rival))
		}
	}
	switch earlier := rest(h.claim); {
	case earlier.OneBatch && (end > h.Settled || earlier.Runs.end() == end || slices.Equal(earlier.Runs, next.Runs)):
	case earlier.OneBatch || !earlier.agrees(next.claim):
		next.Rivals = append(next.Rivals[max(0, len(next.Rivals)-mostRivals+1):], earlier)
	case earlier.Read > next.Read || earlier.Runs.end() > next.Runs.end(): // Whoever made it may be writing it still.
		next.claim = earlier
	}
	return next, page
}

// agrees reports whether two claims with the same beginning say the same of all that both have read.
func (c claim) agrees(other claim) bool {
	read := min(c.Read, other.Read)
	ours, _ := c.Runs.targetOf(read)
	theirs, _ := other.Runs.targetOf(read)
	return slices.Equal(c.Runs.between(0, ours), other.Runs.between(0, theirs))
}
