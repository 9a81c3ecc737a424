//go:build bench && linux

package bench

import (
	"os"
	"runtime/debug"
	"testing"

	"github.com/gregor/gregor/test/peers"
)

// TestBackgroundCheck restarts one broker with the check on and off by turns. The table's second system is "off".
func TestBackgroundCheck(t *testing.T) {
	debug.SetGCPercent(400)
	var results Results
	c := startCluster(t, Gregor, peers.StartFastZooKeeper(t).Addr, 1, stock)
	trial := &trial{T: t, cluster: c, results: &results}
	standing := trial.createTopics(1, partitions)
	trial.produce(standing[0], large) // More than the check can read during a run.
	for turn := range 16 * *runs {
		c.side, c.nextSettings = Gregor, map[string]string{"gregor.log.check.interval.ms": "1"}
		if turn%4 == 1 || turn%4 == 2 { // On, off, off, on: a drift falls on both alike.
			c.side, c.nextSettings = Peer, map[string]string{"gregor.log.check.bytes.per.second": "0"}
		}
		c.brokers[0].stop()
		c.brokers[0].start()
		trial.withTopic(partitions, func(topic string) {
			trial.timeTransfer(large, transfer{name: "Produce 1 kB", speed: Goal{AtLeast: 0.97}}, func() { trial.produce(topic, large) })
			trial.timeTransfer(large, transfer{name: "Fetch 1 kB", speed: Goal{AtLeast: 0.97}}, func() { trial.fetch(topic, large) })
		})
		if checked := trial.counter("gregor_log_checked_bytes_total"); (checked > 0) != (c.side == Gregor) {
			t.Fatalf("in turn %d, the check read %v bytes", turn, checked)
		}
	}
	results.PrintTable(os.Stdout)
}
