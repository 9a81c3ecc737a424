package broker_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/broker/internal/control"
	"github.com/gregor/gregor/internal/base/errs"
	"github.com/gregor/gregor/internal/cluster/topics"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/test/testenv/zktest"
	"github.com/gregor/gregor/zkmeta"
	"github.com/gregor/gregor/zkmeta/keeper"
)

// site is a cluster whose disks can be swapped, and whose keeper can be backed up and restored.
type site struct {
	t       *testing.T
	config  keeper.Config
	keeper  *keeper.Keeper
	zk      *zkmeta.Conn
	dirs    map[int32]string
	brokers map[int32]lone // the running ones
	// checkInterval is that of the background check, for brokers yet to be started.
	checkInterval string
	producers     int64
}

func startSite(t *testing.T, ids ...int32) *site {
	t.Parallel()
	s := &site{t: t, config: keeper.Config{Listen: testenv.FreeAddr(t), Dir: t.TempDir()}, dirs: map[int32]string{}, brokers: map[int32]lone{}}
	s.checkInterval = "3600000"
	s.startKeeper()
	s.start(ids...)
	return s
}

func (s *site) startKeeper() {
	s.keeper = startKeeper(s.t, s.config)
	s.zk = zktest.Dial(s.t, zkmeta.Config{Connect: s.config.Listen})
}

func (s *site) stopKeeper() {
	s.zk.Close()
	testenv.Must(s.t, s.keeper.Close())
}

func (s *site) backUp() (backup string) {
	s.stopKeeper()
	backup = s.t.TempDir()
	testenv.Must(s.t, os.CopyFS(backup, os.DirFS(s.config.Dir)))
	s.startKeeper()
	return backup
}

func (s *site) restore(backup string) {
	s.stopKeeper()
	s.config.Dir = s.t.TempDir()
	testenv.Must(s.t, os.CopyFS(s.config.Dir, os.DirFS(backup)))
	s.startKeeper()
}

// start starts brokers on their own disks, and stops them first if they run.
func (s *site) start(ids ...int32) {
	s.t.Helper()
	for _, id := range ids {
		if s.dirs[id] == "" {
			s.dirs[id] = s.t.TempDir()
		}
		s.startOn(id, s.dirs[id])
	}
}

func (s *site) startOn(id int32, dir string) {
	s.t.Helper()
	s.kill(id)
	s.brokers[id] = startLone(s.t, values{
		"broker.id": fmt.Sprint(id), "log.dirs": dir, "zookeeper.connect": s.config.Listen,
		"zookeeper.session.timeout.ms": "3000", "auto.create.topics.enable": "false",
		"gregor.log.check.interval.ms": s.checkInterval, "offsets.topic.num.partitions": "1", "log.cleaner.backoff.ms": "20",
	})
}

func (s *site) kill(ids ...int32) {
	for _, id := range ids {
		if b, running := s.brokers[id]; running {
			testenv.Must(s.t, b.abort())
			delete(s.brokers, id)
		}
	}
}

func (s *site) create(topic string, replicas ...[]int32) {
	s.t.Helper()
	s.createWith(topic, nil, replicas...)
}

func (s *site) createWith(topic string, config values, replicas ...[]int32) {
	s.t.Helper()
	ctx := testenv.Context(s.t)
	testenv.Must(s.t, s.zk.CreateTopic(ctx, zkmeta.Topic{Name: topic, ID: kafka.NewID(), Replicas: replicas}, config))
	testenv.Must(s.t, topics.AwaitLeaders(ctx, s.zk, topic))
}

func (s *site) delete(topic string) {
	s.t.Helper()
	ctx := testenv.Context(s.t)
	testenv.Must(s.t, topics.Delete(ctx, s.zk, topic))
	testenv.Must(s.t, topics.AwaitDeleted(ctx, s.zk, topic))
}

func part(topic string, partition int32) kafka.TopicPartition {
	return kafka.TopicPartition{Topic: topic, Partition: partition}
}

// atLeader repeats a request at whichever broker leads, until it succeeds.
func (s *site) atLeader(tp kafka.TopicPartition, request func(*raw) error) {
	s.t.Helper()
	testenv.Eventually(s.t, "the leader of "+tp.String(), func() error {
		state, err := s.zk.PartitionState(s.t.Context(), tp)
		leader, running := s.brokers[state.Leader]
		if err != nil || !running {
			return errors.Join(err, fmt.Errorf("the state is %+v", state))
		}
		r := dialRaw(s.t, leader.Addr())
		defer r.Close()
		return request(r)
	})
}

func (s *site) produceBatch(tp kafka.TopicPartition, batch []byte) {
	s.t.Helper()
	s.atLeader(tp, func(r *raw) error {
		return kerr.ErrorForCode(r.tryProduce(produceRequest(tp.Topic, tp.Partition, -1, batch), 9).ErrorCode)
	})
}

func (s *site) produce(tp kafka.TopicPartition, contents ...string) {
	s.t.Helper()
	// It is idempotent, since a failover can make it send twice.
	s.producers++
	s.produceBatch(tp, batchOf(func(b *kmsg.RecordBatch) { b.ProducerID, b.ProducerEpoch, b.FirstSequence = 1e6+s.producers, 0, 0 }, contents...))
}

func (s *site) awaitContents(tp kafka.TopicPartition, want ...string) {
	s.t.Helper()
	s.atLeader(tp, func(r *raw) error {
		answer := ask[*kmsg.FetchResponse](r, fetchRequest(tp.Topic, tp.Partition+1, 0, 1<<20), 12).Topics[0].Partitions[tp.Partition]
		if got := contentsOf(s.t, answer.RecordBatches); answer.ErrorCode != 0 || !slices.Equal(got, want) {
			return fmt.Errorf("it serves %q with error %d; want %q", got, answer.ErrorCode, want)
		}
		return nil
	})
}

// awaitISR waits until the partition has a leader, and exactly these in sync.
func (s *site) awaitISR(tp kafka.TopicPartition, want ...int32) (state zkmeta.PartitionState) {
	s.t.Helper()
	testenv.Eventually(s.t, "the ISR of "+tp.String(), func() (err error) {
		state, err = s.zk.PartitionState(s.t.Context(), tp)
		if err == nil && (state.Leader == zkmeta.NoLeader || !slices.Equal(slices.Sorted(slices.Values(state.ISR)), want)) {
			err = fmt.Errorf("the state is %+v", state)
		}
		return err
	})
	return state
}

// awaitLog waits until some running broker has logged the text.
func (s *site) awaitLog(text string) {
	s.t.Helper()
	testenv.Eventually(s.t, "a line in a broker's log", func() error {
		for _, b := range s.brokers {
			if contains(b.log.String(), text) == nil {
				return nil
			}
		}
		return fmt.Errorf("none has %q", text)
	})
}

func (s *site) expectOffline(tp kafka.TopicPartition) {
	s.t.Helper()
	state, err := s.zk.PartitionState(s.t.Context(), tp)
	if err != nil || state.Leader != zkmeta.NoLeader {
		s.t.Fatalf("%s has state %+v, %v; want no leader", tp, state, err)
	}
}

func (s *site) expectNoStrays() {
	s.t.Helper()
	for _, dir := range s.dirs {
		expectNoStraysIn(s.t, dir)
	}
}

func expectNoStraysIn(t testing.TB, dir string) {
	t.Helper()
	for _, pattern := range []string{"*-stray", "*/*-stray"} {
		if strays, err := filepath.Glob(filepath.Join(dir, pattern)); err != nil || len(strays) > 0 {
			t.Errorf("set aside: %v, %v", strays, err)
		}
	}
}

func (s *site) acceptLoss(through int32, tp kafka.TopicPartition) error {
	return s.electUnclean(through, tp, kafka.TagAcceptLoss)
}

func (s *site) electUnclean(through int32, tp kafka.TopicPartition, tags ...uint32) error {
	request := &kmsg.ElectLeadersRequest{ElectionType: 1, TimeoutMillis: 30_000, Topics: []kmsg.ElectLeadersRequestTopic{{Topic: tp.Topic, Partitions: []int32{tp.Partition}}}}
	for _, tag := range tags {
		control.SetTag(&request.UnknownTags, tag, 1)
	}
	answer := ask[*kmsg.ElectLeadersResponse](dialRaw(s.t, s.brokers[through].Addr()), request, 2).Topics[0].Partitions[0]
	if answer.ErrorCode != 0 {
		return fmt.Errorf("%w: %s", kerr.ErrorForCode(answer.ErrorCode), *answer.ErrorMessage)
	}
	return nil
}

// setAside returns the bytes of the segments that a broker has set aside.
func (s *site) setAside(id int32) string {
	return s.bytesOf(id, "*/*-stray")
}

// bytesOf joins the segments in a broker's directories of a name.
func (s *site) bytesOf(id int32, dirs string) (all string) {
	paths, err := filepath.Glob(filepath.Join(s.dirs[id], dirs, "*.log"))
	testenv.Must(s.t, err)
	for _, path := range paths {
		data, err := os.ReadFile(path)
		testenv.Must(s.t, errs.Unless(err, fs.ErrNotExist))
		all += string(data)
	}
	return all
}
