package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/cluster/topics"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/zkmeta"
)

// settlePatience is how long the controller gets to carry out a change.
const settlePatience = 10 * time.Second

// AwaitLeaders waits a short while for every partition of a topic to have a leader.
func AwaitLeaders(ctx context.Context, client Client, topic string) error {
	ctx, cancel := context.WithTimeout(ctx, settlePatience)
	defer cancel()
	err := client.AwaitLeaders(ctx, topic)
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("not every partition of %s has a leader yet; they get one once a controller and their brokers run", topic)
	}
	return err
}

// Alteration is a change to a topic.
type Alteration struct {
	Set    map[string]string
	Remove []string
	// Partitions is the new total, or BrokerDefault to add none.
	Partitions int32
	// Replicas, unless nil, places the partitions. As in Kafka, it lists those that exist too.
	Replicas [][]int32
}

// ChangesConfig reports whether any setting is set or removed.
func (a Alteration) ChangesConfig() bool { return len(a.Set)+len(a.Remove) > 0 }

// Alter checks the partitions before it changes the settings, so that a refusal changes nothing.
func Alter(ctx context.Context, client Client, name string, change Alteration) (err error) {
	var added [][]int32
	if change.Partitions != BrokerDefault {
		if added, err = checkGrowth(ctx, client, name, change); err != nil {
			return err
		}
	}
	if change.ChangesConfig() {
		err = client.AlterConfig(ctx, zkmeta.TopicEntity(name), change.Set, change.Remove)
	}
	if err != nil || change.Partitions == BrokerDefault {
		return err
	}
	err = client.AddPartitions(ctx, name, change.Partitions, added)
	if err != nil && change.ChangesConfig() {
		return fmt.Errorf("the settings of %s were changed, but no partitions were added: %w", name, err)
	}
	return err
}

func checkGrowth(ctx context.Context, client Client, name string, change Alteration) (added [][]int32, err error) {
	described, err := client.Describe(ctx, []string{name})
	if err != nil {
		return nil, err
	}
	count := len(described[0].Partitions)
	if int(change.Partitions) <= count {
		return nil, kafka.Refuse(kerr.InvalidPartitions, "topic %q already has %d partitions, and the number can only grow", name, count)
	}
	if change.Replicas == nil {
		return nil, nil
	}
	live, err := client.Brokers(ctx)
	for i := count; i < len(change.Replicas) && err == nil; i++ {
		err = topics.CheckMove(kafka.TopicPartition{Topic: name, Partition: int32(i)}, nil, change.Replicas[i], live)
	}
	return change.Replicas[count:], err
}

// Deletable leaves the internal topics out of what a pattern has matched: no expression is meant to
// delete every group's offsets, or every transaction's state, along with the rest.
func Deletable(pattern string, matched []string) []string {
	return slices.DeleteFunc(slices.Clone(matched), func(name string) bool { return kafka.IsInternal(name) && pattern != name })
}

// Delete deletes a topic, and reports whether it was gone within a short while.
func Delete(ctx context.Context, client Client, name string) (gone bool, err error) {
	if err := client.Delete(ctx, name); err != nil {
		return false, err
	}
	ctx, cancel := context.WithTimeout(ctx, settlePatience)
	defer cancel()
	err = client.AwaitDeleted(ctx, name)
	if errors.Is(err, context.DeadlineExceeded) {
		return false, nil
	}
	return err == nil, err
}
