package controller_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/test/testenv"
)

// ask sends a request to one broker, at the newest version or at the one given.
func ask[Response kmsg.Response](c cluster, broker int32, request kmsg.Request, version ...int16) Response {
	c.t.Helper()
	versions := kversion.Stable()
	for _, v := range version {
		versions.SetMaxKeyVersion(request.Key(), v)
	}
	client := c.Client(kgo.SeedBrokers(c.Addr(broker)), kgo.MaxVersions(versions))
	defer client.Close()
	response, err := client.SeedBrokers()[0].Request(testenv.Context(c.t), request)
	testenv.Must(c.t, err)
	return response.(Response)
}

const patientMillis = 60_000

func TestCreateTopicsSpreadsLeadersAndRacks(t *testing.T) {
	c := startCluster(t, 0, nil)
	for _, rack := range []string{"a", "a", "b", "b"} {
		c.Add(map[string]string{"broker.rack": rack})
	}
	ctx, admin := testenv.Context(t), c.admin()
	created, err := admin.CreateTopic(ctx, 8, 2, map[string]*string{"retention.ms": new("5000")}, "t")
	testenv.Must(t, errors.Join(err, created.Err))
	expect(t, "id", kafka.ID(created.ID), c.topicID("t"))
	expect(t, "setting in the answer", *created.Configs["retention.ms"].Value, "5000")

	for id := int32(1); id <= 4; id++ { // Each broker knows by the time of the answer.
		leads := map[int32]int{}
		for _, p := range ask[*kmsg.MetadataResponse](c, id, kmsg.NewPtrMetadataRequest()).Topics[0].Partitions {
			if leads[p.Leader]++; (p.Replicas[0] <= 2) == (p.Replicas[1] <= 2) {
				t.Errorf("%v are on one rack", p.Replicas)
			}
		}
		expect(t, "leaders", leads, map[int32]int{1: 2, 2: 2, 3: 2, 4: 2})
	}
}

func TestEachTopicOfARequestIsJudgedAlone(t *testing.T) {
	c := startCluster(t, 2, map[string]string{"num.partitions": "3"})
	c.CreateTopic("a.b", 1, 1, nil)
	type topic = kmsg.CreateTopicsRequestTopic
	sized := func(name string, partitions int32, replicas int16, configs ...kmsg.CreateTopicsRequestTopicConfig) topic {
		return topic{Topic: name, NumPartitions: partitions, ReplicationFactor: replicas, Configs: configs}
	}
	placed := func(name string, first int32, replicas ...[]int32) topic {
		placed := sized(name, -1, -1)
		for i, list := range replicas {
			placed.ReplicaAssignment = append(placed.ReplicaAssignment, kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: first + int32(i), Replicas: list})
		}
		return placed
	}
	cases := []struct {
		topic topic
		want  error
	}{
		{sized("defaults", -1, -1), nil},
		{placed("placed", 0, []int32{2, 1}, []int32{1, 2}), nil},
		{sized("a.b", 1, 1), kerr.TopicAlreadyExists},
		{sized("a_b", 1, 1), kerr.InvalidTopicException},
		{sized("../x", 1, 1), kerr.InvalidTopicException},
		{sized("none", 0, 1), kerr.InvalidPartitions},
		{sized("huge", 1<<31-1, 1), kerr.InvalidPartitions},
		{sized("wide", 1, 3), kerr.InvalidReplicationFactor},
		{sized("twice", 1, 1), kerr.InvalidRequest},
		{sized("twice", 1, 1), kerr.InvalidRequest},
		{sized("typo", 1, 1, kmsg.CreateTopicsRequestTopicConfig{Name: "retention.msec", Value: new("1")}), kerr.InvalidConfig},
		{sized("null", 1, 1, kmsg.CreateTopicsRequestTopicConfig{Name: "retention.ms"}), kerr.InvalidConfig},
		{placed("gap", 1, []int32{1}), kerr.InvalidReplicaAssignment},
		{placed("uneven", 0, []int32{1}, []int32{1, 2}), kerr.InvalidReplicaAssignment},
		{placed("repeat", 0, []int32{1, 1}), kerr.InvalidReplicaAssignment},
		{placed("empty", 0, []int32{}), kerr.InvalidReplicaAssignment},
	}
	for _, validateOnly := range []bool{true, false} {
		request := &kmsg.CreateTopicsRequest{ValidateOnly: validateOnly, TimeoutMillis: patientMillis}
		for _, test := range cases {
			request.Topics = append(request.Topics, test.topic)
		}
		for i, answer := range ask[*kmsg.CreateTopicsResponse](c, 2, request).Topics {
			expectError(t, answer.Topic, kerr.ErrorForCode(answer.ErrorCode), cases[i].want)
		}
	}
	topics, err := c.admin().ListTopics(testenv.Context(t))
	testenv.Must(t, err)
	expect(t, "topics", topics.Names(), []string{"a.b", "defaults", "placed"})
	expect(t, "default partitions", len(topics["defaults"].Partitions), 3)
}

func TestTopicsAreCreatedGrownAndDeletedAtEveryVersion(t *testing.T) {
	c := startCluster(t, 2, nil)
	for version := range int16(8) { // The name is free again as soon as the deletion is answered.
		created := ask[*kmsg.CreateTopicsResponse](c, 2, &kmsg.CreateTopicsRequest{
			TimeoutMillis: patientMillis, Topics: []kmsg.CreateTopicsRequestTopic{{Topic: "t", NumPartitions: 1, ReplicationFactor: 2}},
		}, version).Topics[0]
		grown := ask[*kmsg.CreatePartitionsResponse](c, 2, &kmsg.CreatePartitionsRequest{
			TimeoutMillis: patientMillis, Topics: []kmsg.CreatePartitionsRequestTopic{{Topic: "t", Count: 2}},
		}, min(version, 3)).Topics[0]
		partitions := len(ask[*kmsg.MetadataResponse](c, 1, kmsg.NewPtrMetadataRequest()).Topics[0].Partitions)
		deletion := &kmsg.DeleteTopicsRequest{TimeoutMillis: patientMillis, TopicNames: []string{"t"}, Topics: []kmsg.DeleteTopicsRequestTopic{{Topic: new("t")}}}
		if version == 7 {
			deletion.Topics[0] = kmsg.DeleteTopicsRequestTopic{TopicID: created.TopicID}
		}
		deleted := ask[*kmsg.DeleteTopicsResponse](c, 2, deletion, min(version, 6)).Topics[0]
		again := ask[*kmsg.DeleteTopicsResponse](c, 2, deletion, min(version, 6)).Topics[0]
		expect(t, fmt.Sprintf("v%d: errors and partitions", version), []int16{created.ErrorCode, grown.ErrorCode, deleted.ErrorCode, int16(partitions)}, []int16{0, 0, 0, 2})
		if err := kerr.ErrorForCode(again.ErrorCode); !errors.Is(err, kerr.UnknownTopicOrPartition) && !errors.Is(err, kerr.UnknownTopicID) {
			t.Errorf("v%d: deleting again gives %v", version, err)
		}
	}
}

func TestRefusalsToGrowAndDelete(t *testing.T) {
	c := startCluster(t, 1, map[string]string{"delete.topic.enable": "false"})
	c.CreateTopic("t", 2, 1, nil)
	c.CreateTopic(kafka.OffsetsTopic, 1, 1, nil)
	grow := func(topic string, count int32, replicas ...[]int32) error {
		request := &kmsg.CreatePartitionsRequest{Topics: []kmsg.CreatePartitionsRequestTopic{{Topic: topic, Count: count}}}
		for _, list := range replicas {
			request.Topics[0].Assignment = append(request.Topics[0].Assignment, kmsg.CreatePartitionsRequestTopicAssignment{Replicas: list})
		}
		return kerr.ErrorForCode(ask[*kmsg.CreatePartitionsResponse](c, 1, request).Topics[0].ErrorCode)
	}
	expectError(t, "shrinking", grow("t", 1), kerr.InvalidPartitions)
	expectError(t, "past the limit", grow("t", 1<<31-1), kerr.InvalidPartitions)
	expectError(t, "a missing topic", grow("u", 3), kerr.UnknownTopicOrPartition)
	expectError(t, "an unknown broker", grow("t", 3, []int32{9}), kerr.InvalidReplicaAssignment)
	expectError(t, "too few lists", grow("t", 4, []int32{1}), kerr.InvalidReplicaAssignment)
	expectError(t, "the offsets topic", grow(kafka.OffsetsTopic, 2), kerr.InvalidTopicException)
	deleted, _ := c.admin().DeleteTopic(testenv.Context(t), "t")
	expectError(t, "deletion", deleted.Err, kerr.TopicDeletionDisabled)
}

// A broker that is not the controller passes these requests on to it.
func TestAMoveIsListedCancelledAndDoneThroughAnyBroker(t *testing.T) {
	c := startCluster(t, 3, nil)
	c.put("/brokers/topics/t", `{"version":1,"partitions":{"0":[1,2]}}`)
	c.produce(t0, 0, 10)
	move := func(target []int32) error {
		return kerr.ErrorForCode(ask[*kmsg.AlterPartitionAssignmentsResponse](c, 2, &kmsg.AlterPartitionAssignmentsRequest{
			Topics: []kmsg.AlterPartitionAssignmentsRequestTopic{{Topic: "t", Partitions: []kmsg.AlterPartitionAssignmentsRequestTopicPartition{{Replicas: target}}}},
		}).Topics[0].Partitions[0].ErrorCode)
	}
	list := func() (moves []string) {
		for _, topic := range ask[*kmsg.ListPartitionReassignmentsResponse](c, 2, &kmsg.ListPartitionReassignmentsRequest{}).Topics {
			p := topic.Partitions[0]
			moves = append(moves, fmt.Sprint(topic.Topic, p.Replicas, p.AddingReplicas, p.RemovingReplicas))
		}
		return moves
	}
	expectError(t, "no replicas", move([]int32{}), kerr.InvalidReplicaAssignment)
	expectError(t, "nothing to cancel", move(nil), kerr.NoReassignmentInProgress)

	c.Stop(1) // The move waits for it.
	testenv.Must(t, move([]int32{3, 1}))
	expect(t, "moves", list(), []string{"t[3 1 2] [3] [2]"})
	// Once in sync, 3 stays until 1 is back. Before that, a cancelled move would set its log aside.
	c.await(t0, "leader 2, isr [2 3], replicas [3 1 2]")
	testenv.Must(t, move(nil))
	c.Restart(1)
	c.await(t0, "leader 2, isr [1 2], replicas [1 2]")
	c.awaitHolders(t0, 3, 1, 2)

	testenv.Must(t, move([]int32{3, 2}))
	c.await(t0, "leader 2, isr [2 3], replicas [3 2]")
	expect(t, "moves", list(), nil)
	for _, want := range []error{nil, kerr.ElectionNotNeeded} {
		elected := ask[*kmsg.ElectLeadersResponse](c, 1, &kmsg.ElectLeadersRequest{Topics: []kmsg.ElectLeadersRequestTopic{{Topic: "t", Partitions: []int32{0}}}})
		expectError(t, "election", kerr.ErrorForCode(elected.Topics[0].Partitions[0].ErrorCode), want)
	}
	expect(t, "leader", c.Leader("t", 0), 3)
	c.expectRecords(t0, 10)
}

func describe(t *testing.T, configs kadm.ResourceConfigs, err error, key string) string {
	t.Helper()
	testenv.Must(t, errors.Join(err, configs[0].Err))
	i := slices.IndexFunc(configs[0].Configs, func(c kadm.Config) bool { return c.Key == key })
	if i < 0 {
		return "absent"
	}
	return configs[0].Configs[i].MaybeValue() + " " + configs[0].Configs[i].Source.String()
}

func TestTopicSettingsAreLayeredAndTakeEffect(t *testing.T) {
	c := startCluster(t, 1, map[string]string{"log.retention.hours": "1"})
	c.CreateTopic("t", 1, 1, nil)
	ctx, admin := testenv.Context(t), c.admin()
	setting := func(key string) string {
		configs, err := admin.DescribeTopicConfigs(ctx, "t")
		return describe(t, configs, err, key)
	}
	outcome := func(answers kadm.AlterConfigsResponses, err error) error { return errors.Join(err, answers[0].Err) }
	alter := func(op kadm.IncrementalOp, key, value string) error {
		return outcome(admin.AlterTopicConfigs(ctx, []kadm.AlterConfig{{Op: op, Name: key, Value: &value}}, "t"))
	}
	expect(t, "default", setting("cleanup.policy"), "delete DEFAULT_CONFIG")
	expect(t, "static", setting("retention.ms"), "3600000 STATIC_BROKER_CONFIG")
	testenv.Must(t, outcome(admin.AlterBrokerConfigs(ctx, []kadm.AlterConfig{{Name: "log.retention.ms", Value: new("7200000")}})))
	expect(t, "for all brokers", setting("retention.ms"), "7200000 DYNAMIC_DEFAULT_BROKER_CONFIG")
	testenv.Must(t, alter(kadm.SetConfig, "retention.ms", "-1"))
	testenv.Must(t, outcome(admin.ValidateAlterTopicConfigs(ctx, []kadm.AlterConfig{{Name: "retention.ms", Value: new("5")}}, "t")))
	expect(t, "the topic's", setting("retention.ms"), "-1 DYNAMIC_TOPIC_CONFIG")

	testenv.Must(t, alter(kadm.AppendConfig, "cleanup.policy", "compact,delete"))
	expect(t, "appended", setting("cleanup.policy"), "delete,compact DYNAMIC_TOPIC_CONFIG")
	testenv.Must(t, alter(kadm.SubtractConfig, "cleanup.policy", "compact"))
	expect(t, "subtracted", setting("cleanup.policy"), "delete DYNAMIC_TOPIC_CONFIG")
	expectError(t, "a bad value", alter(kadm.SetConfig, "segment.bytes", "big"), kerr.InvalidConfig)
	expectError(t, "not a list", alter(kadm.AppendConfig, "segment.bytes", "1"), kerr.InvalidConfig)
	expectError(t, "a missing topic", outcome(admin.AlterTopicConfigs(ctx, nil, "u")), kerr.UnknownTopicOrPartition)

	testenv.Must(t, outcome(admin.AlterTopicConfigsState(ctx, []kadm.AlterConfig{{Name: "max.message.bytes", Value: new("100")}}, "t")))
	expect(t, "replaced", setting("cleanup.policy"), "delete DEFAULT_CONFIG")
	client := c.Client(kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.DisableIdempotentWrite())
	testenv.Eventually(t, "the limit to apply", func() error {
		if err := client.ProduceSync(ctx, &kgo.Record{Topic: "t", Value: make([]byte, 200)}).FirstErr(); !errors.Is(err, kerr.MessageTooLarge) {
			return fmt.Errorf("got %w", err)
		}
		return nil
	})
}

func TestBrokerSettingsShowNoSecret(t *testing.T) {
	c := startCluster(t, 1, map[string]string{
		"zookeeper.digest": "kafka:hunter2", "ssl.keystore.certificate.chain": "hunter2", "ssl.truststore.certificates": "hunter2",
	})
	c.put("/config/brokers/<default>", `{"version":1,"config":{"ssl.key.password":"hunter2"}}`)
	ctx, admin := testenv.Context(t), c.admin()
	for name, want := range map[string]error{"leader.replication.throttled.rate": nil, "log.dirs": kerr.InvalidConfig, "zookeeper.digest": kerr.InvalidConfig} {
		answers, err := admin.AlterBrokerConfigs(ctx, []kadm.AlterConfig{{Name: name, Value: new("1000")}}, 1)
		expectError(t, name, errors.Join(err, answers[0].Err), want)
	}
	configs, err := admin.DescribeBrokerConfigs(ctx, 1)
	expect(t, "throttle", describe(t, configs, err, "leader.replication.throttled.rate"), "1000 DYNAMIC_BROKER_CONFIG")
	expect(t, "secret", describe(t, configs, err, "zookeeper.digest"), " STATIC_BROKER_CONFIG")

	for version := range int16(5) {
		response := ask[*kmsg.DescribeConfigsResponse](c, 1, &kmsg.DescribeConfigsRequest{
			IncludeSynonyms: true, IncludeDocumentation: true,
			Resources: []kmsg.DescribeConfigsRequestResource{
				{ResourceType: kmsg.ConfigResourceTypeBroker, ResourceName: "1"}, {ResourceType: kmsg.ConfigResourceTypeBroker},
			},
		}, version)
		if wire := string(response.AppendTo(nil)); strings.Contains(wire, "hunter2") || !strings.Contains(wire, "zookeeper.digest") {
			t.Errorf("v%d shows a secret, or does not list it", version)
		}
	}
}
