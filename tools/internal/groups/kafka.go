package groups

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/internal/base/errs"
	"github.com/gregor/gregor/internal/client/offsets"
	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/kafka"
)

// KafkaStore is the groups that coordinators keep in __consumer_offsets. Each call retries
// through a change of coordinator for up to Timeout.
type KafkaStore struct {
	Cluster *route.Cluster
	Offsets offsets.Kafka
	Timeout time.Duration
	// ListedOnly keeps List to what the brokers list, or else ErrCannotList.
	ListedOnly bool
}

// NewKafkaStore returns a store whose reads do not make the cluster create __consumer_offsets.
func NewKafkaStore(cluster *route.Cluster, timeout time.Duration) KafkaStore {
	return KafkaStore{Cluster: cluster, Offsets: offsets.Inspect(cluster), Timeout: timeout}
}

// Name implements Store.
func (KafkaStore) Name() StoreName { return InKafka }

// Exists is false if the cluster surely has no __consumer_offsets yet. Until it has, looking for a
// coordinator would create it.
func (s KafkaStore) Exists(ctx context.Context) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, s.Timeout)
	defer cancel()
	return s.Offsets.MayExist(ctx)
}

func (s KafkaStore) onCoordinator(ctx context.Context, group string, use func(context.Context, *route.Conn) error) error {
	ctx, cancel := context.WithTimeout(ctx, s.Timeout)
	defer cancel()
	return s.Cluster.Retry(ctx, func() error {
		return s.Cluster.OnCoordinator(ctx, group, func(conn *route.Conn) error { return use(ctx, conn) })
	})
}

// List implements Store. Brokers before 0.10.1 list only the groups that have members, or none at
// all, so there the others are found in __consumer_offsets.
func (s KafkaStore) List(ctx context.Context) ([]Summary, error) {
	summaries, complete, err := s.askBrokers(ctx)
	if errors.Is(err, kerr.UnsupportedVersion) {
		err = ErrCannotList
	}
	if !complete && !s.ListedOnly && errs.Unless(err, ErrCannotList) == nil {
		var stopped map[string]time.Time
		stopped, err = s.Offsets.LastCommits(ctx)
		for name := range stopped {
			summaries = append(summaries, Summary{Name: name, Store: InKafka})
		}
	}
	slices.SortStableFunc(summaries, func(a, b Summary) int { return cmp.Compare(a.Name, b.Name) })
	return slices.CompactFunc(summaries, func(a, b Summary) bool { return a.Name == b.Name }), err
}

// askBrokers asks all, since each knows only its own groups.
func (s KafkaStore) askBrokers(ctx context.Context) (summaries []Summary, complete bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, s.Timeout)
	defer cancel()
	var anyOld atomic.Bool
	err = s.Cluster.Retry(ctx, func() error {
		listed, err := s.listEverywhere(ctx, &anyOld)
		if err == nil || len(listed) > 0 {
			summaries = listed
		}
		return err
	})
	return summaries, !anyOld.Load(), err
}

func (s KafkaStore) listEverywhere(ctx context.Context, anyOld *atomic.Bool) ([]Summary, error) {
	brokers := s.Cluster.Brokers()
	listed, failures := make([][]Summary, len(brokers)), make([]error, len(brokers))
	var asking sync.WaitGroup
	for i, broker := range brokers {
		asking.Go(func() {
			failures[i] = s.Cluster.OnBroker(ctx, broker, func(conn *route.Conn) error {
				if _, err := conn.Version(kmsg.CreateTopics, 0, math.MaxInt16); err != nil { // It came with 0.10.1.
					anyOld.Store(true)
				}
				response, err := route.Ask[*kmsg.ListGroupsResponse](ctx, conn, kmsg.NewPtrListGroupsRequest(), 4)
				if err != nil {
					return err
				}
				for _, group := range response.Groups {
					listed[i] = append(listed[i], Summary{Name: group.Group, Store: InKafka, State: group.GroupState})
				}
				return kerr.ErrorForCode(response.ErrorCode)
			})
			if failures[i] != nil {
				failures[i] = fmt.Errorf("list the groups of broker %d: %w", broker.ID, failures[i])
			}
		})
	}
	asking.Wait()
	return slices.Concat(listed...), cmp.Or(append(failures, s.checkAllLed(ctx))...)
}

// checkAllLed fails while some groups have no coordinator, since no broker would list them.
func (s KafkaStore) checkAllLed(ctx context.Context) error {
	// A user from whom the topic is hidden cannot check this.
	if topics, err := s.Cluster.Topics(ctx); !slices.Contains(topics, kafka.OffsetsTopic) {
		return err
	}
	partitions, err := s.Cluster.Partitions(ctx, kafka.OffsetsTopic)
	if i := slices.IndexFunc(partitions, func(p route.Partition) bool { return p.Leader == route.NoBroker }); i >= 0 {
		return fmt.Errorf("%s-%d has no leader, so its groups are missing: %w", kafka.OffsetsTopic, i, kerr.LeaderNotAvailable)
	}
	return err
}

// Membership is Describe without the offsets.
func (s KafkaStore) Membership(ctx context.Context, name string) (Group, error) {
	if exists, err := s.Exists(ctx); err != nil {
		return Group{}, err
	} else if !exists {
		return notFound(name, InKafka)
	}
	var group Group
	err := s.onCoordinator(ctx, name, func(ctx context.Context, conn *route.Conn) (err error) {
		group, err = describeAt(ctx, conn, name)
		return err
	})
	if err != nil {
		return Group{}, fmt.Errorf("describe group %q: %w", name, err)
	}
	return group, nil
}

// CheckInactive implements Store.
func (s KafkaStore) CheckInactive(ctx context.Context, name string) error {
	group, err := s.Membership(ctx, name)
	if err != nil && !errors.Is(err, ErrNotFound) {
		return err
	}
	return group.CheckInactive()
}

// Describe implements Store.
func (s KafkaStore) Describe(ctx context.Context, name string) (Group, error) {
	group, err := s.Membership(ctx, name)
	if err != nil {
		return group, err
	}
	ctx, cancel := context.WithTimeout(ctx, s.Timeout)
	defer cancel()
	committed, err := s.Offsets.ReadAll(ctx, name)
	switch {
	case err != nil:
		return Group{}, err
	case group.State == Dead && len(committed) == 0:
		return notFound(name, InKafka)
	case group.State == Dead: // Before 0.10.1 a coordinator knew only the groups that had members.
		group.State = Empty
	}
	group.take(committed)
	return group, nil
}

// DescribeOffsets is Describe for a group that has no members, in the given partitions alone.
// On brokers before 0.10.2, Describe must ask about every partition of the cluster.
func (s KafkaStore) DescribeOffsets(ctx context.Context, name string, partitions []kafka.TopicPartition) (Group, error) {
	ctx, cancel := context.WithTimeout(ctx, s.Timeout)
	defer cancel()
	results := s.Offsets.Read(ctx, name, partitions)
	maps.DeleteFunc(results, func(_ kafka.TopicPartition, result offsets.Result) bool {
		return result.State == offsets.NoCommit || errors.Is(result.Err, kerr.UnknownTopicOrPartition)
	})
	if len(results) == 0 {
		return notFound(name, InKafka)
	}
	if err := results.Err(); err != nil {
		return Group{}, fmt.Errorf("read the offsets of group %q in kafka: %w", name, err)
	}
	group := Group{Summary: Summary{Name: name, Store: InKafka}, Members: []Member{}}
	group.take(results)
	return group, nil
}

// Commit implements Store. The first commit to a cluster creates __consumer_offsets.
func (s KafkaStore) Commit(ctx context.Context, group string, positions Offsets) error {
	ctx, cancel := context.WithTimeout(ctx, s.Timeout)
	defer cancel()
	return explain(group, s.Offsets.Write(ctx, group, offsets.At(positions)))
}

// DeleteOffsets implements Store. A live group may lose the offsets of topics that it does not read.
func (s KafkaStore) DeleteOffsets(ctx context.Context, group string, partitions []kafka.TopicPartition) error {
	ctx, cancel := context.WithTimeout(ctx, s.Timeout)
	defer cancel()
	return explain(group, s.Offsets.Delete(ctx, group, partitions))
}

// Delete implements Store.
func (s KafkaStore) Delete(ctx context.Context, group string) error {
	err := s.changeExisting(ctx, group, func(ctx context.Context, conn *route.Conn) error {
		deleted, err := askAboutOne(ctx, conn, &kmsg.DeleteGroupsRequest{Groups: []string{group}}, 2,
			func(r *kmsg.DeleteGroupsResponse) []kmsg.DeleteGroupsResponseGroup { return r.Groups })
		return cmp.Or(err, kerr.ErrorForCode(deleted.ErrorCode))
	})
	if errors.Is(err, kerr.UnsupportedVersion) {
		return fmt.Errorf("brokers before Kafka 1.1 cannot delete group %q; delete its offsets, or let them expire", group)
	}
	return err
}

// askAboutOne sends a request that names one group, and picks that group's part of the response.
func askAboutOne[Response kmsg.Response, Part any](
	ctx context.Context, conn *route.Conn, request kmsg.Request, newest int16, parts func(Response) []Part,
) (part Part, err error) {
	response, err := route.Ask[Response](ctx, conn, request, newest)
	if err != nil {
		return part, err
	}
	if len(parts(response)) != 1 {
		return part, errors.New("the coordinator's answer is not about one group")
	}
	return parts(response)[0], nil
}

func (s KafkaStore) changeExisting(ctx context.Context, group string, change func(context.Context, *route.Conn) error) error {
	exists, err := s.Exists(ctx)
	switch {
	case err != nil:
		return err
	case !exists:
		return explain(group, kerr.GroupIDNotFound)
	}
	return explain(group, s.onCoordinator(ctx, group, change))
}

// explain puts a coordinator's refusal in the words of this package.
func explain(group string, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, kerr.GroupIDNotFound):
		_, err = notFound(group, InKafka)
		return err
	case errors.Is(err, kerr.NonEmptyGroup), errors.Is(err, kerr.GroupSubscribedToTopic),
		errors.Is(err, kerr.UnknownMemberID), errors.Is(err, kerr.RebalanceInProgress):
		err = ErrActive
	}
	return fmt.Errorf("group %q in %s: %w", group, InKafka, err)
}
