package tree

import (
	"slices"

	"github.com/gregor/gregor/zkmeta/keeper/internal/protocol"
)

// lifetime says when a node without children is deleted. A positive one is a TTL: the milliseconds
// since its data was last set. The values are stored in snapshots.
type lifetime int64

const (
	forever lifetime = 0
	// whileUsed is a container's, which goes once it has had a child.
	whileUsed lifetime = -1
	// longestTTL is ZooKeeper's, of about 34 years.
	longestTTL lifetime = 1<<40 - 1
)

// createMode is the kind of node that a create asks for.
type createMode struct {
	sequential, ephemeral bool
	lifetime              lifetime
}

// modeOf follows ZooKeeper, where the type of the request makes a container and its flags do not.
func modeOf(r protocol.Request) (mode createMode, valid bool) {
	if r.Flags < 0 || r.Flags > protocol.FlagSequentialTTL {
		return mode, false
	}
	mode.sequential = r.Flags&protocol.FlagSequential != 0
	wantsTTL := r.Flags >= protocol.FlagTTL
	switch {
	case wantsTTL || r.Op == protocol.OpCreateTTL:
		mode.lifetime = lifetime(r.TTLMillis)
		return mode, wantsTTL && 0 < mode.lifetime && mode.lifetime <= longestTTL
	case r.Op == protocol.OpCreateContainer:
		mode.lifetime = whileUsed
	default:
		mode.ephemeral = r.Flags&protocol.FlagEphemeral != 0
	}
	return mode, true
}

func (n *node) isDue(nowMillis int64) bool {
	switch {
	case n.lifetime == forever || len(n.children) > 0:
		return false
	case n.lifetime == whileUsed:
		return n.stat.Cversion != 0
	default:
		return nowMillis-n.stat.Mtime > int64(n.lifetime)
	}
}

// Due lists, in order, the container and TTL nodes that a Reap would delete at that time.
func (t *Tree) Due(nowMillis int64) []string {
	var due []string
	for path := range t.extended {
		if t.nodes[path].isDue(nowMillis) {
			due = append(due, path)
		}
	}
	slices.Sort(due)
	return due
}

// reap looks again, since the node may have been written to, or made anew, after it was found due.
func (c *change) reap(path string) {
	if n := c.nodes[path]; n != nil && n.isDue(c.timeMillis) {
		c.zxid++
		c.remove(path)
	}
}
