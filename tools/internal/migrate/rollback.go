package migrate

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/tools/internal/groups"
)

// journalSource is the Source of a rollback's report.
const journalSource = "journal"

// Rollback puts back what the journal's migrations overwrote in the target, and leaves alone
// any offset that a consumer has moved since. The journal says which store the target is.
func (m *Migration) Rollback(ctx context.Context) (report Report, err error) {
	written, err := loadJournal(m.options.Journal, 0)
	if err != nil {
		return Report{}, err
	}
	defer func() { err = errors.Join(err, written.close()) }()
	if err := m.aimAt(written); err != nil {
		return Report{}, err
	}
	all, err := m.selectJournalled(written)
	if err != nil {
		return Report{}, err
	}
	err = m.forEach(ctx, "restoring", all, func(group *Group) error {
		return m.rollBackGroup(ctx, group, written.histories[group.Name])
	})
	report = m.report(all)
	report.Source, report.Journal = journalSource, written.path
	return report, err
}

// selectJournalled returns the selected groups. A mistyped selection must not pass for a rollback.
func (m *Migration) selectJournalled(written *journal) ([]*Group, error) {
	all, topics := []*Group{}, map[string]bool{}
	for _, name := range slices.Sorted(maps.Keys(written.histories)) {
		if m.options.selectsGroup(name) {
			all = append(all, &Group{Name: name, TargetName: name, Rows: []Row{}})
			for tp := range written.histories[name] {
				topics[tp.Topic] = true
			}
		}
	}
	for _, name := range m.options.Groups {
		if written.histories[name] == nil {
			return nil, fmt.Errorf("%s has no writes for group %q", written.path, name)
		}
	}
	if len(all) == 0 && m.options.GroupPattern != nil {
		return nil, fmt.Errorf("no group in %s matches the pattern", written.path)
	}
	for _, topic := range m.options.Topics {
		if !topics[topic] {
			return nil, fmt.Errorf("%s has no writes of the selected groups for topic %s", written.path, topic)
		}
	}
	return all, nil
}

func (m *Migration) aimAt(written *journal) error {
	m.target = m.kafka
	if written.header.Target == groups.InZooKeeper {
		if m.conn == nil {
			return fmt.Errorf("%s is of a migration to ZooKeeper; give --zookeeper", written.path)
		}
		m.target = m.zooKeeper.asTarget()
	}
	return written.checkCluster(m.cluster.ClusterID())
}

func (m *Migration) rollBackGroup(ctx context.Context, group *Group, histories map[kafka.TopicPartition]history) error {
	now, err := m.target.read(ctx, group.Name)
	if err != nil {
		return err
	}
	restored := positions{}
	var removed []kafka.TopicPartition
	for _, tp := range kafka.Sorted(histories) {
		if !m.options.selectsTopic(tp) {
			continue
		}
		h := histories[tp]
		found := undo(h, now.offset(tp))
		group.Rows = append(group.Rows, Row{tp, h.original, now.offset(tp), None, None, found.action, found.offset, found.reason})
		switch found.action {
		case Restore:
			restored[tp] = route.Committed{Offset: int64(h.original), Metadata: h.originalMetadata}
		case Remove:
			removed = append(removed, tp)
		}
	}
	switch {
	case !group.hasWrites():
		return nil
	case now.members != "":
		group.refuse(now.members)
		return nil
	}
	return m.writeAndReadBack(ctx, group, restored, removed)
}

// undo is the rule for rolling back.
func undo(h history, now Offset) verdict {
	switch {
	case now == h.original:
		return verdict{Equal, None, "already as it was"}
	case !h.wrote(now):
		return verdict{Moved, None, fmt.Sprintf("it has moved since %s was written, and is left alone", h.latest)}
	case h.original == None:
		return verdict{Remove, None, "there was no offset before"}
	default:
		return verdict{Restore, h.original, "back to the offset before"}
	}
}
