package mirror

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/base/errs"
	"github.com/gregor/gregor/internal/base/wait"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/tools/internal/admin"
	"github.com/gregor/gregor/tools/internal/migrate"
	"github.com/gregor/gregor/zkmeta"
)

// OpenTopics hands the selected topics to the target's own producers, each once the source has taken no record
// for the quiet period and all of it is copied. There is no way back from that: the mirror copies no more of them.
// It tells of each topic as it opens, and shows all partitions at each pass. It returns when every topic is open or has stopped.
func (m *Mirror) OpenTopics(ctx context.Context, quietPeriod time.Duration, announce func(string), show func([]Partition)) ([]Partition, error) {
	names, err := m.someTopics(ctx)
	if err != nil {
		return nil, err
	}
	o := &opener{offsetMap: m.newOffsetMap(true), quietPeriod: quietPeriod, announce: announce, topics: map[string]*opening{}}
	for {
		partitions, err := o.look(ctx, names)
		if err != nil && !passing(err) {
			return nil, err
		}
		if err == nil {
			show(partitions)
			if !o.stepAll(ctx, partitions) {
				return o.outcome(ctx, names)
			}
		}
		if !wait.Sleep(ctx, min(time.Second, quietPeriod/4+50*time.Millisecond)) {
			return nil, fmt.Errorf("stopped before the topics had gone quiet; run it again to go on: %w", ctx.Err())
		}
		if _, err := m.topics(ctx); err != nil && !passing(err) {
			return nil, err
		}
	}
}

type opener struct {
	*offsetMap
	quietPeriod time.Duration
	announce    func(string)
	topics      map[string]*opening
}

type opening struct {
	// ends are the source's, as they have been since a time.
	ends  []migrate.Offset
	since time.Time
	// finished is set once the topic is open, or has failed.
	finished bool
	failure  error
}

func (o *opener) stepAll(ctx context.Context, partitions []Partition) (waits bool) {
	byTopic := map[string][]Partition{}
	for _, p := range partitions {
		byTopic[p.Topic] = append(byTopic[p.Topic], p)
	}
	for _, topic := range slices.Sorted(maps.Keys(byTopic)) {
		waits = o.step(ctx, topic, byTopic[topic]) || waits
	}
	return waits
}

// step opens a topic if its time has come, and reports whether it is still to be waited for.
func (o *opener) step(ctx context.Context, topic string, partitions []Partition) (waits bool) {
	if o.topics[topic] == nil {
		o.topics[topic] = &opening{}
	}
	state, ends := o.topics[topic], make([]migrate.Offset, len(partitions))
	for i, p := range partitions {
		ends[i] = p.SourceEnd
	}
	if !slices.Equal(ends, state.ends) {
		state.ends, state.since = ends, time.Now()
	}
	states := Summarize(partitions).States
	switch quiet := time.Since(state.since) >= o.quietPeriod; {
	case state.finished:
	case states[Stopped] > 0:
		state.finished = true
	case quiet && states[NotStarted] == len(partitions):
		state.finished, state.failure = true, errNotMirrored
	case quiet && states[CaughtUp]+states[Opened] == len(partitions):
		err := o.open(ctx, topic, partitions)
		if err != nil && passing(err) {
			return true
		}
		if state.finished, state.failure = true, err; err == nil {
			o.announce(fmt.Sprintf("Topic %s is quiet and wholly copied: start its producers on the target.", topic))
		}
	}
	return !state.finished
}

// open closes the map first, so that no mirror takes the new producers' records for a fault.
func (o *opener) open(ctx context.Context, topic string, partitions []Partition) error {
	if err := o.confirm(ctx, partitions); err != nil {
		return err
	}
	heads := map[kafka.TopicPartition]head{}
	for _, p := range partitions {
		if p.Problem != nil {
			return p.Code.Errorf("%s: %s", p.Name(), p.Message)
		}
		if p.State == Opened {
			continue
		}
		if _, err := o.compareCopy(ctx, p, 100); err != nil {
			return fmt.Errorf("%s: %w", p.Name(), err)
		}
		heads[p.TopicPartition] = p.head
	}
	if err := o.replace(ctx, heads, func(h head) head { h.Opened = true; return h }); err != nil {
		return err
	}
	return o.releaseSettings(ctx, topic)
}

// releaseSettings gives a topic the settings that were held back, and lets other producers in.
func (o *opener) releaseSettings(ctx context.Context, topic string) error {
	both, err := o.settings.of(ctx, topic)
	if err != nil {
		return err
	}
	source, target := both.source, both.target
	brokers, entity := admin.ViaBrokers(o.target), zkmeta.TopicEntity(topic)
	for name, value := range o.wantedSettings(source, target.parsed()) {
		if !slices.Contains(heldBack, name) || target.all[name] == value {
			continue
		}
		if err := brokers.AlterConfig(ctx, entity, map[string]string{name: value}, nil); errs.IsAny(err, kerr.InvalidConfig, kerr.UnsupportedVersion) {
			o.announce(fmt.Sprintf("Topic %s could not be given %s=%s: %v", topic, name, value, err))
		} else if err != nil {
			return err
		}
	}
	if !target.parsed().Mirrored {
		return nil
	}
	return o.setMirrored(ctx, topic, false)
}

// outcome looks once more, which finds a record that came at the last moment.
func (o *opener) outcome(ctx context.Context, names []string) ([]Partition, error) {
	partitions, err := o.look(ctx, names)
	for i := range partitions {
		switch p := &partitions[i]; {
		case p.Problem != nil:
		case o.topics[p.Topic].failure != nil:
			p.fail(p.State, o.topics[p.Topic].failure)
		case p.State != Opened:
			p.fail(p.State, migrate.CodeNotCopied.Errorf("its topic was not opened, since a partition had stopped"))
		}
	}
	return partitions, err
}
