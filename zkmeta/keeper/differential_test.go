//go:build interop

package keeper_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gregor/gregor/test/peers"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/zkmeta/keeper"
	"github.com/gregor/gregor/zkmeta/keeper/internal/protocol"
)

// never is too long for a node to be reaped, which would take a zxid at no fixed step.
const never = 24 * time.Hour

func TestInteropSameAnswersAsZooKeeper(t *testing.T) {
	wantSameAnswers(t, peers.StartReapingZooKeeper(t, never).Addr, false, "code -102 ", "code -108 ", "code -114 ", ":x}")
}

// Three sessions take the same random steps on ZooKeeper, on a lone keeper, and on a quorum with
// a session on each voter. After every step all three must tell the same story.
func wantSameAnswers(t *testing.T, apache string, is39 bool, outcomes ...string) {
	const seedsPerRun, steps = 4, 500
	alone := start(t, keeper.Config{ReapEvery: never}).Addr()
	quorum := startCluster(t, keeper.Config{InMemory: true, ReapEvery: never})
	var told strings.Builder
	for seed := *firstSeed; seed < *firstSeed+seedsPerRun**seeds; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			script := script{Rand: rand.New(rand.NewPCG(seed, 0)), root: fmt.Sprint("/seed", seed), for39: is39}
			reference := newWorld(t, script.root, apache, apache, apache)
			worlds := map[string]*world{
				"a lone keeper": newWorld(t, script.root, alone, alone, alone),
				"a quorum":      newWorld(t, script.root, quorum.addr(0), quorum.addr(1), quorum.addr(2)),
			}
			for i := range steps {
				step := script.next()
				want := reference.take(step)
				fmt.Fprintf(&told, "op %d %s\n", step.request.Op, want)
				for name, w := range worlds {
					if got := w.take(step); got != want {
						t.Fatalf("step %d: %+v\nZooKeeper: %s\n%s: %s", i, step, want, name, got)
					}
				}
			}
			for _, w := range worlds {
				w.close()
			}
			reference.close()
		})
	}
	for _, outcome := range append(outcomes,
		"code -8 ", "code -101 ", "code -103 ", "code -110 ", "code -111 ",
		"[-1 -2 ", "event 1 ", "event 2 ", "event 3 ", "event 4 ",
		"op 18 code 0 ", "op 18 code -121 ", "op 19 code 0 ", "op 21 code 0 ", "op 21 code -8 ",
		"[15 0 ", "op 22 code 0 [4 0 ", "op 22 code 0 [8 0 ", "op 22 code 0 [-1 -101 ", "op 106 code 0 ", "op 107 code 0 ",
	) {
		if !t.Failed() && !strings.Contains(told.String(), outcome) {
			t.Errorf("no step led to %q", outcome)
		}
	}
}

// world is three sessions on one service. It describes what they see in terms that do not depend
// on the service: zxids count from the root's, and sessions are numbered as they were opened.
type world struct {
	t        *testing.T
	addrs    []string
	clients  []*rawClient
	watches  []map[heldWatch]bool
	owners   map[int64]int
	baseZxid int64
}

type heldWatch struct{ kind, path string }

func newWorld(t *testing.T, root string, addrs ...string) *world {
	w := &world{t: t, addrs: addrs, owners: map[int64]int{0: 0}}
	w.clients, w.watches = make([]*rawClient, len(addrs)), make([]map[heldWatch]bool, len(addrs))
	for i := range addrs {
		w.open(i)
	}
	w.baseZxid = w.clients[0].must(t, createRequest(root, 0)).zxid
	w.collectEvents(false)
	return w
}

func (w *world) open(i int) {
	w.clients[i], w.watches[i] = openRaw(w.t, w.addrs[i], longSession), map[heldWatch]bool{}
	w.owners[w.clients[i].Session] = len(w.owners)
}

// close leaves no session whose expiry would use up a zxid under a later seed.
func (w *world) close() {
	for _, client := range w.clients {
		client.must(w.t, protocol.Request{Op: protocol.OpCloseSession})
	}
}

func (w *world) take(s step) string {
	absent := (s.session + 1) % len(w.clients)
	if s.away {
		w.clients[absent].Close()
	}
	answer, err := w.clients[s.session].call(s.request)
	testenv.Must(w.t, err)
	story := fmt.Sprintf("code %d ", answer.code)
	if answer.code == protocol.OK {
		story += w.describe(s.request.Op, answer.body)
	}
	if answer.body.Err() != nil || answer.body.Len() > 0 {
		story += " in a body of the wrong size"
	}
	w.noteWatch(s, answer.code)
	if s.away {
		w.resume(absent)
	}
	if s.request.Op == protocol.OpCloseSession {
		w.open(s.session)
	}
	// The order in which ZooKeeper deletes a session's nodes is that of a hash table.
	return story + w.collectEvents(s.request.Op == protocol.OpCloseSession)
}

// noteWatch keeps the record that a client library keeps, to set its watches again.
func (w *world) noteWatch(s step, code protocol.Code) {
	switch r := s.request; {
	case r.Op == protocol.OpAddWatch:
		w.watches[s.session][heldWatch{[]string{"persistent", "recursive"}[r.Mode], r.Path}] = true
	case r.Op == protocol.OpRemoveWatches:
		meant := []string{1: "children", "data exist", "children data exist persistent recursive", "persistent", "recursive"}
		for kind := range strings.FieldsSeq(meant[r.Mode]) {
			delete(w.watches[s.session], heldWatch{kind, r.Path})
		}
	case !r.Watch:
	case code == protocol.NoNode && r.Op == protocol.OpExists:
		w.watches[s.session][heldWatch{"exist", r.Path}] = true
	case code == protocol.OK && (r.Op == protocol.OpExists || r.Op == protocol.OpGetData):
		w.watches[s.session][heldWatch{"data", r.Path}] = true
	case code == protocol.OK && (r.Op == protocol.OpGetChildren || r.Op == protocol.OpGetChildren2):
		w.watches[s.session][heldWatch{"children", r.Path}] = true
	}
}

func (w *world) resume(i int) {
	paths := map[string][]string{}
	for watch := range w.watches[i] {
		paths[watch.kind] = append(paths[watch.kind], watch.path)
		slices.Sort(paths[watch.kind])
	}
	held := &protocol.Watches{Zxid: w.clients[i].lastZxid, Data: paths["data"], Exist: paths["exist"], Children: paths["children"]}
	held.Persistent, held.Recursive = paths["persistent"], paths["recursive"]
	op := protocol.OpSetWatches
	if len(held.Persistent)+len(held.Recursive) > 0 {
		op = protocol.OpSetWatches2
	}
	w.clients[i] = openRaw(w.t, w.addrs[i], w.clients[i].Connect)
	w.clients[i].must(w.t, protocol.Request{Op: op, Watches: held})
}

// collectEvents relies on a notification coming before the response to any later sync.
func (w *world) collectEvents(anyOrder bool) string {
	var events []string
	for i, client := range w.clients {
		client.must(w.t, protocol.Request{Op: protocol.OpSync, Path: "/"})
		for _, event := range client.events {
			events = append(events, fmt.Sprintf("; session %d got event %d on %s", i, event.Type, event.Path))
			maps.DeleteFunc(w.watches[i], func(watch heldWatch, _ bool) bool {
				sameKind := (watch.kind == "children") == (event.Type == protocol.ChildrenChanged)
				lasts := watch.kind == "persistent" || watch.kind == "recursive"
				return !lasts && watch.path == event.Path && (sameKind || event.Type == protocol.NodeDeleted)
			})
		}
		client.events = nil
	}
	if anyOrder {
		slices.Sort(events)
	}
	return strings.Join(events, "")
}

func (w *world) describe(op protocol.Op, d *protocol.Decoder) string {
	names := func() string {
		return fmt.Sprint(slices.Sorted(slices.Values(protocol.ReadList(d, (*protocol.Decoder).Text))))
	}
	switch op {
	case protocol.OpCreate:
		return d.Text()
	case protocol.OpCreate2, protocol.OpCreateContainer, protocol.OpCreateTTL:
		return d.Text() + w.describeStat(d)
	case protocol.OpExists, protocol.OpSetData, protocol.OpSetACL:
		return w.describeStat(d)
	case protocol.OpGetData:
		return fmt.Sprintf("%#v", d.Buffer()) + w.describeStat(d)
	case protocol.OpGetACL:
		return fmt.Sprint(protocol.ReadList(d, (*protocol.Decoder).ACL)) + w.describeStat(d)
	case protocol.OpGetChildren, protocol.OpGetEphemerals:
		return names()
	case protocol.OpGetChildren2:
		return names() + w.describeStat(d)
	case protocol.OpWhoAmI:
		return fmt.Sprint(slices.Sorted(slices.Values(protocol.ReadList(d, func(d *protocol.Decoder) string { return fmt.Sprint(d.Identity()) }))))
	case protocol.OpCountDescendants, protocol.OpError, protocol.OpAddWatch:
		return fmt.Sprint(d.Int32())
	case protocol.OpMulti, protocol.OpMultiRead:
		var parts string
		for done := false; !done && d.Err() == nil; {
			partOp, last, code := protocol.Op(d.Int32()), d.Bool(), d.Int32()
			if done = last; !done {
				parts += fmt.Sprintf("[%d %d %s]", partOp, code, w.describe(partOp, d))
			}
		}
		return parts
	default:
		return ""
	}
}

func (w *world) describeStat(d *protocol.Decoder) string {
	stat := d.Stat()
	timesMakeSense := stat.Ctime > 1e12 && stat.Mtime >= stat.Ctime && (stat.Version > 0 || stat.Mtime == stat.Ctime)
	stat.Ctime, stat.Mtime = 0, 0
	stat.Czxid, stat.Mzxid, stat.Pzxid = stat.Czxid-w.baseZxid, stat.Mzxid-w.baseZxid, stat.Pzxid-w.baseZxid
	stat.EphemeralOwner = int64(w.owners[stat.EphemeralOwner])
	return fmt.Sprintf(" %+v, times %t", stat, timesMakeSense)
}
