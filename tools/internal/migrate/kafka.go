package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/internal/base/errs"
	"github.com/gregor/gregor/internal/client/offsets"
	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/tools/internal/groups"
)

// usualRetention is Kafka's default since 2.0. It stands in where brokers do not tell theirs.
const usualRetention = 7 * 24 * time.Hour

// copyMark is the metadata of each copy in Kafka. A consumer's commit replaces it, even at the same
// offset. It is valid base64, which Kafka Streams needs.
const copyMark = "CopiedByGregorV1"

// IsCopy reports whether a commit with this metadata was made by a migration, and not by a consumer.
func IsCopy(metadata string) bool { return metadata == copyMark }

// kafkaStore is __consumer_offsets, reached through each group's coordinator.
type kafkaStore struct {
	groups.KafkaStore

	askRetention  sync.Once
	toldRetention time.Duration
	times         commitTimes
}

func newKafkaStore(cluster *route.Cluster, timeout time.Duration) *kafkaStore {
	return &kafkaStore{KafkaStore: groups.NewKafkaStore(cluster, timeout)}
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

func (s *kafkaStore) read(ctx context.Context, group string) (reading, error) {
	r, err := s.readWith(ctx, group, func(ctx context.Context) (offsets.Results, error) { return s.Offsets.ReadAll(ctx, group) })
	if r.Members == "" && len(r.Offsets)+len(r.Faults) == 0 {
		r.Absent = fmt.Sprintf("%v in kafka: %q", groups.ErrNotFound, group)
	}
	return r, err
}

func (s *kafkaStore) reread(ctx context.Context, group string, _ reading) (reading, error) {
	return s.read(ctx, group)
}

// readSome names the partitions, since a list of all leaves out those that the user may not see.
func (s *kafkaStore) readSome(ctx context.Context, group string, partitions []kafka.TopicPartition) (reading, error) {
	return s.readWith(ctx, group, func(ctx context.Context) (offsets.Results, error) { return s.Offsets.Read(ctx, group, partitions), nil })
}

func (s *kafkaStore) readWith(ctx context.Context, group string, fetch func(context.Context) (offsets.Results, error)) (r reading, err error) {
	membership, err := s.Membership(ctx, group)
	if errs.Unless(err, groups.ErrNotFound) != nil {
		return r, err
	}
	ctx, cancel := context.WithTimeout(ctx, s.Timeout)
	defer cancel()
	results, err := fetch(ctx)
	r = reading{Members: describeMembers(membership), HadMembers: membership.HadMembers, Offsets: results.Commits()}
	for _, member := range membership.Members {
		for _, claim := range member.Partitions {
			r.Topics = append(r.Topics, claim.Topic)
		}
	}
	for tp, result := range results {
		if errs.Unless(result.Err, kerr.UnknownTopicOrPartition) != nil {
			r.Faults = append(r.Faults, fault{tp, ProblemOf(fmt.Errorf("its offset in kafka cannot be read: %w", result.Err))})
		}
	}
	return r, err
}

func (s *kafkaStore) write(ctx context.Context, group string, held reading, commits positions) error {
	store := s.Offsets
	// Since 2.1, Kafka counts from when a group's last member left, however fresh the commit, unless that names its own retention.
	if held.HadMembers {
		store.Member = route.NoMember
		store.Member.Retention = cmp.Or(s.retention(ctx), usualRetention)
	}
	ctx, cancel := context.WithTimeout(ctx, s.Timeout)
	defer cancel()
	err := store.Write(ctx, group, commits)
	if errs.IsAny(err, kerr.UnknownMemberID, kerr.RebalanceInProgress, kerr.IllegalGeneration) {
		return groups.ActiveError(fmt.Sprintf("group %q has members in kafka", group))
	} else if err != nil {
		return fmt.Errorf("commit for group %q: %w", group, err)
	}
	return nil
}

func (s *kafkaStore) remove(ctx context.Context, group string, partitions []kafka.TopicPartition) error {
	err := s.DeleteOffsets(ctx, group, partitions)
	if !errors.Is(err, kerr.GroupAuthorizationFailed) {
		return err
	}
	none := positions{} // A consumer may not delete offsets, but it may commit that there is none.
	for _, tp := range partitions {
		none[tp] = route.Committed{Offset: route.NoOffset}
	}
	return s.write(ctx, group, reading{}, none)
}

// retention is offsets.retention.minutes, or 0 if the brokers do not tell this user.
func (s *kafkaStore) retention(ctx context.Context) time.Duration {
	s.askRetention.Do(func() {
		if minutes, err := s.askRetentionMinutes(ctx); err == nil {
			s.toldRetention = time.Duration(min(minutes, math.MaxInt64/int64(2*time.Minute))) * time.Minute
		}
	})
	return s.toldRetention
}

// expiryNotice says how long an offset lasts that was committed at a time.
func (s *kafkaStore) expiryNotice(ctx context.Context, committed time.Time) string {
	const lead = "Commits are stamped with the present time, whatever the age of their source. Unless consumers start first, Kafka expires them "
	retention := s.retention(ctx)
	if retention == 0 {
		return lead + "after offsets.retention.minutes, which these brokers do not tell: by default 1 day before Kafka 2.0, and 7 days since."
	}
	return fmt.Sprintf("%sat %s (offsets.retention.minutes=%d).", lead, committed.Add(retention).UTC().Format("2006-01-02 15:04 MST"), retention/time.Minute)
}

func (s *kafkaStore) askRetentionMinutes(ctx context.Context) (int64, error) {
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
