package broker_test

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/test/testenv"
)

// produceAsNewProducer sends the first record of an idempotent producer.
func (s *site) produceAsNewProducer(tp kafka.TopicPartition, content string) {
	s.t.Helper()
	var id int64
	s.atLeader(tp, func(r *raw) error {
		answer := ask[*kmsg.InitProducerIDResponse](r, kmsg.NewPtrInitProducerIDRequest(), 1)
		id = answer.ProducerID
		return kerr.ErrorForCode(answer.ErrorCode)
	})
	s.produceBatch(tp, batchOf(func(b *kmsg.RecordBatch) { b.ProducerID, b.ProducerEpoch, b.FirstSequence = id, 0, 0 }, content))
}

func TestProducerIDsAreNotReusedAfterARestore(t *testing.T) {
	s, tp := startSite(t, 1), part("t", 0)
	s.create("t", []int32{1})
	backup := s.backUp()
	contents := []string{"a", "b", "c", "d", "e", "f"}
	for i, content := range contents {
		if i == 3 {
			s.kill(1)
			s.restore(backup)
			s.start(1)
		}
		s.produceAsNewProducer(tp, content)
	}
	s.awaitContents(tp, contents...)
}

// staleISR leaves all brokers stopped, and ZooKeeper believing that broker 1 is in sync, though it lacks "b".
func staleISR(s *site, tp kafka.TopicPartition) {
	s.create("t", []int32{1, 2, 3})
	s.produce(tp, "a")
	s.kill(3, 2, 1)
	s.start(1, 2, 3)
	s.awaitISR(tp, 1, 2, 3)
	s.stopKeeper() // So that the ISR stays whole, and broker 1 sees nothing after the backup.
	s.kill(1, 2, 3)
	s.startKeeper()
	backup := s.backUp()
	s.start(2, 3)
	s.awaitISR(tp, 2, 3)
	s.produce(tp, "b")
	s.kill(2, 3)
	s.restore(backup)
}

func TestTheISROfABackupIsNotTrusted(t *testing.T) {
	s, tp := startSite(t, 1, 2, 3), part("t", 0)
	staleISR(s, tp)
	s.start(1)
	s.awaitISR(tp, 1)
	s.start(2, 3)
	s.awaitContents(tp, "a", "b")
	s.awaitISR(tp, 1, 2, 3)
	s.awaitLog("ZooKeeper has gone back in time")
}

func TestZooKeeperIsRestoredUnderRunningBrokers(t *testing.T) {
	s, tp, ctx := startSite(t, 1, 2, 3), part("t", 0), testenv.Context(t)
	s.create("t", []int32{1, 2, 3})
	backup := s.backUp()
	var contents []string
	for _, id := range []int32{1, 2, 3, 1} {
		s.start(id)
		s.awaitISR(tp, 1, 2, 3)
		contents = append(contents, fmt.Sprint(len(contents)))
		s.produce(tp, contents[len(contents)-1])
	}
	before := s.awaitISR(tp, 1, 2, 3)
	controllerEpoch, err := s.zk.ControllerEpoch(ctx)
	testenv.Must(t, err)

	s.restore(backup)
	for _, b := range s.brokers {
		b.awaitLog(t, "ZooKeeper has gone back in time")
	}
	after := s.awaitISR(tp, 1, 2, 3)
	if after.LeaderEpoch <= before.LeaderEpoch || after.ControllerEpoch <= controllerEpoch {
		t.Errorf("the state went from %+v, under controller epoch %d, to %+v", before, controllerEpoch, after)
	}
	s.produce(tp, "last")
	s.awaitContents(tp, append(contents, "last")...)
	s.create("new", []int32{3, 2, 1})
	s.produce(part("new", 0), "works")
}

func TestAnEmptyDirectoryAfterARestoreIsWaitedFor(t *testing.T) {
	s, tp := startSite(t, 1, 2), part("t", 0)
	s.create("t", []int32{1, 2})
	s.produce(tp, "a")
	backup := s.backUp()
	s.start(1)
	s.kill(1)
	s.produce(tp, "b")
	s.kill(2)
	s.restore(backup)

	s.start(1)
	s.startBlank(2)
	s.awaitLog("gregor accept-loss")
	s.expectOffline(tp)
	s.start(2)
	s.awaitContents(tp, "a", "b")
}

func TestWhatAStaleBrokerTookAloneDoesNotDisplaceAcknowledgedRecords(t *testing.T) {
	s, tp := startSite(t, 1, 2, 3), part("t", 0)
	staleISR(s, tp)
	s.start(1)
	s.atLeader(tp, func(r *raw) error {
		return kerr.ErrorForCode(r.tryProduce(produceRequest("t", 0, 1, recordsFor(9, "hasty")), 9).ErrorCode)
	})
	s.start(2, 3)
	s.awaitContents(tp, "a", "b")
	s.awaitISR(tp, 1, 2, 3)
	testenv.WantEqual(t, "broker 1's log", s.bytesOf(1, "t-0"), s.bytesOf(2, "t-0"))
	testenv.WantPhrases(t, s.setAside(1), "hasty")
}

func TestTheLogsOfTopicsThatTheBackupLacksAreKept(t *testing.T) {
	s := startSite(t, 1)
	s.create("deleted", []int32{1})
	s.create("recreated", []int32{1})
	backup := s.backUp()
	s.delete("deleted")
	s.delete("recreated")
	for _, name := range []string{"recreated", "created"} {
		s.create(name, []int32{1})
		s.produce(part(name, 0), "of "+name)
	}
	s.kill(1)
	s.restore(backup)
	s.start(1)
	s.awaitLog("deleted-0 is offline")
	s.awaitLog("recreated-0 is offline")
	testenv.WantPhrases(t, s.setAside(1), "of recreated", "of created")
}
