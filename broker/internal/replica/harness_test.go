package replica

import (
	"context"
	"errors"
	"math"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/broker/internal/control"
	"github.com/gregor/gregor/internal/cluster/roles"
	"github.com/gregor/gregor/internal/commitlog"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/record"
	"github.com/gregor/gregor/internal/kafka/topicconfig"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/zkmeta"
)

func TestMain(m *testing.M) { testenv.Main(m) }

const (
	maxWait  = time.Second
	consumer = -1
)

var topicID = kafka.ID{1}

func part(index int32) kafka.TopicPartition {
	return kafka.TopicPartition{Topic: "t", Partition: index}
}

// harness is broker 1's Manager over real logs. The test plays controller, clients and followers.
type harness struct {
	*Manager
	t     testing.TB
	dir   string
	topic topicconfig.Config
}

// withHarness runs a test on a fake clock.
func withHarness(t *testing.T, test func(*testing.T, *harness)) {
	synctest.Test(t, func(t *testing.T) { test(t, newHarness(t, commitlog.Options{})) })
}

func newHarness(t testing.TB, options commitlog.Options) *harness {
	h := &harness{t: t, dir: "/logs", topic: topicconfig.Default()}
	h.topic.MinInSyncReplicas = 1
	if options.Disk == nil {
		h.dir = t.TempDir()
	}
	logConfig, logger := commitlog.DefaultConfig(), testenv.Logger(t)
	logConfig.Dirs = []string{h.dir}
	options.BrokerID, options.Logger = 1, logger
	options.OnDirChange = func(string, error) { h.DirChanged() }
	logs, err := commitlog.Open(logConfig, options)
	testenv.Must(t, err)
	testenv.Cleanup(t, logs.Close)
	h.Manager = New(DefaultConfig(), Parts{BrokerID: 1, Logs: logs, Log: logger, TopicConfig: func(string) topicconfig.Config { return h.topic }})
	t.Cleanup(h.Close)
	return h
}

func assignment(index, leader, epoch int32, isr ...int32) control.Partition {
	return control.Partition{
		TopicPartition: part(index), TopicID: topicID, Replicas: []int32{1, 2, 3}, IsNew: true,
		State: zkmeta.PartitionState{Leader: leader, LeaderEpoch: epoch, ISR: isr, Version: 10 * epoch},
	}
}

// request returns the refusal of the whole, or else of each partition.
func (h *harness) request(message control.Message) error {
	var response kmsg.Response
	switch request := message.Request().(type) {
	case *kmsg.LeaderAndISRRequest:
		response = h.LeaderAndISR(request)
	case *kmsg.StopReplicaRequest:
		response = h.StopReplica(request)
	}
	results, err := message.Results(response)
	for _, result := range results {
		err = errors.Join(err, result.Err)
	}
	return err
}

func (h *harness) assign(partitions ...control.Partition) {
	h.t.Helper()
	testenv.Must(h.t, h.request(control.LeaderAndISR{Partitions: partitions}))
}

func (h *harness) leadAlone(partitions int32) {
	h.t.Helper()
	var assigned []control.Partition
	for index := range partitions {
		assigned = append(assigned, assignment(index, 1, 0, 1))
	}
	h.assign(assigned...)
}

func (h *harness) log(index int32) *commitlog.Log { return h.partitions[part(index)].log }

func batchOf(t testing.TB, valueBytes int) record.Batch {
	var builder record.Builder
	builder.Add(time.Now().UnixMilli(), nil, make([]byte, valueBytes), nil)
	batch, err := builder.Finish(record.None)
	testenv.Must(t, err)
	return batch
}

func (h *harness) appendBatch(index int32, batch record.Batch) Appended {
	h.t.Helper()
	appended, err := h.Append(part(index), slices.Clone(batch), AppendOptions{Version: 9, AcksAll: true})
	testenv.Must(h.t, err)
	return appended
}

func (h *harness) append(index int32, valueBytes int) Appended {
	h.t.Helper()
	return h.appendBatch(index, batchOf(h.t, valueBytes))
}

func at(index int32, offset int64) FetchPartition {
	return FetchPartition{TopicPartition: part(index), Offset: offset, MaxBytes: 1 << 20, LastFetchedEpoch: -1}
}

func fetchOf(replicaID int32, partitions ...FetchPartition) *FetchRequest {
	return &FetchRequest{
		ReplicaID: replicaID, MaxWait: maxWait, MinBytes: 1, MaxBytes: math.MaxInt32, WholeFirstBatch: true,
		SessionEpoch: epochNoSession, Partitions: partitions,
	}
}

// fetch also reports how long the request was held.
func (h *harness) fetch(request *FetchRequest) (*FetchResponse, time.Duration) {
	h.t.Helper()
	began := time.Now()
	response, err := h.Fetch(h.t.Context(), request)
	if err != nil {
		h.t.Errorf("fetch: %v", err)
		return &FetchResponse{}, 0
	}
	h.t.Cleanup(response.Release)
	return response, time.Since(began)
}

// follow tells the leader, without waiting, how far a follower has come.
func (h *harness) follow(follower int32, position FetchPartition) {
	h.t.Helper()
	request := fetchOf(follower, position)
	request.MaxWait = 0
	h.fetch(request)
}

// after runs an action once some time has passed on the fake clock.
func after(d time.Duration, action func()) { time.AfterFunc(d, action) }

// outcome is the answer to an acks=all append, once it has one.
type outcome struct{ answers chan error }

var errPending = errors.New("no answer yet")

func watch(appended Appended, timeout time.Duration) outcome {
	o := outcome{make(chan error, 1)}
	appended.Notify(time.Now().Add(timeout), func(err error) { o.answers <- err })
	return o
}

func (o outcome) want(t *testing.T, want error) {
	t.Helper()
	synctest.Wait()
	got := errPending
	select {
	case got = <-o.answers:
	default:
	}
	wantError(t, got, want)
}

func wantError(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

// fakeZooKeeper hands each ISR write to the test, which answers it.
type fakeZooKeeper struct {
	writes  chan zkmeta.PartitionState
	answers chan error
	notices chan int32
}

func (h *harness) connect() *fakeZooKeeper {
	zk := &fakeZooKeeper{writes: make(chan zkmeta.PartitionState), answers: make(chan error), notices: make(chan int32, 10)}
	go h.Run(h.t.Context(), zk)
	return zk
}

func (zk *fakeZooKeeper) Lost() <-chan struct{} { return nil }

func (zk *fakeZooKeeper) NotifyLogDirEvent(_ context.Context, brokerID int32) error {
	zk.notices <- brokerID
	return nil
}

func (zk *fakeZooKeeper) WriteISRs(ctx context.Context, states map[kafka.TopicPartition]zkmeta.PartitionState) (map[kafka.TopicPartition]roles.StateResult, error) {
	results := map[kafka.TopicPartition]roles.StateResult{}
	for tp, state := range states {
		select {
		case zk.writes <- state:
		case <-ctx.Done():
			return results, ctx.Err()
		}
		if err := <-zk.answers; err != nil {
			return results, err
		}
		state.Version++
		results[tp] = roles.StateResult{Written: true, Exists: true, State: state}
	}
	return results, nil
}
