//go:build bench && linux

package bench

import (
	"maps"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gregor/gregor/internal/localcluster"
	"github.com/gregor/gregor/test/peers"
	"github.com/gregor/gregor/test/testenv"
)

// stockJVM is what kafka-server-start.sh passes.
var stockJVM = []string{
	"-Xmx1G", "-Xms1G", "-server", "-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20", "-XX:InitiatingHeapOccupancyPercent=35",
	"-XX:+ExplicitGCInvokesConcurrent", "-XX:MaxInlineLevel=15", "-Djava.awt.headless=true",
}

// sharedSettings go to both systems. Neither is told to flush: both rely on replicas, by default.
func sharedSettings(brokers int) map[string]string {
	return map[string]string{
		"zookeeper.session.timeout.ms":     "3000",
		"zookeeper.connection.timeout.ms":  "30000",
		"offsets.topic.replication.factor": strconv.Itoa(brokers),
		"min.insync.replicas":              strconv.Itoa(brokers/2 + 1),
		"controller.socket.timeout.ms":     "300000", // Or Kafka starts again on a large creation.
		"auto.create.topics.enable":        "false",
		"auto.leader.rebalance.enable":     "false",
		"log.cleaner.backoff.ms":           "100", // Or the wait for the cleaner would be timed.
		// Each run's files go before the next begins.
		"log.segment.delete.delay.ms": "100",
		"log.initial.task.delay.ms":   "100",
	}
}

// cluster is brokers of either system. Broker ids count from 1.
type cluster struct {
	side      Side
	zooKeeper string
	brokers   []broker
	// metricsAddr is the HTTP address of Gregor's first broker.
	metricsAddr string
	// nextSettings go to each Gregor broker that starts from now on.
	nextSettings map[string]string
	topicsMade   int
	warmth       warmth
	turns        turns
	// tls and java are there in a tuned scene; tls only with one broker.
	tls  *tlsListener
	java *javaLoad
}

type broker struct {
	addr, logDir      string
	pid               func() int
	stop, kill, start func()
}

func startCluster(t *testing.T, side Side, zooKeeper string, brokers int, tuning tuning) *cluster {
	c := &cluster{side: side, zooKeeper: zooKeeper}
	if tuning == tuned {
		c.nextSettings = tunedThreads
	}
	if tuning == tuned && brokers == 1 {
		c.tls = newTLSListener(t)
	}
	switch {
	case side == Gregor:
		c.startGregor(t, testenv.Binary(t), brokers)
	case *against != "":
		c.startGregor(t, *against, brokers)
	default:
		c.startKafka(t, brokers, tuning)
	}
	(&trial{T: t, cluster: c}).awaitBrokers()
	return c
}

func (c *cluster) startGregor(t *testing.T, binary string, brokers int) {
	c.metricsAddr = testenv.FreeAddr(t)
	local, err := localcluster.Start(t.Context(), localcluster.Config{
		Brokers: brokers, Binary: binary, ZooKeeper: c.zooKeeper, Settings: sharedSettings(brokers),
		// Every broker keeps metrics, as Kafka's always do.
		BrokerSettings: func(id int32, addr string) map[string]string {
			settings := map[string]string{"gregor.http.listen": "127.0.0.1:0"}
			if id == 1 {
				settings = map[string]string{"gregor.http.listen": c.metricsAddr, "gregor.pprof.enable": "true"}
			}
			maps.Copy(settings, c.listenerSettings(addr))
			maps.Copy(settings, c.nextSettings)
			return settings
		},
	})
	testenv.Must(t, err)
	testenv.Cleanup(t, local.Close)
	for _, b := range local.Brokers() {
		c.brokers = append(c.brokers, broker{
			addr: b.Addr, logDir: b.LogDir, pid: b.PID,
			stop:  func() { testenv.Must(t, b.Stop()) },
			kill:  func() { testenv.Must(t, b.Kill()) },
			start: func() { testenv.Must(t, b.Start(t.Context())) },
		})
	}
}

func (c *cluster) startKafka(t *testing.T, brokers int, tuning tuning) {
	for id := 1; id <= brokers; id++ {
		addr, logDir, jvm := testenv.FreeAddr(t), filepath.Join(t.TempDir(), "logs"), stockJVM
		settings := map[string]string{"broker.id": strconv.Itoa(id), "zookeeper.connect": c.zooKeeper, "log.dirs": logDir}
		maps.Copy(settings, sharedSettings(brokers))
		maps.Copy(settings, c.listenerSettings(addr))
		if tuning == tuned {
			maps.Copy(settings, tunedKafka)
			maps.Copy(settings, tunedThreads)
			jvm = tunedJVM(brokers)
		}
		k := peers.NewKafka(t, peers.Kafka39, settings)
		k.Addr, k.JVMFlags = addr, jvm
		k.Start()
		c.brokers = append(c.brokers, broker{addr: k.Addr, logDir: logDir, pid: k.PID, stop: k.Stop, kill: k.Kill, start: k.Start})
	}
}

func (c *cluster) bootstrap() (addrs []string) {
	for _, b := range c.brokers {
		addrs = append(addrs, b.addr)
	}
	return addrs
}

// client is closed with the trial, if not before.
func (t *trial) client(options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append([]kgo.Opt{kgo.SeedBrokers(t.bootstrap()...), kgo.DisableClientMetrics()}, options...)...)
	t.must(err)
	t.Cleanup(client.Close)
	return client
}
