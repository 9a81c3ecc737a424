package broker_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/kafka/record"
	"github.com/gregor/gregor/test/testenv"
)

func TestASegmentThatLostItsEndOrItsFileIsMended(t *testing.T) {
	s := startSite(t, 1, 2)
	const second = "/00000000000000000003"
	for name, spoil := range map[string]func(dir string, batchSize int64) error{
		"emptied": func(dir string, _ int64) error { return os.Truncate(dir+second+".log", 0) },
		"cut":     func(dir string, size int64) error { return os.Truncate(dir+second+".log", size) },
		"gone":    func(dir string, _ int64) error { return os.Remove(dir + second + ".log") },
		"first-gone": func(dir string, _ int64) error {
			return errors.Join(os.Remove(dir+firstSegment+".log"), os.Remove(dir+firstSegment+".index"), os.Remove(dir+firstSegment+".timeindex"))
		},
	} {
		tp := part(name, 0)
		contents, size := s.fill(tp, 1, 2)
		good := s.bytesOf(1, tp.String())
		testenv.Must(t, s.brokers[1].Stop(testenv.Context(t)))
		testenv.Must(t, spoil(filepath.Join(s.dirs[1], tp.String()), int64(size)))
		s.start(1)
		s.awaitISR(tp, 1, 2)
		s.start(2) // Broker 1 takes over.
		s.wantConsumed(name, contents)
		s.awaitBytes(1, tp, good)
		s.awaitBytes(2, tp, good)
	}
}

func TestOffsetsThatALoneReplicaLostAreNotUsedAgain(t *testing.T) {
	s, tp := startSite(t, 1), part("t", 0)
	_, size := s.fill(tp, 1)
	testenv.Must(t, s.brokers[1].Stop(testenv.Context(t)))
	testenv.Must(t, os.Truncate(filepath.Join(s.dirs[1], "t-0/00000000000000000006.log"), int64(size/2)))
	s.start(1)
	s.produce(tp, "new")
	resumed := dialRaw(t, s.brokers[1].Addr()).fetch(fetchRequest("t", 1, 8, 1<<20), 12)
	testenv.WantEqual(t, "what a group that had read all gets", contentsOf(t, resumed.RecordBatches), []string{"new"})
}

func TestADiskThatTurnsUpAfterRetentionIsSetAsideWhole(t *testing.T) {
	t.Parallel()
	for name, overtaken := range map[string]int{"the new log starts inside the old": 2, "or after it": 20} {
		t.Run(name, func(t *testing.T) {
			s, tp := startSite(t, 1, 2), part("t", 0)
			contents, _ := s.fill(tp, 1, 2)
			s.kill(1, 2)
			s.startBlank(1, 2)
			s.awaitLog("gregor accept-loss")
			testenv.Must(t, s.acceptLoss(1, tp))
			for range overtaken + 1 {
				s.produce(tp, "new")
			}
			var below kadm.Offsets
			below.AddOffset("t", 0, int64(overtaken), -1)
			_, err := kadm.NewClient(s.client()).DeleteRecords(testenv.Context(t), below)
			testenv.Must(t, err)
			s.start(2)
			testenv.Eventually(t, "the records to be set aside", func() error {
				if kept := s.setAside(2); !strings.Contains(kept, contents[0]) || !strings.Contains(kept, contents[7]) {
					return errors.New("some are not")
				}
				return nil
			})
		})
	}
}

func TestRetentionThatARestoreBringsBackSetsRecordsAside(t *testing.T) {
	s, tp := startSite(t, 1), part("t", 0)
	s.createWith("t", values{"retention.ms": "1"}, []int32{1})
	s.awaitContents(tp)
	backup := s.backUp()
	setRetention := func(ms string) {
		_, err := kadm.NewClient(s.client()).AlterTopicConfigs(testenv.Context(t), []kadm.AlterConfig{{Name: "retention.ms", Value: &ms}}, "t")
		testenv.Must(t, err)
	}
	s.produce(tp, "meant to stay")
	witnessed := func() string {
		data, err := os.ReadFile(filepath.Join(s.dirs[1], "gregor-witness"))
		testenv.Must(t, err)
		return string(data)
	}
	for _, ms := range []string{"86400000", "-1"} { // The first change of the file may still be for something before the backup.
		before := witnessed()
		setRetention(ms)
		testenv.Eventually(t, "the broker to hear of it", func() error {
			if witnessed() == before {
				return errors.New("it has not")
			}
			return nil
		})
	}
	s.kill(1)
	s.restore(backup)
	s.start(1)
	s.awaitISR(tp, 1)
	ms := 1
	testenv.Eventually(t, "retention", func() error {
		ms++
		if setRetention(fmt.Sprint(ms)); !strings.Contains(s.setAside(1), "meant to stay") { // A change spares the wait for the next check.
			return errors.New("the record is not set aside")
		}
		return nil
	})
}

func TestATransactionWhoseMarkerWasCutOffDoesNotJoinTheNext(t *testing.T) {
	s := startSite(t, 1)
	s.create("t", []int32{1})
	s.awaitISR(part("t", 0), 1)
	p := dialRaw(t, s.brokers[1].Addr()).newTransactor("tx", "t")
	p.begin(0, 1)
	p.expectAnswer("to abort", p.end(false), 3, nil)
	p.awaitEnd(-1, 2)
	p.expectAnswer("for the next", p.add(0), 3, nil)
	testenv.Must(t, s.brokers[1].Stop(testenv.Context(t)))
	testenv.Must(t, os.Truncate(filepath.Join(s.dirs[1], "t-0"+firstSegment+".log"), int64(len(s.bytesOf(1, "t-0"))-record.MarkerSize)))
	s.start(1)
	s.produce(part("t", 0), "plain")
	p.raw = dialRaw(t, s.brokers[1].Addr())
	p.expectAnswer("into the old one", p.write(1), 3, kerr.InvalidTxnState)
	s.awaitLog("may have lost its marker")
	p.expectAnswer("to abort both", p.end(false), 3, nil)
	p.begin(1, 2)
	p.expectAnswer("to a new one", p.write(2), 3, nil)
}
