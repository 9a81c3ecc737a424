//go:build bench && linux

package bench

import (
	"fmt"
	"os"
	"runtime/debug"
	"testing"
	"time"

	"github.com/gregor/gregor/internal/cluster/topics"
	"github.com/gregor/gregor/test/peers"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/test/testenv/zktest"
	"github.com/gregor/gregor/zkmeta"
)

// stockJVM08 is what the kafka-server-start.sh of 0.8 passes.
var stockJVM08 = []string{
	"-Xmx1G", "-Xms1G", "-server", "-XX:+UseParNewGC", "-XX:+UseConcMarkSweepGC", "-XX:+CMSClassUnloadingEnabled",
	"-XX:+CMSScavengeBeforeRemark", "-XX:+DisableExplicitGC", "-Djava.awt.headless=true",
}

// TestOldFormat has a 0.8 client read logs of magic 0 from Gregor and from Kafka 0.8.2.2, by turns.
func TestOldFormat(t *testing.T) {
	debug.SetGCPercent(400)
	zooKeeper := peers.StartFastZooKeeper(t).Addr
	gregor := &cluster{side: Gregor, zooKeeper: zooKeeper + "/gregor", nextSettings: map[string]string{"log.message.format.version": "0.8.2"}}
	gregor.startGregor(t, testenv.Binary(t), 1)
	kafka := &cluster{side: Peer, zooKeeper: zooKeeper + "/kafka"}
	zktest.Dial(t, zkmeta.Config{Connect: kafka.zooKeeper, CreateChroot: true})
	k := peers.NewKafka(t, peers.Kafka08, map[string]string{"zookeeper.connect": kafka.zooKeeper})
	k.JVMFlags = stockJVM08
	k.Start()
	kafka.brokers = []broker{{addr: k.Addr, pid: k.PID}}

	var results Results
	trials := []*trial{{T: t, cluster: gregor, results: &results}, {T: t, cluster: kafka, results: &results}}
	for _, s := range []stream{smallOld, {size: 1000, megabytes: 300, old: true}} {
		topic, as := fmt.Sprint("t", s.size), transfer{name: fmt.Sprintf("Fetch %d B from a log of magic 0", s.size), cpu: Goal{AtMost: 1}}
		for _, trial := range trials {
			conn := zktest.Dial(t, zkmeta.Config{Connect: trial.zooKeeper})
			_, err := topics.Create(t.Context(), conn, topics.Spec{Name: topic, Partitions: partitions, ReplicationFactor: 1})
			trial.must(err)
			trial.must(topics.AwaitLeaders(t.Context(), conn, topic))
			trial.produce(topic, s)
		}
		for until := time.Now().Add(*warmUp); time.Now().Before(until); {
			trials[Peer].fetch(topic, s)
		}
		for turn := range 6 * *runs {
			trial := trials[turn%2]
			trial.timeTransfer(s, as, func() { trial.fetch(topic, s) })
		}
	}
	if converted := trials[Gregor].counter("gregor_converted_bytes_total"); converted > 0 {
		t.Errorf("%v bytes were converted", converted)
	}
	results.PrintTable(os.Stdout)
}
