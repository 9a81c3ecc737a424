package broker_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gregor/gregor/internal/base/wait"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/test/testenv/zktest"
	"github.com/gregor/gregor/zkmeta"
)

func TestLoweringRetentionActsAtOnce(t *testing.T) {
	s, tp := startSite(t, 1), part("t", 0)
	s.fill(tp, 1)
	testenv.Must(t, s.zk.UpdateConfig(testenv.Context(t), zkmeta.TopicEntity("t"), func(config values) error {
		config["retention.bytes"] = "1"
		return nil
	}))
	testenv.Eventually(t, "old segments to go", func() error {
		if strings.Contains(s.bytesOf(1, "t-0"), "record-0") {
			return errors.New("the first record is there")
		}
		return nil
	})
}

func TestFailoverDoesNotWaitForTopicsToBeDeleted(t *testing.T) {
	const doomed = 3000
	s, tp, ctx := startSite(t, 1, 2), part("t", 0), testenv.Context(t)
	s.create("t", []int32{2, 1})
	requests := make([]zkmeta.Op, doomed)
	testenv.Must(t, wait.Pipeline(ctx, doomed, 64, func(ctx context.Context, i int) error {
		name := fmt.Sprint("doomed-", i)
		requests[i] = zkmeta.CreateOp("/admin/delete_topics/"+name, nil)
		return s.zk.CreateTopic(ctx, zkmeta.Topic{Name: name, ID: kafka.NewID(), Replicas: [][]int32{{1}}}, nil)
	}))
	s.create("last", []int32{1})
	watcher := s.zk.Watch()
	defer watcher.Close()
	_, err := watcher.TopicNames(ctx)
	testenv.Must(t, errors.Join(err, s.zk.Multi(ctx, requests...)))
	<-watcher.Changed() // The first has gone.
	s.kill(2)
	failedOver := s.awaitISR(tp, 1).Zxid
	testenv.Eventually(t, "the deletions", func() error {
		left, err := s.zk.DeleteRequests(ctx)
		if err == nil && len(left) > 0 {
			return fmt.Errorf("%d are left", len(left))
		}
		return err
	})
	stat, err := s.zk.Stat(ctx, "/admin/delete_topics")
	if testenv.Must(t, err); failedOver > stat.Pzxid {
		t.Errorf("the last topic went in transaction %d, and only %d gave t-0 its new leader", stat.Pzxid, failedOver)
	}
}

func TestOldConsumersThatNeverReadHoldUpNoOther(t *testing.T) {
	b := startLone(t, nil)
	r := dialRaw(t, b.Addr()).create("t")
	for range 100 {
		r.produce("t", 9, slices.Repeat([]string{strings.Repeat("v", 1000)}, 50)...)
	}
	for range 300 {
		stuck := dialRaw(t, b.Addr())
		for range 3 {
			stuck.send(fetchRequest("t", 1, 0, 4<<20), 2)
		}
	}
	// A fetch takes milliseconds. One that queued behind them for memory would wait until they were dropped.
	const tooLong = 10 * time.Second
	ctx := testenv.Context(t)
	for offset := 0; offset < 5000; {
		began := time.Now()
		offset += len(contentsOf(t, r.fetch(fetchRequest("t", 1, int64(offset), 1<<20), 2).RecordBatches))
		if took := time.Since(began); took > tooLong {
			t.Fatalf("a fetch took %v", took)
		}
		testenv.Must(t, ctx.Err())
	}
}

func TestABrokerRefusesToJoinLiveKafka(t *testing.T) {
	for release, node := range map[string]string{
		"0.8": `{"jmx_port":-1,"timestamp":"1","host":"kafka1","version":1,"port":9092}`,
		"0.9": `{"jmx_port":-1,"timestamp":"1","endpoints":["PLAINTEXT://kafka1:9092"],"host":"kafka1","version":2,"port":9092}`,
		"3.9": `{"listener_security_protocol_map":{"PLAINTEXT":"PLAINTEXT"},"endpoints":["PLAINTEXT://kafka1:9092"],"host":"kafka1","port":9092,"version":5}`,
	} {
		t.Run(release, func(t *testing.T) {
			connect := zktest.Connect(t)
			zk := zktest.Dial(t, zkmeta.Config{Connect: connect})
			zktest.Put(t, zk, "/brokers/ids/7", node)
			_, err := tryStart(t, loneSettings(t, values{"zookeeper.connect": connect}))
			expectRefusal(t, err, "broker 7 of this cluster is Apache Kafka")
			top, err := zk.Children(testenv.Context(t), "/")
			testenv.Must(t, err)
			testenv.WantEqual(t, "znodes", slices.DeleteFunc(top, func(name string) bool { return name == "zookeeper" }), []string{"brokers"})
		})
	}
}
