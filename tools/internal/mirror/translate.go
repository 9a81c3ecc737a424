package mirror

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/tools/internal/migrate"
)

// Translator turns the source's offsets into the target's, on the evidence of the records on both sides.
type Translator struct {
	mapped *offsetMap

	mu     sync.Mutex
	topics map[string]*topicView
}

// topicView is a topic's partitions, as they were at a time.
type topicView struct {
	mu         sync.Mutex
	at         time.Time
	partitions []Partition
	runs       []runs
	err        error
}

// viewLasts lets the groups of one pass share a look at each topic.
const viewLasts = 500 * time.Millisecond

// NewTranslator holds the selected topics' maps in memory, at 24 bytes for each gap.
func (m *Mirror) NewTranslator() *Translator {
	return &Translator{mapped: m.newOffsetMap(true), topics: map[string]*topicView{}}
}

// Translate implements migrate.Translator.
func (t *Translator) Translate(ctx context.Context, tp kafka.TopicPartition, offset migrate.Offset) migrate.Translation {
	translation, err := t.translate(ctx, tp, int64(offset))
	if _, doubted := errors.AsType[doubtful](err); err != nil && passing(err) && !doubted { // A cutover waits for a broker as it does for the copy.
		err = migrate.CodeNotCopied.Errorf("how far the copy has come is not known: %v", err)
	}
	if err != nil {
		return migrate.Translation{Offset: migrate.None, Problem: migrate.ProblemOf(err)}
	}
	return translation
}

func (t *Translator) translate(ctx context.Context, tp kafka.TopicPartition, offset int64) (found migrate.Translation, _ error) {
	p, all, err := t.view(ctx, tp, offset)
	switch {
	case err != nil:
		return found, err
	case p.State == NotStarted:
		return found, errNotMirrored
	case p.Problem != nil && (!p.head.begun() || p.Code != CodeRecordRefused && p.Code != CodeLeftBehind): // With those two, what is copied is sound.
		return found, p.Code.Errorf("%s", p.Message)
	case !p.head.begun():
		return found, CodeLeftBehind.Errorf("the source got this partition after its topic's cutover")
	case offset == int64(migrate.None):
		return migrate.Translation{Offset: migrate.None}, nil
	}
	found.BelowStart, found.PastEnd = p.head.lost(offset), offset > p.sides.source.end
	switch offset = max(p.head.Start, min(offset, p.sides.source.end)); {
	case offset <= int64(p.Copied):
	case p.Problem != nil:
		return found, p.Code.Errorf("the copy has stopped at offset %d: %s", p.Copied, p.Message)
	default:
		return found, migrate.CodeNotCopied.Errorf("the copy has come only to offset %d", p.Copied)
	}
	target, _ := all.targetOf(offset)
	found.Offset = migrate.Offset(target)
	return found, t.checkEvidence(ctx, p, all, target)
}

// checkEvidence compares the records on both sides of an offset in the target with those that they were copied from.
func (t *Translator) checkEvidence(ctx context.Context, p Partition, all runs, target int64) error {
	both, err := t.mapped.settings.of(ctx, p.Topic)
	if err = cmp.Or(err, t.mapped.checkSource(ctx, p.sides, p.head)); err != nil {
		return err
	}
	// Offsets that are kept may hold nothing, as those of markers do.
	for _, reach := range []int64{1, 1000} {
		found, err := t.mapped.compare(ctx, p.sides, all, max(all[0].target, target-reach), min(target+reach, p.landed), anyMayLack.ifCompacted(both.compacted()))
		if err != nil || found.Equal > 0 {
			return err
		}
	}
	return nil
}

// view is never older than an offset that seems to lie past the source's end.
func (t *Translator) view(ctx context.Context, tp kafka.TopicPartition, offset int64) (Partition, runs, error) {
	if !t.mapped.options.SelectsTopic(tp.Topic) {
		return Partition{}, nil, migrate.CodeNotMirrored.Errorf("its topic is not selected")
	}
	asked := time.Now()
	t.mu.Lock()
	if t.topics[tp.Topic] == nil {
		t.topics[tp.Topic] = &topicView{}
	}
	v := t.topics[tp.Topic]
	t.mu.Unlock()
	v.mu.Lock()
	defer v.mu.Unlock()
	covered := int(tp.Partition) < len(v.partitions) && offset <= v.partitions[tp.Partition].sides.source.end
	if asked.Sub(v.at) > viewLasts || !covered && v.at.Before(asked) {
		v.at = time.Now()
		t.read(ctx, tp.Topic, v)
	}
	switch {
	case v.err != nil:
		return Partition{}, nil, v.err
	case len(v.partitions) == 1 && v.partitions[0].Partition < 0:
		return v.partitions[0], nil, nil
	case int(tp.Partition) >= len(v.partitions):
		return Partition{}, nil, migrate.CodeTopicMissing.Errorf("topic %s has no partition %d", tp.Topic, tp.Partition)
	}
	return v.partitions[tp.Partition], v.runs[tp.Partition], nil
}

func (t *Translator) read(ctx context.Context, topic string, v *topicView) {
	t.mapped.source.Invalidate()
	t.mapped.target.Invalidate()
	v.partitions, v.err = t.mapped.look(ctx, []string{topic})
	v.runs = make([]runs, len(v.partitions))
	for i, p := range v.partitions {
		if p.head.begun() {
			v.runs[i] = t.mapped.runsOf(p.TopicPartition)
		}
	}
}
