package groups

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/kafka"
)

// Logs answers where partitions begin and end. A *route.Cluster does.
type Logs interface {
	Partitions(ctx context.Context, topic string) ([]route.Partition, error)
	ListOffsets(ctx context.Context, partitions []kafka.TopicPartition, at int64) (map[kafka.TopicPartition]int64, error)
}

// Position is where a group stands in one partition, by one store. What is unknown is nil.
type Position struct {
	Group string    `json:"group"`
	Store StoreName `json:"store"`
	kafka.TopicPartition
	Offset *int64 `json:"offset"`
	LogEnd *int64 `json:"logEnd"`
	// Lag is negative if the offset is past the end of the log.
	Lag *int64 `json:"lag"`
	// Owner is the member, or in ZooKeeper the member's stream, that reads the partition.
	Owner    string `json:"owner,omitempty"`
	Host     string `json:"host,omitempty"`
	ClientID string `json:"clientId,omitempty"`
}

// Positions lists each partition that the groups have an offset in or own, ordered by group,
// partition and store. The list is whole even beside an error, which says why log ends are
// missing. A partition that no longer exists has no log end, and that is no error.
func Positions(ctx context.Context, logs Logs, groups ...Group) ([]Position, error) {
	positions, partitions := []Position{}, map[kafka.TopicPartition]bool{}
	for _, group := range groups {
		for tp, position := range group.positions() {
			positions, partitions[tp] = append(positions, position), true
		}
	}
	slices.SortFunc(positions, func(a, b Position) int {
		return cmp.Or(cmp.Compare(a.Group, b.Group), a.Compare(b.TopicPartition), -cmp.Compare(a.Store, b.Store))
	})
	if len(positions) == 0 {
		return positions, nil
	}
	ends, err := logs.ListOffsets(ctx, slices.Collect(maps.Keys(partitions)), route.Latest)
	for i := range positions {
		position := &positions[i]
		if end, known := ends[position.TopicPartition]; known {
			if position.LogEnd = &end; position.Offset != nil {
				position.Lag = new(end - *position.Offset)
			}
		}
	}
	if failed, is := errors.AsType[route.PartitionErrors](err); is {
		if maps.DeleteFunc(failed, func(_ kafka.TopicPartition, err error) bool { return isGone(err) }); len(failed) == 0 {
			return positions, nil
		}
	}
	if err != nil {
		return positions, fmt.Errorf("read log ends: %w", err)
	}
	return positions, nil
}

func isGone(err error) bool {
	return errors.Is(err, kerr.UnknownTopicOrPartition) && !route.Retriable(err)
}

func (g Group) positions() map[kafka.TopicPartition]Position {
	positions := map[kafka.TopicPartition]Position{}
	for tp, offset := range g.Offsets {
		positions[tp] = Position{Group: g.Name, Store: g.Store, TopicPartition: tp, Offset: &offset}
	}
	for _, member := range g.Members {
		for _, claim := range member.Partitions {
			positions[claim.TopicPartition] = Position{
				Group: g.Name, Store: g.Store, TopicPartition: claim.TopicPartition, Offset: positions[claim.TopicPartition].Offset,
				Owner: cmp.Or(claim.Stream, member.ID), Host: member.Host, ClientID: member.ClientID,
			}
		}
	}
	return positions
}
