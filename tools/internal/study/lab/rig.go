package lab

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/base/errs"
	"github.com/gregor/gregor/internal/base/logging"
	"github.com/gregor/gregor/internal/base/loopback"
	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/cluster/topics"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/localcluster"
	"github.com/gregor/gregor/tools/internal/study/narrate"
	"github.com/gregor/gregor/tools/internal/study/trace"
	"github.com/gregor/gregor/zkmeta"
)

const (
	topic       = "haha"
	group       = "jd-group"
	mostBrokers = 3
)

// first is the only partition in most labs.
var first = kafka.TopicPartition{Topic: topic}

type settings = map[string]string

// setup describes a lab's cluster.
type setup struct {
	brokers, quorum int
	settings        settings
	// cuttable puts links in front of broker 1.
	cuttable bool
	// traced records the traffic, for a lab that takes its evidence from there.
	traced bool
}

// rig is a cluster, and the instruments on it.
type rig struct {
	cluster   *localcluster.Cluster
	conn      *zkmeta.Conn
	routes    *route.Cluster
	variables map[string]string // What commands may name with $.
	httpAddrs map[int32]string
	// Clients reach broker 1 through clientLink, and other brokers through brokerLink.
	clientLink, brokerLink *loopback.Proxy
	// recorder is nil unless the cluster is traced. listTraffic has got as far as listed.
	recorder *trace.Recorder
	listed   int64
}

// start replaces the experiment's cluster, and all its clients, with a new one.
func (x *experiment) start(s setup) {
	x.listTraffic()
	x.must(x.clearAway())
	// Timeouts are long, so that nothing fails unless the script makes it. The labs show Kafka's
	// own defaults, so they ask for those where ours are safer.
	all := settings{
		"default.replication.factor": "1", "min.insync.replicas": "1", "offsets.topic.replication.factor": strconv.Itoa(min(s.brokers, mostBrokers)),
		"zookeeper.session.timeout.ms": "60000", "replica.lag.time.max.ms": "600000",
		"auto.leader.rebalance.enable": "false", "replica.fetch.backoff.ms": "50",
	}
	maps.Copy(all, s.settings)
	config := localcluster.Config{Brokers: s.brokers, Quorum: s.quorum, Binary: x.options.Binary, Settings: all}
	if s.traced || x.options.Trace {
		recorder := trace.New(trace.Config{Observers: []string{labClientID}})
		x.atClose(func() error { recorder.Close(); return nil })
		x.recorder, config.Relays = recorder, recorder
	}
	x.planListeners(&config, s.cuttable)
	cluster, err := localcluster.Start(x.ctx, config)
	x.must(err)
	x.atClose(cluster.Close)
	x.cluster = cluster
	x.connect()
	if x.recorder != nil {
		x.listed = x.mark() // Every cluster starts alike.
	}
	x.variables = map[string]string{"ZK": x.cluster.ZooKeeper, "KAFKA": strings.Join(x.cluster.Bootstrap(), ","), "DATA": x.cluster.Dir}
	x.Say("A new cluster is up, with %s. To type along in another terminal:", narrate.Count(s.brokers, "broker"))
	x.Quote(fmt.Sprintf("export ZK=%s KAFKA=%s DATA=%s\n\n", x.variables["ZK"], x.variables["KAFKA"], x.variables["DATA"]))
}

// planListeners chooses the addresses of all the brokers that the cluster may come to have.
func (x *experiment) planListeners(config *localcluster.Config, cuttable bool) {
	own := map[int32]func(listenAddr string) settings{}
	x.httpAddrs = map[int32]string{}
	for id := int32(1); id <= mostBrokers; id++ {
		addr := x.freeAddr()
		config.Addrs, x.httpAddrs[id] = append(config.Addrs, addr), x.freeAddr()
		own[id] = func(string) settings { return settings{} }
		if cuttable {
			own[id] = x.cuttableListeners(id, addr)
		}
	}
	httpAddrs := x.httpAddrs
	config.BrokerSettings = func(id int32, listenAddr string) settings {
		values := own[id](listenAddr)
		values["gregor.http.listen"] = httpAddrs[id]
		return values
	}
}

func (x *experiment) freeAddr() string {
	addr, release, err := loopback.FreeAddr()
	x.must(err)
	x.atClose(release)
	return addr
}

// cuttableListeners gives the brokers' own traffic a listener apart, and puts a link in front of
// each of broker 1's two.
func (x *experiment) cuttableListeners(id int32, forClients string) func(listenAddr string) settings {
	const both = "PLAINTEXT://%s,BROKERS://%s"
	brokerAddr := x.freeAddr()
	forBrokers := brokerAddr
	if id == 1 {
		x.clientLink, x.brokerLink = x.link(forClients), x.link(brokerAddr)
		forClients, forBrokers = x.clientLink.Addr(), x.brokerLink.Addr()
	}
	if x.recorder != nil {
		var err error
		forBrokers, err = x.recorder.RelayBroker(x.freeAddr(), forBrokers, id)
		x.must(err)
	}
	return func(listenAddr string) settings {
		return settings{
			"listeners":                      fmt.Sprintf(both, listenAddr, brokerAddr),
			"advertised.listeners":           fmt.Sprintf(both, forClients, forBrokers),
			"listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,BROKERS:PLAINTEXT",
			"inter.broker.listener.name":     "BROKERS",
		}
	}
}

func (x *experiment) link(target string) *loopback.Proxy {
	link, err := loopback.NewProxy(target)
	x.must(err)
	x.atClose(func() error { link.Close(); return nil })
	return link
}

func (x *experiment) connect() {
	config := route.DefaultConfig()
	config.Logger = logging.Silent() // The labs cause outages on purpose.
	config.ZooKeeper, config.ClientID = x.zooKeeperFor(labClientID), labClientID
	config.ZooKeeperSessionTimeout, config.RetryBackoff = patience, pollInterval
	conn, err := zkmeta.Dial(x.ctx, config.ZooKeeperConfig())
	x.must(err)
	x.atClose(func() error { conn.Close(); return nil })
	routes, err := route.Open(x.ctx, config)
	x.must(err)
	x.atClose(func() error { routes.Close(); return nil })
	x.conn, x.routes = conn, routes
}

// crash kills a broker, and spares everyone the wait for its session to time out.
func (x *experiment) crash(id int32) {
	x.must(x.cluster.Broker(id).Kill())
	x.must(x.cluster.Broker(id).ExpireSession(x.ctx))
}

func (x *experiment) restart(id int32) { x.must(x.cluster.Broker(id).Start(x.ctx)) }

// create makes a topic whose partitions are all on the same replicas, the leader first.
func (x *experiment) create(name string, partitions int, config settings, replicas ...int32) []kafka.TopicPartition {
	return x.createAs(topics.Spec{Name: name, Replicas: slices.Repeat([][]int32{replicas}, partitions), Config: config})
}

func (x *experiment) createAs(spec topics.Spec) []kafka.TopicPartition {
	created, err := topics.Create(x.ctx, x.conn, spec)
	x.must(err)
	x.must(topics.AwaitLeaders(x.ctx, x.conn, spec.Name))
	x.until("the leaders of "+spec.Name+" answer", func() bool {
		x.must(x.routes.Refresh(x.ctx))
		_, err := x.routes.ListOffsets(x.ctx, created.Partitions(), route.Latest)
		x.must(errs.Unless(err, kerr.UnknownTopicOrPartition))
		return err == nil
	})
	return created.Partitions()
}
