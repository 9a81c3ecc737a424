package lab

import (
	"bufio"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/localcluster"
	"github.com/gregor/gregor/internal/loopback"
	"github.com/gregor/gregor/internal/route"
	"github.com/gregor/gregor/internal/topicadmin"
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
}

// start replaces the experiment's cluster, and all its clients, with a new one.
func (x *experiment) start(s setup) {
	x.must(x.clearAway())
	// Timeouts are long, so that nothing fails unless the script makes it.
	all := settings{"zookeeper.session.timeout.ms": "60000", "replica.lag.time.max.ms": "600000", "auto.leader.rebalance.enable": "false", "replica.fetch.backoff.ms": "50"}
	maps.Copy(all, s.settings)
	x.httpAddrs = map[int32]string{}
	brokerAddrs := map[int32]string{}
	for id := int32(1); id <= mostBrokers; id++ {
		x.httpAddrs[id], brokerAddrs[id] = x.freeAddr(), x.freeAddr()
	}
	var linkErr, err error
	x.cluster, err = localcluster.Start(x.ctx, localcluster.Config{
		Brokers: s.brokers, Quorum: s.quorum, Binary: x.options.Binary, Settings: all,
		BrokerSettings: func(id int32, addr string) settings {
			own := settings{"gregor.http.listen": x.httpAddrs[id]}
			if s.cuttable && id == 1 && x.clientLink == nil {
				linkErr = x.openLinks(addr, brokerAddrs[id])
			}
			if s.cuttable {
				x.addListeners(own, id, addr, brokerAddrs[id])
			}
			return own
		},
	})
	x.must(err)
	x.atClose(x.cluster.Close)
	x.must(linkErr)
	x.connect()
	x.variables = map[string]string{"ZK": x.cluster.ZooKeeper, "KAFKA": strings.Join(x.cluster.Bootstrap(), ","), "DATA": x.cluster.Dir}
	x.Say("A new cluster is up, with %s. To type along in another terminal:", plural(s.brokers, "broker"))
	x.Quote(fmt.Sprintf("export ZK=%s KAFKA=%s DATA=%s\n\n", x.variables["ZK"], x.variables["KAFKA"], x.variables["DATA"]))
}

func (x *experiment) freeAddr() string {
	addr, release, err := loopback.FreeAddr()
	x.must(err)
	x.atClose(release)
	return addr
}

func (x *experiment) openLinks(clientAddr, brokerAddr string) error {
	open := func(target string) (*loopback.Proxy, error) {
		link, err := loopback.NewProxy(target)
		if err == nil {
			x.atClose(func() error { link.Close(); return nil })
		}
		return link, err
	}
	var clientErr, brokerErr error
	x.clientLink, clientErr = open(clientAddr)
	x.brokerLink, brokerErr = open(brokerAddr)
	return errors.Join(clientErr, brokerErr)
}

// addListeners gives the brokers' own traffic a listener apart, so that it can be cut apart.
func (x *experiment) addListeners(own settings, id int32, clientAddr, brokerAddr string) {
	const both = "PLAINTEXT://%s,BROKERS://%s"
	own["listeners"] = fmt.Sprintf(both, clientAddr, brokerAddr)
	own["listener.security.protocol.map"] = "PLAINTEXT:PLAINTEXT,BROKERS:PLAINTEXT"
	own["inter.broker.listener.name"] = "BROKERS"
	if id == 1 && x.clientLink != nil && x.brokerLink != nil {
		own["advertised.listeners"] = fmt.Sprintf(both, x.clientLink.Addr(), x.brokerLink.Addr())
	}
}

func (x *experiment) connect() {
	config := route.DefaultConfig()
	config.ZooKeeper, config.ZooKeeperSessionTimeout, config.RetryBackoff = x.cluster.ZooKeeper, patience, pollInterval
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
	return x.createAs(topicadmin.Spec{Name: name, Replicas: slices.Repeat([][]int32{replicas}, partitions), Config: config})
}

func (x *experiment) createAs(spec topicadmin.Spec) []kafka.TopicPartition {
	created, err := topicadmin.Create(x.ctx, x.conn, spec)
	x.must(err)
	x.must(topicadmin.AwaitLeaders(x.ctx, x.conn, spec.Name))
	x.until("the leaders of "+spec.Name+" answer", func() bool {
		x.must(x.routes.Refresh(x.ctx))
		_, err := x.routes.ListOffsets(x.ctx, created.Partitions(), route.Latest)
		if !errors.Is(err, kerr.UnknownTopicOrPartition) {
			x.must(err)
		}
		return err == nil
	})
	return created.Partitions()
}

func (x *experiment) state(tp kafka.TopicPartition) zkmeta.PartitionState {
	state, err := x.conn.PartitionState(x.ctx, tp)
	x.must(err)
	return state
}

func (x *experiment) awaitLeader(id int32) {
	x.until(fmt.Sprintf("the leader of %s is %d", first, id), func() bool { return x.state(first).Leader == id })
}

func (x *experiment) awaitISR(ids ...int32) {
	x.until(fmt.Sprintf("the ISR of %s is %v", first, ids), func() bool {
		return slices.Equal(slices.Sorted(slices.Values(x.state(first).ISR)), ids)
	})
}

// awaitAll waits until the state of every one of the partitions is as wanted.
func (x *experiment) awaitAll(what string, partitions []kafka.TopicPartition, wanted func(zkmeta.PartitionState) bool) {
	x.until(what, func() bool {
		states, err := x.conn.PartitionStates(x.ctx, partitions)
		x.must(err)
		return !slices.ContainsFunc(partitions, func(tp kafka.TopicPartition) bool { return !wanted(states[tp]) })
	})
}

// offsetAt asks the leader for route.Earliest, route.Latest (the high watermark) or a time's offset.
func (x *experiment) offsetAt(tp kafka.TopicPartition, at int64) int64 {
	offsets, err := x.routes.ListOffsets(x.ctx, []kafka.TopicPartition{tp}, at)
	x.must(err)
	return offsets[tp]
}

// metric reads one series of a broker's /metrics. One that is not there yet counts as 0.
func (x *experiment) metric(id int32, series string) int64 {
	request, err := http.NewRequestWithContext(x.ctx, http.MethodGet, "http://"+x.httpAddrs[id]+"/metrics", nil)
	x.must(err)
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	x.must(err)
	defer func() { _ = response.Body.Close() }() // Nothing is lost if closing fails.
	x.require(response.StatusCode == http.StatusOK, "broker %d serves its metrics", id)
	lines := bufio.NewScanner(response.Body)
	for lines.Scan() {
		if text, found := strings.CutPrefix(lines.Text(), series+" "); found {
			value, err := strconv.ParseFloat(text, 64)
			x.must(err)
			return int64(value)
		}
	}
	x.must(lines.Err())
	return 0
}

func plural(count int, noun string) string {
	if count == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", count, noun)
}
