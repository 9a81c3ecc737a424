package broker_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/gregor/gregor/test/testenv"
)

func TestToolsTakeTheBrokerForKafka39(t *testing.T) {
	r := dialRaw(t, startLone(t, clientsApart).Addr())
	guess := kversion.FromApiVersionsResponse(ask[*kmsg.ApiVersionsResponse](r, kmsg.NewPtrApiVersionsRequest(), 4)).VersionGuess()
	testenv.WantEqual(t, "franz-go's guess", guess, "v3.9")
}

func TestLibrdkafkaIsOfferedNoFlexibleFetch(t *testing.T) {
	r := dialRaw(t, startLone(t, nil).Addr())
	for _, client := range []struct {
		software, version string
		want              int16
	}{
		{"librdkafka", "2.15.0", 11},
		{"confluent-kafka-python", "2.6.0-rdkafka-2.6.0", 11},
		{"confluent-kafka-go", "2.6.0", 11},
		{"a-wrapper", "1.0-librdkafka-2.12.0", 11},
		{"apache-kafka-java", "3.9.1", 17},
	} {
		request := &kmsg.ApiVersionsRequest{ClientSoftwareName: client.software, ClientSoftwareVersion: client.version}
		offered, _ := kversion.FromApiVersionsResponse(ask[*kmsg.ApiVersionsResponse](r, request, 3)).LookupMaxKeyVersion(int16(kmsg.Fetch))
		testenv.WantEqual(t, "the newest Fetch for "+client.software, offered, client.want)
	}
}

func TestWhatTheNewestVersionsAdd(t *testing.T) {
	r := dialRaw(t, startLone(t, nil).Addr())
	r.furnish([]string{"t"}, []string{"g"})
	testenv.WantEqual(t, "the first local offset, and the last tiered one", []int64{r.listOffsets("t", -4, 8).Offset, r.listOffsets("t", -5, 9).Offset}, []int64{0, -1})
	expectCode(t, "a later version's timestamp", r.listOffsets("t", -5, 8).ErrorCode, kerr.UnsupportedVersion)
	for filter, want := range map[string]int{"Classic": 1, "consumer": 0} {
		testenv.WantEqual(t, "groups of type "+filter, len(ask[*kmsg.ListGroupsResponse](r, &kmsg.ListGroupsRequest{TypesFilter: []string{filter}}, 5).Groups), want)
	}
	if dir := ask[*kmsg.DescribeLogDirsResponse](r, &kmsg.DescribeLogDirsRequest{}, 4).Dirs[0]; dir.UsableBytes <= 0 || dir.TotalBytes < dir.UsableBytes {
		t.Errorf("the disk is %+v", dir)
	}
	expectCode(t, "controllers", ask[*kmsg.DescribeClusterResponse](r, &kmsg.DescribeClusterRequest{EndpointType: 2}, 1).ErrorCode, kerr.MismatchedEndpointType)
	expectCode(t, "a token", ask[*kmsg.CreateDelegationTokenResponse](r, &kmsg.CreateDelegationTokenRequest{}, 3).ErrorCode, kerr.DelegationTokenRequestNotAllowed)

	follower := fetchRequest("t", 1, 0, 1000)
	follower.ReplicaState.ID = 2
	r = dialRaw(t, startLone(t, clientsApart).Addr())
	expectCode(t, "a follower's id in a tagged field", r.fetch(follower, 15).ErrorCode, kerr.ClusterAuthorizationFailed)
}

func TestAFetchSessionByIDNeverReadsAnotherTopicOfTheSameName(t *testing.T) {
	r := dialRaw(t, startLone(t, values{"num.partitions": "2"}).Addr()).create("t").create("u")
	opening := fetchRequest("t", 2, 0, 1000)
	opening.SessionEpoch, opening.Topics = 0, append(opening.Topics, fetchRequest("u", 1, 0, 1000).Topics...)
	session, epoch := ask[*kmsg.FetchResponse](r, opening, 17).SessionID, int32(0)
	old, other := opening.Topics[0].TopicID, opening.Topics[1].TopicID
	next := func(version int16, forgotten ...kmsg.FetchRequestForgottenTopic) *kmsg.FetchResponse {
		epoch++
		request := fetchRequest("t", 0, 0, 0)
		request.Topics, request.ForgottenTopics, request.SessionID, request.SessionEpoch = nil, forgotten, session, epoch
		return ask[*kmsg.FetchResponse](r, request, version)
	}
	r.produce("u", 9, "forgotten")
	r.produce("t", 9, "old")
	news := next(17, kmsg.FetchRequestForgottenTopic{TopicID: other, Partitions: []int32{0}}).Topics
	if len(news) != 1 || news[0].TopicID != old || !slices.Equal(contentsOf(t, news[0].Partitions[0].RecordBatches), []string{"old"}) {
		t.Fatalf("got %+v", news)
	}

	r.awaitSuccess(&kmsg.DeleteTopicsRequest{TopicNames: []string{"t"}, TimeoutMillis: 60_000}, 5)
	r.create("t").awaitSuccess(produceRequest("t", 0, 1, recordsFor(9, "new")), 9)
	testenv.WantEqual(t, "the errors for the old id", errorCodes(next(17)), []int16{kerr.UnknownTopicID.Code})
	testenv.WantEqual(t, "the new topic", contentsOf(t, r.fetch(fetchRequest("t", 1, 0, 1000), 17).RecordBatches), []string{"new"})
	expectCode(t, fmt.Sprint("names in session ", session), next(12).ErrorCode, kerr.FetchSessionTopicIDError)
}
