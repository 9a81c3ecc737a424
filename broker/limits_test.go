package broker_test

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/test/testenv"
)

func (r *raw) tryCreate(name string, partitions int32) kmsg.CreateTopicsResponseTopic {
	r.t.Helper()
	request := &kmsg.CreateTopicsRequest{TimeoutMillis: 60_000, Topics: []kmsg.CreateTopicsRequestTopic{
		{Topic: name, NumPartitions: partitions, ReplicationFactor: 1},
	}}
	return ask[*kmsg.CreateTopicsResponse](r, request, 4).Topics[0]
}

func (r *raw) tryGrow(name string, total int32) int16 {
	r.t.Helper()
	request := &kmsg.CreatePartitionsRequest{TimeoutMillis: 60_000, Topics: []kmsg.CreatePartitionsRequestTopic{{Topic: name, Count: total}}}
	return ask[*kmsg.CreatePartitionsResponse](r, request, 1).Topics[0].ErrorCode
}

func (r *raw) tryCommit(group, topic string, version int16) int16 {
	r.t.Helper()
	request := &kmsg.OffsetCommitRequest{Group: group, Generation: -1, RetentionTimeMillis: -1, Topics: []kmsg.OffsetCommitRequestTopic{
		{Topic: topic, Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Offset: 1}}},
	}}
	return ask[*kmsg.OffsetCommitResponse](r, request, version).Topics[0].Partitions[0].ErrorCode
}

func (r *raw) awaitCommit(group, topic string) {
	r.t.Helper()
	testenv.Eventually(r.t, "a commit", func() error {
		ask[*kmsg.FindCoordinatorResponse](r, &kmsg.FindCoordinatorRequest{CoordinatorKey: group}, 0)
		return kerr.ErrorForCode(r.tryCommit(group, topic, 2))
	})
}

func TestTopicsAndPartitionsHaveLimits(t *testing.T) {
	r := dialRaw(t, startLone(t, values{"gregor.max.topics": "2", "gregor.max.partitions": "5"}).Addr())
	expectCode(t, "the first topic", r.tryCreate("a", 3).ErrorCode, nil)
	refused := r.tryCreate("b", 3)
	expectCode(t, "a sixth partition", refused.ErrorCode, kerr.PolicyViolation)
	testenv.WantPhrases(t, *refused.ErrorMessage, "3 partitions", "limit of 5", "gregor.max.partitions")
	expectCode(t, "growing to six", r.tryGrow("a", 6), kerr.PolicyViolation)

	r.create("b")
	refused = r.tryCreate("c", 1)
	expectCode(t, "a third topic", refused.ErrorCode, kerr.PolicyViolation)
	testenv.WantPhrases(t, *refused.ErrorMessage, "2 topics", "gregor.max.topics")
	expectCode(t, "a third by Metadata", ask[*kmsg.MetadataResponse](r, metadataRequest("c"), 1).Topics[0].ErrorCode, kerr.PolicyViolation)
	expectCode(t, "a topic that exists", r.tryCreate("a", 1).ErrorCode, kerr.TopicAlreadyExists)
	expectCode(t, "growing to five", r.tryGrow("a", 4), nil)

	r.awaitCommit("g", "a") // The offsets topic takes the cluster past both limits.
	r.produce("a", 3, "still served")
}

func TestGroupsHaveALimit(t *testing.T) {
	b := startLone(t, values{"gregor.max.groups": "3", "offsets.topic.num.partitions": "1"})
	r := dialRaw(t, b.Addr()).create("t")
	r.awaitCommit("g0", "t")
	for _, version := range []int16{0, 2} { // ZooKeeper, and the offsets topic
		for i := range 3 {
			expectCode(t, "a group within the limit", r.tryCommit(fmt.Sprint("g", i), "t", version), nil)
		}
		expectCode(t, "a fourth group", r.tryCommit("g3", "t", version), kerr.PolicyViolation)
		expectCode(t, "a group that exists", r.tryCommit("g0", "t", version), nil)
	}
	join := func(group string) int16 {
		return ask[*kmsg.JoinGroupResponse](r, &kmsg.JoinGroupRequest{
			Group: group, SessionTimeoutMillis: 10_000, ProtocolType: "consumer", Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "range"}},
		}, 4).ErrorCode
	}
	expectCode(t, "joining a fourth", join("g3"), kerr.PolicyViolation)
	expectCode(t, "joining one that exists", join("g0"), kerr.MemberIDRequired)
	b.awaitLog(t, "gregor.max.groups=3")

	deleted := ask[*kmsg.DeleteGroupsResponse](r, &kmsg.DeleteGroupsRequest{Groups: []string{"g1"}}, 0)
	expectCode(t, "deleting one", deleted.Groups[0].ErrorCode, nil)
	expectCode(t, "a new group in its place", r.tryCommit("g3", "t", 2), nil)
}
