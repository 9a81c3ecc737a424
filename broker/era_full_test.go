//go:build interop && full

package broker_test

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"hash/crc32"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/record"
	"github.com/gregor/gregor/internal/kafka/znode"
	"github.com/gregor/gregor/test/peers"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/test/testenv/zktest"
	"github.com/gregor/gregor/zkmeta"
)

var differentialSeed = flag.Uint64("seed", 1, "the seed of the requests that era 0.8 and Kafka 0.8 are compared on")

// side is Kafka 0.8 or Gregor in its era, as a seeded run of requests meets it.
type side struct {
	t      *testing.T
	zk     *zkmeta.Conn
	conns  []*raw // by broker id, less one
	dirs   []string
	random *rand.Rand
	// replicas has, for each topic, those of its partitions.
	replicas map[string][][]int32
	ends     map[kafka.TopicPartition]int64
	heard    []string
}

// The topic "packed" gets compressed sets, whose bytes depend on the compressor. "table" is compacted.
var differentialTopics = map[string]values{
	"plain": {"segment.bytes": "1000", "index.interval.bytes": "100"}, "packed": nil, "table": {"cleanup.policy": "compact", "max.message.bytes": "120"},
	kafka.OffsetsTopic: {"cleanup.policy": "compact"},
}

func TestFullEra08AndKafka08CannotBeToldApart(t *testing.T) {
	zooKeeper := peers.StartZooKeeper(t)
	for _, brokers := range []int32{1, 3} {
		t.Run(fmt.Sprint(brokers), func(t *testing.T) {
			play := func(name string, start func(values) (addr string)) []string {
				s := startSide(t, fmt.Sprintf("%s/%s-%d", zooKeeper.Addr, name, brokers), brokers, start)
				for range 1500 {
					[]func(){s.produce, s.produce, s.produce, s.fetch, s.fetch, s.listOffsets, s.describe, s.commit, s.fetchOffset}[s.random.IntN(9)]()
				}
				s.readFiles()
				s.readZnodes("/")
				return s.heard
			}
			want := play("kafka", func(settings values) string { return peers.StartKafka(t, peers.Kafka08, settings).Addr })
			got := play("gregor", func(settings values) string { return startLone(t, with(settings, values{"gregor.era": "0.8"})).Addr() })
			if !slices.Equal(want, got) {
				t.Errorf("with -seed %d, only Kafka has:\n%s\nand only Gregor:\n%s", *differentialSeed, onlyIn(want, got), onlyIn(got, want))
			}
			t.Logf("%d answers, files and znodes were compared", len(want))
		})
	}
}

func onlyIn(lines, others []string) string {
	lines = slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return slices.Contains(others, line) })
	return strings.Join(lines[:min(len(lines), 25)], "\n")
}

func startSide(t *testing.T, connect string, brokers int32, start func(values) (addr string)) *side {
	s := &side{t: t, random: rand.New(rand.NewPCG(*differentialSeed, 0)), replicas: map[string][][]int32{}, ends: map[kafka.TopicPartition]int64{}}
	s.zk = zktest.Dial(t, zkmeta.Config{Connect: connect, CreateChroot: true})
	for id := range brokers {
		s.dirs = append(s.dirs, t.TempDir())
		s.conns = append(s.conns, dialRaw(t, start(values{
			"broker.id": fmt.Sprint(id + 1), "log.dirs": s.dirs[id], "zookeeper.connect": connect, "auto.create.topics.enable": "false",
			// On a busy machine, no session may expire and no follower fall behind.
			"zookeeper.session.timeout.ms": "40000", "replica.lag.time.max.ms": "60000", "offsets.topic.num.partitions": "2",
		})))
		s.await("the first broker to be the controller", func() error {
			_, err := s.zk.Stat(t.Context(), znode.ControllerEpochPath)
			return err
		})
	}
	s.await("the controller to know every broker", s.controllerKnowsAll)
	for name, config := range differentialTopics {
		s.replicas[name] = map[int32][][]int32{1: {{1}, {1}}, 3: {{1, 2, 3}, {3, 2}}}[brokers]
		testenv.Must(t, s.zk.CreateTopic(t.Context(), zkmeta.Topic{Name: name, Replicas: s.replicas[name]}, config))
	}
	s.awaitReady()
	return s
}

func (s *side) await(what string, check func() error) { testenv.Eventually(s.t, what, check) }

// controllerKnowsAll asks by way of a topic, without which Kafka 0.8 lists no brokers.
func (s *side) controllerKnowsAll() error {
	err := s.zk.CreateTopic(s.t.Context(), zkmeta.Topic{Name: "first", Replicas: [][]int32{{1}}}, nil)
	if listed := ask[*kmsg.MetadataResponse](s.conns[len(s.conns)-1], metadataRequest(), 0).Brokers; len(listed) < len(s.conns) {
		return errors.Join(err, fmt.Errorf("it lists %v", listed))
	}
	return nil
}

// awaitReady waits until each broker knows the topics and has its roles, and the coordinators have loaded.
func (s *side) awaitReady() {
	for i, conn := range s.conns {
		for name, partitions := range s.replicas {
			conn.create(name)
			for partition, replicas := range partitions {
				request := fetchRequest(name, 2, 0, 1)
				request.ReplicaID = -2
				s.await("a replica of "+name, func() error {
					if !slices.Contains(replicas, int32(i+1)) {
						return nil
					}
					answers := ask[*kmsg.FetchResponse](conn, request, 0).Topics[0].Partitions
					at := slices.IndexFunc(answers, func(p kmsg.FetchResponseTopicPartition) bool { return p.Partition == int32(partition) })
					return kerr.ErrorForCode(answers[at].ErrorCode)
				})
			}
		}
	}
	for _, group := range differentialGroups {
		coordinator := s.replicas[kafka.OffsetsTopic][kafka.PartitionByHashCode(group, 2)][0]
		s.await("the coordinator", func() error {
			return kerr.ErrorForCode(s.askOffset(s.conns[coordinator-1], group, part("plain", 0), 1).ErrorCode)
		})
	}
}

var differentialGroups = []string{"a", "b", "billing"}

func oneOf[T any](s *side, choices ...T) T { return choices[s.random.IntN(len(choices))] }

func (s *side) note(format string, args ...any) {
	s.heard = append(s.heard, fmt.Sprintf(format, args...))
}

// pick mostly gives a partition with its leader, and sometimes one that does not exist, or another broker.
func (s *side) pick() (kafka.TopicPartition, int32) {
	tp := part(oneOf(s, "plain", "plain", "plain", "packed", "packed", "table", "nosuch"), oneOf[int32](s, 0, 0, 0, 1, 1, 1, 7))
	broker := 1 + s.random.Int32N(int32(len(s.conns)))
	if replicas := s.replicas[tp.Topic]; int(tp.Partition) < len(replicas) && s.random.IntN(5) > 0 {
		broker = replicas[tp.Partition][0]
	}
	return tp, broker
}

func (s *side) messages() (set []byte, count int64) {
	for count = 0; count == 0 || s.random.IntN(3) > 0; count++ {
		field := func(longest int) []byte {
			return oneOf(s, nil, []byte{}, []byte("k"), []byte(strings.Repeat(fmt.Sprint(count), 1+s.random.IntN(longest))))
		}
		set = append(set, message0(kmsg.MessageV0{Offset: oneOf(s, 0, count, 99), Key: field(5), Value: field(110)})...)
	}
	return set, count
}

func message0(m kmsg.MessageV0) []byte {
	message := m.AppendTo(nil)
	binary.BigEndian.PutUint32(message[8:], uint32(len(message)-12))
	binary.BigEndian.PutUint32(message[12:], crc32.ChecksumIEEE(message[16:]))
	return message
}

func (s *side) compressed(count int64) []byte {
	var builder record.Builder
	for i := range count {
		builder.Add(0, nil, []byte(order("packed", int(i))), nil)
	}
	batch, err := builder.Finish(oneOf(s, record.Gzip, record.Snappy, record.LZ4))
	testenv.Must(s.t, err)
	set, err := record.AppendLegacy(nil, record.Batches(batch), record.Conversion{MaxBytes: 1 << 20, MaxDecompressed: 1 << 20})
	testenv.Must(s.t, err)
	return set
}

func (s *side) produce() {
	tp, broker := s.pick()
	set, count := s.messages()
	if tp.Topic == "packed" {
		set = s.compressed(count)
	}
	if s.random.IntN(20) == 0 {
		set[len(set)-1] ^= 1
	}
	request := produceRequest(tp.Topic, tp.Partition, oneOf[int16](s, 1, -1, int16(min(2, len(s.conns)))), set)
	answer := s.conns[broker-1].tryProduce(request, 0)
	s.note("produce %d bytes to %s at %d, acks=%d: error %d, offset %d", len(set), tp, broker, request.Acks, answer.ErrorCode, answer.BaseOffset)
	if answer.ErrorCode != 0 {
		return
	}
	s.ends[tp] = answer.BaseOffset + count
	s.await("the high watermark", func() error {
		if watermark := s.askRecords(broker, tp, 0, 0).HighWatermark; watermark < s.ends[tp] {
			return fmt.Errorf("it is %d of %d", watermark, s.ends[tp])
		}
		return nil
	})
}

func (s *side) askRecords(broker int32, tp kafka.TopicPartition, offset int64, maxBytes int32) kmsg.FetchResponseTopicPartition {
	request := fetchRequest(tp.Topic, 1, offset, maxBytes)
	request.Topics[0].Partitions[0].Partition = tp.Partition
	return s.conns[broker-1].fetch(request, 0)
}

func (s *side) fetch() {
	tp, broker := s.pick()
	offset, maxBytes := s.random.Int64N(s.ends[tp]+3)-1, oneOf[int32](s, 0, 11, 40, 300, 1<<20)
	if tp.Topic == "packed" {
		maxBytes = 1 << 20
	}
	answer := s.askRecords(broker, tp, offset, maxBytes)
	content := answer.RecordBatches
	if tp.Topic == "packed" {
		content = unwrapped(s.t, content)
	}
	s.note("fetch %d bytes of %s from %d at %d: error %d, high watermark %d, %d bytes with CRC %x",
		maxBytes, tp, offset, broker, answer.ErrorCode, answer.HighWatermark, len(content), crc32.ChecksumIEEE(content))
}

// unwrapped gives each compressed message's offset and codec, and then the bytes inside it.
func unwrapped(t *testing.T, set []byte) (content []byte) {
	for wrapper, err := range record.Batches(set) {
		testenv.Must(t, err)
		inner, err := wrapper.Unwrap(1 << 20)
		testenv.Must(t, err)
		content = append(fmt.Append(content, wrapper.LastOffset(), wrapper.Codec()), inner...)
	}
	return content
}

func (s *side) listOffsets() {
	tp, broker := s.pick()
	const farAhead = 1 << 50
	request := listOffsetsRequest(tp.Topic, oneOf[int64](s, -1, -2, 1000, farAhead))
	asked := &request.Topics[0].Partitions[0]
	asked.Partition, asked.MaxNumOffsets = tp.Partition, oneOf[int32](s, 0, 1, 3, 1000)
	answer := ask[*kmsg.ListOffsetsResponse](s.conns[broker-1], request, 0).Topics[0].Partitions[0]
	s.note("%d offsets of %s before %d at %d: error %d, %v", asked.MaxNumOffsets, tp, asked.Timestamp, broker, answer.ErrorCode, answer.OldStyleOffsets)
}

func (s *side) describe() {
	tp, broker := s.pick()
	answer := ask[*kmsg.MetadataResponse](s.conns[broker-1], metadataRequest(tp.Topic), 0)
	var partitions []string
	for _, p := range answer.Topics[0].Partitions {
		partitions = append(partitions, fmt.Sprint(p.Partition, p.ErrorCode, p.Leader, p.Replicas, slices.Sorted(slices.Values(p.ISR))))
	}
	slices.Sort(partitions)
	group := oneOf(s, differentialGroups...)
	found := ask[*kmsg.FindCoordinatorResponse](s.conns[broker-1], &kmsg.FindCoordinatorRequest{CoordinatorKey: group}, 0)
	s.note("metadata of %s at %d: error %d, %d brokers, %q; coordinator of %s: error %d, %d",
		tp.Topic, broker, answer.Topics[0].ErrorCode, len(answer.Brokers), partitions, group, found.ErrorCode, found.NodeID)
}

func (s *side) commit() {
	tp, broker := s.pick()
	version, group := oneOf[int16](s, 0, 1), oneOf(s, differentialGroups...)
	asked := kmsg.OffsetCommitRequestTopicPartition{
		Partition: tp.Partition, Offset: s.random.Int64N(1000), Timestamp: stamp, Metadata: new(oneOf(s, "", "", "note", strings.Repeat("x", 4097))),
	}
	if len(*asked.Metadata) > 4096 { // Kafka 0.8 refuses such a commit, and then serves it all the same.
		group = "never-read"
	}
	request := &kmsg.OffsetCommitRequest{Group: group, Generation: -1, Topics: []kmsg.OffsetCommitRequestTopic{
		{Topic: tp.Topic, Partitions: []kmsg.OffsetCommitRequestTopicPartition{asked}},
	}}
	answer := ask[*kmsg.OffsetCommitResponse](s.conns[broker-1], request, version).Topics[0].Partitions[0]
	s.note("commit v%d of %s for %s with %d bytes at %d: error %d", version, tp, group, len(*asked.Metadata), broker, answer.ErrorCode)
}

func (s *side) askOffset(conn *raw, group string, tp kafka.TopicPartition, version int16) kmsg.OffsetFetchResponseTopicPartition {
	request := &kmsg.OffsetFetchRequest{Group: group, Topics: []kmsg.OffsetFetchRequestTopic{{Topic: tp.Topic, Partitions: []int32{tp.Partition}}}}
	return ask[*kmsg.OffsetFetchResponse](conn, request, version).Topics[0].Partitions[0]
}

func (s *side) fetchOffset() {
	tp, broker := s.pick()
	version, group := oneOf[int16](s, 0, 1), oneOf(s, differentialGroups...)
	answer := s.askOffset(s.conns[broker-1], group, tp, version)
	s.note("offset v%d of %s for %s at %d: error %d, %d, %q", version, tp, group, broker, answer.ErrorCode, answer.Offset, *answer.Metadata)
}

// readFiles notes each replica's files, and the bytes of its segments. How full an index is depends on how the records came.
func (s *side) readFiles() {
	for i, dir := range s.dirs {
		paths, err := filepath.Glob(filepath.Join(dir, "*-[0-9]", "*"))
		testenv.Must(s.t, err)
		for _, path := range paths {
			content, err := os.ReadFile(path)
			testenv.Must(s.t, err)
			switch {
			case filepath.Ext(path) != ".log":
				content = fmt.Append(nil, "preallocated: ", len(content) == 10<<20)
			case strings.Contains(path, "packed-"):
				content = unwrapped(s.t, content)
			}
			s.note("broker %d has %s: %d bytes with CRC %x", i+1, strings.TrimPrefix(path, dir), len(content), crc32.ChecksumIEEE(content))
		}
	}
}

var timesAndPorts = regexp.MustCompile(`"(timestamp|port)":"?\d+"?`)

// readZnodes leaves out /admin/gregor_*, and the order of an object's fields.
func (s *side) readZnodes(path string) {
	ctx := testenv.Context(s.t)
	data, stat, err := s.zk.Get(ctx, path)
	children, childrenErr := s.zk.Children(ctx, path)
	testenv.Must(s.t, errors.Join(err, childrenErr))
	var fields map[string]json.RawMessage
	content := string(data)
	if json.Unmarshal(timesAndPorts.ReplaceAll(data, []byte(`"$1":0`)), &fields) == nil {
		content = ""
		for _, name := range slices.Sorted(maps.Keys(fields)) {
			content += name + "=" + string(fields[name]) + " "
		}
	}
	s.note("znode %s, ephemeral %v, null %v: %s", path, stat.EphemeralOwner != 0, data == nil, content)
	for _, child := range children {
		if !strings.HasPrefix(child, "gregor_") {
			s.readZnodes(znode.Child(path, child))
		}
	}
}
