package mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/base/errs"
	"github.com/gregor/gregor/internal/base/wait"
	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/cluster/topics"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/placement"
	"github.com/gregor/gregor/internal/kafka/topicconfig"
	"github.com/gregor/gregor/tools/internal/admin"
	"github.com/gregor/gregor/tools/internal/migrate"
	"github.com/gregor/gregor/tools/internal/study/narrate"
)

// TopicPlan says what is to become of one topic.
type TopicPlan struct {
	Topic      string `json:"topic"`
	Partitions int    `json:"partitions"`
	// Exists is true if the target has the topic. Otherwise it gets ReplicationFactor and Settings.
	Exists            bool              `json:"exists"`
	ReplicationFactor int16             `json:"replicationFactor,omitempty"`
	Settings          map[string]string `json:"settings,omitempty"`
	KeepsOffsets      bool              `json:"keepsOffsets"`
	// Offsets counts those in the source's logs. Bytes is an estimate from the first batches of each.
	Offsets  int64             `json:"offsets"`
	Bytes    int64             `json:"bytes"`
	Notices  []string          `json:"notices"`
	Problems []migrate.Problem `json:"problems"`

	// target is the topic's config there, as it is or will be. begun is true once any partition's copy is.
	target        topicconfig.Config
	begun, opened bool
	// compacted is about the source.
	compacted bool
}

func (p *TopicPlan) note(format string, args ...any) {
	p.Notices = append(p.Notices, fmt.Sprintf(format, args...))
}

func (p *TopicPlan) object(err error) { p.Problems = append(p.Problems, migrate.ProblemOf(err)) }

// Blocker is the first problem that keeps the whole topic from being copied.
func (p *TopicPlan) Blocker() (migrate.Problem, bool) {
	i := slices.IndexFunc(p.Problems, func(problem migrate.Problem) bool { return problem.Code != CodeRecordRefused })
	if i < 0 {
		return migrate.Problem{}, false
	}
	return p.Problems[i], true
}

// FirstObjection is nil if no plan has a problem.
func FirstObjection(plans []TopicPlan) error {
	failed := slices.DeleteFunc(slices.Clone(plans), func(p TopicPlan) bool { return len(p.Problems) == 0 })
	if len(failed) == 0 {
		return nil
	}
	first := failed[0].Problems[0]
	return first.Code.Errorf("%d of %s would not be wholly copied; first, %s: %s", len(failed), narrate.Count(len(plans), "topic"), failed[0].Topic, first.Message)
}

// Plan says what Run would do, and all that would go wrong. It changes nothing. With readAll it looks
// at every record for one that is too large, and otherwise at the first of each partition.
func (m *Mirror) Plan(ctx context.Context, readAll bool) ([]TopicPlan, error) {
	names, err := m.someTopics(ctx)
	if err != nil {
		return nil, err
	}
	p, err := m.newPlanner(ctx, m.newOffsetMap(false))
	if err != nil {
		return nil, err
	}
	if readAll {
		p.sampleBytes = math.MaxInt64
	}
	plans := make([]TopicPlan, len(names))
	return plans, wait.Pipeline(ctx, len(names), atOnce, func(ctx context.Context, i int) error {
		plans[i] = p.plan(ctx, names[i])
		return ctx.Err()
	})
}

type planner struct {
	*offsetMap
	defaults    topicconfig.Config
	sampleBytes int64
}

func (m *Mirror) newPlanner(ctx context.Context, mapped *offsetMap) (*planner, error) {
	p := &planner{offsetMap: mapped, sampleBytes: 8 << 10}
	var err error
	if p.defaults, err = m.targetDefaults(ctx); err != nil {
		return nil, fmt.Errorf("the target: %w", err)
	}
	return p, mapped.catchUp(ctx)
}

func (p *planner) plan(ctx context.Context, topic string) TopicPlan {
	plan := TopicPlan{Topic: topic, Notices: []string{}, Problems: []migrate.Problem{}}
	if err := p.fill(ctx, &plan); err != nil {
		plan.object(err)
	}
	return plan
}

func (p *planner) fill(ctx context.Context, plan *TopicPlan) error {
	partitions, err := p.source.TopicPartitions(ctx, plan.Topic)
	if plan.Partitions = len(partitions); err != nil {
		return sides{source: span{err: err}}.err()
	}
	source, err := p.sourceSettings(ctx, plan.Topic)
	if err != nil {
		return fmt.Errorf("the source: %w", err)
	}
	plan.compacted = source.parsed().Compact
	existing, err := p.target.TopicPartitions(ctx, plan.Topic)
	switch {
	case err == nil:
		err = p.fillExisting(ctx, plan, existing, source)
	case errors.Is(err, kerr.UnknownTopicOrPartition):
		err = p.fillNew(ctx, plan, source)
	}
	if err != nil {
		return err
	}
	return p.sample(ctx, plan, partitions, source)
}

func (p *planner) fillExisting(ctx context.Context, plan *TopicPlan, existing []kafka.TopicPartition, source topicSettings) error {
	plan.Exists = true
	target, err := settingsOf(ctx, p.target, plan.Topic)
	if err != nil {
		return fmt.Errorf("the target: %w", err)
	}
	plan.target = target.parsed()
	spans := spansOf(ctx, p.target, existing, route.ReadUncommitted) // before the map, which is written first
	if err := p.catchUp(ctx); err != nil {
		return err
	}
	for _, h := range p.headsOf(plan.Topic) {
		if err := p.checkClusters(h); err != nil {
			return err
		}
		plan.begun, plan.opened = plan.begun || h.begun(), plan.opened || h.Opened
	}
	_, isGregor := target.all[topicconfig.MirroredSetting]
	if plan.KeepsOffsets = plan.target.Mirrored || isGregor && !plan.begun && target.own[topicconfig.MirroredSetting] == ""; plan.begun {
		return nil
	}
	for _, tp := range existing {
		if span := spans[tp]; span.err != nil {
			return fmt.Errorf("the target: %w", span.err)
		} else if span.start < span.end {
			return CodeTargetHasRecords.Errorf("the target already has records in %s, which no mirror wrote; delete the topic there, or leave it out", tp)
		}
	}
	plan.note("The target has the topic, and its settings are left as they are.")
	switch {
	case len(existing) > plan.Partitions:
		return CodeSettings.Errorf("the target's topic has %d partitions and the source's %d, so keys would move; delete it there", len(existing), plan.Partitions)
	case plan.target.LogAppendTime:
		return CodeSettings.Errorf("the target's topic has %s=LogAppendTime, which would replace the records' times; set CreateTime until the cutover", timestampType)
	case plan.target.Compact && !source.parsed().Compact:
		return CodeSettings.Errorf("the target's topic is compacted and the source's is not, so it would drop records; set cleanup.policy=delete there")
	}
	return nil
}

func (p *planner) fillNew(ctx context.Context, plan *TopicPlan, source topicSettings) error {
	described, err := p.source.Partitions(ctx, plan.Topic)
	if err != nil {
		return err
	}
	brokers := len(p.target.Brokers())
	plan.ReplicationFactor = cmp.Or(p.options.ReplicationFactor, int16(min(brokers, max(len(described[0].Replicas), placement.DefaultFactor(brokers)))))
	plan.Settings = whileMirrored(p.wantedSettings(source, p.defaults), p.defaults)
	if least, _ := strconv.Atoi(plan.Settings["min.insync.replicas"]); least > int(plan.ReplicationFactor) {
		plan.note("min.insync.replicas=%d is left out, since the copy has only %s.", least, narrate.Count(int(plan.ReplicationFactor), "replica"))
		delete(plan.Settings, "min.insync.replicas")
	}
	if source.all == nil {
		plan.note("The source's brokers do not tell their defaults. If theirs for retention or compaction matter, pass --topic-config.")
	}
	plan.Settings[topicconfig.MirroredSetting] = cmp.Or(plan.Settings[topicconfig.MirroredSetting], "true")
	if err := p.dropRefused(ctx, plan); err != nil {
		return fmt.Errorf("the target: %w", err)
	}
	plan.target, _ = p.defaults.With(plan.Settings) // The target has accepted them.
	plan.KeepsOffsets = plan.target.Mirrored
	return nil
}

func (p *TopicPlan) spec(settings map[string]string) topics.Spec {
	return topics.Spec{Name: p.Topic, Partitions: int32(p.Partitions), ReplicationFactor: p.ReplicationFactor, Config: settings}
}

// dropRefused asks the target itself which settings it takes.
func (p *planner) dropRefused(ctx context.Context, plan *TopicPlan) error {
	// Releases differ in the code that they give.
	refused := func(err error) bool {
		return errs.IsAny(err, kerr.InvalidConfig, kerr.InvalidRequest, kerr.PolicyViolation, kerr.UnknownServerError)
	}
	check := func(settings map[string]string) error { return admin.CheckCreate(ctx, p.target, plan.spec(settings)) }
	if err := check(plan.Settings); !refused(err) {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(plan.Settings)) {
		value := plan.Settings[name]
		switch err := check(map[string]string{name: value}); {
		case err == nil:
			continue
		case !refused(err):
			return err
		case name == topicconfig.MirroredSetting:
		case slices.Contains(carried, name) || p.options.TopicConfig[name] != "":
			plan.object(CodeSettings.Errorf("the target refuses %s=%s: %v; --topic-config gives it another value", name, value, err))
		default:
			plan.note("The target refuses %s=%s, which is left out.", name, value)
		}
		delete(plan.Settings, name)
	}
	return check(plan.Settings)
}
