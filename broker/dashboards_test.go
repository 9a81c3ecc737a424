package broker_test

import (
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/internal/kafka/record"
	"github.com/gregor/gregor/test/testenv"
)

func TestDashboardsAreAnsweredAsByKafka39(t *testing.T) {
	r := dialRaw(t, startLone(t, nil).Addr()).create("t")
	configs := ask[*kmsg.DescribeConfigsResponse](r, &kmsg.DescribeConfigsRequest{Resources: []kmsg.DescribeConfigsRequestResource{
		{ResourceType: kmsg.ConfigResourceTypeBroker, ResourceName: "1", ConfigNames: []string{"inter.broker.protocol.version"}},
	}}, 4).Resources[0].Configs
	testenv.WantEqual(t, "the protocol's version", *configs[0].Value, "3.9-IV0")

	request := metadataRequest("t")
	request.IncludeClusterAuthorizedOperations, request.IncludeTopicAuthorizedOperations = true, true
	described := ask[*kmsg.MetadataResponse](r, request, 10)
	cluster := ask[*kmsg.DescribeClusterResponse](r, &kmsg.DescribeClusterRequest{IncludeClusterAuthorizedOperations: true}, 0)
	testenv.WantEqual(t, "the operations on a topic and on the cluster",
		[]int32{described.Topics[0].AuthorizedOperations, described.AuthorizedOperations, cluster.ClusterAuthorizedOperations}, []int32{3576, 8096, 8096})
}

func TestADebuggingConsumerReadsAFollowerAtAnyVersion(t *testing.T) {
	s := startSite(t, 1, 2)
	s.create("t", []int32{1, 2})
	s.awaitISR(part("t", 0), 1, 2)
	s.produce(part("t", 0), "a")
	s.produce(part("t", 0), "b") // Its fetch told the follower that the first is committed.
	r := dialRaw(t, s.brokers[2].Addr())
	for _, version := range []int16{0, 2, 4, 12} {
		request := fetchRequest("t", 1, 0, 1<<20)
		request.ReplicaID = -2
		answer := r.fetch(request, version)
		expectCode(t, "the fetch", answer.ErrorCode, nil)
		if got := contentsOf(t, answer.RecordBatches); !slices.Contains(got, "a") {
			t.Errorf("Fetch v%d has %q", version, got)
		}
	}
}

func TestEachRecordWithoutAKeyIsNamed(t *testing.T) {
	r := dialRaw(t, startLone(t, values{"log.cleanup.policy": "compact"}).Addr()).create("t")
	var builder record.Builder
	var want, got []int32
	for i := range int32(100) {
		key := []byte("k")
		if i%10 == 3 {
			key, want = nil, append(want, i)
		}
		builder.Add(stamp, key, []byte("v"), nil)
	}
	batch, err := builder.Finish(record.None)
	testenv.Must(t, err)
	answer := r.tryProduce(produceRequest("t", 0, 1, batch), 8)
	expectCode(t, "the batch", answer.ErrorCode, kerr.InvalidRecord)
	for _, refused := range answer.ErrorRecords {
		got = append(got, refused.RelativeOffset)
	}
	testenv.WantEqual(t, "the records", got, want)
}
