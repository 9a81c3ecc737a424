package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/client/offsets"
	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/kafka"
)

// logRange is where a log starts and ends, or why that is not known.
type logRange struct {
	start, end Offset
	problem    Problem
}

func unknownRange(problem Problem) logRange { return logRange{None, None, problem} }

func (l logRange) known() bool { return l.problem == Problem{} }

// rangesLast is how long the start of a log is taken to stay where it was.
const rangesLast = 10 * time.Second

// logs knows the ranges of the topics that groups read, for one pass over the groups. It creates no topic.
type logs struct {
	cluster *route.Cluster

	mu     sync.Mutex
	topics map[string]*topicLogs
}

type topicLogs struct {
	mu     sync.Mutex
	readAt time.Time
	topicRanges
}

// topicRanges has a range for each partition, or why they are not known.
type topicRanges struct {
	partitions []logRange
	problem    Problem
}

func (t topicRanges) of(tp kafka.TopicPartition) logRange {
	switch {
	case t.problem != Problem{}:
		return unknownRange(t.problem)
	case int(tp.Partition) >= len(t.partitions):
		return unknownRange(Problem{CodeTopicMissing, fmt.Sprintf("topic %s has no partition %d", tp.Topic, tp.Partition)})
	}
	return t.partitions[tp.Partition]
}

// trackAllFrom is the number of groups from which one request for every topic is cheaper than one for each.
const trackAllFrom = 100

func openLogs(ctx context.Context, cluster *route.Cluster, groupCount int) (*logs, error) {
	err := cluster.Refresh(ctx)
	if err == nil && groupCount >= trackAllFrom {
		var names []string
		if names, err = cluster.Topics(ctx); err == nil {
			err = cluster.Track(ctx, names)
		}
	}
	return &logs{cluster: cluster, topics: map[string]*topicLogs{}}, err
}

// ranges gives those of a topic. A log's end is never older than an offset that seems to lie past it.
func (l *logs) ranges(ctx context.Context, topic string, readings ...reading) topicRanges {
	asked := time.Now()
	l.mu.Lock()
	t := l.topics[topic]
	if t == nil {
		t = &topicLogs{}
		l.topics[topic] = t
	}
	l.mu.Unlock()
	t.mu.Lock()
	defer t.mu.Unlock()
	// What failed is not asked again, or each group would wait for it.
	whole := t.problem == Problem{} && !slices.ContainsFunc(t.partitions, func(r logRange) bool { return !r.known() })
	if t.readAt.IsZero() || whole && asked.Sub(t.readAt) > rangesLast || t.readAt.Before(asked) && t.overtaken(topic, readings) {
		t.readAt = time.Now()
		t.topicRanges = l.read(ctx, topic)
	}
	return t.topicRanges
}

func (t topicRanges) overtaken(topic string, readings []reading) bool {
	for i, log := range t.partitions {
		for _, r := range readings {
			if log.known() && r.offset(kafka.TopicPartition{Topic: topic, Partition: int32(i)}) > log.end {
				return true
			}
		}
	}
	return false
}

func (l *logs) read(ctx context.Context, topic string) (t topicRanges) {
	described, err := l.cluster.Partitions(ctx, topic)
	if errors.Is(err, kerr.UnknownTopicOrPartition) {
		return topicRanges{problem: Problem{CodeTopicMissing, err.Error()}}
	} else if err != nil {
		return topicRanges{problem: ProblemOf(fmt.Errorf("the topic cannot be seen: %w", err))}
	}
	partitions := make([]kafka.TopicPartition, len(described))
	for i := range partitions {
		partitions[i] = kafka.TopicPartition{Topic: topic, Partition: int32(i)}
	}
	starts, startsErr := l.cluster.ListOffsets(ctx, partitions, route.Earliest)
	ends, endsErr := l.cluster.ListOffsets(ctx, slices.Collect(maps.Keys(starts)), route.Latest)
	for _, tp := range partitions {
		log := logRange{start: Offset(starts[tp]), end: Offset(ends[tp])}
		if _, known := ends[tp]; !known {
			cause := cmp.Or(offsets.ErrorOf(startsErr, tp), offsets.ErrorOf(endsErr, tp), route.ErrLeftOut)
			log = unknownRange(ProblemOf(fmt.Errorf("the log's range is unknown: %w", cause)))
		}
		t.partitions = append(t.partitions, log)
	}
	return t
}

// problemOf returns a function that says why a topic's partitions are not known, if they are not.
func (l *logs) problemOf(ctx context.Context) func(topic string) Code {
	return func(topic string) Code { return l.ranges(ctx, topic).problem.Code }
}
