package offsetlog

import (
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/internal/kafka"
)

// ConsumerProtocol is the protocol type of consumer groups. Others, such as Kafka Connect's,
// fill a member's subscription and assignment in their own way.
const ConsumerProtocol = "consumer"

// Subscription reads the topics that a consumer asked for.
func Subscription(data []byte) ([]string, error) {
	var subscription kmsg.ConsumerMemberMetadata
	if err := subscription.ReadFrom(asVersionZero(data)); err != nil {
		return nil, fmt.Errorf("a consumer's subscription: %w", err)
	}
	return subscription.Topics, nil
}

// Assignment reads the partitions that a consumer was given, in order. A member that was given
// nothing may have no bytes at all.
func Assignment(data []byte) ([]kafka.TopicPartition, error) {
	if len(data) == 0 {
		return nil, nil
	}
	var assignment kmsg.ConsumerMemberAssignment
	if err := assignment.ReadFrom(asVersionZero(data)); err != nil {
		return nil, fmt.Errorf("a consumer's assignment: %w", err)
	}
	var partitions []kafka.TopicPartition
	for _, topic := range assignment.Topics {
		for _, partition := range topic.Partitions {
			partitions = append(partitions, kafka.TopicPartition{Topic: topic.Topic, Partition: partition})
		}
	}
	slices.SortFunc(partitions, kafka.TopicPartition.Compare)
	return partitions, nil
}

// asVersionZero hides the fields that later versions append. None is needed here, and some
// clients announce a version without writing its fields.
func asVersionZero(data []byte) []byte {
	if len(data) < 2 {
		return data
	}
	return append([]byte{0, 0}, data[2:]...)
}
