package broker_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/cluster/hold"
	"github.com/gregor/gregor/internal/cluster/topics"
	"github.com/gregor/gregor/internal/commitlog/format"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/test/testenv/zktest"
	"github.com/gregor/gregor/zkmeta"
)

// heldSite is a cluster taken over from Kafka 0.8, or from the release that adds some znodes.
func heldSite(t *testing.T, znodes []string, ids ...int32) *site {
	s := startSite(t)
	for _, path := range append(znodes, "/brokers/ids", "/brokers/topics", "/config/changes", "/consumers") {
		zktest.Put(t, s.zk, path, "")
	}
	zktest.Put(t, s.zk, "/controller_epoch", "1")
	s.start(ids...)
	return s
}

func (s *site) createAsOldKafka(topic string, replicas ...int32) {
	ctx := testenv.Context(s.t)
	testenv.Must(s.t, s.zk.CreateTopic(ctx, zkmeta.Topic{Name: topic, Replicas: [][]int32{replicas}}, nil))
	testenv.Must(s.t, topics.AwaitLeaders(ctx, s.zk, topic))
}

func (s *site) produceMessages(tp kafka.TopicPartition, contents ...string) {
	s.t.Helper()
	s.atLeader(tp, func(r *raw) error {
		return kerr.ErrorForCode(r.tryProduce(produceRequest(tp.Topic, 0, -1, recordsFor(0, contents...)), 0).ErrorCode)
	})
}

func (s *site) stopCleanly(ids ...int32) {
	for _, id := range ids {
		testenv.Must(s.t, s.brokers[id].Stop(testenv.Context(s.t)))
		delete(s.brokers, id)
	}
}

// openAsKafka removes what every Kafka removes when it opens a log.
func (s *site) openAsKafka(id int32) {
	files, err := filepath.Glob(filepath.Join(s.dirs[id], "*", "*.deleted"))
	testenv.Must(s.t, err)
	for _, file := range files {
		testenv.Must(s.t, os.Remove(file))
	}
}

// storeMessages makes a stopped broker's t-0 hold these.
func (s *site) storeMessages(id int32, contents ...string) {
	testenv.Must(s.t, os.WriteFile(filepath.Join(s.dirs[id], "t-0", "00000000000000000000.log"), recordsFor(0, contents...), 0o600))
}

func (s *site) wantSameLogs() {
	s.t.Helper()
	if one, two := s.bytesOf(1, "t-0"), s.bytesOf(2, "t-0"); one != two {
		s.t.Errorf("both are in sync, and broker 1 has %q, and broker 2 %q", contentsOf(s.t, []byte(one)), contentsOf(s.t, []byte(two)))
	}
}

func TestASecondTakeoverSparesAMarkedTopic(t *testing.T) {
	s, tp := heldSite(t, nil, 1), part("t", 0)
	s.createAsOldKafka("t", 1)
	s.produceMessages(tp, "a")
	s.stopCleanly(1)
	s.openAsKafka(1)
	zktest.Put(t, s.zk, "/controller_epoch", "7")
	zktest.Put(t, s.zk, "/admin/delete_topics/t", "") // Kafka passes over it by default.
	s.start(1)
	s.produceMessages(tp, "b")
	testenv.WantEqual(t, "the log", contentsOf(t, []byte(s.bytesOf(1, "t-0"))), []string{"a", "b"})
}

func TestABrokerThatMissedTheReturnToKafkaCutsItsTail(t *testing.T) {
	s, tp := heldSite(t, nil, 1, 2), part("t", 0)
	s.createAsOldKafka("t", 1, 2)
	s.produceMessages(tp, "a")
	s.kill(2, 1)
	// Broker 1 died as the leader, with a message that broker 2 never got. Kafka then ran on broker 2 only.
	s.storeMessages(1, "a", "lost")
	s.openAsKafka(2)
	s.storeMessages(2, "a", "kept", "b")
	zktest.Put(t, s.zk, "/brokers/topics/t/partitions/0/state", `{"controller_epoch":1,"leader":2,"version":1,"leader_epoch":9,"isr":[2]}`)
	s.start(2, 1)
	s.awaitISR(tp, 1, 2)
	s.produceMessages(tp, "end")
	s.wantSameLogs()
}

func TestTheOldSizeLimitHoldsWithKafkasOwnProtocolSetting(t *testing.T) {
	_, connect := leftByKafka(t, "/isr_change_notification")
	b := startLone(t, values{"zookeeper.connect": connect, "inter.broker.protocol.version": "0.9.0"})
	large := recordsFor(0, strings.Repeat("x", 1_000_100))
	expectCode(t, "a message that Kafka 0.9 would cut", dialRaw(t, b.Addr()).create("t").tryProduce(produceRequest("t", 0, 1, large), 0).ErrorCode, kerr.MessageTooLarge)
}

func TestAHoldEndsOnceKafkaHasBeenUpgraded(t *testing.T) {
	s := heldSite(t, nil, 1)
	s.createAsOldKafka("t", 1)
	s.produceMessages(part("t", 0), "a")
	s.kill(1)
	// Kafka took the cluster back, and went on to 0.11.
	s.openAsKafka(1)
	testenv.Must(t, os.WriteFile(filepath.Join(s.dirs[1], "t-0", "00000000000000000000.log"), recordsFor(3, "a"), 0o600))
	s.start(1)
	held, err := hold.Read(t.Context(), s.zk.Reader)
	testenv.Must(t, err)
	testenv.WantEqual(t, "the hold", held.Release, kafka.LatestRelease)
}

func TestUnderAHoldATopicKeepsItsNameUntilEveryReplicaIsDeleted(t *testing.T) {
	ctx := testenv.Context(t)
	s := heldSite(t, nil, 1, 2)
	s.createAsOldKafka("t", 2)
	s.produceMessages(part("t", 0), "deleted")
	s.stopCleanly(2)
	testenv.Must(t, s.zk.RequestDelete(ctx, "t"))
	s.createAsOldKafka("later", 1)
	s.delete("later")
	s.stopCleanly(1)
	s.start(1)
	marked, err := s.zk.DeleteRequests(ctx)
	testenv.Must(t, err)
	testenv.WantEqual(t, "the topics that are still marked", marked, []string{"t"})

	s.start(2)
	testenv.Eventually(t, "the topic to go", func() error {
		if names, err := s.zk.TopicNames(ctx); err != nil || len(names) > 0 {
			return fmt.Errorf("there are %v, %w", names, err)
		}
		return nil
	})
	testenv.WantEqual(t, "the log", s.bytesOf(2, "t-0"), "")
}

func TestTheIDThatALaterKafkaGaveAHeldTopicIsKept(t *testing.T) {
	s, tp, id := heldSite(t, nil, 1), part("t", 0), kafka.NewID()
	s.createAsOldKafka("t", 1)
	s.produceMessages(tp, "a")
	s.stopCleanly(1)
	s.openAsKafka(1)
	zktest.Put(t, s.zk, "/brokers/topics/t", fmt.Sprintf(`{"version":3,"topic_id":%q,"partitions":{"0":[1]}}`, id))
	testenv.Must(t, os.WriteFile(filepath.Join(s.dirs[1], "t-0", format.PartitionFile), format.EncodeTopicID(id), 0o600))
	s.start(1)
	s.produceMessages(tp, "b")
	s.awaitContents(tp, "a", "b")
}
