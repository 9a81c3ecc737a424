package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/kafka"
)

// Plan says what Apply would do, and changes nothing.
func (m *Migration) Plan(ctx context.Context) (Report, error) {
	all, err := m.survey(ctx, decide, nil)
	if err != nil {
		return Report{}, err
	}
	return m.copyReport(ctx, all), nil
}

// Verify checks that the target is at or past the source in every selected partition.
func (m *Migration) Verify(ctx context.Context) (Report, error) {
	all, err := m.survey(ctx, compare, nil)
	return m.report(all), err
}

// copyReport is a report that also tells when Kafka will expire what is copied.
func (m *Migration) copyReport(ctx context.Context, all []*Group) Report {
	report := m.report(all)
	if m.target == store(m.kafka) && slices.ContainsFunc(all, (*Group).hasWrites) {
		report.Notices = append(report.Notices, m.kafka.expiryNotice(ctx, time.Now()))
	}
	return report
}

// survey reads both sides of the selected groups, and judges each partition by a rule. The
// journal, if there is one, says which of the target's offsets the rule may take for ours.
func (m *Migration) survey(ctx context.Context, judge rule, written *journal) ([]*Group, error) {
	if err := m.cluster.Refresh(ctx); err != nil {
		return nil, err
	}
	all, err := m.readGroups(ctx, func(group *Group) (err error) {
		group.target, err = m.target.read(ctx, group.TargetName)
		group.Live = cmp.Or(group.source.members, group.target.members)
		return err
	})
	if err != nil {
		return nil, err
	}
	// Read after the offsets, a log's end cannot be behind a consumer that is still running.
	logs, err := m.readLogs(ctx, all)
	if err != nil {
		return nil, err
	}
	for _, group := range all {
		if group.Error == "" {
			m.judgeGroup(group, judge, logs, written)
		}
	}
	return all, nil
}

// readGroups reads the source of each selected group, and then does more with the group.
func (m *Migration) readGroups(ctx context.Context, more func(*Group) error) ([]*Group, error) {
	names, err := m.selectGroups(ctx)
	if err != nil {
		return nil, err
	}
	all := make([]*Group, len(names))
	for i, name := range names {
		all[i] = &Group{Name: name, TargetName: cmp.Or(m.options.TargetGroup, name), Rows: []Row{}}
	}
	err = m.forEach(ctx, "reading", all, func(group *Group) (err error) {
		if group.source, err = m.source.read(ctx, group.Name); err != nil {
			return err
		}
		if slices.Contains(m.options.Groups, group.Name) && group.source.absent != nil {
			return group.source.absent
		}
		return more(group)
	})
	if err != nil {
		return nil, err
	}
	return all, m.checkTopicsMatch(all)
}

// checkTopicsMatch keeps a mistyped topic from passing for a job well done.
func (m *Migration) checkTopicsMatch(all []*Group) error {
	unmatched := slices.Clone(m.options.Topics)
	for _, group := range all {
		if group.Error != "" || group.source.members != "" || len(unmatched) == 0 {
			return nil // It may have offsets of those topics that were not seen, or have them soon.
		}
		for tp := range group.source.offsets {
			unmatched = slices.DeleteFunc(unmatched, func(topic string) bool { return topic == tp.Topic })
		}
		for _, faulty := range group.source.faults {
			unmatched = slices.DeleteFunc(unmatched, func(topic string) bool { return topic == faulty.Topic })
		}
	}
	if len(unmatched) > 0 {
		return fmt.Errorf("no selected group has offsets in %s for topic %s", m.source.name(), strings.Join(unmatched, ", "))
	}
	return nil
}

// readLogs finds the range of every log that a group has an offset in. It creates no topic.
func (m *Migration) readLogs(ctx context.Context, all []*Group) (map[kafka.TopicPartition]logRange, error) {
	logs, topics := map[kafka.TopicPartition]logRange{}, map[string]bool{}
	for _, group := range all {
		for tp := range group.source.offsets {
			if m.options.selectsTopic(tp) {
				logs[tp], topics[tp.Topic] = logRange{}, true
			}
		}
	}
	if err := m.cluster.Track(ctx, slices.Collect(maps.Keys(topics))); err != nil {
		return nil, err
	}
	var existing []kafka.TopicPartition
	for tp := range logs {
		if _, err := m.cluster.Leader(ctx, tp); errors.Is(err, kerr.UnknownTopicOrPartition) {
			logs[tp] = logRange{start: None, end: None, gone: true, problem: err.Error()}
		} else {
			existing = append(existing, tp)
		}
	}
	starts, startsErr := m.cluster.ListOffsets(ctx, existing, route.Earliest)
	ends, endsErr := m.cluster.ListOffsets(ctx, slices.Collect(maps.Keys(starts)), route.Latest)
	for _, tp := range existing {
		if end, known := ends[tp]; known {
			logs[tp] = logRange{start: Offset(starts[tp]), end: Offset(end)}
			continue
		}
		cause := endsErr
		if _, known := starts[tp]; !known {
			cause = startsErr
		}
		if each, ok := errors.AsType[route.PartitionErrors](cause); ok {
			cause = each[tp]
		}
		logs[tp] = logRange{start: None, end: None, problem: fmt.Sprintf("the log's range is unknown: %v", cause)}
	}
	return logs, ctx.Err()
}

func (m *Migration) judgeGroup(group *Group, judge rule, logs map[kafka.TopicPartition]logRange, written *journal) {
	group.Rows = make([]Row, 0, len(group.source.offsets))
	for tp, position := range group.source.offsets {
		if !m.options.selectsTopic(tp) {
			continue
		}
		f := facts{source: Offset(position.Offset), target: group.target.offset(tp), log: logs[tp]}
		f.ours = written != nil && written.wrote(group.TargetName, tp, f.target)
		found := judge(m.options.Policy, f)
		// A znode in the target that cannot be read could not be journalled, and so not be put back.
		if i := slices.IndexFunc(group.target.faults, func(faulty fault) bool { return faulty.TopicPartition == tp }); i >= 0 {
			found = verdict{Skip, None, group.target.faults[i].reason}
		}
		group.Rows = append(group.Rows, Row{tp, f.source, f.target, f.log.start, f.log.end, found.action, found.offset, found.reason})
	}
	if m.source.name() == "zookeeper" && !m.options.StoredLastRead && allLagByOne(group.Rows) {
		group.Note = "Every partition lags by exactly 1. If this client stored the last offset that it read, pass --stored last-read."
	}
	m.addFaults(group)
	if len(group.Rows) == 0 {
		group.Note = "It has no offsets to copy."
	}
}

// addFaults gives each unreadable place in the source a row, and sorts the rows.
func (m *Migration) addFaults(group *Group) {
	for _, faulty := range group.source.faults {
		if tp := faulty.TopicPartition; m.options.selectsTopic(tp) || tp.Topic == "" {
			group.Rows = append(group.Rows, Row{tp, None, group.target.offset(tp), None, None, Skip, None, faulty.reason})
		}
	}
	slices.SortStableFunc(group.Rows, func(a, b Row) int { return a.Compare(b.TopicPartition) })
}

func allLagByOne(rows []Row) bool {
	return len(rows) > 0 && !slices.ContainsFunc(rows, func(row Row) bool { return row.LogEnd-row.Source != 1 })
}
