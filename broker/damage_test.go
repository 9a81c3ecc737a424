package broker_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/test/testenv"
)

// Where the fields of the second of fill's batches lie in its segment.
var batchFields = map[string]int{
	"base offset": 6, "last byte of the base offset": 7, "length": 11, "leader epoch": 15, "magic": 16, "CRC": 18, "attributes": 22,
	"last offset delta": 26, "base time": 33, "max time": 41, "producer id": 50, "producer epoch": 52, "sequence": 56, "count": 60, "value": 70,
}

// fill writes batches of one size, three to a segment.
func (s *site) fill(tp kafka.TopicPartition, replicas ...int32) (contents []string, batchSize int) {
	batchSize = len(recordsFor(9, "record-0"))
	s.createWith(tp.Topic, values{"segment.bytes": fmt.Sprint(3 * batchSize), "retention.ms": "-1", "index.interval.bytes": "1"}, replicas)
	for i := range 8 {
		contents = append(contents, fmt.Sprint("record-", i))
		s.produce(tp, contents[i])
	}
	return contents, batchSize
}

func (s *site) flip(id int32, file string, at int) {
	s.t.Helper()
	f, err := os.OpenFile(filepath.Join(s.dirs[id], file), os.O_RDWR, 0)
	testenv.Must(s.t, err)
	one := make([]byte, 1)
	_, err = f.ReadAt(one, int64(at))
	testenv.Must(s.t, err)
	_, err = f.WriteAt([]byte{one[0] ^ 1}, int64(at))
	testenv.Must(s.t, errors.Join(err, f.Close()))
}

func (s *site) client(options ...kgo.Opt) *kgo.Client {
	var addrs []string
	for _, b := range s.brokers {
		addrs = append(addrs, b.Addr())
	}
	return testenv.NewClient(s.t, addrs, append(options, kgo.MetadataMinAge(20*time.Millisecond))...)
}

// wantConsumed reads with a client that we did not write, which must meet no error and no wrong offset.
func (s *site) wantConsumed(topic string, contents []string) {
	s.t.Helper()
	client := s.client(kgo.ConsumeTopics(topic), kgo.FetchMaxWait(50*time.Millisecond))
	defer client.Close()
	for next := 0; next < len(contents); {
		fetches := client.PollFetches(testenv.Context(s.t))
		testenv.Must(s.t, fetches.Err())
		for _, r := range fetches.Records() {
			if r.Offset != int64(next) || string(r.Value) != contents[next] {
				s.t.Fatalf("got %q at offset %d, where %d should be", r.Value, r.Offset, next)
			}
			next++
		}
	}
}

func (s *site) awaitBytes(id int32, tp kafka.TopicPartition, want string) {
	s.t.Helper()
	testenv.Eventually(s.t, fmt.Sprintf("broker %d's log of %s", id, tp), func() error {
		if s.bytesOf(id, tp.String()) != want {
			return errors.New("it differs")
		}
		return nil
	})
}

const firstSegment = "/00000000000000000000"

func TestAReaderThatMeetsDamageInTheLeaderHasItMended(t *testing.T) {
	s := startSite(t, 1, 2, 3)
	for field, at := range batchFields {
		tp := part(strings.ReplaceAll(field, " ", "-"), 0)
		contents, size := s.fill(tp, 1, 2, 3)
		good := s.bytesOf(1, tp.String())
		s.flip(1, tp.String()+firstSegment+".log", size+at)
		s.wantConsumed(tp.Topic, contents)
		s.awaitBytes(1, tp, good)
	}
	s.expectNoStrays()
}

func TestTheBackgroundCheckMendsLeaderAndFollower(t *testing.T) {
	s := startSite(t)
	s.checkInterval = "20"
	s.start(1, 2)
	for _, id := range []int32{1, 2} {
		for field, at := range batchFields {
			tp := part(fmt.Sprint(strings.ReplaceAll(field, " ", "-"), id), 0)
			_, size := s.fill(tp, 1, 2)
			good := s.bytesOf(1, tp.String())
			s.flip(id, tp.String()+firstSegment+".log", size+at)
			s.awaitBytes(id, tp, good)
			s.delete(tp.Topic)
		}
	}
}

func TestAWipedFollowerCopiesNoDamage(t *testing.T) {
	s, tp := startSite(t, 1, 2, 3), part("t", 0)
	s.createWith("t", values{"retention.ms": "-1"}, []int32{1, 2, 3})
	large := strings.Repeat("v", 20_000) // The header alone does not show what is wrong with it.
	s.produce(tp, large)
	s.produce(tp, "after")
	good := s.bytesOf(1, "t-0")
	s.flip(1, "t-0"+firstSegment+".log", 10_000)
	s.dirs[3] = t.TempDir()
	s.start(3)
	s.awaitBytes(3, tp, good)
	s.awaitBytes(1, tp, good)
}

func TestAFlippedBitInAnyFileOfAStoppedBrokerCostsNothing(t *testing.T) {
	s, tp := startSite(t, 1, 2), part("t", 0)
	contents, _ := s.fill(tp, 1, 2)
	good := s.bytesOf(1, "t-0")
	for _, file := range []string{
		"t-0" + firstSegment + ".log", "t-0/00000000000000000006.log", "t-0" + firstSegment + ".index", "t-0" + firstSegment + ".timeindex",
		"t-0/00000000000000000008.snapshot", "t-0/leader-epoch-checkpoint", "t-0/partition.metadata",
		"replication-offset-checkpoint", "recovery-point-offset-checkpoint", "gregor-witness",
	} {
		for range 2 { // The leader, and then the follower.
			id := s.awaitISR(tp, 1, 2).Leader
			testenv.Must(t, s.brokers[id].Stop(testenv.Context(t)))
			if info, err := os.Stat(filepath.Join(s.dirs[id], file)); err == nil {
				s.flip(id, file, int(info.Size())-2)
			} else if !strings.HasSuffix(file, "06.log") { // A log that was copied anew may have other segments.
				t.Fatal(err)
			}
			s.checkInterval = "20"
			s.start(id)
			s.awaitISR(tp, 1, 2)
			s.awaitBytes(id, tp, good)
			s.wantConsumed("t", contents)
		}
	}
}

func TestWithNoGoodCopyOnlyTheDamagedOffsetsFail(t *testing.T) {
	s, tp := startSite(t, 1), part("t", 0)
	_, size := s.fill(tp, 1)
	s.flip(1, "t-0"+firstSegment+".log", size+batchFields["base offset"])
	r := dialRaw(t, s.brokers[1].Addr())
	from := func(offset int64) kmsg.FetchResponseTopicPartition {
		return r.fetch(fetchRequest("t", 1, offset, 1<<20), 12)
	}
	testenv.WantEqual(t, "before the damage", contentsOf(t, from(0).RecordBatches), []string{"record-0"})
	expectCode(t, "in the damage", from(1).ErrorCode, kerr.CorruptMessage)
	testenv.WantEqual(t, "after it", contentsOf(t, from(2).RecordBatches), []string{"record-2"})
	s.awaitLog("gregor accept-loss")

	s.create("later", []int32{1}) // The controller hears of the damage before this topic is led.
	s.produce(part("later", 0), "x")
	if err := s.electUnclean(1, tp); !errors.Is(err, kerr.ElectionNotNeeded) {
		t.Fatalf("an unclean election of a partition with a leader: %v", err)
	}
	testenv.Eventually(t, "the request", func() error { return s.acceptLoss(1, tp) })
	testenv.Eventually(t, "a read past the damage", func() error { return kerr.ErrorForCode(from(1).ErrorCode) })
	testenv.WantEqual(t, "from the damage", contentsOf(t, from(1).RecordBatches), []string{"record-2"})
	testenv.WantPhrases(t, s.setAside(1), "record-1")
}

func (s *site) commit(group string, tp kafka.TopicPartition, offset int64) {
	s.t.Helper()
	var offsets kadm.Offsets
	offsets.AddOffset(tp.Topic, tp.Partition, offset, -1)
	client := s.client()
	defer client.Close()
	testenv.Eventually(s.t, "a commit", func() error { return kadm.NewClient(client).CommitAllOffsets(s.t.Context(), group, offsets) })
}

// committed gives -1 for none.
func (s *site) committed(group string, tp kafka.TopicPartition) int64 {
	s.t.Helper()
	offset := int64(-1)
	testenv.Eventually(s.t, "the offsets", func() error {
		client := s.client(kgo.RequestRetries(0))
		defer client.Close()
		offsets, err := kadm.NewClient(client).FetchOffsets(s.t.Context(), group)
		if found, exists := offsets.Lookup(tp.Topic, tp.Partition); exists {
			offset = found.At
		}
		return err
	})
	return offset
}

func TestADamagedReplicaOfTheOffsetsTopicStillYieldsTheOffsets(t *testing.T) {
	s, tp, offsets := startSite(t, 1, 2, 3), part("t", 0), part(kafka.OffsetsTopic, 0)
	s.create("t", []int32{1})
	s.createWith(kafka.OffsetsTopic, values{"cleanup.policy": "compact"}, []int32{1, 2, 3})
	s.commit("g", tp, 50)
	s.commit("other", tp, 1)
	s.flip(2, offsets.String()+firstSegment+".log", 80)
	s.kill(1)
	testenv.WantEqual(t, "the offset", s.committed("g", tp), 50)
	s.awaitBytes(2, offsets, s.bytesOf(3, offsets.String()))
}

func TestNoOffsetOutlivesItsTopic(t *testing.T) {
	s, tp := startSite(t, 1, 2), part("t", 0)
	s.create("t", []int32{1})
	s.create("kept", []int32{1})
	s.createWith(kafka.OffsetsTopic, values{"cleanup.policy": "compact"}, []int32{2})
	s.commit("g", tp, 50)
	s.commit("g", part("kept", 0), 7)
	s.kill(2)
	s.delete("t")
	s.create("t", []int32{1})
	s.start(2)
	testenv.WantEqual(t, "the offset in the earlier topic", s.committed("g", tp), -1)
	testenv.WantEqual(t, "the offset in another", s.committed("g", part("kept", 0)), 7)
}

func TestAKeyStaysDeletedOnAFollowerThatWasLongAway(t *testing.T) {
	checkAKeyStaysDeleted(t, func(s *site) { s.kill(2) })
}

func TestAKeyStaysDeletedOnADiskThatWasLongAway(t *testing.T) {
	checkAKeyStaysDeleted(t, func(s *site) { s.startBlank(2) })
}

func checkAKeyStaysDeleted(t *testing.T, takeAway func(*site)) {
	s, tp, ctx := startSite(t, 1, 2), part("t", 0), testenv.Context(t)
	s.createWith("t", values{"cleanup.policy": "compact", "segment.bytes": "100", "delete.retention.ms": "0", "min.cleanable.dirty.ratio": "0"}, []int32{1, 2})
	client := s.client()
	send := func(key string, value []byte) {
		testenv.Must(t, client.ProduceSync(ctx, &kgo.Record{Topic: "t", Key: []byte(key), Value: value}).FirstErr())
	}
	// Each round leaves a segment for the cleaner, and is over once that has taken the value before.
	compactOnce := func(id int32) {
		mark := kafka.NewID().String()
		for _, value := range []string{mark, "later", "last"} {
			send("filler", []byte(value))
		}
		testenv.Eventually(t, "compaction", func() error {
			if strings.Contains(s.bytesOf(id, "t-0"), mark) {
				return errors.New("the overwritten value is there")
			}
			return nil
		})
	}
	send("doomed", []byte("its value"))
	takeAway(s)
	send("doomed", nil)
	for range 3 {
		compactOnce(1)
	}
	s.start(2)
	s.awaitISR(tp, 1, 2)
	testenv.Eventually(t, "both replicas to drop the key", func() error {
		compactOnce(2)
		if strings.Contains(s.bytesOf(1, "t-0")+s.bytesOf(2, "t-0"), "doomed") {
			return errors.New("it is there")
		}
		return nil
	})
}
