package keeper_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
	"golang.org/x/time/rate"

	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/zkmeta/keeper"
	"github.com/gregor/gregor/zkmeta/keeper/internal/protocol"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed of the random tests")
	seeds     = flag.Uint64("seeds", 1, "multiplies how many seeds the random tests try")
)

// register is the model of one znode.
type register struct {
	data    string
	version int32
}

// access is a write of data if the node is at version, or without data a sync and a read.
type access register

type observed struct {
	register
	refused, unknown bool
}

var registerModel = porcupine.Model{
	Init: func() any { return register{} },
	Step: func(state, input, output any) (bool, any) {
		now, asked, got := state.(register), input.(access), output.(observed)
		if asked.data == "" {
			return got.register == now, now
		}
		if asked.version != protocol.AnyVersion && asked.version != now.version {
			return got.refused || got.unknown, now
		}
		next := register{asked.data, now.version + 1}
		return got.unknown || !got.refused && got.version == next.version, next
	},
}

// history collects what concurrent clients do to one znode.
type history struct {
	clock, answered atomic.Int64
	mu              sync.Mutex
	operations      []porcupine.Operation
}

// run keeps one session busy until ctx ends, and moves it to another voter when it gets no answer.
func (h *history) run(ctx context.Context, c *cluster, id int, random *rand.Rand) error {
	const patience = 700 * time.Millisecond
	session, seen := longSession, int32(0)
	pace := rate.NewLimiter(100, 1) // The checker's work grows with the history.
	for attempt := id; ; attempt++ {
		client, err := dialRaw(c.addr(attempt%3), session, patience)
		if errors.Is(err, errExpired) {
			return err
		}
		for first := true; err == nil && pace.Wait(ctx) == nil; first = false {
			session = client.Connect
			if err = client.SetDeadline(time.Now().Add(patience)); err == nil && first {
				var plain observed
				if plain, err = readRegister(client); err == nil && plain.version < seen {
					client.Close()
					return fmt.Errorf("saw version %d, and after reconnecting %d", seen, plain.version)
				}
			}
			if err == nil {
				var got observed
				got, err = h.record(client, id, pickAccess(random, seen))
				seen = max(seen, got.version)
			}
		}
		if client != nil {
			client.Close()
		}
		if pace.Wait(ctx) != nil {
			return nil //nolint:nilerr // The end of ctx is the end of the run.
		}
	}
}

func pickAccess(random *rand.Rand, seen int32) access {
	unique := strconv.FormatUint(random.Uint64(), 36)
	return []access{{}, {unique, seen}, {unique, protocol.AnyVersion}}[random.IntN(3)]
}

func (h *history) record(client *rawClient, id int, asked access) (observed, error) {
	operation := porcupine.Operation{ClientId: id, Input: asked, Call: h.clock.Add(1)}
	got, err := perform(client, asked)
	operation.Output, operation.Return = got, h.clock.Add(1)
	switch {
	case err == nil:
		h.answered.Add(1)
	case asked.data == "":
		return observed{}, err
	default: // It may take effect at any later time, or never.
		got = observed{unknown: true}
		operation.Output, operation.Return = got, math.MaxInt64
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.operations = append(h.operations, operation)
	return got, err
}

func perform(client *rawClient, asked access) (observed, error) {
	if asked.data == "" {
		if _, err := client.call(protocol.Request{Op: protocol.OpSync, Path: "/register"}); err != nil {
			return observed{}, err
		}
		return readRegister(client)
	}
	answer, err := client.call(protocol.Request{Op: protocol.OpSetData, Path: "/register", Data: []byte(asked.data), Version: asked.version})
	if err != nil {
		return observed{}, err
	}
	return observed{register: register{version: answer.body.Stat().Version}, refused: answer.code != protocol.OK}, nil
}

func readRegister(client *rawClient) (observed, error) {
	answer, err := client.call(protocol.Request{Op: protocol.OpGetData, Path: "/register"})
	if err != nil {
		return observed{}, err
	}
	return observed{register: register{data: answer.body.Text(), version: answer.body.Stat().Version}}, nil
}

func (h *history) awaitProgress(t *testing.T, during string) {
	goal := h.answered.Load() + 60
	testenv.Eventually(t, "progress "+during, func() error {
		if left := goal - h.answered.Load(); left > 0 {
			return fmt.Errorf("%d answers to go", left)
		}
		return nil
	})
}

// Each fault hits one voter, and returns its cure.
var faults = []struct {
	name   string
	inject func(c *cluster, id int) (cure func())
}{
	{"kill", func(c *cluster, id int) func() {
		c.kill(id)
		return func() { c.start(id) }
	}},
	{"lost disk", func(c *cluster, id int) func() {
		c.kill(id)
		c.wipe(id)
		return func() { c.start(id) }
	}},
	{"stalled links", func(c *cluster, id int) func() {
		c.eachLink(id, (*testenv.Proxy).Stall)
		return func() { c.eachLink(id, (*testenv.Proxy).Heal) }
	}},
	{"links cut one way", func(c *cluster, id int) func() {
		for _, link := range c.links[id] {
			link.Cut()
		}
		return func() { c.eachLink(id, (*testenv.Proxy).Heal) }
	}},
	{"all killed", func(c *cluster, _ int) func() {
		for id := range c.voters {
			c.kill(id)
		}
		c.start(0, 1, 2)
		return func() {}
	}},
}

func TestHistoriesUnderFaultsAreLinearizable(t *testing.T) {
	t.Parallel()
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			h := recordUnderFaults(t, seed)
			result := porcupine.CheckOperationsTimeout(registerModel, h.operations, testenv.Patience)
			t.Logf("%d operations, %d with no answer: %s", len(h.operations), len(h.operations)-int(h.answered.Load()), result)
			if result != porcupine.Ok {
				t.Fail()
			}
		})
	}
}

func recordUnderFaults(t *testing.T, seed uint64) *history {
	c := startCluster(t, keeper.Config{SnapshotEvery: 64})
	openRaw(t, c.addr(0), longSession).must(t, createRequest("/register", 0))
	h := &history{}
	var clients sync.WaitGroup
	defer clients.Wait()
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	for id := range 5 {
		clients.Go(func() {
			if err := h.run(ctx, c, id, rand.New(rand.NewPCG(seed, uint64(id+1)))); err != nil {
				t.Errorf("client %d: %v", id, err)
			}
		})
	}
	random := rand.New(rand.NewPCG(seed, 0))
	for _, i := range random.Perm(len(faults)) {
		leader, follower, _ := c.awaitSettled()
		cure := faults[i].inject(c, []int{leader, leader, follower}[random.IntN(3)])
		h.awaitProgress(t, "during: "+faults[i].name)
		cure()
		c.awaitSettled()
		h.awaitProgress(t, "after: "+faults[i].name)
	}
	return h
}

func TestRegisterModelRejectsALostWrite(t *testing.T) {
	lost := []porcupine.Operation{
		{Input: access{"a", protocol.AnyVersion}, Call: 1, Output: observed{register: register{version: 1}}, Return: 2},
		{Input: access{}, Call: 3, Output: observed{}, Return: 4},
	}
	if porcupine.CheckOperations(registerModel, lost) {
		t.Error("a read that misses an acknowledged write passed")
	}
}
