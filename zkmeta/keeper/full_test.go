//go:build interop && full

package keeper_test

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/gregor/gregor/test/peers"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/zkmeta/keeper"
)

func TestFullKafka39RunsOnTheKeeper(t *testing.T) {
	wantKafkaToRun(t, peers.Kafka39, kversion.Stable())
}

func TestFullSameAnswersAsZooKeeper39(t *testing.T) {
	wantSameAnswers(t, peers.StartZooKeeper39(t, never).Addr, true, "op 17 code 0 ", "op 17 code -121 ")
}

// ZooKeeper runs the recipes too, to show that what they are to print is right.
func TestFullCuratorRecipes(t *testing.T) {
	const want = `lock: 30 of 30 increments; a second holder got it: false; after the holder left: true
latch: a leads, b does not; then b leads
cache: NODE_CREATED /cache, NODE_CREATED /cache/a, NODE_CREATED /cache/a/b, NODE_CHANGED /cache/a/b, NODE_DELETED /cache/a/b
cache after a reconnect: NODE_CREATED /cache/away, NODE_CHANGED /cache/away
tree cache: two
removing a watch: OK, and again: NOWATCHER
multi-read: one, [a, away], error -101
reaped: /locks /latch /ttl
`
	recipes := peers.Curator.Compile(t, "testdata/Recipes.java")
	for name, servers := range map[string]func(*testing.T) []string{
		"ZooKeeper": func(t *testing.T) []string { return []string{peers.StartZooKeeper39(t, reapEvery).Addr} },
		"alone":     func(t *testing.T) []string { return []string{start(t, keeper.Config{ReapEvery: reapEvery}).Addr()} },
		"quorum": func(t *testing.T) []string {
			c := startCluster(t, keeper.Config{ReapEvery: reapEvery, ElectionTimeout: time.Second})
			return []string{c.addr(0), c.addr(1), c.addr(2)}
		},
	} {
		t.Run(name, func(t *testing.T) {
			testenv.WantEqual(t, "the output", peers.Output(t, recipes.Command(t, "Recipes", servers(t)...)), want)
		})
	}
}
