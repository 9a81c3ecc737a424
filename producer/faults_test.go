package producer_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/internal/cluster/topics"
	"github.com/gregor/gregor/producer"
	"github.com/gregor/gregor/test/testcluster"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/test/testenv/fakebroker"
)

// addTapped adds a broker that everyone reaches through a tap. The producer's Produce requests go
// to meddle, with a function that passes them on.
func addTapped(t *testing.T, c *testcluster.Cluster, meddle func(fakebroker.Call, func() kmsg.Response) kmsg.Response) *fakebroker.Broker {
	t.Helper()
	addr := testenv.FreeAddr(t)
	tap := fakebroker.Start(t, func(call fakebroker.Call) kmsg.Response {
		forward := func() kmsg.Response { return call.Forward(addr) }
		if _, isProduce := call.Request.(*kmsg.ProduceRequest); isProduce && meddle != nil {
			return meddle(call, forward)
		}
		return forward()
	})
	c.Add(map[string]string{"listeners": "PLAINTEXT://" + addr, "advertised.listeners": "PLAINTEXT://" + tap.Addr})
	return tap
}

// refuse answers every partition of a Produce request with an error.
func refuse(call fakebroker.Call, with *kerr.Error) kmsg.Response {
	response := kmsg.NewPtrProduceResponse()
	for _, topic := range call.Request.(*kmsg.ProduceRequest).Topics {
		answered := kmsg.ProduceResponseTopic{Topic: topic.Topic}
		for _, partition := range topic.Partitions {
			answered.Partitions = append(answered.Partitions, kmsg.ProduceResponseTopicPartition{Partition: partition.Partition, ErrorCode: with.Code})
		}
		response.Topics = append(response.Topics, answered)
	}
	return response
}

func TestZooKeeperRoutesNeedNoMetadataForATopicThatExists(t *testing.T) {
	c, ctx := testcluster.Start(t, 0, nil), testenv.Context(t)
	taps := []*fakebroker.Broker{addTapped(t, c, nil), addTapped(t, c, nil)}
	createOn(t, c, []int32{1, 2}, []int32{2, 1})
	asked := func() int {
		return len(fakebroker.Seen[*kmsg.MetadataRequest](taps[0])) + len(fakebroker.Seen[*kmsg.MetadataRequest](taps[1]))
	}
	p := open(t, viaZooKeeper(c), "enable.idempotence=true", "partitioner.keyless=round-robin")
	send := func(topic string) {
		for number := range 2 {
			_, err := p.SendSync(ctx, numbered(topic, number))
			testenv.Must(t, err)
		}
	}
	send("t")
	c.Stop(1)
	send("t")
	if count := asked(); count > 0 || len(fakebroker.Seen[*kmsg.ProduceRequest](taps[0])) == 0 {
		t.Errorf("%d Metadata requests were sent, or the taps saw nothing", count)
	}
	if send("missing"); asked() == 0 {
		t.Error("the taps missed the Metadata request that created a topic")
	}
}

// sendNumbers sends records from and up to the given numbers, and flushes.
func sendNumbers(t *testing.T, p *producer.Producer, from, to int, got *receipts) {
	t.Helper()
	ctx := testenv.Context(t)
	for number := from; number < to; number++ {
		testenv.Must(t, p.Send(ctx, numbered("t", number), got.note))
	}
	testenv.Must(t, p.Flush(ctx))
	testenv.Must(t, errors.Join(got.errs...))
}

func TestLostAnswersRepeatRecordsOnlyWithoutIdempotence(t *testing.T) {
	for _, idempotence := range []string{"true", "false"} {
		c := testcluster.Start(t, 0, nil)
		var requests atomic.Int32
		tap := addTapped(t, c, func(call fakebroker.Call, forward func() kmsg.Response) kmsg.Response {
			switch requests.Add(1) % 11 {
			case 3:
				return refuse(call, kerr.NotEnoughReplicas)
			case 9:
				forward()
				return nil
			}
			return forward()
		})
		const count = 1000
		var got receipts
		sendNumbers(t, open(t, viaZooKeeper(c), "enable.idempotence="+idempotence, "batch.size=500", "batch.max.size=1000"), 0, count, &got)
		stored := read(t, []string{tap.Addr}, "t", int(got.results[count-1].Offset)+1)
		if repeated := len(stored) > count; repeated == (idempotence == "true") {
			t.Errorf("enable.idempotence=%s: %d records were stored", idempotence, len(stored))
		}
		seen := map[string]bool{}
		wantNumbers(t, slices.DeleteFunc(stored, func(record *kgo.Record) bool {
			defer func() { seen[string(record.Value)] = true }()
			return seen[string(record.Value)]
		}))
	}
}

func TestFailoverLosesRepeatsAndReordersNothing(t *testing.T) {
	for name, address := range map[string]func(*testcluster.Cluster) string{"ZooKeeper": viaZooKeeper, "Metadata": viaMetadata} {
		t.Run(name, func(t *testing.T) {
			c, ctx := testcluster.Start(t, 3, nil), testenv.Context(t)
			c.CreateTopic("t", 1, 3, map[string]string{"min.insync.replicas": "1"})
			p := open(t, address(c), "enable.idempotence=true", "batch.size=300", "buffer.memory=30000")
			var got receipts
			var sent atomic.Int32
			sending, stop := context.WithCancel(ctx)
			defer stop()
			stopped := make(chan error, 1)
			go func() {
				var err error
				for ; err == nil && sending.Err() == nil; sent.Add(1) {
					err = p.Send(ctx, numbered("t", int(sent.Load())), got.note)
				}
				stopped <- err
			}()
			flow := func() {
				target := sent.Load() + 1000
				testenv.Eventually(t, "records to flow", func() error {
					if sent.Load() < target {
						return errors.New("too few")
					}
					return nil
				})
			}
			for _, end := range []func(int32){c.Abort, c.Stop} {
				flow()
				end(c.Leader("t", 0))
			}
			flow()
			stop()
			testenv.Must(t, errors.Join(<-stopped, p.Close(ctx)))
			testenv.Must(t, errors.Join(got.errs...))
			wantNumbers(t, read(t, c.Bootstrap(), "t", int(sent.Load())))
			for number, result := range got.results {
				if result.Offset != int64(number) {
					t.Fatalf("record %d was reported at offset %d", number, result.Offset)
				}
			}
		})
	}
}

func TestAFrozenLeaderIsLeftWithoutWaitingForTheRequestTimeout(t *testing.T) {
	c, ctx := testcluster.Start(t, 0, nil), testenv.Context(t)
	frozen := make(chan struct{}, 1)
	addTapped(t, c, func(call fakebroker.Call, _ func() kmsg.Response) kmsg.Response {
		frozen <- struct{}{}
		<-call.Done
		return nil
	})
	c.Add(nil)
	createOn(t, c, []int32{1, 2})
	p := open(t, viaZooKeeper(c), "request.timeout.ms=3600000", "delivery.timeout.ms=3600000")
	testenv.Must(t, p.Send(ctx, numbered("t", 0), nil))
	<-frozen
	c.Abort(1)
	testenv.Must(t, p.Flush(ctx))
}

func TestSendsGoOnWithoutZooKeeper(t *testing.T) {
	c := testcluster.Start(t, 1, nil)
	server, chroot, _ := strings.Cut(c.ZooKeeper, "/")
	link := testenv.NewProxy(t, server)
	p := open(t, "zookeeper.connect="+link.Addr()+"/"+chroot)
	var got receipts
	sendNumbers(t, p, 0, 10, &got)
	link.Cut()
	sendNumbers(t, p, 10, 20, &got)
	link.Heal()
	wantNumbers(t, read(t, c.Bootstrap(), "t", 20))
}

// startHeld returns a cluster with topic t whose broker answers no Produce until release is called.
func startHeld(t *testing.T) (c *testcluster.Cluster, release func()) {
	c, released := testcluster.Start(t, 0, nil), make(chan struct{})
	addTapped(t, c, func(call fakebroker.Call, forward func() kmsg.Response) kmsg.Response {
		select {
		case <-released:
			return forward()
		case <-call.Done:
			return nil
		}
	})
	createOn(t, c, []int32{1})
	return c, func() { close(released) }
}

func TestAFullBufferHoldsSendBack(t *testing.T) {
	c, release := startHeld(t)
	ctx, half := testenv.Context(t), producer.Record{Topic: "t", Value: make([]byte, 4800)}
	// The linger shows that a waiting Send has what is buffered sent at once.
	patient := open(t, viaZooKeeper(c), "buffer.memory=10000", "linger.ms=100000")
	closing := open(t, viaZooKeeper(c), "buffer.memory=10000")
	waited := map[*producer.Producer]chan error{patient: make(chan error, 1), closing: make(chan error, 1)}
	for p, result := range waited {
		testenv.Must(t, errors.Join(p.Send(ctx, half, nil), p.Send(ctx, half, nil)))
		short, cancel := context.WithTimeout(ctx, 20*time.Millisecond)
		wantError(t, p.Send(short, half, nil), producer.ErrBufferFull, "")
		cancel()
		go func() { result <- p.Send(ctx, half, nil) }()
	}
	ended, cancel := context.WithCancel(ctx)
	cancel()
	wantError(t, closing.Close(ended), producer.ErrClosed, "2 records failed")
	wantError(t, <-waited[closing], producer.ErrClosed, "")
	release()
	testenv.Must(t, <-waited[patient])
	testenv.Must(t, patient.Close(ctx))
}

func TestRecordsTimeOutInOrderEvenOnTheWire(t *testing.T) {
	c, _ := startHeld(t)
	p, ctx := open(t, viaZooKeeper(c), "delivery.timeout.ms=200", "request.timeout.ms=3600000", "batch.size=0"), testenv.Context(t)
	var order []int
	for number := range 5 {
		testenv.Must(t, p.Send(ctx, numbered("t", number), func(result producer.Result, err error) {
			if errors.Is(err, producer.ErrTimeout) && result.Offset == producer.NoOffset {
				order = append(order, number)
			}
		}))
	}
	if testenv.Must(t, p.Flush(ctx)); !slices.Equal(order, []int{0, 1, 2, 3, 4}) {
		t.Errorf("timed out: %v", order)
	}
}

func TestAnUnansweredRequestIsSentAgain(t *testing.T) {
	c := testcluster.Start(t, 0, nil)
	var requests atomic.Int32
	addTapped(t, c, func(call fakebroker.Call, forward func() kmsg.Response) kmsg.Response {
		if requests.Add(1) == 1 {
			<-call.Done
		}
		return forward()
	})
	createOn(t, c, []int32{1})
	sendNumbers(t, open(t, viaZooKeeper(c), "request.timeout.ms=100"), 0, 1, new(receipts))
}

// Gregor takes every version, so a tap that hides the newer ones makes an old broker of it.
func TestOldMessageFormats(t *testing.T) {
	for version := range int16(3) {
		c, addr := testcluster.Start(t, 0, nil), testenv.FreeAddr(t)
		tap := fakebroker.Start(t, func(call fakebroker.Call) kmsg.Response {
			if _, is := call.Request.(*kmsg.ApiVersionsRequest); is && call.ClientID == "old" {
				return fakebroker.Versions(map[kmsg.Key]int16{kmsg.Produce: version, kmsg.Metadata: 1})
			}
			return call.Forward(addr)
		})
		c.Add(map[string]string{"listeners": "PLAINTEXT://" + addr, "advertised.listeners": "PLAINTEXT://" + tap.Addr})
		wantOldBroker(t, []string{tap.Addr}, []string{viaZooKeeper(c), "client.id=old"})
		wantRoundTrip(t, open(t, viaZooKeeper(c), "client.id=old", "compression.type=lz4"), []string{tap.Addr}, "lz4", true)
	}
}

// wantOldBroker checks what works, and what is refused by name, before Kafka 0.11.
func wantOldBroker(t *testing.T, bootstrap, pairs []string, options ...kgo.Opt) {
	t.Helper()
	ctx := testenv.Context(t)
	for _, codec := range []string{"none", "gzip", "snappy"} {
		wantRoundTrip(t, open(t, append(pairs, "compression.type="+codec)...), bootstrap, codec, true, options...)
	}
	_, err := open(t, append(pairs, "acks=0")...).SendSync(ctx, numbered("none", 0))
	testenv.Must(t, err)
	read(t, bootstrap, "none", len(awkwardRecords("", false))+1, options...)

	_, err = open(t, pairs...).SendSync(ctx, awkwardRecords("none", true)[0])
	wantError(t, err, nil, "headers, which need Kafka 0.11")
	_, err = open(t, append(pairs, "compression.type=zstd")...).SendSync(ctx, numbered("none", 0))
	wantError(t, err, nil, "zstd needs Kafka 2.1")
	_, err = producer.New(ctx, configOf(t, append(pairs, "enable.idempotence=true")...))
	wantError(t, err, nil, "enable.idempotence=true needs Kafka 0.11")
}

// createOn makes topic t with each partition on the given brokers. Unlike the cluster's own
// method, it sends no Metadata request.
func createOn(t *testing.T, c *testcluster.Cluster, replicas ...[]int32) {
	t.Helper()
	ctx := testenv.Context(t)
	_, err := topics.Create(ctx, c.ZK, topics.Spec{Name: "t", Replicas: replicas})
	testenv.Must(t, err)
	testenv.Must(t, topics.AwaitLeaders(ctx, c.ZK, "t"))
}
