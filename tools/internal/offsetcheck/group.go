package offsetcheck

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/tools/internal/groups"
)

// Check gives a group's position in every partition of the topics, or with none of all topics that it
// has an offset in or reads. As in Kafka 0.8.2, an offset in Kafka comes before one in ZooKeeper.
// Positions may come back beside an error.
func Check(ctx context.Context, manager groups.Manager, name string, topics []string) ([]groups.Position, error) {
	described, failed := manager.Describe(ctx, groups.Choice{Names: []string{name}})
	if len(described) == 0 {
		return nil, failed
	}
	known, err := groups.Positions(ctx, manager.Logs, described...)
	failed = errors.Join(failed, err)
	byPartition := merge(known, manager.Remark)

	named := len(topics) > 0
	if !named {
		for _, position := range known {
			topics = append(topics, position.Topic)
		}
	}
	// Positions leaves out a partition that has neither an offset nor an owner, so give those an owner with no name.
	var nobody groups.Member
	positions := []groups.Position{}
	for _, topic := range slices.Compact(slices.Sorted(slices.Values(topics))) {
		partitions, err := groups.Resolve(ctx, manager.Logs, groups.Selection{Topic: topic})
		if errors.Is(err, kerr.UnknownTopicOrPartition) && !named {
			manager.Remark(fmt.Sprintf("Topic %s no longer exists.", topic))
			continue
		}
		failed = errors.Join(failed, err)
		for _, tp := range partitions {
			if position, has := byPartition[tp]; has {
				positions = append(positions, position)
			} else {
				nobody.Partitions = append(nobody.Partitions, groups.Claim{TopicPartition: tp})
			}
		}
	}
	unread, err := groups.Positions(ctx, manager.Logs, groups.Group{Summary: described[0].Summary, Members: []groups.Member{nobody}})
	positions = append(positions, unread...)
	slices.SortFunc(positions, func(a, b groups.Position) int { return a.Compare(b.TopicPartition) })
	return positions, errors.Join(failed, err)
}

// merge relies on the order of groups.Positions, which has ZooKeeper's before Kafka's.
func merge(positions []groups.Position, remark func(string)) map[kafka.TopicPartition]groups.Position {
	merged := map[kafka.TopicPartition]groups.Position{}
	for _, position := range positions {
		old, inBoth := merged[position.TopicPartition]
		if position.Owner == "" {
			position.Owner = old.Owner
		}
		switch {
		case !inBoth || old.Offset == nil:
		case position.Offset == nil:
			position.Store, position.Offset, position.Lag = old.Store, old.Offset, old.Lag
		case *position.Offset != *old.Offset:
			remark(fmt.Sprintf("%s: Kafka's offset is shown; ZooKeeper holds %d.", position.TopicPartition, *old.Offset))
		}
		merged[position.TopicPartition] = position
	}
	return merged
}
