package groups

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/gregor/gregor/internal/kafka"
)

// Selection is a topic and some of its partitions, or with none all of them.
type Selection struct {
	Topic      string
	Partitions []int32
}

// ParseSelection reads "topic" or "topic:0,1,2".
func ParseSelection(text string) (Selection, error) {
	topic, list, hasList := strings.Cut(text, ":")
	if err := kafka.ValidateTopic(topic); err != nil || !hasList {
		return Selection{Topic: topic}, err
	}
	selection := Selection{Topic: topic}
	for item := range strings.SplitSeq(list, ",") {
		partition, err := strconv.ParseInt(strings.TrimSpace(item), 10, 32)
		if err != nil || partition < 0 {
			return Selection{}, fmt.Errorf("%q is not a partition; write topic:0,1,2", item)
		}
		selection.Partitions = append(selection.Partitions, int32(partition))
	}
	return selection, nil
}

// Resolve lists the selected partitions, and fails if any does not exist.
func Resolve(ctx context.Context, logs Logs, selections ...Selection) ([]kafka.TopicPartition, error) {
	var selected []kafka.TopicPartition
	for _, selection := range selections {
		existing, err := logs.Partitions(ctx, selection.Topic)
		if err != nil {
			return nil, err
		}
		for _, partition := range selection.Partitions {
			if int(partition) >= len(existing) {
				return nil, fmt.Errorf("topic %s has no partition %d; its last is %d", selection.Topic, partition, len(existing)-1)
			}
			selected = append(selected, kafka.TopicPartition{Topic: selection.Topic, Partition: partition})
		}
		if selection.Partitions == nil {
			for partition := range existing {
				selected = append(selected, kafka.TopicPartition{Topic: selection.Topic, Partition: int32(partition)})
			}
		}
	}
	return selected, nil
}

// Selected lists the selected partitions that the group has an offset in.
func (g Group) Selected(selections []Selection) []kafka.TopicPartition {
	return slices.DeleteFunc(slices.Collect(maps.Keys(g.Offsets)), func(tp kafka.TopicPartition) bool {
		return !slices.ContainsFunc(selections, func(s Selection) bool {
			return s.Topic == tp.Topic && (s.Partitions == nil || slices.Contains(s.Partitions, tp.Partition))
		})
	})
}

// Existing lists the partitions that the group has an offset in, without those that are gone.
// It fails if a znode could not be read, since that partition would be left out unnoticed.
func (g Group) Existing(ctx context.Context, logs Logs) ([]kafka.TopicPartition, error) {
	if len(g.Unreadable) > 0 {
		return nil, fmt.Errorf("%w; name the topics instead", g.Unreadable[0])
	}
	var existing []kafka.TopicPartition
	for tp := range g.Offsets {
		partitions, err := logs.Partitions(ctx, tp.Topic)
		if err != nil && !isGone(err) {
			return nil, err
		}
		if tp.Partition >= 0 && int(tp.Partition) < len(partitions) {
			existing = append(existing, tp)
		}
	}
	return existing, nil
}

// GroupsOf lists the groups that rows name, in order. It is nil for a file of three columns.
func GroupsOf(rows []Row) []string {
	var names []string
	for _, row := range rows {
		if row.Group != "" {
			names = append(names, row.Group)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// FromRows gives the reset that a file holds for a group. A partition that does not exist is
// named with its line.
func FromRows(ctx context.Context, logs Logs, group string, rows []Row) ([]kafka.TopicPartition, Target, error) {
	offsets := Offsets{}
	for _, row := range rows {
		if row.Group != "" && row.Group != group {
			continue
		}
		if _, err := Resolve(ctx, logs, Selection{Topic: row.Topic, Partitions: []int32{row.Partition}}); err != nil {
			return nil, Target{}, fmt.Errorf("line %d: %w", row.Line, err)
		}
		offsets[row.TopicPartition] = row.Offset
	}
	if len(offsets) == 0 {
		return nil, Target{}, fmt.Errorf("no line is for group %q", group)
	}
	return slices.Collect(maps.Keys(offsets)), ToOffsets(offsets), nil
}
