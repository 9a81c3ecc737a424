package broker_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/test/testcluster"
	"github.com/gregor/gregor/test/testenv"
)

func TestApiVersions(t *testing.T) {
	addr := startLone(t, nil).Addr()
	r := dialRaw(t, addr)
	betweenBrokers := []kmsg.Key{kmsg.LeaderAndISR, kmsg.StopReplica, kmsg.UpdateMetadata, kmsg.ControlledShutdown}
	var served []kmsg.ApiVersionsResponseApiKey
	for _, version := range r.versionsOf(kmsg.ApiVersions) {
		served = ask[*kmsg.ApiVersionsResponse](r, kmsg.NewPtrApiVersionsRequest(), version).ApiKeys
		for _, key := range served {
			if key.MinVersion != 0 && !slices.Contains(betweenBrokers, kmsg.Key(key.ApiKey)) {
				t.Errorf("%s starts at v%d, and old clients do not ask", kmsg.NameForKey(key.ApiKey), key.MinVersion)
			}
		}
	}

	r.send(kmsg.NewPtrApiVersionsRequest(), 99)
	refusal := &kmsg.ApiVersionsResponse{Version: 0}
	r.receive(refusal)
	expectCode(t, "too new an ApiVersions", refusal.ErrorCode, kerr.UnsupportedVersion)
	if len(refusal.ApiKeys) != 1 || refusal.ApiKeys[0].MaxVersion != 4 {
		t.Errorf("the refusal offers %+v, want ApiVersions up to v4", refusal.ApiKeys)
	}

	for _, key := range served {
		for version := key.MinVersion; version <= key.MaxVersion && !slices.Contains(betweenBrokers, kmsg.Key(key.ApiKey)); version++ {
			request := kmsg.RequestForKey(key.ApiKey)
			if produce, is := request.(*kmsg.ProduceRequest); is {
				produce.Acks = 1
			}
			fresh := dialRaw(t, addr)
			ask[kmsg.Response](fresh, request, version) // Even an empty request gets a well-formed answer.
			fresh.Close()
		}
		if key.ApiKey != kmsg.ApiVersions.Int16() {
			beyond := dialRaw(t, addr)
			beyond.send(kmsg.RequestForKey(key.ApiKey), key.MaxVersion+1)
			beyond.expectHangUp()
		}
	}
}

func TestMetadata(t *testing.T) {
	cluster := testcluster.Start(t, 2, values{"broker.rack": "r"})
	cluster.CreateTopic("a", 2, 2, nil)
	cluster.CreateTopic("b", 1, 1, nil)
	clusterID, err := cluster.ZK.ClusterID(t.Context())
	testenv.Must(t, err)
	r := dialRaw(t, cluster.Addr(2))
	for _, version := range r.versionsOf(kmsg.Metadata) {
		all := ask[*kmsg.MetadataResponse](r, metadataRequest(), version)
		if len(all.Topics) != 2 || len(all.Topics[0].Partitions) != 2 || len(all.Topics[0].Partitions[1].ISR) != 2 {
			t.Fatalf("v%d lists %+v", version, all.Topics)
		}
		for i, b := range all.Brokers {
			if addr := fmt.Sprint(b.Host, ":", b.Port); addr != cluster.Addr(int32(i+1)) || version >= 1 && *b.Rack != "r" {
				t.Errorf("v%d has broker %+v", version, b)
			}
		}
		if len(all.Brokers) != 2 || version >= 1 && all.ControllerID != 1 || version >= 2 && *all.ClusterID != clusterID {
			t.Errorf("v%d describes the cluster as %+v", version, all)
		}
		if none := ask[*kmsg.MetadataResponse](r, &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{}}, version); version >= 1 && len(none.Topics) > 0 {
			t.Errorf("v%d answers an empty list with %+v", version, none.Topics)
		}
		some := ask[*kmsg.MetadataResponse](r, metadataRequest("b", "../x", "b"), version).Topics
		if len(some) != 2 || *some[0].Topic != "b" {
			t.Fatalf("v%d answers %+v, want b once and the bad name", version, some)
		}
		expectCode(t, "a bad name", some[1].ErrorCode, kerr.InvalidTopicException)
	}

	id := ask[*kmsg.MetadataResponse](r, metadataRequest("b"), 12).Topics[0].TopicID
	byID := ask[*kmsg.MetadataResponse](r, &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{TopicID: id}, {TopicID: [16]byte{1}}}}, 12).Topics
	if *byID[0].Topic != "b" {
		t.Errorf("b's id finds %+v", byID[0])
	}
	expectCode(t, "an unknown id", byID[1].ErrorCode, kerr.UnknownTopicID)

	described := ask[*kmsg.DescribeClusterResponse](r, kmsg.NewPtrDescribeClusterRequest(), 0)
	if described.ClusterID != clusterID || described.ControllerID != 1 || len(described.Brokers) != 2 {
		t.Errorf("DescribeCluster gives %+v", described)
	}
	elsewhere := dialRaw(t, cluster.Addr(3-cluster.Leader("b", 0)))
	expectCode(t, "a broker with no replica", elsewhere.listOffsets("b", -1, 1).ErrorCode, kerr.NotLeaderForPartition)
}

func TestAutoCreation(t *testing.T) {
	firstAnswer := func(r *raw, topic string, allow bool, version int16) int16 {
		request := metadataRequest(topic)
		request.AllowAutoTopicCreation = allow
		return ask[*kmsg.MetadataResponse](r, request, version).Topics[0].ErrorCode
	}
	r := dialRaw(t, startLone(t, values{"num.partitions": "3"}).Addr())
	expectCode(t, "forbidden by the client", firstAnswer(r, "unwanted", false, 4), kerr.UnknownTopicOrPartition)
	expectCode(t, "before the flag existed", firstAnswer(r, "t", false, 3), kerr.LeaderNotAvailable)
	topics := ask[*kmsg.MetadataResponse](r.create("t").create("__consumer_offsets"), metadataRequest(), 1).Topics
	if len(topics) != 2 || !topics[0].IsInternal || len(topics[0].Partitions) != 2 || len(topics[1].Partitions) != 3 {
		t.Errorf("got %+v; want the offsets topic and t, each with its own count of partitions", topics)
	}

	r = dialRaw(t, startLone(t, values{"auto.create.topics.enable": "false"}).Addr())
	expectCode(t, "forbidden by the broker", firstAnswer(r, "t", true, 4), kerr.UnknownTopicOrPartition)
	r = dialRaw(t, startLone(t, values{"default.replication.factor": "3"}).Addr())
	expectCode(t, "too few brokers", firstAnswer(r, "t", true, 4), kerr.InvalidReplicationFactor)
}

func TestDescribeLogDirs(t *testing.T) {
	b := startLone(t, values{"num.partitions": "2"})
	r := dialRaw(t, b.Addr()).create("t")
	r.produce("t", 9, "x")
	for _, version := range r.versionsOf(kmsg.DescribeLogDirs) {
		dir := ask[*kmsg.DescribeLogDirsResponse](r, &kmsg.DescribeLogDirsRequest{}, version).Dirs[0]
		if logs := dir.Topics[0].Partitions; dir.Dir != b.settings["log.dirs"] || len(logs) != 2 || logs[0].Size != int64(len(recordsFor(9, "x"))) {
			t.Errorf("v%d: got %+v", version, dir)
		}
		one := &kmsg.DescribeLogDirsRequest{Topics: []kmsg.DescribeLogDirsRequestTopic{{Topic: "t", Partitions: []int32{1}}}}
		if logs := ask[*kmsg.DescribeLogDirsResponse](r, one, version).Dirs[0].Topics[0].Partitions; len(logs) != 1 || logs[0].Partition != 1 {
			t.Errorf("v%d: asked for partition 1, got %+v", version, logs)
		}
	}
}

func TestRequestsForAnEarlierRegistrationOrControllerAreRefused(t *testing.T) {
	cluster := testcluster.Start(t, 1, nil)
	cluster.Restart(1)
	registration, err := cluster.ZK.Broker(t.Context(), 1)
	testenv.Must(t, err)
	r, stale := dialRaw(t, cluster.Addr(1)), registration.Epoch-1
	const futureController = 99
	expectCode(t, "LeaderAndIsr", ask[*kmsg.LeaderAndISRResponse](r,
		&kmsg.LeaderAndISRRequest{ControllerEpoch: futureController, BrokerEpoch: stale}, 5).ErrorCode, kerr.StaleBrokerEpoch)
	expectCode(t, "StopReplica", ask[*kmsg.StopReplicaResponse](r,
		&kmsg.StopReplicaRequest{ControllerEpoch: futureController, BrokerEpoch: stale}, 3).ErrorCode, kerr.StaleBrokerEpoch)
	expectCode(t, "UpdateMetadata", ask[*kmsg.UpdateMetadataResponse](r,
		&kmsg.UpdateMetadataRequest{ControllerEpoch: futureController, BrokerEpoch: stale}, 8).ErrorCode, kerr.StaleBrokerEpoch)
	expectCode(t, "a former controller", ask[*kmsg.UpdateMetadataResponse](r,
		&kmsg.UpdateMetadataRequest{ControllerEpoch: 1, BrokerEpoch: registration.Epoch}, 8).ErrorCode, kerr.StaleControllerEpoch)
	if brokers := ask[*kmsg.MetadataResponse](r, metadataRequest(), 1).Brokers; len(brokers) != 1 {
		t.Errorf("a refused request took effect: the brokers are %+v", brokers)
	}
}
