package groups

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/kafka"
)

// KafkaStore is the groups that coordinators keep in __consumer_offsets. Each call retries
// through a change of coordinator for up to Timeout.
type KafkaStore struct {
	Cluster *route.Cluster
	Timeout time.Duration
}

// Name implements Store.
func (KafkaStore) Name() StoreName { return InKafka }

// Exists reports whether the cluster has __consumer_offsets yet. Until it has, looking for a
// coordinator would create it.
func (s KafkaStore) Exists(ctx context.Context) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, s.Timeout)
	defer cancel()
	topics, err := s.Cluster.Topics(ctx)
	if err == nil && !slices.Contains(topics, kafka.OffsetsTopic) { // The list may be old.
		if err = s.Cluster.Refresh(ctx); err == nil {
			topics, err = s.Cluster.Topics(ctx)
		}
	}
	return slices.Contains(topics, kafka.OffsetsTopic), err
}

func (s KafkaStore) onCoordinator(ctx context.Context, group string, use func(context.Context, *route.Conn) error) error {
	ctx, cancel := context.WithTimeout(ctx, s.Timeout)
	defer cancel()
	return s.Cluster.Retry(ctx, func() error {
		return s.Cluster.OnCoordinator(ctx, group, func(conn *route.Conn) error { return use(ctx, conn) })
	})
}

// List implements Store. Each broker knows only its own groups, so all are asked.
func (s KafkaStore) List(ctx context.Context) (summaries []Summary, err error) {
	ctx, cancel := context.WithTimeout(ctx, s.Timeout)
	defer cancel()
	err = s.Cluster.Retry(ctx, func() error {
		listed, err := s.listEverywhere(ctx)
		if err == nil || len(listed) > 0 {
			summaries = listed
		}
		return err
	})
	if errors.Is(err, kerr.UnsupportedVersion) {
		return nil, ErrCannotList
	}
	slices.SortFunc(summaries, func(a, b Summary) int { return cmp.Compare(a.Name, b.Name) })
	return slices.CompactFunc(summaries, func(a, b Summary) bool { return a.Name == b.Name }), err
}

func (s KafkaStore) listEverywhere(ctx context.Context) ([]Summary, error) {
	brokers := s.Cluster.Brokers()
	listed, failures := make([][]Summary, len(brokers)), make([]error, len(brokers))
	var asking sync.WaitGroup
	for i, broker := range brokers {
		asking.Go(func() {
			failures[i] = s.Cluster.OnBroker(ctx, broker, func(conn *route.Conn) error {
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
	if exists, err := s.Exists(ctx); !exists {
		return err
	}
	partitions, err := s.Cluster.Partitions(ctx, kafka.OffsetsTopic)
	if i := slices.IndexFunc(partitions, func(p route.Partition) bool { return p.Leader == route.NoBroker }); i >= 0 {
		return fmt.Errorf("%s-%d has no leader, so its groups are missing: %w", kafka.OffsetsTopic, i, kerr.LeaderNotAvailable)
	}
	return err
}

// membership is Describe without the offsets.
func (s KafkaStore) membership(ctx context.Context, name string) (Group, error) {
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
	group, err := s.membership(ctx, name)
	if err != nil && !errors.Is(err, ErrNotFound) {
		return err
	}
	return group.CheckInactive()
}

// Describe implements Store.
func (s KafkaStore) Describe(ctx context.Context, name string) (Group, error) {
	group, err := s.membership(ctx, name)
	if err != nil {
		return group, err
	}
	ctx, cancel := context.WithTimeout(ctx, s.Timeout)
	defer cancel()
	committed, err := s.Cluster.FetchOffsets(ctx, name, nil)
	switch {
	case err != nil:
		return Group{}, fmt.Errorf("read the offsets of group %q: %w", name, err)
	case group.State == Dead && len(committed) == 0:
		return notFound(name, InKafka)
	case group.State == Dead: // Before 0.10.1 a coordinator knew only the groups that had members.
		group.State = Empty
	}
	for tp, position := range committed {
		group.Offsets[tp] = position.Offset
	}
	return group, nil
}

// Commit implements Store. The first commit to a cluster creates __consumer_offsets.
func (s KafkaStore) Commit(ctx context.Context, group string, offsets Offsets) error {
	ctx, cancel := context.WithTimeout(ctx, s.Timeout)
	defer cancel()
	committed := make(map[kafka.TopicPartition]route.Committed, len(offsets))
	for tp, offset := range offsets {
		committed[tp] = route.Committed{Offset: offset}
	}
	return explain(group, s.Cluster.CommitOffsets(ctx, group, route.NoMember, committed))
}

// DeleteOffsets implements Store. A live group may lose the offsets of topics that it does not read.
func (s KafkaStore) DeleteOffsets(ctx context.Context, group string, partitions []kafka.TopicPartition) error {
	request := &kmsg.OffsetDeleteRequest{Group: group}
	none := Offsets{}
	for _, tp := range slices.SortedFunc(slices.Values(partitions), kafka.TopicPartition.Compare) {
		if last := len(request.Topics) - 1; last < 0 || request.Topics[last].Topic != tp.Topic {
			request.Topics = append(request.Topics, kmsg.OffsetDeleteRequestTopic{Topic: tp.Topic})
		}
		topic := &request.Topics[len(request.Topics)-1]
		topic.Partitions = append(topic.Partitions, kmsg.OffsetDeleteRequestTopicPartition{Partition: tp.Partition})
		none[tp] = route.NoOffset
	}
	err := s.changeExisting(ctx, group, func(ctx context.Context, conn *route.Conn) error {
		response, err := route.Ask[*kmsg.OffsetDeleteResponse](ctx, conn, request, 0)
		if err != nil {
			return err
		}
		err = kerr.ErrorForCode(response.ErrorCode)
		for _, topic := range response.Topics {
			for _, partition := range topic.Partitions {
				if refusal := kerr.ErrorForCode(partition.ErrorCode); refusal != nil && err == nil {
					err = fmt.Errorf("%s-%d: %w", topic.Topic, partition.Partition, refusal)
				}
			}
		}
		return err
	})
	if errors.Is(err, kerr.UnsupportedVersion) { // Before Kafka 2.4. Clients read -1 as no offset.
		return s.Commit(ctx, group, none)
	}
	return err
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
