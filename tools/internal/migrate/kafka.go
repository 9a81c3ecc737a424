package migrate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/tools/internal/groups"
)

// kafkaStore is __consumer_offsets, reached through each group's coordinator.
type kafkaStore struct {
	groups.KafkaStore
	// written shows that the offsets topic exists, before the routes do.
	written atomic.Bool
}

func (*kafkaStore) name() string { return string(groups.InKafka) }

func (s *kafkaStore) groups(ctx context.Context) ([]string, error) {
	summaries, err := s.List(ctx)
	names := make([]string, len(summaries))
	for i, summary := range summaries {
		names[i] = summary.Name
	}
	return names, err
}

func (s *kafkaStore) read(ctx context.Context, group string) (r reading, err error) {
	topics, err := s.Cluster.Topics(ctx)
	if err != nil {
		return r, err
	}
	// Without the offsets topic there is nothing to read, and looking for a coordinator would create it.
	if _, exists := slices.BinarySearch(topics, kafka.OffsetsTopic); exists || s.written.Load() {
		if r.members, err = membersOf(ctx, s.KafkaStore, group); err != nil {
			return r, err
		}
		if r.offsets, err = s.Cluster.FetchOffsets(ctx, group, nil); err != nil {
			return r, fmt.Errorf("read the offsets of group %q in kafka: %w", group, err)
		}
	}
	if r.members == "" && len(r.offsets) == 0 {
		r.absent = fmt.Errorf("%w in kafka: %q", groups.ErrNotFound, group)
	}
	return r, nil
}

func (s *kafkaStore) reread(ctx context.Context, group string, _ reading) (reading, error) {
	return s.read(ctx, group)
}

func (s *kafkaStore) write(ctx context.Context, group string, offsets positions) error {
	if err := s.Cluster.CommitOffsets(ctx, group, route.NoMember, offsets); err != nil {
		return fmt.Errorf("commit for group %q: %w", group, err)
	}
	s.written.Store(true)
	return nil
}

func (s *kafkaStore) remove(ctx context.Context, group string, partitions []kafka.TopicPartition) error {
	return s.DeleteOffsets(ctx, group, partitions)
}

// expiryNotice says how long an offset that is committed now will last.
func (s *kafkaStore) expiryNotice(ctx context.Context, now time.Time) string {
	const lead = "Commits are stamped with the present time, whatever the age of their source. Unless consumers start first, Kafka expires them "
	minutes, err := s.retentionMinutes(ctx)
	if err != nil {
		return lead + "after offsets.retention.minutes, which these brokers do not tell: by default 1 day before Kafka 2.0, and 7 days since."
	}
	expiry := time.Unix(now.Unix()+minutes*60, 0).UTC()
	return fmt.Sprintf("%sat %s (offsets.retention.minutes=%d).", lead, expiry.Format("2006-01-02 15:04 MST"), minutes)
}

func (s *kafkaStore) retentionMinutes(ctx context.Context) (int64, error) {
	const setting = "offsets.retention.minutes"
	return route.AskAny(ctx, s.Cluster, func(ctx context.Context, conn *route.Conn) (int64, error) {
		request := &kmsg.DescribeConfigsRequest{Resources: []kmsg.DescribeConfigsRequestResource{{
			ResourceType: kmsg.ConfigResourceTypeBroker, ResourceName: strconv.Itoa(int(conn.Broker.ID)), ConfigNames: []string{setting},
		}}}
		response, err := route.Ask[*kmsg.DescribeConfigsResponse](ctx, conn, request, 4)
		if err != nil {
			return 0, err
		}
		for _, resource := range response.Resources {
			for _, entry := range resource.Configs {
				if entry.Name == setting && entry.Value != nil {
					return strconv.ParseInt(*entry.Value, 10, 32)
				}
			}
		}
		return 0, errors.New("the broker does not describe " + setting)
	})
}
