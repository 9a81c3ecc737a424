//go:build interop

package keeper_test

import (
	"fmt"
	"math/rand/v2"

	"github.com/gregor/gregor/zkmeta/keeper/internal/protocol"
	"github.com/gregor/gregor/zkmeta/keeper/internal/tree"
)

// step is one session's request. With away, the next session is disconnected meanwhile.
type step struct {
	session int
	request protocol.Request
	away    bool
}

// script draws the steps. ZooKeeper's releases differ in places, and it keeps to where the keeper
// follows the one at hand.
type script struct {
	*rand.Rand
	root string
	// for39 lets a session hold watches of several kinds on one path, which 3.8 confuses, and check
	// them, for which 3.8 counts those of other sessions. It leaves out ACLs, which 3.9 applies to exists,
	// and a create2 in a multi, which 3.9 gives a stat.
	for39 bool
}

// lastingWatcher is the session that has lasting watches on 3.8, and no others.
const lastingWatcher = 2

func pick[T any](s script, choices ...T) T { return choices[s.IntN(len(choices))] }

func (s script) next() step {
	next := step{session: s.IntN(3)}
	switch roll := s.IntN(125); {
	case roll < 35:
		next.request = s.write()
	case roll < 41:
		next.request, next.away = s.write(), true
	case roll < 52:
		next.request.Op = protocol.OpMulti
		for range s.IntN(4) {
			next.request.Parts = append(next.request.Parts, s.part())
		}
	case roll < 57 && !s.for39:
		next.request = protocol.Request{Op: protocol.OpSetACL, Path: s.path(), ACL: pick(s, s.acl(), s.oddACL()), Version: s.version()}
	case roll < 60:
		next.request = protocol.Request{Op: protocol.OpAuth, Scheme: "digest", Data: []byte(pick(s, "ann:secret", "ann:secret", "bob:guess"))}
	case roll < 62:
		next.request.Op = protocol.OpCloseSession
	case roll < 63:
		next.request.Op = protocol.OpWhoAmI
	case roll < 68:
		next.request.Op = protocol.OpMultiRead
		for range s.IntN(4) {
			next.request.Parts = append(next.request.Parts,
				protocol.Request{Op: pick(s, protocol.OpGetData, protocol.OpGetChildren), Path: s.path(), Watch: s.IntN(2) > 0})
		}
	case roll < 75:
		next = s.addWatch(next.session)
	case roll < 85:
		next.request = s.checkOrRemoveWatches(next.session)
	default:
		watch := s.IntN(4) > 0 && (s.for39 || next.session != lastingWatcher)
		next.request = protocol.Request{Path: s.path(), Watch: watch, Op: pick(s,
			protocol.OpExists, protocol.OpExists, protocol.OpGetData, protocol.OpGetChildren, protocol.OpGetChildren2,
			protocol.OpGetACL, pick(s, protocol.OpGetEphemerals, protocol.OpCountDescendants))}
	}
	return next
}

func (s script) addWatch(session int) step {
	r := protocol.Request{Op: protocol.OpAddWatch, Path: pick(s, s.path(), s.path(), s.path(), s.root), Mode: s.Int32N(2)}
	if !s.for39 {
		session, r.Mode = lastingWatcher, int32(r.Path[len(r.Path)-1]%2)
	}
	return step{session: session, request: r}
}

func (s script) checkOrRemoveWatches(session int) protocol.Request {
	r := protocol.Request{Op: protocol.OpRemoveWatches, Path: pick(s, s.path(), s.path(), s.path(), s.root)}
	switch {
	case s.for39:
		r.Op, r.Mode = pick(s, protocol.OpCheckWatches, r.Op), 1+s.Int32N(protocol.WatcherRecursive)
	case session == lastingWatcher:
		r.Mode = protocol.WatcherAny
	default:
		r.Mode = 1 + s.Int32N(protocol.WatcherAny)
	}
	return r
}

func (s script) write() protocol.Request {
	r := protocol.Request{
		Op:   pick(s, protocol.OpCreate, protocol.OpCreate2, protocol.OpSetData, protocol.OpDelete),
		Path: s.path(), Data: pick(s, nil, []byte{}, fmt.Append(nil, s.Uint32())),
		ACL: s.acl(), Flags: pick[int32](s, 0, 0, 0, 0, 1, 1, 2, 3), Version: s.version(),
	}
	switch s.IntN(16) {
	case 0:
		r.Op, r.Flags = protocol.OpCreateContainer, protocol.FlagContainer
	case 1:
		r.Op, r.Flags = protocol.OpCreateTTL, pick[int32](s, protocol.FlagTTL, protocol.FlagTTL, protocol.FlagSequentialTTL)
		r.TTLMillis = pick[int64](s, 1, 60_000, 1<<40-1, 1<<40, 0)
	case 2: // The type and the flags disagree.
		r.Op, r.Flags = pick(s, protocol.OpCreate, protocol.OpCreateContainer), pick[int32](s, 0, protocol.FlagContainer, protocol.FlagTTL)
	}
	return r
}

func (s script) part() protocol.Request {
	unused := fmt.Sprint(s.root, "/n", s.Uint32())
	r := pick(s, s.write(), s.write(), s.write(), protocol.Request{Op: protocol.OpCheck, Path: s.path(), Version: s.version()},
		pick(s, containerRequest(unused), ttlRequest(unused, never)))
	if r.Flags == protocol.FlagTTL && r.Op != protocol.OpCreateTTL { // ZooKeeper cannot decode that in a multi.
		r.Flags = 0
	}
	if s.for39 && (r.Op == protocol.OpCreate2 || r.Op == protocol.OpCreateContainer && r.Flags == 0) {
		r.Op = protocol.OpCreate
	}
	return r
}

func (s script) version() int32 { return pick[int32](s, -1, -1, -1, 0, 1, 2) }

func (s script) path() string {
	if s.IntN(15) == 0 {
		return pick(s, "relative", s.root+"/a/", s.root+"//a", s.root+"/.", s.root+"/a/..", s.root+"/\x00", s.root+"/\x1f", s.root+"/é", s.root+"/😀")
	}
	return s.root + pick(s, "/a", "/a", "/b", "/b", "/c", "/a/x", "/a/y", "/b/x", "/a/x/y")
}

func (s script) acl() []protocol.ACL {
	if s.for39 {
		return rawOpenACL
	}
	return pick(s, rawOpenACL, rawOpenACL, rawOpenACL, s.oddACL())
}

func (s script) oddACL() []protocol.ACL {
	var acl []protocol.ACL
	for range pick(s, 0, 1, 2, 2, 3) {
		ann := tree.Digest([]byte("ann:secret"))
		acl = append(acl, protocol.ACL{
			Permissions: pick(s, protocol.PermAll, protocol.PermRead, protocol.Permissions(s.IntN(32))),
			Identity: pick(s, rawOpenACL[0].Identity, rawOpenACL[0].Identity, ann, ann, pick(s, []protocol.Identity{
				{Scheme: "auth"}, {Scheme: "ip", ID: "127.0.0.0/8"}, {Scheme: "ip", ID: "127.0.0.2"}, {Scheme: "ip", ID: "x"},
				{Scheme: "world", ID: "x"}, {Scheme: "digest", ID: "ann"}, {Scheme: "x", ID: "x"},
			}...)),
		})
	}
	return acl
}
