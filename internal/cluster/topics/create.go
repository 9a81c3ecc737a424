package topics

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"golang.org/x/sync/errgroup"

	"github.com/gregor/gregor/internal/cluster/hold"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/placement"
	"github.com/gregor/gregor/internal/kafka/znode"
	"github.com/gregor/gregor/zkmeta"
)

const (
	// DefaultFactor, as a Spec's ReplicationFactor, asks for a replica on each live broker, up to three.
	DefaultFactor = -1
	// growthPeriod is how long such a topic, if it got fewer, gains a replica on each broker that
	// starts. It covers a broker that was down or slow to start. A broker that is added much later
	// is not sent a large log unasked.
	growthPeriod = 24 * time.Hour
)

// Spec describes a topic to create.
type Spec struct {
	Name              string
	Partitions        int32
	ReplicationFactor int16
	// Replicas, if given, stands in for Partitions and ReplicationFactor.
	Replicas    [][]int32
	Config      map[string]string
	IgnoreRacks bool
}

// Outcome is a topic as it was planned or written, or why it was not.
type Outcome struct {
	Topic zkmeta.Topic
	Err   error
}

// Create writes a new topic. The controller then gives it leaders; see AwaitLeaders.
func Create(ctx context.Context, conn *zkmeta.Conn, spec Spec) (zkmeta.Topic, error) {
	outcome := CreateAll(ctx, conn, []Spec{spec}, Options{})[0]
	return outcome.Topic, outcome.Err
}

// CreateAll is Create for many topics, which together may have MaxPartitions. Each succeeds or fails alone.
func CreateAll(ctx context.Context, conn *zkmeta.Conn, specs []Spec, options Options) []Outcome {
	const inFlight = 64
	outcomes := make([]Outcome, len(specs))
	site, err := survey(ctx, conn, options)
	var writes errgroup.Group
	writes.SetLimit(inFlight)
	for i, spec := range specs {
		outcome := &outcomes[i]
		outcome.Err = err
		if outcome.Err == nil {
			spec.Config, outcome.Err = normalizeTopicConfig(spec.Name, spec.Config, site.hold)
		}
		if outcome.Err == nil {
			outcome.Topic, outcome.Err = site.plan(spec)
		}
		if outcome.Err == nil && !options.ValidateOnly {
			writes.Go(func() error {
				outcome.Err = explainWrite(conn.CreateTopic(ctx, outcome.Topic, spec.Config), spec.Name)
				return nil
			})
		}
	}
	_ = writes.Wait() // The errors are in the outcomes.
	return outcomes
}

func explainWrite(err error, name string) error {
	switch {
	case errors.Is(err, zkmeta.ErrNodeExists):
		return kafka.Refuse(kerr.TopicAlreadyExists, "topic %q already exists", name)
	case errors.Is(err, zkmeta.ErrTooLarge):
		return kafka.Refuse(kerr.InvalidPartitions, "topic %q would not fit in a znode; give it fewer partitions, replicas or settings", name)
	}
	return err
}

// site is the cluster that new topics are planned for.
type site struct {
	brokers []placement.Broker
	doomed  []string
	// names gives a topic by its folded name. Kafka's metrics do not tell '.' from '_', so it refuses such a pair.
	names map[string]string
	hides func(topic string) bool
	// start moves on from topic to topic, so that many small topics spread like one large one.
	start   int
	planned int
	usage   usage
	hold    znode.Hold
}

func fold(name string) string { return strings.ReplaceAll(name, ".", "_") }

func survey(ctx context.Context, conn *zkmeta.Conn, options Options) (*site, error) {
	names, err := Names(ctx, conn)
	if err != nil {
		return nil, err
	}
	s := &site{names: make(map[string]string, len(names)), hides: options.Hides, start: rand.IntN(1 << 20)}
	for _, name := range names {
		s.names[fold(name)] = name
	}
	if s.usage, err = measure(ctx, conn, names, options); err != nil {
		return nil, err
	}
	if s.hold, err = hold.Read(ctx, conn.Reader); err != nil {
		return nil, err
	}
	if s.doomed, err = conn.DeleteRequests(ctx); err != nil {
		return nil, err
	}
	s.brokers, err = LiveBrokers(ctx, conn)
	return s, err
}

func (s *site) plan(spec Spec) (zkmeta.Topic, error) {
	if err := s.checkNameIsFree(spec.Name); err != nil {
		return zkmeta.Topic{}, err
	}
	replicas, err := s.place(spec)
	if err != nil {
		return zkmeta.Topic{}, err
	}
	if !kafka.IsInternal(spec.Name) { // Groups and transactions must work in a full cluster too.
		if err := s.usage.add(1, len(replicas)); err != nil {
			return zkmeta.Topic{}, err
		}
	}
	s.names[fold(spec.Name)] = spec.Name
	s.planned += len(replicas)
	topic := zkmeta.Topic{Name: spec.Name, ID: kafka.NewID(), Replicas: replicas}
	if s.hold.Active() { // The controller keeps its id where the old release does not look.
		topic.ID = kafka.ID{}
	}
	// An internal topic needs no mark: it grows at any age.
	if len(spec.Replicas) == 0 && spec.ReplicationFactor == DefaultFactor && len(replicas[0]) < placement.MaxDefaultFactor &&
		!kafka.IsInternal(spec.Name) && !s.hold.AsKafka08() {
		topic.GrowsUntil = time.Now().Add(growthPeriod).UnixMilli()
	}
	return topic, nil
}

func (s *site) place(spec Spec) ([][]int32, error) {
	count := cmp.Or(len(spec.Replicas), int(spec.Partitions))
	if err := checkCount(count); err != nil {
		return nil, err
	}
	if s.planned+count > MaxPartitions {
		return nil, kafka.Refuse(kerr.PolicyViolation, "at most %d partitions can be created at once", MaxPartitions)
	}
	if len(spec.Replicas) > 0 {
		// As in Kafka, a new topic may name brokers that have yet to start.
		return spec.Replicas, checkAssignment(spec.Name, 0, spec.Replicas, len(spec.Replicas[0]))
	}
	brokers := slices.Clone(s.brokers)
	if spec.IgnoreRacks {
		for i := range brokers {
			brokers[i].Rack = ""
		}
	}
	factor := int(spec.ReplicationFactor)
	if factor == DefaultFactor {
		factor = placement.DefaultFactor(len(brokers))
	}
	replicas, err := placement.Assign(brokers, 0, count, factor, s.start+s.planned)
	if err != nil {
		return nil, kafka.Refuse(kerr.InvalidReplicationFactor, "%v", err)
	}
	return replicas, nil
}

func (s *site) checkNameIsFree(name string) error {
	switch other, taken := s.names[fold(name)]; {
	case slices.Contains(s.doomed, name):
		return kafka.Refuse(kerr.TopicAlreadyExists, "topic %q is marked for deletion", name)
	case taken && other == name:
		return kafka.Refuse(kerr.TopicAlreadyExists, "topic %q already exists", name)
	case taken && s.hides != nil && s.hides(other):
		return kafka.Refuse(kerr.InvalidTopicException, "topic %q collides with another: '.' and '_' count as the same", name)
	case taken:
		return kafka.Refuse(kerr.InvalidTopicException, "topic %q collides with topic %q: '.' and '_' count as the same", name, other)
	}
	return checkName(name)
}

func checkCount(partitions int) error {
	if partitions < 1 || partitions > MaxPartitions {
		return kafka.Refuse(kerr.InvalidPartitions, "a topic cannot have %d partitions; want 1 to %d", partitions, MaxPartitions)
	}
	return nil
}

func checkAssignment(topic string, firstPartition int, assignment [][]int32, replicationFactor int) error {
	if err := checkCount(firstPartition + len(assignment)); err != nil {
		return err
	}
	for i, replicas := range assignment {
		tp := kafka.TopicPartition{Topic: topic, Partition: int32(firstPartition + i)}
		if err := CheckReplicas(tp, replicas); err != nil {
			return err
		}
		if len(replicas) != replicationFactor {
			return kafka.Refuse(kerr.InvalidReplicaAssignment, "%s is given %d replicas, but partition 0 has %d", tp, len(replicas), replicationFactor)
		}
	}
	return nil
}
