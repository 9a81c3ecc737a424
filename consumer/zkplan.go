package consumer

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/gregor/gregor/consumer/internal/assign"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/zkmeta"
)

func (f topicFilter) registration(id string, streams int) zkmeta.Member {
	member := zkmeta.Member{ID: id, Pattern: zkmeta.PatternWhiteList, Subscription: map[string]int{}}
	if f.regexp == nil {
		member.Pattern = zkmeta.PatternStatic
		for _, topic := range f.names {
			member.Subscription[topic] = streams
		}
		return member
	}
	if f.exclude {
		member.Pattern = zkmeta.PatternBlackList
	}
	member.Subscription[f.pattern] = streams
	return member
}

// readPlan works out every thread's share, and leaves a watch on all that it depends on.
func (m *zkMember) readPlan(ctx context.Context, watcher *zkmeta.Watcher, self string) (assign.Plan, error) {
	members, err := watcher.Members(ctx, m.config.Group)
	if err = m.passOverMalformed(err); err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(members, func(member zkmeta.Member) bool { return member.ID == self }) {
		return nil, fmt.Errorf("the registration of %s was deleted", self)
	}
	listTopics := sync.OnceValues(func() ([]string, error) { return watcher.TopicNames(ctx) })
	var threads []assign.Member
	wanted := map[string]bool{}
	for _, member := range members {
		own, err := threadsOf(member, listTopics, m.config.ExcludeInternalTopics)
		if err = m.passOverMalformed(err); err != nil {
			return nil, err
		}
		threads = append(threads, own...)
		for _, thread := range own {
			for _, topic := range thread.Topics {
				wanted[topic] = true
			}
		}
	}
	if m.config.Rebalance == Kafka08Rebalance && m.config.Strategy == RoundRobin {
		if err := requireSameTopics(threads, len(wanted)); err != nil {
			return nil, err
		}
	}
	topics, err := watcher.Topics(ctx, slices.Sorted(maps.Keys(wanted)))
	if err = m.passOverMalformed(err); err != nil {
		return nil, err
	}
	counts := make(map[string]int32, len(topics))
	for _, topic := range topics {
		counts[topic.Name] = int32(len(topic.Replicas))
	}
	m.log.Debugf("Planning for %d members", len(members))
	if m.config.Strategy == RoundRobin {
		return assign.ScalaRoundRobin(threads, counts), nil
	}
	return assign.ScalaRange(threads, counts), nil
}

// passOverMalformed keeps one bad znode from stopping the whole group.
func (m *zkMember) passOverMalformed(err error) error {
	if errors.Is(err, zkmeta.ErrMalformed) {
		m.log.WithError(err).Warn("Leaving a znode out of the rebalance")
		return nil
	}
	return err
}

// threadsOf lists a member's streams. Thread n reads each topic that has more than n streams.
func threadsOf(member zkmeta.Member, listTopics func() ([]string, error), excludeInternal bool) ([]assign.Member, error) {
	var threads []assign.Member
	for name, streams := range member.Subscription {
		filter, err := topicFilter{names: []string{name}}, kafka.ValidateTopic(name)
		if member.Pattern != zkmeta.PatternStatic {
			filter, err = patternFilter(name, member.Pattern == zkmeta.PatternBlackList)
		}
		if err != nil {
			return nil, fmt.Errorf("%w: member %s: %w", zkmeta.ErrMalformed, member.ID, err)
		}
		topics, err := filter.resolve(listTopics, excludeInternal)
		if err != nil {
			return nil, err
		}
		for stream := range streams {
			if stream == len(threads) {
				threads = append(threads, assign.Member{ID: assign.ThreadID(member.ID, stream)})
			}
			threads[stream].Topics = append(threads[stream].Topics, topics...)
		}
	}
	return threads, nil
}
