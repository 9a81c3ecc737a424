package consumer

import (
	"encoding/binary"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/consumer/internal/assign"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/offsetlog"
)

// A coordinator passes subscriptions and assignments between members without reading them.
// These are the bytes that Kafka's own consumer writes, so that either can lead the other.

// encodeSubscription writes the oldest version that has room for what the strategy needs.
func encodeSubscription(strategy Strategy, member assign.Member) []byte {
	subscription := kmsg.NewConsumerMemberMetadata()
	subscription.Topics = member.Topics
	switch {
	case strategy == Sticky && len(member.Owned) > 0:
		previous := kmsg.StickyMemberMetadata{Generation: member.Generation}
		for topic, partitions := range kafka.ByTopic(member.Owned) {
			previous.CurrentAssignment = append(previous.CurrentAssignment, kmsg.StickyMemberMetadataCurrentAssignment{Topic: topic, Partitions: partitions})
		}
		subscription.UserData = previous.AppendTo(nil)
	case strategy == CooperativeSticky:
		subscription.Version, subscription.Generation = 2, member.Generation
		// Java before 3.4 looks for the generation here.
		subscription.UserData = binary.BigEndian.AppendUint32(nil, uint32(member.Generation))
		for topic, partitions := range kafka.ByTopic(member.Owned) {
			subscription.OwnedPartitions = append(subscription.OwnedPartitions, kmsg.ConsumerMemberMetadataOwnedPartition{Topic: topic, Partitions: partitions})
		}
	}
	return subscription.AppendTo(nil)
}

// decodeSubscription fills in Topics, Owned and Generation. Only the topics must be readable:
// clients differ in the rest, and doing without it costs no more than some stickiness.
func decodeSubscription(strategy Strategy, data []byte) (assign.Member, error) {
	member := assign.Member{Generation: -1}
	var subscription kmsg.ConsumerMemberMetadata
	if subscription.ReadFrom(data) != nil {
		var err error
		member.Topics, err = offsetlog.Subscription(data)
		return member, err
	}
	member.Topics = subscription.Topics
	var previous kmsg.StickyMemberMetadata
	hasPrevious := len(subscription.UserData) > 4 && previous.ReadFrom(subscription.UserData) == nil
	if strategy == Sticky && hasPrevious {
		member.Generation = previous.Generation
		for _, topic := range previous.CurrentAssignment {
			member.Owned = kafka.AppendPartitions(member.Owned, topic.Topic, topic.Partitions)
		}
		return member, nil
	}
	for _, topic := range subscription.OwnedPartitions {
		member.Owned = kafka.AppendPartitions(member.Owned, topic.Topic, topic.Partitions)
	}
	switch {
	case subscription.Version >= 2 && subscription.Generation >= 0:
		member.Generation = subscription.Generation
	case hasPrevious: // librdkafka and franz-go
		member.Generation = previous.Generation
	case len(subscription.UserData) == 4:
		member.Generation = int32(binary.BigEndian.Uint32(subscription.UserData))
	}
	return member, nil
}

func encodeAssignment(partitions []TopicPartition) []byte {
	assignment := kmsg.NewConsumerMemberAssignment()
	for topic, partitions := range kafka.ByTopic(partitions) {
		assignment.Topics = append(assignment.Topics, kmsg.ConsumerMemberAssignmentTopic{Topic: topic, Partitions: partitions})
	}
	return assignment.AppendTo(nil)
}
