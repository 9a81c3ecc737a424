package broker_test

import (
	"context"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gregor/gregor/broker"
	"github.com/gregor/gregor/internal/commitlog"
	"github.com/gregor/gregor/internal/commitlog/disk/disktest"
	"github.com/gregor/gregor/internal/kafka/record"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/test/testenv/zktest"
)

var (
	powerCuts = flag.Int("power-cuts", 8, "how often the power is cut")
	powerSeed = flag.Uint64("power-seed", 1, "fixes when the power is cut, though not the timing of the brokers")
)

func TestPowerCutOfAllReplicasLosesNothingThatWasSynced(t *testing.T) {
	t.Parallel()
	r := startRack(t, "1")
	for cut := range *powerCuts {
		r.loadAndCutPower(cut%2 == 1)
		if lost := r.lostFromDisks(); len(lost) > 0 {
			t.Fatalf("cut %d lost %d of %d records, among them %s", cut, len(lost), len(r.promised), lost[0])
		}
		r.startAll()
		r.wantAllServed()
	}
	t.Logf("%d records were acknowledged or consumed", len(r.promised))
}

func TestPowerCutLosesRecordsWithoutFlushMessages(t *testing.T) {
	t.Parallel()
	r := startRack(t, strconv.Itoa(math.MaxInt64))
	r.loadAndCutPower(false)
	if len(r.lostFromDisks()) == 0 {
		t.Errorf("all %d records are left, so the power cut shows nothing", len(r.promised))
	}
}

// rackTopics are written with acks=1 to one replica, and with acks=all to three that must all be in sync.
var rackTopics = map[string]int{"alone": 1, "copied": 3}

const rackPartitions = 3

// rack is three brokers on disks in memory, with one supply of power. ZooKeeper has another.
type rack struct {
	t         *testing.T
	random    *rand.Rand
	zooKeeper string
	addrs     [3]string
	dirs      [3]string // They are on the machine's disk too, where the witness keeps its file.
	disks     [3]*disktest.Memory
	brokers   [3]lone

	// writesLeft is how many more writes to segments there is power for.
	writesLeft atomic.Int64
	// internalSyncs counts those of the internal topics' segments.
	internalSyncs atomic.Int64

	mu sync.Mutex
	// promised is each record that a producer was told is stored, or that a consumer was shown.
	promised map[recordPlace]string
}

type recordPlace struct {
	topic     string
	partition int32
	offset    int64
}

func startRack(t *testing.T, flushMessages string) *rack {
	r := &rack{t: t, random: rand.New(rand.NewPCG(*powerSeed, 0)), zooKeeper: zktest.Connect(t), promised: map[recordPlace]string{}}
	for i := range r.disks {
		r.addrs[i], r.dirs[i], r.disks[i] = testenv.FreeAddr(t), t.TempDir(), disktest.New(time.Now)
		testenv.Must(t, r.disks[i].MkdirAll(r.dirs[i]))
		for dir := r.dirs[i]; dir != "/"; dir = filepath.Dir(dir) {
			testenv.Must(t, r.disks[i].SyncDir(filepath.Dir(dir)))
		}
	}
	r.startAll()
	admin := kadm.NewClient(r.client())
	defer admin.Close()
	for topic, replicas := range rackTopics {
		configs := map[string]*string{"flush.messages": &flushMessages, "segment.bytes": new("4000"), "min.insync.replicas": new(strconv.Itoa(replicas))}
		_, err := admin.CreateTopic(testenv.Context(t), rackPartitions, int16(replicas), configs, topic)
		testenv.Must(t, err)
	}
	return r
}

func (r *rack) client(options ...kgo.Opt) *kgo.Client {
	return testenv.NewClient(r.t, r.addrs[:], options...)
}

func (r *rack) startAll() {
	r.writesLeft.Store(math.MaxInt64)
	for _, i := range r.random.Perm(len(r.brokers)) {
		r.disks[i].SetFault(r.supplyPower)
		r.start(i)
	}
}

func (r *rack) start(i int) {
	config, err := broker.NewConfig(values{
		"broker.id": strconv.Itoa(i + 1), "listeners": "PLAINTEXT://" + r.addrs[i], "log.dirs": r.dirs[i], "zookeeper.connect": r.zooKeeper,
		"replica.high.watermark.checkpoint.interval.ms": "20", "replica.fetch.backoff.ms": "20",
		"offsets.topic.num.partitions": "1", "transaction.state.log.num.partitions": "1",
	})
	testenv.Must(r.t, err)
	config.UseDisk(r.disks[i])
	r.brokers[i], err = startConfig(r.t, config)
	testenv.Must(r.t, err)
}

func (r *rack) supplyPower(op disktest.Op, path string) error {
	switch {
	case op == disktest.Write && strings.HasSuffix(path, ".log"):
		r.writesLeft.Add(-1)
	case op == disktest.Sync && strings.HasSuffix(path, ".log"):
		if strings.Contains(path, "/__") {
			r.internalSyncs.Add(1)
		}
		time.Sleep(rand.N(4 * time.Millisecond)) // A disk is slower than the network, and no two are alike.
	}
	if r.writesLeft.Load() <= 0 {
		return disktest.ErrKilled
	}
	return nil
}

// loadAndCutPower moves some leaders under load, and then leaves only what was synced, or if torn, any parts of the rest.
func (r *rack) loadAndCutPower(torn bool) {
	ctx, cancel := context.WithCancel(r.t.Context())
	var clients sync.WaitGroup
	defer clients.Wait()
	defer cancel()
	var acknowledged [2]atomic.Int64
	for range 2 {
		clients.Go(func() {
			r.produce(ctx, "alone", &acknowledged[0], kgo.RequiredAcks(kgo.LeaderAck()), kgo.DisableIdempotentWrite(), kgo.MaxProduceRequestsInflightPerBroker(5))
		})
		clients.Go(func() { r.produce(ctx, "copied", &acknowledged[1]) })
	}
	clients.Go(func() { r.consume(ctx) })
	awaitMore := func() {
		alone, copied := acknowledged[0].Load(), acknowledged[1].Load()
		r.await("acknowledgements", func() bool { return acknowledged[0].Load() > alone+50 && acknowledged[1].Load() > copied+50 })
	}
	awaitMore()
	restarted := r.random.IntN(len(r.brokers))
	testenv.Must(r.t, r.brokers[restarted].Stop(testenv.Context(r.t)))
	r.start(restarted)
	awaitMore()

	r.writesLeft.Store(1 + r.random.Int64N(200))
	r.await("the power cut", func() bool { return r.writesLeft.Load() <= 0 })
	r.cutPower(torn)
}

func (r *rack) cutPower(torn bool) {
	r.writesLeft.Store(0)
	var stopping sync.WaitGroup
	for _, b := range r.brokers {
		stopping.Go(func() { _ = b.abort() }) // It cannot close its logs.
	}
	stopping.Wait()
	var tearing *rand.Rand
	if torn {
		tearing = r.random
	}
	for i, disk := range r.disks {
		r.disks[i] = disk.Crash(tearing)
	}
}

func (r *rack) await(what string, holds func() bool) {
	testenv.Eventually(r.t, what, func() error {
		if !holds() {
			return fmt.Errorf("still waiting for %s", what)
		}
		return nil
	})
}

func (r *rack) produce(ctx context.Context, topic string, acknowledged *atomic.Int64, options ...kgo.Opt) {
	client := r.client(append(options, kgo.RecordPartitioner(kgo.RoundRobinPartitioner()), kgo.ProducerLinger(0), kgo.MaxBufferedRecords(20), kgo.UnknownTopicRetries(-1))...)
	defer client.Close()
	for ctx.Err() == nil {
		client.Produce(ctx, &kgo.Record{Topic: topic, Value: fmt.Append(nil, rand.Uint64())}, func(sent *kgo.Record, err error) {
			if err == nil {
				r.promise(sent)
				acknowledged.Add(1)
			}
		})
	}
}

func (r *rack) consume(ctx context.Context) {
	client := r.client(kgo.ConsumeTopics("alone", "copied"))
	defer client.Close()
	for ctx.Err() == nil {
		client.PollFetches(ctx).EachRecord(r.promise)
	}
}

func (r *rack) promise(seen *kgo.Record) {
	r.mu.Lock()
	defer r.mu.Unlock()
	place := recordPlace{seen.Topic, seen.Partition, seen.Offset}
	if earlier, known := r.promised[place]; known && earlier != string(seen.Value) {
		r.t.Errorf("%v was %s, and is now %s", place, earlier, seen.Value)
	}
	r.promised[place] = string(seen.Value)
}

// lostFromDisks lists the promised records that are not on every disk of their partition.
func (r *rack) lostFromDisks() (lost []string) {
	copies := map[recordPlace]int{}
	for i, disk := range r.disks {
		config := commitlog.DefaultConfig()
		config.Dirs = []string{r.dirs[i]}
		store, err := commitlog.Open(config, commitlog.Options{BrokerID: -1, Disk: disk.Crash(nil)})
		testenv.Must(r.t, err)
		for _, log := range store.Logs() {
			r.countCopies(log, copies)
		}
		testenv.Must(r.t, store.Close())
	}
	for place := range r.promised {
		if copies[place] < rackTopics[place.topic] {
			lost = append(lost, fmt.Sprintf("%v, which is on %d disks", place, copies[place]))
		}
	}
	return lost
}

func (r *rack) countCopies(log *commitlog.Log, copies map[recordPlace]int) {
	tp := log.TopicPartition()
	for batch, err := range log.Scan(0, math.MaxInt64) {
		testenv.Must(r.t, err)
		for stored, err := range batch.Records(record.DefaultMaxDecompressed) {
			testenv.Must(r.t, err)
			if place := (recordPlace{tp.Topic, tp.Partition, stored.Offset}); r.promised[place] == string(stored.Value) {
				copies[place]++
			}
		}
	}
}

func (r *rack) wantAllServed() {
	client, ctx := r.client(kgo.ConsumeTopics("alone", "copied")), testenv.Context(r.t)
	defer client.Close()
	served := map[recordPlace]bool{}
	for len(served) < len(r.promised) {
		if ctx.Err() != nil {
			r.t.Fatalf("only %d of %d records are served", len(served), len(r.promised))
		}
		client.PollFetches(ctx).EachRecord(func(seen *kgo.Record) {
			r.promise(seen)
			served[recordPlace{seen.Topic, seen.Partition, seen.Offset}] = true
		})
	}
}
