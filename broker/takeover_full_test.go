//go:build interop && full

package broker_test

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/internal/cluster/topics"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/test/peers"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/test/testenv/zktest"
	"github.com/gregor/gregor/zkmeta"
)

// relay is two brokers' directories, and their ZooKeeper, as they go from one system to another.
type relay struct {
	t       *testing.T
	release peers.Release
	clients peers.Program
	connect string
	zk      *zkmeta.Conn
	dirs    map[int32]string
	// addrs are those of the brokers that run now.
	addrs map[int32]string

	// written has the topic, partition, offset and value of each record, and committed each group's offset.
	written   []string
	committed map[string]int64
}

func TestFullAnOldKafkaTakesItsClusterBack(t *testing.T) {
	zooKeeper := peers.StartZooKeeper(t)
	for _, release := range []peers.Release{peers.Kafka08, peers.Kafka09, peers.Kafka0102} {
		t.Run(string(release), func(t *testing.T) {
			r := &relay{
				t: t, release: release, clients: release.Compile(t, "testdata/OldClients.java"), connect: zooKeeper.Addr + "/" + string(release),
				dirs: map[int32]string{1: t.TempDir(), 2: t.TempDir()}, committed: map[string]int64{},
			}
			r.zk = zktest.Dial(t, zkmeta.Config{Connect: r.connect, CreateChroot: true})

			stop := r.startKafka(release)
			testenv.Must(t, r.zk.CreateTopic(t.Context(), zkmeta.Topic{Name: "old", Replicas: [][]int32{{1, 2}, {2, 1}}}, values{"segment.bytes": "4096"}))
			r.awaitInSync()
			r.produceAsScala("first")
			r.written = r.readAsScala("old")
			r.commit("early", 3)
			stop()

			r.useGregor()
			// Kafka's recovery is what empties a log that it cannot read.
			for _, dir := range r.dirs {
				testenv.Must(t, errors.Join(os.Remove(filepath.Join(dir, ".kafka_cleanshutdown")), os.Remove(filepath.Join(dir, "recovery-point-offset-checkpoint"))))
			}
			stop = r.startKafka(release)
			testenv.WantEqual(t, "what the old release serves", r.readAsScala("old", "new"), r.written)
			r.wantCommits()
			r.produceAsScala("back")
			r.written = r.readAsScala("old", "new")
			stop()

			r.raiseOnGregor()
			defer r.startKafka(peers.Kafka39)()
			r.wantAllByTodaysClient()
			r.wantCommits()
		})
	}
}

// useGregor takes writes in each codec, commits, a new topic and a failover, all on default settings.
func (r *relay) useGregor() {
	gregors := r.startGregor()
	r.wantAllByTodaysClient()
	r.wantCommits()
	r.produceAsScala("second")
	r.written = r.readAsScala("old")
	r.produce("old", kgo.DisableIdempotentWrite())
	r.produce("new", kgo.DisableIdempotentWrite(), kgo.AllowAutoTopicCreation())
	r.commit("early", 5)

	testenv.Must(r.t, gregors[1].abort())
	delete(r.addrs, 1)
	r.produce("old", kgo.DisableIdempotentWrite())
	r.commit("late", 7)
	r.consumeInAGroup()
	gregors[1] = startLone(r.t, gregors[1].settings)
	r.addrs[1] = gregors[1].Addr()
	r.stopGregor(gregors)
}

func (r *relay) raiseOnGregor() {
	gregors := r.startGregor()
	r.produce("new", kgo.DisableIdempotentWrite())
	said := peers.Output(r.t, peers.Command(r.t, testenv.Binary(r.t), "formats", "--zookeeper", r.connect, "--raise"))
	testenv.WantPhrases(r.t, said, "There is no return")
	r.produce("old")
	r.commit("late", 9)
	r.stopGregor(gregors)
}

func (r *relay) startKafka(release peers.Release) (stop func()) {
	var kafkas []*peers.Kafka
	r.addrs = map[int32]string{}
	for id, dir := range r.dirs {
		k := peers.StartKafka(r.t, release, values{
			"broker.id": fmt.Sprint(id), "log.dirs": dir, "zookeeper.connect": r.connect, "controlled.shutdown.enable": "false",
			"offsets.topic.replication.factor": "2", "offsets.topic.num.partitions": "2", "unclean.leader.election.enable": "false",
		})
		kafkas, r.addrs[id] = append(kafkas, k), k.Addr
	}
	r.awaitInSync()
	return func() {
		r.awaitInSync()
		for _, k := range kafkas {
			k.Stop()
		}
	}
}

func (r *relay) startGregor() map[int32]lone {
	gregors := map[int32]lone{}
	for id, dir := range r.dirs {
		b, err := tryStart(r.t, values{"broker.id": fmt.Sprint(id), "log.dirs": dir, "zookeeper.connect": r.connect, "port": "0"})
		testenv.Must(r.t, err)
		gregors[id], r.addrs[id] = b, b.Addr()
	}
	r.awaitInSync()
	return gregors
}

func (r *relay) stopGregor(gregors map[int32]lone) {
	r.awaitInSync()
	r.written = r.readAsScala("old", "new") // Without idempotence, a retry may have added to them.
	for id, b := range gregors {
		testenv.Must(r.t, b.Stop(testenv.Context(r.t)))
		expectNoStraysIn(r.t, r.dirs[id])
	}
}

// awaitInSync waits until every partition is led, by every broker's word, and has both replicas in sync.
func (r *relay) awaitInSync() {
	r.t.Helper()
	testenv.Eventually(r.t, "every replica to be in sync", func() error {
		names, err := r.zk.TopicNames(r.t.Context())
		if err != nil {
			return err
		}
		all, err := r.zk.Topics(r.t.Context(), names)
		for _, topic := range all {
			for _, tp := range topic.Partitions() {
				err = errors.Join(err, r.checkInSync(tp))
			}
		}
		return err
	})
}

func (r *relay) checkInSync(tp kafka.TopicPartition) error {
	state, err := r.zk.PartitionState(r.t.Context(), tp)
	if err != nil || len(state.ISR) < 2 || state.Leader < 0 {
		return errors.Join(err, fmt.Errorf("%s is %+v", tp, state))
	}
	for id, addr := range r.addrs {
		conn := dialRaw(r.t, addr)
		defer conn.Close()
		described := ask[*kmsg.MetadataResponse](conn, metadataRequest(), 0).Topics
		led := slices.ContainsFunc(described, func(t kmsg.MetadataResponseTopic) bool {
			return *t.Topic == tp.Topic && slices.ContainsFunc(t.Partitions, func(p kmsg.MetadataResponseTopicPartition) bool {
				return p.Partition == tp.Partition && p.Leader == state.Leader
			})
		})
		if !led {
			return fmt.Errorf("broker %d does not know who leads %s", id, tp)
		}
		// The high watermark reaches the log's end once the follower has fetched.
		var ends [2]kmsg.ListOffsetsResponseTopicPartition
		for i := range ends {
			request := listOffsetsRequest(tp.Topic, -1)
			request.ReplicaID, request.Topics[0].Partitions[0].Partition = int32(-1-i), tp.Partition
			ends[i] = ask[*kmsg.ListOffsetsResponse](conn, request, 0).Topics[0].Partitions[0]
		}
		if id == state.Leader && (ends[0].ErrorCode != 0 || !slices.Equal(ends[0].OldStyleOffsets, ends[1].OldStyleOffsets)) {
			return fmt.Errorf("%s ends at %+v", tp, ends)
		}
	}
	return nil
}

func (r *relay) runScala(input, action string, topics ...string) string {
	host, port, err := net.SplitHostPort(r.addrs[2])
	testenv.Must(r.t, err)
	cmd := r.clients.Command(r.t, "OldClients", append([]string{action, host, port}, topics...)...)
	cmd.Stdin = strings.NewReader(input)
	return peers.Output(r.t, cmd)
}

func order(tag string, number int) string {
	return fmt.Sprintf(`{"from":%q,"order":%d,"item":"tea","status":"paid"}`, tag, number)
}

func (r *relay) produceAsScala(tag string) {
	var input strings.Builder
	for i := range 80 {
		fmt.Fprintln(&input, []string{"none", "gzip", "snappy", "lz4"}[i%4], order(tag, i))
	}
	r.runScala(input.String(), "produce", "old")
}

// readAsScala also demands that all that was written before is still there.
func (r *relay) readAsScala(topics ...string) []string {
	read := slices.Sorted(strings.SplitSeq(strings.TrimSpace(r.runScala("", "consume", topics...)), "\n"))
	for _, line := range r.written {
		if !slices.Contains(read, line) {
			r.t.Fatalf("%s does not read %s", r.release, line)
		}
	}
	if len(read) < 80 {
		r.t.Fatalf("it reads only %d records", len(read))
	}
	return read
}

func describeRecord(record *kgo.Record) string {
	return fmt.Sprintf("%s %d %d %s", record.Topic, record.Partition, record.Offset, record.Value)
}

func (r *relay) produce(topic string, options ...kgo.Opt) {
	for _, codec := range []kgo.CompressionCodec{kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression()} {
		client := testenv.NewClient(r.t, []string{r.addrs[2]}, append(options, kgo.ProducerBatchCompression(codec), kgo.UnknownTopicRetries(-1))...)
		var records []*kgo.Record
		for i := range 20 {
			records = append(records, &kgo.Record{Topic: topic, Key: fmt.Append(nil, i), Value: []byte(order("franz", len(r.written)+i))})
		}
		testenv.Must(r.t, client.ProduceSync(testenv.Context(r.t), records...).FirstErr())
		client.Close()
		for _, record := range records {
			r.written = append(r.written, describeRecord(record))
		}
	}
	testenv.Must(r.t, topics.AwaitLeaders(testenv.Context(r.t), r.zk, topic))
}

// wantAllByTodaysClient reads with Kafka 3.9's console consumer, which does not print the topic.
func (r *relay) wantAllByTodaysClient() {
	var want []string
	for _, line := range r.written {
		fields := strings.SplitN(line, " ", 4)
		want = append(want, fmt.Sprintf("Partition:%s\tOffset:%s\t%s", fields[1], fields[2], fields[3]))
	}
	printed := peers.Output(r.t, peers.Kafka39.Java(r.t, "org.apache.kafka.tools.consumer.ConsoleConsumer", "--bootstrap-server", r.addrs[2],
		"--include", "old|new", "--from-beginning", "--max-messages", fmt.Sprint(len(want)), "--property", "print.partition=true", "--property", "print.offset=true"))
	testenv.WantEqual(r.t, "the records", slices.Sorted(strings.SplitSeq(strings.TrimSpace(printed), "\n")), slices.Sorted(slices.Values(want)))
}

// consumeInAGroup leaves records of a group's members, and then of an empty group, for the old release to load.
func (r *relay) consumeInAGroup() {
	ctx := testenv.Context(r.t)
	member := testenv.NewClient(r.t, []string{r.addrs[2]}, kgo.ConsumerGroup("members"), kgo.ConsumeTopics("new"), kgo.DisableAutoCommit())
	testenv.Must(r.t, member.PollFetches(ctx).Err())
	testenv.Must(r.t, member.CommitRecords(ctx, &kgo.Record{Topic: "old", Offset: 1, LeaderEpoch: -1}))
	member.Close()
	r.committed["members"] = 2
}

// atCoordinator repeats a request at each broker until one takes it.
func (r *relay) atCoordinator(group string, request func(*raw) error) {
	r.t.Helper()
	testenv.Eventually(r.t, "the coordinator of "+group, func() (err error) {
		for _, addr := range r.addrs {
			conn := dialRaw(r.t, addr)
			defer conn.Close()
			ask[*kmsg.FindCoordinatorResponse](conn, &kmsg.FindCoordinatorRequest{CoordinatorKey: group}, 0)
			if err = request(conn); err == nil {
				break
			}
		}
		return err
	})
}

func (r *relay) commit(group string, offset int64) {
	r.atCoordinator(group, func(conn *raw) error {
		request := &kmsg.OffsetCommitRequest{Group: group, Generation: -1, Topics: []kmsg.OffsetCommitRequestTopic{
			{Topic: "old", Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Offset: offset, Timestamp: -1, Metadata: new("")}}},
		}}
		return kerr.ErrorForCode(ask[*kmsg.OffsetCommitResponse](conn, request, 1).Topics[0].Partitions[0].ErrorCode)
	})
	r.committed[group] = offset
}

func (r *relay) wantCommits() {
	for group, want := range r.committed {
		r.atCoordinator(group, func(conn *raw) error {
			request := &kmsg.OffsetFetchRequest{Group: group, Topics: []kmsg.OffsetFetchRequestTopic{{Topic: "old", Partitions: []int32{0}}}}
			if got := ask[*kmsg.OffsetFetchResponse](conn, request, 1).Topics; len(got) == 0 || got[0].Partitions[0].Offset != want {
				return fmt.Errorf("it has %+v; want offset %d", got, want)
			}
			return nil
		})
	}
}
