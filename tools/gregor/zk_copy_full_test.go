//go:build interop && full

package main

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gregor/gregor/internal/base/process"
	"github.com/gregor/gregor/internal/base/settings"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/test/peers"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/test/testenv/zktest"
	"github.com/gregor/gregor/zkmeta"
)

// movingCluster is three nodes that follow the steps in docs/keeper.md. Node n has index n-1.
type movingCluster struct {
	t                        *testing.T
	addrs, quorumAddrs, dirs []string
	// records and retention are what the cluster is to hold.
	records   int
	retention string
}

func TestFullClusterMovesToAQuorumAndBackAndKafkaStartsOnTheCopy(t *testing.T) {
	c := &movingCluster{t: t, retention: "604800001"}
	for range 3 {
		c.addrs, c.quorumAddrs = append(c.addrs, testenv.FreeAddr(t)), append(c.quorumAddrs, testenv.FreeAddr(t))
		c.dirs = append(c.dirs, t.TempDir())
	}
	apache := peers.StartZooKeeper(t).Addr
	first, quorum, back, last := apache+"/kafka", strings.Join(c.quorumAddrs, ","), apache+"/back", apache+"/last"

	stop := c.runBrokers(first, map[string]string{"zookeeper.connect": first})
	mustGregor(t, "topics", "--create", "--topic", "orders", "--partitions", "1", "--replication-factor", "3",
		"--config", "retention.ms="+c.retention, "--zookeeper", first)
	c.use(first)
	gregor(t, "", "zk", "copy", "--zookeeper", first, "--target-zookeeper", last).wantFailure(t, exitFailed, "the source is in use")
	stop()

	c.copyWithVoters(first, quorum)
	stop = c.runBrokers(quorum, map[string]string{"process.roles": "broker,controller", "controller.quorum.voters": c.voters()})
	c.wantAsLeft(quorum, c.addrs)
	c.use(quorum)
	stop()

	c.copyWithVoters(quorum, back)
	stop = c.runBrokers(back, map[string]string{"zookeeper.connect": back})
	c.wantAsLeft(back, c.addrs)
	c.use(back)
	stop()

	// Broker 3 stopped last, so it is in every ISR.
	c.copy(back, last)
	broker := peers.StartKafka(t, peers.Kafka39, map[string]string{"zookeeper.connect": last, "broker.id": "3", "log.dirs": c.dirs[2]})
	c.wantAsLeft(last, []string{broker.Addr})
	c.changeRetention(last, []string{broker.Addr})
}

func (c *movingCluster) voters() string {
	return fmt.Sprintf("1@%s,2@%s,3@%s", c.quorumAddrs[0], c.quorumAddrs[1], c.quorumAddrs[2])
}

// run starts a process for each node. Stopping them checks that none took the move for a restore.
func (c *movingCluster) run(args func(node int) []string) (stop func()) {
	var servers []*process.Process
	var stops []func()
	for node := range c.dirs {
		server, stop := startServer(c.t, exec.Command(testenv.Binary(c.t), args(node)...))
		servers, stops = append(servers, server), append(stops, stop)
	}
	return func() {
		for node, server := range servers {
			stops[node]()
			if said := server.LastLines(10_000); strings.Contains(said, "back in time") {
				c.t.Errorf("node %d said:\n%s", node+1, said)
			}
			stray, err := fs.Glob(os.DirFS(c.dirs[node]), "*/*-stray")
			if len(stray) > 0 || err != nil {
				c.t.Errorf("node %d has set aside %v: %v", node+1, stray, err)
			}
		}
	}
}

func (c *movingCluster) runBrokers(connect string, metadata map[string]string) (stop func()) {
	stop = c.run(func(node int) []string {
		values := map[string]string{
			"node.id": strconv.Itoa(node + 1), "listeners": "PLAINTEXT://" + c.addrs[node], "log.dirs": c.dirs[node],
			"offsets.topic.num.partitions": "1", "offsets.topic.replication.factor": "3", "zookeeper.session.timeout.ms": "10000",
		}
		maps.Copy(values, metadata)
		file := filepath.Join(c.t.TempDir(), "server.properties")
		testenv.Must(c.t, settings.WriteFile(file, values))
		return []string{"broker", file}
	})
	operator{c.t, []string{"--zookeeper", connect}}.await("zk ls /brokers/ids", "1\n2\n3\n")
	return stop
}

func (c *movingCluster) copyWithVoters(source, target string) {
	stop := c.run(func(node int) []string {
		return []string{"keeper", "--voters", c.voters(), "--node-id", strconv.Itoa(node + 1), "--dir", filepath.Join(c.dirs[node], kafka.MetadataDir)}
	})
	c.copy(source, target)
	stop()
}

// copy waits for a leader, and for the sessions of the brokers that stopped after the majority.
func (c *movingCluster) copy(source, target string) {
	o := operator{c.t, []string{"--zookeeper", source, "--target-zookeeper", target}}
	o.await("zk copy", "Verified")
	o.do("zk verify", "Verified")
}

// use adds records, commits in both stores and changes a setting. It leaves every replica in sync.
func (c *movingCluster) use(connect string) {
	t, ctx := c.t, testenv.Context(c.t)
	client := testenv.NewClient(t, c.addrs)
	defer client.Close()
	for range 10 {
		testenv.Must(t, client.ProduceSync(ctx, &kgo.Record{Topic: "orders", Value: fmt.Append(nil, c.records)}).FirstErr())
		c.records++
	}
	var offsets kadm.Offsets
	offsets.AddOffset("orders", 0, int64(c.records-1), -1)
	testenv.Eventually(t, "a commit", func() error { return kadm.NewClient(client).CommitAllOffsets(ctx, "new", offsets) })
	conn := zktest.Dial(t, zkmeta.Config{Connect: connect})
	defer conn.Close()
	zktest.Put(t, conn, "/consumers/old/offsets/orders/0", strconv.Itoa(c.records-2))
	c.changeRetention(connect, c.addrs)
	for _, topic := range []string{"orders", "__consumer_offsets"} {
		testenv.Eventually(t, "the ISR of "+topic, func() error {
			state, err := conn.PartitionState(ctx, zkmeta.TopicPartition{Topic: topic})
			if err == nil && len(state.ISR) != 3 {
				return fmt.Errorf("it is %v", state.ISR)
			}
			return err
		})
		if state := zktest.Get(t, conn, "/brokers/topics/"+topic+"/partitions/0/state"); strings.Contains(state, "gregor_unclean_epoch") {
			t.Errorf("%s had an unclean election: %s", topic, state)
		}
	}
}

// changeRetention leaves a sequential notice beside those that were copied.
func (c *movingCluster) changeRetention(connect string, brokers []string) {
	c.retention += "0"
	mustGregor(c.t, "configs", "--alter", "--entity-type", "topics", "--entity-name", "orders", "--add-config", "retention.ms="+c.retention, "--zookeeper", connect)
	c.awaitRetention(brokers)
}

func (c *movingCluster) awaitRetention(brokers []string) {
	operator{c.t, []string{"--bootstrap-server", brokers[0]}}.await("configs --describe --entity-type topics --entity-name orders", "retention.ms="+c.retention)
}

func (c *movingCluster) wantAsLeft(connect string, brokers []string) {
	t, ctx := c.t, testenv.Context(c.t)
	client := testenv.NewClient(t, brokers, kgo.ConsumeTopics("orders"))
	defer client.Close()
	for next := 0; next < c.records; {
		fetches := client.PollFetches(ctx)
		testenv.Must(t, ctx.Err())
		for _, record := range fetches.Records() {
			if record.Offset != int64(next) || string(record.Value) != strconv.Itoa(next) {
				t.Fatalf("got %s at offset %d, want %d", record.Value, record.Offset, next)
			}
			next++
		}
	}
	var offsets kadm.OffsetResponses
	testenv.Eventually(t, "the offset in Kafka", func() (err error) {
		offsets, err = kadm.NewClient(client).FetchOffsets(ctx, "new")
		return errors.Join(err, offsets.Error())
	})
	testenv.WantEqual(t, "the offset in Kafka", offsets["orders"][0].At, int64(c.records-1))
	operator{t, []string{"--zookeeper", connect}}.do("zk get /consumers/old/offsets/orders/0", fmt.Sprintln(c.records-2))
	c.awaitRetention(brokers)
}
