package mirror

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/base/errs"
	"github.com/gregor/gregor/internal/base/wait"
	"github.com/gregor/gregor/internal/cluster/topics"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/placement"
	"github.com/gregor/gregor/tools/internal/admin"
	"github.com/gregor/gregor/tools/internal/migrate"
)

// assigned is a partition that is ready to be copied.
type assigned struct {
	kafka.TopicPartition
	topicRules
}

// work is the partitions of each shard, and the topics that cannot be copied. It is safe for concurrent use.
type work struct {
	mu      sync.Mutex
	byShard [shards][]assigned
	// prepared counts each topic's partitions in byShard.
	prepared map[string]int
	refused  map[string]stop
}

// of gives a slice that is only ever added to.
func (w *work) of(shard int32) []assigned {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.byShard[shard]
}

func (w *work) add(topic string, partitions int, rules topicRules) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for i := w.prepared[topic]; i < partitions; i++ {
		tp := kafka.TopicPartition{Topic: topic, Partition: int32(i)}
		w.byShard[shardOf(tp)] = append(w.byShard[shardOf(tp)], assigned{tp, rules})
	}
	w.prepared[topic] = max(w.prepared[topic], partitions)
	delete(w.refused, topic)
}

func (w *work) refuse(topic string, problem migrate.Problem) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.refused[topic] = stop{problem, time.Now()}
}

// state gives how many of a topic's partitions are being copied, and why the others are not, if that is known.
func (w *work) state(topic string) (prepared int, refusal stop) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.prepared[topic], w.refused[topic]
}

// createMap makes the map's topic, unless the target has it.
func (m *Mirror) createMap(ctx context.Context) error {
	if _, err := m.target.Partitions(ctx, mapTopic); !errors.Is(err, kerr.UnknownTopicOrPartition) {
		return err
	}
	factor := max(m.options.ReplicationFactor, int16(placement.DefaultFactor(len(m.target.Brokers()))))
	brokers := admin.ViaBrokers(m.target)
	err := brokers.Create(ctx, topics.Spec{Name: mapTopic, Partitions: shards, ReplicationFactor: factor, Config: mapConfig})
	if errs.Unless(err, kerr.TopicAlreadyExists) != nil {
		return fmt.Errorf("create %s in the target: %w", mapTopic, err)
	}
	return admin.AwaitLeaders(ctx, brokers, mapTopic)
}

// prepare gives the target each selected topic and partition that is new since the last call, and hands it to its shard.
func (r *runner) prepare(ctx context.Context, names []string) error {
	due := slices.DeleteFunc(slices.Clone(names), func(topic string) bool {
		partitions, err := r.source.Partitions(ctx, topic)
		prepared, refusal := r.work.state(topic)
		return prepared > 0 && (err != nil || len(partitions) <= prepared) || time.Since(refusal.Time) < r.timing.retry
	})
	if len(due) == 0 {
		return nil
	}
	p, err := r.newPlanner(ctx, r.mapped)
	if err != nil {
		return err
	}
	return wait.Pipeline(ctx, len(due), atOnce, func(ctx context.Context, i int) error {
		plan := p.plan(ctx, due[i])
		problem, blocked := plan.Blocker()
		if !blocked {
			if err := r.prepareTopic(ctx, &plan); err != nil {
				problem, blocked = migrate.ProblemOf(err), true
			}
		}
		// Another mirror may be making the topic, or a broker may be away.
		if blocked && problem.Code != migrate.CodeUnavailable {
			r.work.refuse(plan.Topic, problem)
		} else if blocked && ctx.Err() == nil && r.warnings.Allow() {
			r.log.Warnf("Topic %s is not ready: %s", plan.Topic, problem.Message)
		}
		return ctx.Err()
	})
}

func (r *runner) prepareTopic(ctx context.Context, plan *TopicPlan) error {
	var err error
	switch prepared, _ := r.work.state(plan.Topic); {
	case plan.opened:
	case plan.Exists:
		err = r.adjust(ctx, plan)
	case prepared > 0: // Whoever deleted it did not ask for it back.
		err = CodeTargetLost.Errorf("the topic was deleted in the target; start the mirror again to copy it anew")
	default:
		err = r.create(ctx, plan)
	}
	if errs.IsAny(err, errOvertaken, kerr.TopicAlreadyExists, kerr.InvalidPartitions) {
		return migrate.CodeUnavailable.Errorf("another mirror is at it: %w", err)
	} else if err != nil {
		return fmt.Errorf("the target: %w", err)
	}
	r.work.add(plan.Topic, plan.Partitions, topicRules{plan.KeepsOffsets, int(plan.target.MaxMessageBytes), plan.compacted, plan.opened})
	return nil
}

// create forgets any earlier copy. The heads are read before the controller says that there is no
// such topic, so if another mirror makes it meanwhile, they cannot be replaced.
func (r *runner) create(ctx context.Context, plan *TopicPlan) error {
	if earlier := r.mapped.headsOf(plan.Topic); len(earlier) > 0 {
		if err := admin.CheckCreate(ctx, r.target, plan.spec(plan.Settings)); err != nil {
			return err
		}
		if err := r.mapped.replace(ctx, earlier, func(h head) head { return head{Write: h.Write} }); err != nil {
			return err
		}
	}
	if err := admin.ViaBrokers(r.target).Create(ctx, plan.spec(plan.Settings)); err != nil {
		return err
	}
	r.target.Invalidate()
	for _, notice := range plan.Notices {
		r.log.Warnf("Topic %s: %s", plan.Topic, notice)
	}
	return nil
}

func (r *runner) adjust(ctx context.Context, plan *TopicPlan) error {
	if plan.KeepsOffsets && !plan.target.Mirrored {
		if err := r.setMirrored(ctx, plan.Topic, true); err != nil {
			return err
		}
	}
	existing, err := r.target.Partitions(ctx, plan.Topic)
	if err != nil || len(existing) >= plan.Partitions {
		return err
	}
	defer r.target.Invalidate()
	return admin.ViaBrokers(r.target).AddPartitions(ctx, plan.Topic, int32(plan.Partitions), nil)
}
