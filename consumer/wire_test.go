package consumer_test

import (
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/gregor/gregor/consumer"
	"github.com/gregor/gregor/test/testcluster"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/test/testenv/fakebroker"
)

// tappedSite has one broker, which clients reach only through a tap.
type tappedSite struct {
	site
	tap  *fakebroker.Broker
	addr string
}

// tapVersions is needed because the tap could not pass on the refusal of a newer ApiVersions, which comes in an older form.
var tapVersions = kgo.MaxVersions(kversion.V2_8_0())

func startTapped(t *testing.T) tappedSite {
	s := tappedSite{addr: testenv.FreeAddr(t)}
	s.tap = fakebroker.Start(t, s.forward)
	cluster := testcluster.Start(t, 0, quickGroups)
	cluster.Add(map[string]string{"listeners": "PLAINTEXT://" + s.addr, "advertised.listeners": "PLAINTEXT://" + s.tap.Addr})
	s.site = siteOf(t, cluster, s.tap.Addr).writing(t, tapVersions)
	return s
}

func (s tappedSite) forward(call fakebroker.Call) kmsg.Response { return call.Forward(s.addr) }

// intercept shows handle the requests of our consumers, and leaves the other clients alone.
func (s tappedSite) intercept(handle fakebroker.Handler) {
	s.tap.Handle(func(call fakebroker.Call) kmsg.Response {
		if call.ClientID == consumer.DefaultConfig().ClientID {
			return handle(call)
		}
		return s.forward(call)
	})
}

func TestRoutedByZooKeeperItSendsNoMetadata(t *testing.T) {
	t.Parallel()
	s := startTapped(t)
	tp := s.newPartition(t, 5)
	for _, membership := range []consumer.Membership{consumer.ZooKeeperMembership, consumer.CoordinatorMembership} {
		var asked atomic.Bool
		s.intercept(func(call fakebroker.Call) kmsg.Response {
			if call.Request.Key() == kmsg.Metadata.Int16() {
				asked.Store(true)
			}
			return s.forward(call)
		})
		config := s.through(membership).config(t, unique("g"))
		if membership == consumer.ZooKeeperMembership {
			config.Storage = consumer.DualStorage
		}
		c := subscribed(t, config, tp.Topic)
		wantNext(t, c, tp, 0, 5)
		testenv.Must(t, c.Close(testenv.Context(t)))
		wantEqual(t, "whether a member through "+string(membership)+" asked for Metadata", asked.Load(), membership == consumer.CoordinatorMembership)
	}
}

func TestEveryFetchVersionAndCodec(t *testing.T) {
	t.Parallel()
	s := startTapped(t)
	tp, end := s.newPartition(t, 0), int64(0)
	for _, codec := range []kgo.CompressionCodec{kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression()} {
		s.writing(t, tapVersions, kgo.ProducerBatchCompression(codec)).fill(t, end, end+100, tp)
		end += 100
	}
	for version := range int16(11) {
		t.Run(fmt.Sprint("v", version), func(t *testing.T) {
			s.intercept(func(call fakebroker.Call) kmsg.Response {
				if call.Request.Key() == kmsg.ApiVersions.Int16() {
					return fakebroker.Versions(map[kmsg.Key]int16{kmsg.Fetch: version, kmsg.ListOffsets: 0, kmsg.ApiVersions: 3})
				}
				return s.forward(call)
			})
			config, readable := s.config(t, ""), int64(400) // Before version 10 there is no zstd.
			if config.MaxPollRecords, config.MaxPartitionFetchBytes = 1, 50; version == 10 {
				readable = end
			}
			c := assigned(t, config, tp)
			wantNext(t, c, tp, 0, readable)
			testenv.Must(t, c.Seek(tp, 150))
			wantNext(t, c, tp, 150, 160)
		})
	}
}

func TestCommitSyncRetriesAndCommitAsyncDoesNot(t *testing.T) {
	t.Parallel()
	s := startTapped(t)
	ctx, tp, config := testenv.Context(t), s.newPartition(t, 0), s.through(consumer.CoordinatorMembership).config(t, "g")
	config.AutoCommit = false
	c := assigned(t, config, tp)
	testenv.Must(t, c.CommitSync(ctx, consumer.Offsets{tp: 1}))
	var refusals atomic.Int32
	s.intercept(func(call fakebroker.Call) kmsg.Response {
		if call.Request.Key() != kmsg.OffsetCommit.Int16() || refusals.Add(-1) < 0 {
			return s.forward(call)
		}
		return &kmsg.OffsetCommitResponse{Topics: []kmsg.OffsetCommitResponseTopic{{
			Topic: tp.Topic, Partitions: []kmsg.OffsetCommitResponseTopicPartition{{ErrorCode: kerr.NotCoordinator.Code}},
		}}}
	})

	refusals.Store(3)
	testenv.Must(t, c.CommitSync(ctx, consumer.Offsets{tp: 2}))
	refusals.Store(1)
	var result error
	c.CommitAsync(consumer.Offsets{tp: 3}, func(_ consumer.Offsets, err error) { result = err })
	testenv.Must(t, c.Close(ctx))
	wantError(t, result, kerr.NotCoordinator)
	wantEqual(t, "committed", committed(t, open(t, config), tp), consumer.Offsets{tp: 2})
}

func TestFetchErrorsAreRetriedOrReported(t *testing.T) {
	t.Parallel()
	s := startTapped(t)
	tp := s.newPartition(t, 5)
	codes := make(chan int16, 4)
	for _, err := range []*kerr.Error{kerr.NotLeaderForPartition, kerr.NetworkException, kerr.UnknownTopicOrPartition, kerr.TopicAuthorizationFailed} {
		codes <- err.Code
	}
	close(codes)
	s.intercept(func(call fakebroker.Call) kmsg.Response {
		response := s.forward(call)
		if fetched, isFetch := response.(*kmsg.FetchResponse); isFetch {
			if fetched.Topics[0].Partitions[0].ErrorCode = <-codes; fetched.Topics[0].Partitions[0].ErrorCode == kerr.NetworkException.Code {
				return nil
			}
		}
		return response
	})
	c := assigned(t, s.config(t, ""), tp)
	_, err := c.Poll(testenv.Context(t))
	wantError(t, err, kerr.TopicAuthorizationFailed)
	wantNext(t, c, tp, 0, 5)
}

func TestALeaderThatHasYetToHearOfItsPartitionIsWaitedFor(t *testing.T) {
	t.Parallel()
	s := startTapped(t)
	tp := s.newPartition(t, 5)
	var fetches atomic.Int32
	s.intercept(func(call fakebroker.Call) kmsg.Response {
		response := s.forward(call)
		if fetched, isFetch := response.(*kmsg.FetchResponse); isFetch && fetches.Add(1) <= 6 {
			fetched.Topics[0].Partitions[0].ErrorCode = kerr.UnknownTopicOrPartition.Code
		}
		return response
	})
	wantNext(t, assigned(t, s.config(t, ""), tp), tp, 0, 5)
}

func TestABrokerWithoutGroupsIsNamedAsTooOld(t *testing.T) {
	t.Parallel()
	s := startTapped(t)
	s.intercept(func(call fakebroker.Call) kmsg.Response {
		if call.Request.Key() == kmsg.ApiVersions.Int16() {
			return fakebroker.Versions(map[kmsg.Key]int16{kmsg.Metadata: 0, kmsg.FindCoordinator: 0})
		}
		return s.forward(call)
	})
	_, err := subscribed(t, s.through(consumer.CoordinatorMembership).config(t, "g"), "t").Poll(testenv.Context(t))
	testenv.WantError(t, err, "needs Kafka 0.9", "group.membership=zookeeper")
}

func TestASlowLookupNamesItsPartition(t *testing.T) {
	t.Parallel()
	s := startTapped(t)
	tp, config := s.newPartition(t, 0), s.config(t, "")
	s.intercept(func(call fakebroker.Call) kmsg.Response {
		if call.Request.Key() == kmsg.ListOffsets.Int16() {
			<-call.Done
			return nil
		}
		return s.forward(call)
	})
	testenv.Must(t, config.Apply(map[string]string{"fetch.max.wait.ms": "1", "request.timeout.ms": "400"}))
	awaitLog := listenTo(t, &config)
	assigned(t, config, tp)
	awaitLog("Cannot find where to start in " + tp.String())
}

func TestPrefetchStaysWithinItsLimit(t *testing.T) {
	t.Parallel()
	const records, ahead = 200, 5
	s := startTapped(t)
	tp := s.newPartition(t, 0)
	for range records {
		s.produce(t, &kgo.Record{Topic: tp.Topic, Value: make([]byte, 1000)})
	}
	config := s.config(t, "")
	config.MaxPollRecords, config.MaxPartitionFetchBytes, config.PrefetchBytes = 1, 1, ahead*1000
	c := open(t, config)
	s.intercept(func(call fakebroker.Call) kmsg.Response {
		if fetch, isFetch := call.Request.(*kmsg.FetchRequest); isFetch {
			asked := fetch.Topics[0].Partitions[0].FetchOffset
			if position, err := c.Position(t.Context(), tp); err == nil && asked > position+ahead {
				t.Errorf("fetching offset %d while Poll is at %d", asked, position)
			}
		}
		return s.forward(call)
	})
	testenv.Must(t, c.Assign(tp))
	testenv.Eventually(t, "fetching ahead of Poll", func() error {
		return differs(len(fakebroker.Seen[*kmsg.FetchRequest](s.tap)), ahead)
	})
	poll(t, c, records)
}
