package keeper_test

import (
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/zkmeta/keeper"
	"github.com/gregor/gregor/zkmeta/keeper/internal/protocol"
)

// cluster is three voters, with ids 0 to 2 and a link that can be cut for each way between two.
type cluster struct {
	t       testing.TB
	configs [3]keeper.Config
	voters  [3]*keeper.Keeper // nil while stopped
	links   [3][3]*testenv.Proxy
}

// newCluster starts no voter yet. They stay in memory if the template says so.
func newCluster(t testing.TB, template keeper.Config) *cluster {
	c := &cluster{t: t}
	log := testenv.Logger(t)
	if template.ElectionTimeout == 0 {
		template.ElectionTimeout = 150 * time.Millisecond
	}
	for id := range c.configs {
		config := template
		config.ID, config.Logger = int32(id), log.WithField("voter", id)
		config.Listen, config.QuorumListen = testenv.FreeAddr(t), testenv.FreeAddr(t)
		if !config.InMemory {
			config.Dir = t.TempDir()
		}
		c.configs[id] = config
	}
	for from := range c.configs {
		for to, target := range c.configs {
			c.links[from][to] = testenv.NewProxy(t, target.QuorumListen)
			c.configs[from].Voters = append(c.configs[from].Voters, keeper.Voter{ID: int32(to), Addr: c.links[from][to].Addr()})
		}
	}
	return c
}

func startCluster(t testing.TB, template keeper.Config) *cluster {
	c := newCluster(t, template)
	c.start(0, 1, 2)
	c.awaitSettled()
	return c
}

func (c *cluster) start(ids ...int) {
	for _, id := range ids {
		c.voters[id] = start(c.t, c.configs[id])
	}
}

func (c *cluster) addr(id int) string { return c.configs[id].Listen }

// kill stops a voter without letting it say a word to the others.
func (c *cluster) kill(id int) {
	c.eachLink(id, (*testenv.Proxy).Cut)
	testenv.Must(c.t, c.voters[id].Close())
	c.voters[id] = nil
	c.eachLink(id, (*testenv.Proxy).Heal)
}

func (c *cluster) wipe(id int) { testenv.Must(c.t, os.RemoveAll(c.configs[id].Dir)) }

func (c *cluster) eachLink(id int, do func(*testenv.Proxy)) {
	for other := range c.links {
		do(c.links[id][other])
		do(c.links[other][id])
	}
}

func (c *cluster) status() keeper.Status {
	running := slices.IndexFunc(c.voters[:], func(k *keeper.Keeper) bool { return k != nil })
	return c.voters[running].Status(c.t.Context())
}

// awaitSettled waits until every running voter is a member that has caught up. It returns the
// leader and then the others.
func (c *cluster) awaitSettled() (leader, second, third int) {
	c.t.Helper()
	for _, voter := range c.voters {
		if voter != nil {
			testenv.Must(c.t, voter.WaitReady(testenv.Context(c.t)))
		}
	}
	testenv.Eventually(c.t, "a leader and its followers", func() error {
		status := c.status()
		leader = int(status.Leader)
		for id, voter := range status.Voters {
			if leader < 0 || c.voters[id] != nil && id != leader && voter.Role != "follower" {
				return fmt.Errorf("%+v", status)
			}
		}
		return nil
	})
	return leader, (leader + 1) % 3, (leader + 2) % 3
}

// read gets a node's data from one voter. A new session makes that voter catch up.
func (c *cluster) read(id int, path string) (string, protocol.Code) {
	c.t.Helper()
	answer, err := openRaw(c.t, c.addr(id), longSession).call(protocol.Request{Op: protocol.OpGetData, Path: path})
	testenv.Must(c.t, err)
	return answer.body.Text(), answer.code
}

func (c *cluster) wantEverywhere(path, want string) {
	c.t.Helper()
	for id := range c.voters {
		if got, code := c.read(id, path); got != want || code != protocol.OK {
			c.t.Errorf("voter %d has %s = %q (code %d), want %q", id, path, got, code, want)
		}
	}
}

// wantNoQuorum fails if a voter opens a session within several election timeouts.
func (c *cluster) wantNoQuorum(id int) {
	c.t.Helper()
	refusals := 0
	testenv.Eventually(c.t, "sessions to be refused", func() error {
		// Each attempt waits two election timeouts for a leader.
		session := protocol.Connect{TimeoutMillis: int32(12 * c.configs[id].ElectionTimeout.Milliseconds())}
		client, err := dialRaw(c.addr(id), session, testenv.Patience)
		if err == nil {
			client.Close()
			c.t.Fatalf("voter %d opened a session without a majority", id)
		}
		if refusals++; refusals < 3 {
			return err
		}
		return nil
	})
}
