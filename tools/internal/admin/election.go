package admin

import (
	"context"
	"fmt"
	"maps"

	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/tools/internal/study/narrate"
)

// Election is how a preferred replica election went in one partition.
type Election struct {
	kafka.TopicPartition
	Before    int32 `json:"before"`
	Leader    int32 `json:"leader"`
	Preferred int32 `json:"preferred"`
}

// ElectPreferred holds an election in those of the partitions, or with nil of all, that need one.
// The elections are nil unless they were held; beside them, the error says that some failed.
func ElectPreferred(ctx context.Context, client Client, partitions []kafka.TopicPartition) ([]Election, error) {
	before, err := electionCandidates(ctx, client, partitions)
	if err != nil {
		return nil, err
	}
	maps.DeleteFunc(before, func(_ kafka.TopicPartition, p Partition) bool { return p.LedByPreferred() })
	partitions = kafka.Sorted(before)
	if len(partitions) == 0 {
		return []Election{}, nil
	}
	if err := client.ElectPreferred(ctx, partitions); err != nil {
		return nil, err
	}
	after, err := DescribePartitions(ctx, client, partitions)
	if err != nil {
		return nil, err
	}
	elections, failed := make([]Election, len(partitions)), 0
	for i, tp := range partitions {
		elections[i] = Election{tp, before[tp].Leader, after[tp].Leader, after[tp].Replicas[0]}
		if !after[tp].LedByPreferred() {
			failed++
		}
	}
	if failed > 0 {
		err = fmt.Errorf("the preferred replica of %s is down or out of sync; try again once it is in the ISR", narrate.Count(failed, "partition"))
	}
	return elections, err
}

// Leaderless lists those of the partitions, or with nil of all, that no broker leads.
func Leaderless(ctx context.Context, client Client, partitions []kafka.TopicPartition) ([]kafka.TopicPartition, error) {
	states, err := electionCandidates(ctx, client, partitions)
	maps.DeleteFunc(states, func(_ kafka.TopicPartition, p Partition) bool { return p.Available() })
	return kafka.Sorted(states), err
}

func electionCandidates(ctx context.Context, client Client, partitions []kafka.TopicPartition) (map[kafka.TopicPartition]Partition, error) {
	if partitions != nil {
		return DescribePartitions(ctx, client, partitions)
	}
	names, err := client.TopicNames(ctx)
	if err != nil {
		return nil, err
	}
	topics, err := client.Describe(ctx, names)
	return ByPartition(topics), err
}
