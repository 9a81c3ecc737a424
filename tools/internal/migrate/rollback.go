package migrate

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/tools/internal/groups"
)

// journalSource is the Source of a rollback's report.
const journalSource = "journal"

// Rollback puts back what the journal's migrations overwrote in the target, and leaves alone
// any offset that a consumer has moved since. The journal says which store the target is.
func (m *Migration) Rollback(ctx context.Context) (Report, error) {
	written, err := loadJournal(m.options.Journal, 0)
	if err != nil {
		return m.report(nil, err)
	}
	jobs := newShelf[job]()
	report, err := m.report(jobs, errors.Join(m.rollBack(ctx, written, jobs), written.close()))
	report.Source, report.Journal = journalSource, written.path
	return report, err
}

func (m *Migration) rollBack(ctx context.Context, written *journal, jobs *shelf[job]) error {
	if err := m.aimAt(ctx, written); err != nil {
		return err
	}
	names, err := m.selectJournalled(ctx, written)
	if err != nil {
		return err
	}
	return m.forEach(ctx, "restoring", jobs, names, func(j *job) error {
		all, err := written.of(j.Name)
		if err != nil {
			return err
		}
		return m.rollBackGroup(ctx, j, all)
	})
}

// selectJournalled returns the selected groups. A mistyped selection must not pass for a rollback.
func (m *Migration) selectJournalled(ctx context.Context, written *journal) ([]string, error) {
	journalled := written.histories.names()
	names, err := m.selectGroups(ctx, func(context.Context) ([]string, error) { return journalled, nil })
	if err != nil {
		return nil, err
	}
	unmatched := slices.Clone(m.options.Topics)
	for _, name := range names {
		all, err := written.of(name)
		if err != nil {
			return nil, err
		}
		if len(all) == 0 {
			return nil, CodeNotFound.Errorf("%s has no writes for group %q", written.path, name)
		}
		for tp := range all {
			unmatched = slices.DeleteFunc(unmatched, func(topic string) bool { return topic == tp.Topic })
		}
	}
	if len(unmatched) > 0 {
		return nil, CodeNotFound.Errorf("%s has no writes of the selected groups for topic %s", written.path, unmatched[0])
	}
	return names, nil
}

func (m *Migration) aimAt(ctx context.Context, written *journal) error {
	if !written.started {
		return CodeJournal.Errorf("%s holds no writes", written.path)
	}
	if written.header.Target == groups.InZooKeeper {
		if m.conn == nil {
			return CodeJournal.Errorf("%s is of a migration to ZooKeeper; give --zookeeper", written.path)
		}
		m.target = m.zooKeeperTarget(written.header.StoredLastRead)
		if err := m.prepareToWrite(ctx); err != nil {
			return err
		}
	}
	return written.checkFor(m.wantedHeader(m.target), m.options.DifferentCluster)
}

func (m *Migration) rollBackGroup(ctx context.Context, j *job, all histories) (err error) {
	j.Asked = slices.DeleteFunc(kafka.Sorted(all), func(tp kafka.TopicPartition) bool { return !m.options.SelectsTopic(tp.Topic) })
	if j.Target, err = m.target.readSome(ctx, j.Name, j.Asked); err != nil {
		return err
	}
	restored := positions{}
	var removed []kafka.TopicPartition
	for _, tp := range j.Asked {
		h := all[tp]
		f := facts{source: h.Original, target: j.Target.offset(tp), log: logRange{start: None, end: None}}
		f.doubt, _ = j.Target.faultAt(tp)
		f.ours = h.wrote(f.target, j.Target.Offsets[tp].Metadata)
		found := undo(h, f)
		j.Rows = append(j.Rows, newRow(tp, f, found))
		switch found.action {
		case Restore:
			restored[tp] = route.Committed{Offset: int64(h.Original), Metadata: h.OriginalMetadata}
		case Remove:
			removed = append(removed, tp)
		}
	}
	if j.hasWrites() && j.Target.Members != "" {
		return groups.ActiveError(j.Target.Members)
	}
	// A consumer may not commit for an idle partition, and still rely on the copy there.
	if j.hasWrites() && slices.ContainsFunc(j.Rows, func(row Row) bool { return row.Action == Moved }) {
		return CodeTargetMoved.Errorf("consumers of group %q have committed since, so all its offsets are left alone", j.Name)
	}
	return m.writeAndReadBack(ctx, j, restored, removed)
}

// undo is the rule for rolling back. An offset of ours that has expired is put back like any other.
func undo(h history, f facts) verdict {
	switch {
	case f.target == Unknown:
		return verdict{Skip, None, f.doubt}
	case f.target == h.Original:
		return because(Equal, "already as it was")
	case !f.ours && f.target != None:
		return refusal(Moved, CodeTargetMoved, fmt.Sprintf("it has been committed since %s was written, and is left alone", h.Latest))
	case h.Original == None:
		return because(Remove, "there was no offset before")
	default:
		return verdict{Restore, h.Original, Problem{Message: "back to the offset before"}}
	}
}
