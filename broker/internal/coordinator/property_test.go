package coordinator

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
)

// TestRandomEvents throws requests at a group in any order. Whatever they are, each is answered
// exactly once, nobody is assigned what was not stored, and silence empties the group.
func TestRandomEvents(t *testing.T) {
	seeds, assigned := 1000, 0
	if testing.Short() {
		seeds = 100
	}
	for seed := range uint64(seeds) {
		w := newWorld(seed, func(format string, args ...any) { t.Fatalf("seed %d: %s", seed, fmt.Sprintf(format, args...)) })
		for range 150 {
			w.step()
			w.check()
		}
		for len(w.inFlight) > 0 {
			w.finishStore()
		}
		w.wait(time.Hour)
		if w.unanswered != 0 || w.group.state != Empty || !w.group.nextDeadline().IsZero() {
			w.fail("after an hour: %s, with %d requests unanswered", w.group.state, w.unanswered)
		}
		assigned += w.assigned
	}
	if assigned < seeds {
		t.Fatalf("only %d assignments were handed out: the events do not reach far enough", assigned)
	}
}

type world struct {
	random     *rand.Rand
	fail       func(format string, args ...any)
	group      *group
	now        time.Time
	clients    [4]Caller
	inFlight   []store
	stored     map[int32]bool
	unanswered int
	assigned   int
}

func newWorld(seed uint64, fail func(string, ...any)) *world {
	config, ids := DefaultConfig(), 0
	config.MaxGroupSize, config.InitialRebalanceDelay = 4, time.Duration(seed%2)*time.Second
	w := &world{random: rand.New(rand.NewPCG(seed, 0)), fail: fail, now: scenarioStart, stored: map[int32]bool{}}
	w.group = newGroup("g", &config, func() string { ids++; return strconv.Itoa(ids) })
	w.clients[2].InstanceID, w.clients[3].InstanceID = "twin", "twin"
	return w
}

// ask counts a request, and returns what its answer must call.
func (w *world) ask() (answered func()) {
	w.unanswered++
	done := false
	return func() {
		if done {
			w.fail("a request was answered twice")
		}
		done = true
		w.unanswered--
	}
}

func (w *world) step() {
	client := &w.clients[w.random.IntN(len(w.clients))]
	switch roll := w.random.IntN(20); {
	case roll < 6:
		w.join(client)
	case roll < 13:
		answered, generation := w.ask(), client.Generation
		w.group.sync(w.now, SyncRequest{Caller: *client}, func(result SyncResult) {
			if answered(); result.Err == nil {
				if w.assigned++; !w.stored[generation] || generation != w.group.generation {
					w.fail("assigned in generation %d, which is not stored or not current", generation)
				}
			}
		})
	case roll < 14:
		w.group.leave(w.now, []Identity{client.Identity})
	case roll < 15:
		if err := w.group.heartbeat(w.now, *client); err == nil && client.Generation != w.group.generation {
			w.fail("accepted a heartbeat of generation %d in %d", client.Generation, w.group.generation)
		}
	case roll < 18 && len(w.inFlight) > 0:
		w.finishStore()
	default:
		w.wait(time.Duration(w.random.IntN(5000)) * time.Millisecond)
	}
	w.inFlight = append(w.inFlight, w.group.takeOutput().stores...)
}

func (w *world) join(client *Caller) {
	req := joining()
	req.Identity, req.ConfirmsID = client.Identity, w.random.IntN(2) == 0
	req.RebalanceTimeout = time.Duration(w.random.IntN(3)) * 7 * time.Second
	req.Protocols = [][]Protocol{{{Name: "a"}}, {{Name: "a"}, {Name: "b"}}, {{Name: "b"}, {Name: "a"}}, {{Name: "b"}}}[w.random.IntN(4)]
	answered := w.ask()
	w.group.join(w.now, req, func(result JoinResult) {
		answered()
		client.MemberID, client.Generation = result.MemberID, result.Generation
	})
}

func (w *world) finishStore() {
	store := w.inFlight[0]
	w.inFlight = w.inFlight[1:]
	if w.random.IntN(5) == 0 {
		store.done(w.now, kerr.CoordinatorNotAvailable)
		return
	}
	w.stored[store.value.Generation] = true
	store.done(w.now, nil)
}

func (w *world) wait(duration time.Duration) {
	until := w.now.Add(duration)
	for next := w.group.nextDeadline(); !next.IsZero() && !next.After(until); next = w.group.nextDeadline() {
		if next.After(w.now) {
			w.now = next
		}
		w.group.tick(w.now)
		if again := w.group.nextDeadline(); !again.IsZero() && again.Before(w.now) {
			w.fail("a deadline stays after its tick")
		}
	}
	w.now = until
}

func (w *world) check() {
	g := w.group
	switch {
	case len(g.members) != len(g.byID) || len(g.members)+len(g.invited) > g.config.MaxGroupSize:
		w.fail("%d members, %d indexed, %d invited", len(g.members), len(g.byID), len(g.invited))
	case g.state == Empty && len(g.members) > 0:
		w.fail("an empty group has members")
	case (g.state == Stable || g.state == CompletingRebalance) && (g.byID[g.leader] == nil || !g.allSupport(g.protocol, nil)):
		w.fail("%s with leader %q and protocol %q", g.state, g.leader, g.protocol)
	}
}
