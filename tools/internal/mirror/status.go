package mirror

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gregor/gregor/internal/base/wait"
	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/tools/internal/migrate"
	"github.com/gregor/gregor/tools/internal/study/narrate"
)

// State is how far a partition has come.
type State string

// The values of State.
const (
	NotStarted State = "not-started"
	Copying    State = "copying"
	CaughtUp   State = "caught-up"
	// Opened is after the topic's cutover.
	Opened  State = "opened"
	Stopped State = "stopped"
	// Unknown could not be looked at.
	Unknown State = "unknown"
)

// Partition is the state of one partition's copy.
type Partition struct {
	kafka.TopicPartition
	State State `json:"state"`
	// Copied is the source's offset below which all is in the target, and Lag how many offsets it has from there on.
	Copied    migrate.Offset `json:"copied"`
	SourceEnd migrate.Offset `json:"sourceEnd"`
	Lag       migrate.Offset `json:"lag"`
	TargetEnd migrate.Offset `json:"targetEnd"`
	// Compared is set by Verify.
	Compared *Comparison `json:"compared,omitempty"`
	*migrate.Problem

	sides sides
	head  head
	// landed is the target's offset below which the map is true.
	landed int64
}

func (p *Partition) fail(state State, err error) {
	p.State, p.Problem = state, new(migrate.ProblemOf(err))
}

// Status says how far each partition has come. It changes nothing.
func (m *Mirror) Status(ctx context.Context) ([]Partition, error) {
	names, err := m.someTopics(ctx)
	if err != nil {
		return nil, err
	}
	partitions, err := m.newOffsetMap(false).look(ctx, names)
	if err != nil {
		return nil, err
	}
	return partitions, m.confirm(ctx, partitions)
}

// look gives every partition of some topics. A topic that cannot be seen has one, numbered -1.
func (o *offsetMap) look(ctx context.Context, topics []string) (all []Partition, err error) {
	var partitions []kafka.TopicPartition
	for _, topic := range topics {
		found, err := o.source.TopicPartitions(ctx, topic)
		if partitions = append(partitions, found...); err != nil {
			all = append(all, o.judge(sides{TopicPartition: kafka.TopicPartition{Topic: topic, Partition: -1}, source: span{err: err}}, head{}))
		}
	}
	// In this order, the map covers all that the target is seen to have, and the source all that the map has.
	targets := spansOf(ctx, o.target, partitions, route.ReadUncommitted)
	if err := o.catchUp(ctx); err != nil {
		return nil, err
	}
	heads := make([]head, len(partitions))
	opened := map[string]bool{}
	var short []kafka.TopicPartition
	for i, tp := range partitions {
		heads[i] = o.head(tp)
		if opened[tp.Topic] = opened[tp.Topic] || heads[i].Opened; targets[tp].end < heads[i].written() {
			short = append(short, tp)
		}
	}
	// A run may have moved on meanwhile. Only a second look tells that from a log that has lost records.
	again, sources := spansOf(ctx, o.target, short, route.ReadUncommitted), spansOf(ctx, o.source, partitions, route.ReadUncommitted)
	for i, tp := range partitions {
		target := targets[tp]
		if second, asked := again[tp]; asked {
			second.end = min(second.end, heads[i].written())
			target = second
		}
		p := o.judge(sides{tp, sources[tp], target}, heads[i])
		if opened[tp.Topic] && !heads[i].begun() && p.State == NotStarted {
			p.gainedLate()
		}
		all = append(all, p)
	}
	return all, ctx.Err()
}

func (m *Mirror) judge(s sides, h head) Partition {
	p := Partition{TopicPartition: s.TopicPartition, sides: s, head: h, Copied: migrate.None, SourceEnd: migrate.Unknown, Lag: migrate.Unknown, TargetEnd: migrate.None}
	if s.source.err == nil {
		p.SourceEnd = migrate.Offset(s.source.end)
	}
	switch err := s.err(); {
	case !h.begun() && s.source.err == nil:
		p.State, p.Lag = NotStarted, migrate.Offset(s.source.end-s.source.start)
	case err != nil && passing(err):
		p.fail(Unknown, err)
	case err != nil:
		p.fail(Stopped, err)
	default:
		p.measure()
		if err := m.checkClusters(h); err != nil {
			p.fail(Stopped, err)
		}
	}
	if h.Stopped != nil && p.State != Unknown && !h.Opened {
		p.State, p.Problem = Stopped, &h.Stopped.Problem
	}
	return p
}

func (p *Partition) measure() {
	s, h := p.sides, p.head
	p.landed, p.TargetEnd = h.landed(s.target.end), migrate.Offset(s.target.end)
	if s.target.end < h.written() {
		p.fail(Stopped, CodeTargetLost.Errorf("the target's log ends at offset %d, and had reached %d", s.target.end, h.written()))
		return
	}
	copied := h.position(p.landed)
	p.State, p.Copied, p.Lag = Copying, migrate.Offset(copied), migrate.Offset(max(0, s.source.end-copied))
	switch trimmed := !h.KeepsOffsets || s.target.start >= h.Start; {
	case h.Opened && p.Lag > 0:
		p.fail(Stopped, CodeLeftBehind.Errorf("the source got offsets %d to %d after the cutover, and they are not in the target", copied, s.source.end-1))
	case h.Opened:
		p.State = Opened
	case s.target.end > h.Runs.end() && len(h.Rivals) == 0:
		p.fail(Stopped, CodeOtherWriter.Errorf("the target's log ends at offset %d, and the mirror has written only up to %d", s.target.end, h.Runs.end()))
	case !trimmed:
		p.State, p.Copied = NotStarted, migrate.None
	case p.Lag == 0:
		p.State = CaughtUp
	}
}

// gainedLate is for a partition that the source has got since its topic's cutover.
func (p *Partition) gainedLate() {
	if p.State, p.Copied = Opened, migrate.Offset(p.sides.source.start); p.Lag > 0 {
		p.fail(Stopped, CodeLeftBehind.Errorf("the source got this partition after the cutover, and its records are not in the target"))
	}
}

// Summary counts partitions.
type Summary struct {
	Topics     int           `json:"topics"`
	Partitions int           `json:"partitions"`
	States     map[State]int `json:"states"`
	// Lag leaves out the partitions where it is unknown.
	Lag int64 `json:"lag"`
}

// Summarize counts.
func Summarize(partitions []Partition) Summary {
	s, topics := Summary{Partitions: len(partitions), States: map[State]int{}}, map[string]bool{}
	for _, p := range partitions {
		topics[p.Topic], s.Lag = true, s.Lag+int64(max(0, p.Lag))
		s.States[p.State]++
	}
	s.Topics = len(topics)
	return s
}

func (s Summary) String() string {
	var states []string
	for _, state := range slices.Sorted(maps.Keys(s.States)) {
		states = append(states, fmt.Sprintf("%d %s", s.States[state], state))
	}
	return fmt.Sprintf("%s, %s: %s; %s behind", narrate.Count(s.Topics, "topic"), narrate.Count(s.Partitions, "partition"),
		cmp.Or(strings.Join(states, ", "), "none"), narrate.Count(int(s.Lag), "offset"))
}

// Name is the partition's, or the topic's if its partitions are not known.
func (p *Partition) Name() string {
	if p.Partition < 0 {
		return p.Topic
	}
	return p.String()
}

// FirstProblem is nil if no partition has one.
func FirstProblem(partitions []Partition) error {
	failed := slices.DeleteFunc(slices.Clone(partitions), func(p Partition) bool { return p.Problem == nil })
	if len(failed) == 0 {
		return nil
	}
	return failed[0].Code.Errorf("%d of %s incomplete; first, %s: %s", len(failed), narrate.Count(len(partitions), "partition"), failed[0].Name(), failed[0].Message)
}

// confirm makes sure of partitions that look copied: that nobody else wrote among the last copies, and that the source is the log that was read.
func (m *Mirror) confirm(ctx context.Context, partitions []Partition) error {
	return wait.Pipeline(ctx, len(partitions), atOnce, func(ctx context.Context, i int) error {
		p := &partitions[i]
		if p.State != Copying && p.State != CaughtUp && p.State != Opened || !p.head.begun() {
			return nil
		}
		if err := m.checkCopy(ctx, *p); err != nil && passing(err) {
			p.fail(Unknown, err)
		} else if err != nil {
			p.fail(Stopped, err)
		}
		return ctx.Err()
	})
}

func (m *Mirror) checkCopy(ctx context.Context, p Partition) error {
	s := p.sides
	s.target.end = p.landed
	if err := cmp.Or(m.checkWriter(ctx, s, p.head, new(numbering)), m.checkSource(ctx, s, p.head)); err != nil {
		return err
	}
	_, err := m.compare(ctx, s, p.head.Runs, max(p.head.Runs[0].target, p.landed-1), p.landed, anyMayLack)
	return err
}
