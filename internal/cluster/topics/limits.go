package topics

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/base/errs"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/zkmeta"
)

// The default limits of a cluster. One request of the controller holds about that many partitions.
const (
	DefaultMaxTopics            = 100_000
	DefaultMaxClusterPartitions = 200_000
)

// Options are the terms on which topics and partitions are added.
type Options struct {
	ValidateOnly bool
	// MaxTopics and MaxClusterPartitions limit the whole cluster. Zero means the default.
	MaxTopics, MaxClusterPartitions int
	// KnownPartitions, if set, spares reading the znode of each topic that it knows.
	KnownPartitions func(topic string) (count int, known bool)
	// Hides, if set, picks the existing topics that an error must not name.
	Hides func(topic string) bool
}

// usage is what a cluster has of what is limited. Changes that are checked at the same moment do
// not see each other, so together they can pass a limit by a little.
type usage struct {
	topics, partitions       int
	maxTopics, maxPartitions int
}

func measure(ctx context.Context, conn *zkmeta.Conn, names []string, options Options) (usage, error) {
	u := usage{
		topics:        len(names),
		maxTopics:     cmp.Or(options.MaxTopics, DefaultMaxTopics),
		maxPartitions: cmp.Or(options.MaxClusterPartitions, DefaultMaxClusterPartitions),
	}
	unknown := names
	if options.KnownPartitions != nil {
		unknown = nil
		for _, name := range names {
			count, known := options.KnownPartitions(name)
			u.partitions += count
			if !known {
				unknown = append(unknown, name)
			}
		}
	}
	read, err := conn.Topics(ctx, unknown)
	for _, topic := range read {
		u.partitions += len(topic.Replicas)
	}
	return u, errs.Unless(err, zkmeta.ErrMalformed) // A malformed topic gets no partitions.
}

// add counts new topics and partitions, unless they would pass a limit.
func (u *usage) add(topics, partitions int) error {
	const remedy = "delete topics, or raise %s on the brokers and ask through them"
	switch {
	case topics > 0 && u.topics+topics > u.maxTopics:
		return kafka.Refuse(kerr.PolicyViolation, "the cluster has %d topics, and the limit is %d: "+remedy,
			u.topics, u.maxTopics, "gregor.max.topics")
	case u.partitions+partitions > u.maxPartitions:
		return kafka.Refuse(kerr.PolicyViolation, "the cluster has %d partitions, and %d more would pass the limit of %d: "+remedy,
			u.partitions, partitions, u.maxPartitions, "gregor.max.partitions")
	}
	u.topics += topics
	u.partitions += partitions
	return nil
}

func checkRoomForPartitions(ctx context.Context, conn *zkmeta.Conn, added int, options Options) error {
	names, err := conn.TopicNames(ctx)
	if err != nil {
		return err
	}
	u, err := measure(ctx, conn, names, options)
	if err != nil {
		return err
	}
	return u.add(0, added)
}
