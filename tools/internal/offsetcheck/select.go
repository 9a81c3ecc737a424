// Package offsetcheck answers where logs begin and end, and how far a group is behind, for the
// commands that stand in for Kafka's GetOffsetShell and ConsumerOffsetChecker.
package offsetcheck

import (
	"context"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/tools/internal/admin"
)

// Filter picks the partitions from First and below End of the topics that a name or expression means.
type Filter struct {
	Topics     string
	First, End int32
}

var partitionRange = regexp.MustCompile(`^(\d{0,9})(-?)(\d{0,9})$`)

// ParseFilter reads TOPIC, TOPIC:3, TOPIC:1-4, TOPIC:5- or TOPIC:-3. As in Kafka, a range leaves
// out its end, and no topic means all.
func ParseFilter(text string) (Filter, error) {
	topics, partitions, _ := strings.Cut(text, ":")
	match := partitionRange.FindStringSubmatch(strings.TrimSpace(partitions))
	if match == nil || match[2] == "" && match[3] != "" {
		return Filter{}, fmt.Errorf("%q is not a partition, or a range like 0-3", partitions)
	}
	first, _ := strconv.Atoi(match[1]) // It is 0 if left out.
	filter := Filter{Topics: topics, First: int32(first), End: math.MaxInt32}
	if end, err := strconv.Atoi(match[3]); err == nil {
		filter.End = int32(end)
	} else if match[1] != "" && match[2] == "" {
		filter.End = filter.First + 1
	}
	return filter, nil
}

// Select lists, in order, the partitions that any filter picks. A filter that picks none is an error.
func Select(ctx context.Context, cluster *route.Cluster, filters []Filter) ([]kafka.TopicPartition, error) {
	selected := map[kafka.TopicPartition]bool{}
	for _, filter := range filters {
		names, err := admin.MatchTopics(ctx, admin.ViaBrokers(cluster), filter.Topics)
		if err == nil {
			err = cluster.Track(ctx, names)
		}
		if err != nil {
			return nil, err
		}
		picked := 0
		for _, name := range names {
			partitions, err := cluster.Partitions(ctx, name)
			if err != nil {
				return nil, err
			}
			for partition := filter.First; partition < min(filter.End, int32(len(partitions))); partition++ {
				selected[kafka.TopicPartition{Topic: name, Partition: partition}] = true
				picked++
			}
		}
		if picked == 0 && len(names) > 0 {
			return nil, fmt.Errorf("no topic that was asked for has a partition %d", filter.First)
		}
	}
	return kafka.Sorted(selected), nil
}
