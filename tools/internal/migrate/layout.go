package migrate

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/znode"
	"github.com/gregor/gregor/zkmeta"
)

// Preference picks between two places that hold different offsets for one partition.
type Preference string

// The values of Preference. Without one, such a partition is skipped.
const (
	// PreferPlural and PreferSingular are /consumers/<group>/offsets, and the /offset that Kafka 1.1.0 wrote by mistake.
	PreferPlural   Preference = "offsets"
	PreferSingular Preference = "offset"
	PreferNewer    Preference = "newer"
	// PreferKafka is the old cluster's own __consumer_offsets.
	PreferKafka Preference = "kafka"
)

// Layout says what the znodes themselves do not show.
type Layout struct {
	// StoredLastRead is for clients that stored the last offset read, and not the next.
	StoredLastRead bool
	Prefer         Preference
	// StormRoot is where Storm's spouts keep theirs. A spout's id stands for a group.
	StormRoot string
	// IgnoreUnknownZnodes takes a znode that no layout knows for no failure.
	IgnoreUnknownZnodes bool
}

// layout is one way in which clients keep offsets in a group's znodes.
type layout interface {
	name() string
	// read reports whether a znode is of this layout, and gives the offsets that it holds.
	read(node treeNode, in tree) (held []heldOffset, known bool)
}

// tree is all the znodes of a group, parents first.
type tree []treeNode

type treeNode struct {
	zkmeta.Node
	// steps is the path below the group's own znode.
	steps []string
}

// under reports whether the znode is the group's child of one of the names, or lies below it.
func (n treeNode) under(names ...string) bool {
	return len(n.steps) > 0 && slices.Contains(names, n.steps[0])
}

func (n treeNode) blank() bool { return len(bytes.TrimSpace(znode.Text(n.Data))) == 0 }

// heldOffset is what a znode holds for one partition: an offset, -1 for no commit, or a fault.
type heldOffset struct {
	kafka.TopicPartition
	offset int64
	err    error
	node   treeNode
}

func (n treeNode) malformed(tp kafka.TopicPartition, why error) heldOffset {
	return heldOffset{TopicPartition: tp, err: &zkmeta.MalformedError{Path: n.Path, Data: n.Data, Err: why}}
}

func readTree(ctx context.Context, conn *zkmeta.Conn, root string) (t tree, err error) {
	err = conn.Walk(ctx, root, func(node zkmeta.Node) {
		t = append(t, treeNode{node, strings.Split(strings.TrimPrefix(node.Path, root), "/")[1:]})
	})
	return t, err
}

// interpret turns znodes into offsets and faults. Any that holds data and is of no layout is a fault.
func (l Layout) interpret(t tree, layouts []layout) (r reading) {
	chosen := map[kafka.TopicPartition]heldOffset{}
	for _, node := range t {
		held, kind := readByAny(layouts, node, t)
		if kind == "" && !node.blank() && !l.IgnoreUnknownZnodes {
			r.Faults = append(r.Faults, unknownZnode(node))
		}
		if len(held) > 0 && !slices.Contains(r.Layouts, kind) {
			r.Layouts = append(r.Layouts, kind)
		}
		for _, h := range held {
			h.node = node
			if problem, doubtful := l.choose(chosen, h); doubtful {
				r.Faults = append(r.Faults, fault{h.TopicPartition, problem})
			}
		}
		r.Versions = append(r.Versions, versionOf(node, len(held) > 0))
		if node.Stat.Modified.After(r.Changed) {
			r.Changed = node.Stat.Modified
		}
	}
	r.Offsets, r.Writes = make(positions, len(chosen)), make(map[kafka.TopicPartition]znodeWrite, len(chosen))
	for tp, h := range chosen {
		r.Offsets[tp], r.Writes[tp] = route.Committed{Offset: l.next(h.offset)}, znodeWrite{h.node.Stat.Mzxid, h.node.Stat.Modified.UnixMilli()}
	}
	for _, faulty := range r.Faults { // With one of its two znodes in doubt, so is the other.
		delete(r.Offsets, faulty.TopicPartition)
	}
	return r
}

// next turns what a client stored into the next offset to read.
func (l Layout) next(stored int64) int64 {
	if l.StoredLastRead && stored < math.MaxInt64 {
		return stored + 1
	}
	return stored
}

func readByAny(layouts []layout, node treeNode, in tree) (held []heldOffset, kind string) {
	for _, each := range layouts {
		if held, known := each.read(node, in); known {
			return held, each.name()
		}
	}
	return nil, ""
}

func unknownZnode(node treeNode) fault {
	f := fault{TopicPartition: kafka.TopicPartition{Partition: -1}}
	if len(node.steps) > 1 && node.under("offsets", "offset") {
		f.Topic = node.steps[1]
	}
	f.Problem = Problem{CodeUnknownZnode, fmt.Sprintf(
		"%s holds %.100q, which is in no known layout and may be offsets; --ignore-unknown-znodes passes it over", node.Path, node.Data)}
	return f
}

// choose takes in one offset, unless it is in doubt.
func (l Layout) choose(chosen map[kafka.TopicPartition]heldOffset, h heldOffset) (why Problem, doubtful bool) {
	rival, contested := chosen[h.TopicPartition]
	switch {
	case h.err != nil:
		return ProblemOf(h.err), true
	case h.offset == znode.NoOffset, contested && rival.offset == h.offset:
	case !contested, l.prefers(h.node, rival.node):
		chosen[h.TopicPartition] = h
	case !l.prefers(rival.node, h.node):
		return Problem{CodeConflict, fmt.Sprintf("%s, but %s; choose --prefer offsets, offset or newer", describeZnode(h), describeZnode(rival))}, true
	}
	return Problem{}, false
}

func (l Layout) prefers(one, other treeNode) bool {
	if l.Prefer == PreferNewer {
		return one.Stat.Mzxid > other.Stat.Mzxid
	}
	return one.under(string(l.Prefer)) && !other.under(string(l.Prefer))
}

func describeZnode(h heldOffset) string {
	return fmt.Sprintf("%s holds %d since %s", h.node.Path, h.offset, h.node.Stat.Modified.UTC().Format(time.RFC3339))
}
