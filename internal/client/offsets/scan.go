package offsets

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/offsetlog"
	"github.com/gregor/gregor/internal/kafka/record"
)

// LastCommits reads __consumer_offsets itself, and gives each group that has an offset there the
// time of its latest commit. That finds the stopped groups which brokers before 0.10.1 do not list.
// A commit in a transaction counts whether or not that was aborted: it shows that the group is in use.
func (k Kafka) LastCommits(ctx context.Context) (map[string]time.Time, error) {
	latest := map[string]time.Time{}
	if mayExist, err := k.MayExist(ctx); !mayExist {
		return latest, err
	}
	partitions, err := k.Cluster.Partitions(ctx, kafka.OffsetsTopic)
	for id := 0; id < len(partitions) && err == nil; id++ {
		var commits map[offsetlog.Key]offsetlog.Offset // A group is in one partition, so this need not hold them all.
		commits, err = k.commitsIn(ctx, int32(id))
		for key, commit := range commits {
			if known, found := latest[key.Group]; !found || commit.CommitTime.After(known) {
				latest[key.Group] = commit.CommitTime
			}
		}
	}
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", kafka.OffsetsTopic, err)
	}
	return latest, nil
}

// CommitsBeside reads a group's partition of __consumer_offsets, and gives the last commits of all groups there.
func (k Kafka) CommitsBeside(ctx context.Context, group string) (commits map[offsetlog.Key]offsetlog.Offset, err error) {
	partitions, err := k.Cluster.Partitions(ctx, kafka.OffsetsTopic)
	if err == nil && len(partitions) > 0 {
		commits, err = k.commitsIn(ctx, kafka.PartitionByHashCode(group, int32(len(partitions))))
	}
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", kafka.OffsetsTopic, err)
	}
	return commits, nil
}

func (k Kafka) commitsIn(ctx context.Context, id int32) (map[offsetlog.Key]offsetlog.Offset, error) {
	commits := map[offsetlog.Key]offsetlog.Offset{}
	err := k.Cluster.Scan(ctx, kafka.TopicPartition{Topic: kafka.OffsetsTopic, Partition: id}, route.Earliest, func(r *record.Record) (bool, error) {
		switch entry, err := offsetlog.Decode(r.Key, r.Value); {
		case errors.Is(err, offsetlog.ErrUnknownVersion) && entry.Key.Group == "": // A later Kafka's membership.
		case err != nil:
			return false, fmt.Errorf("offset %d of partition %d: %w: %w", r.Offset, id, err, kerr.CorruptMessage)
		case entry.Offset != nil && entry.Offset.Offset >= 0:
			commits[entry.Key] = *entry.Offset
		default:
			delete(commits, entry.Key)
		}
		return true, nil
	})
	return commits, err
}
