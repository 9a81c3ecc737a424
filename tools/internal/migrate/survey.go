package migrate

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/tools/internal/groups"
)

// Plan says what Apply would do, and changes nothing.
func (m *Migration) Plan(ctx context.Context) (Report, error) {
	began := time.Now()
	jobs, err := m.surveyByJournal(ctx, decide, refuseLive)
	return m.copyReport(ctx, jobs, began, err)
}

// Verify checks that new consumers would skip nothing that the source has left to read.
func (m *Migration) Verify(ctx context.Context) (Report, error) {
	return m.report(m.surveyByJournal(ctx, compare, nil))
}

func refuseLive(j *job) error {
	if j.Live != "" {
		return groups.ActiveError(j.Live)
	}
	return nil
}

// copyReport is a report that also tells when Kafka will expire what has been committed since a time.
func (m *Migration) copyReport(ctx context.Context, jobs *shelf[job], since time.Time, failure error) (Report, error) {
	report, err := m.report(jobs, failure)
	counts := report.Summary.Partitions
	if err == nil && m.target.name() == m.kafka.name() && counts[Copy]+counts[Lower]+counts[Equal]+counts[Keep] > 0 {
		report.Notices = append(report.Notices, m.kafka.expiryNotice(ctx, since))
	}
	return report, err
}

// surveyByJournal is survey for an operation that writes nothing. It reads the journal, if there is one.
func (m *Migration) surveyByJournal(ctx context.Context, judge rule, more func(*job) error) (*shelf[job], error) {
	written, err := m.readJournal()
	if err != nil {
		return nil, err
	}
	return m.survey(ctx, judge, written, more)
}

// survey reads both sides of the selected groups, judges each partition by a rule, and then may do more with the group.
func (m *Migration) survey(ctx context.Context, judge rule, written *journal, more func(*job) error) (*shelf[job], error) {
	names, err := m.selectGroups(ctx, m.source.groups)
	if err != nil {
		return nil, err
	}
	s, err := m.newSurveyor(ctx, written, len(names))
	if err != nil {
		return nil, err
	}
	jobs := newShelf[job]()
	err = m.forEach(ctx, "reading", jobs, names, func(j *job) error {
		if err := s.look(ctx, j, judge); err != nil || more == nil {
			return err
		}
		return more(j)
	})
	return jobs, cmp.Or(err, m.checkTopicsMatch(jobs))
}

// checkTopicsMatch keeps a mistyped topic from passing for a job well done.
func (m *Migration) checkTopicsMatch(jobs *shelf[job]) error {
	unmatched := slices.Clone(m.options.Topics)
	if len(unmatched) == 0 {
		return nil
	}
	err := jobs.each(func(j *job) error {
		// It may have offsets of those topics that were not seen, or have them soon.
		unsure, topics := j.Error != "" || j.Source.Members != "", j.Source.topics()
		unmatched = slices.DeleteFunc(unmatched, func(topic string) bool { return unsure || slices.Contains(topics, topic) })
		return nil
	})
	if err == nil && len(unmatched) > 0 {
		err = CodeNotFound.Errorf("no selected group has offsets in %s for topic %s", m.source.name(), strings.Join(unmatched, ", "))
	}
	return err
}

// surveyor judges groups during one pass.
type surveyor struct {
	*Migration
	// logs are those of the cluster that the offsets are meant for.
	logs *logs
	// read are those that the groups read now. They are the same, unless offsets are translated.
	read *logs
	// from is nil if that is the cluster they come from.
	from origin
	// written, unless nil, says which of the target's offsets are ours.
	written *journal
	births  *births
}

func (m *Migration) newSurveyor(ctx context.Context, written *journal, groupCount int) (s surveyor, err error) {
	from, to, err := m.origin(ctx, groupCount)
	if err != nil {
		return s, err
	}
	s = surveyor{Migration: m, from: from, written: written, births: &births{conn: m.conn, zxids: map[string]int64{}}}
	s.logs, err = openLogs(ctx, to, groupCount)
	if s.read = s.logs; err == nil && m.translator != nil {
		s.read, err = openLogs(ctx, m.oldKafka.Cluster, groupCount)
	}
	return s, err
}

func (m *Migration) readSource(ctx context.Context, j *job) (err error) {
	if j.Source, err = m.source.read(ctx, j.Name); err == nil && j.Source.Absent != "" && m.selector.named[j.Name] {
		return CodeNotFound.Errorf("%s", j.Source.Absent)
	}
	return err
}

// look reads both sides of a group, and judges it.
func (s surveyor) look(ctx context.Context, j *job, judge rule) error {
	if err := s.readSource(ctx, j); err != nil {
		return err
	}
	return s.judgeAgainstTarget(ctx, j, judge)
}

func (s surveyor) judgeAgainstTarget(ctx context.Context, j *job, judge rule) (err error) {
	topics := slices.DeleteFunc(j.Source.topics(), func(topic string) bool { return !s.options.SelectsTopic(topic) })
	read, ranges := map[string]topicRanges{}, map[string]topicRanges{}
	for _, topic := range topics {
		read[topic] = s.read.ranges(ctx, topic, j.Source)
	}
	j.Asked, j.Rows, j.Note = partitionsRead(j.Source, read), nil, ""
	translated := s.translate(ctx, j, read)
	if j.Target, err = s.target.readSome(ctx, j.TargetName, j.Asked); err != nil {
		return err
	}
	translatedOffsets := translated.reading()
	for _, topic := range topics { // The target, too, may have moved since the ends were read.
		ranges[topic] = s.logs.ranges(ctx, topic, j.Target, translatedOffsets)
	}
	j.Live = cmp.Or(j.Source.Members, j.Target.Members)
	histories, err := s.written.of(j.TargetName)
	if err != nil {
		return err
	}
	for _, tp := range j.Asked {
		f := facts{source: j.Source.offset(tp), target: j.Target.offset(tp), log: ranges[tp.Topic].of(tp)}
		if f.ofEarlierTopic, err = s.births.predates(ctx, j.Source, tp); err != nil {
			return err
		}
		f.doubt = s.doubt(ctx, j, tp, f)
		if translation, found := translated[tp]; found {
			translation.applyTo(&f)
		}
		f.ours, f.superseded = histories.judge(tp, f, j.Target.Offsets[tp].Metadata)
		f.ours = f.ours && (s.file == nil || f.source != None)                // A file may leave out what an earlier one had.
		if !histories.replaced(tp, f.target, j.Target.Offsets[tp].Metadata) { // A rollback puts that back with a new time.
			s.compareAges(ctx, j, tp, &f)
		}
		row := newRow(tp, f, judge(s.options.Policy, f))
		row.Source = j.Source.offset(tp)
		j.Rows = append(j.Rows, row)
	}
	s.addUnseenTopics(j, read)
	s.addFaults(j)
	s.addNote(j)
	return ctx.Err()
}

// partitionsRead lists every partition of the topics that a group reads, and any other that it has an offset in.
func partitionsRead(source reading, ranges map[string]topicRanges) []kafka.TopicPartition {
	partitions := map[kafka.TopicPartition]bool{}
	for tp := range source.Offsets {
		if _, selected := ranges[tp.Topic]; selected {
			partitions[tp] = true
		}
	}
	for topic, known := range ranges {
		for i := range known.partitions {
			partitions[kafka.TopicPartition{Topic: topic, Partition: int32(i)}] = true
		}
	}
	// A fault has a row of its own, which stands for the partitions that it leaves in doubt.
	maps.DeleteFunc(partitions, func(tp kafka.TopicPartition, _ bool) bool { return source.offset(tp) == Unknown })
	return kafka.Sorted(partitions)
}

func (s surveyor) doubt(ctx context.Context, j *job, tp kafka.TopicPartition, f facts) Problem {
	if problem, faulty := j.Target.faultAt(tp); faulty {
		return problem
	}
	if s.from == nil || f.source == None || !f.log.known() || f.belowStart() {
		return Problem{}
	}
	return compareRecords(ctx, s.from, s.logs.cluster, tp, f.source, f.log)
}

// addUnseenTopics gives a row to each topic whose partitions are not known, and that has no row to say so.
func (s surveyor) addUnseenTopics(j *job, ranges map[string]topicRanges) {
	for topic, known := range ranges {
		code := known.problem.Code
		if code != "" && code != CodeTopicMissing && !slices.ContainsFunc(j.Rows, func(row Row) bool { return row.Topic == topic && row.Action.undone() }) {
			j.Rows = append(j.Rows, faultRow(fault{kafka.TopicPartition{Topic: topic, Partition: -1}, known.problem}))
		}
	}
}

func faultRow(f fault) Row {
	return newRow(f.TopicPartition, facts{source: Unknown, target: None, log: unknownRange(f.Problem)}, verdict{Skip, None, f.Problem})
}

// addFaults gives each unreadable place in the source a row, and sorts the rows.
func (m *Migration) addFaults(j *job) {
	for _, faulty := range j.Source.Faults {
		if m.options.SelectsTopic(faulty.Topic) || faulty.Topic == "" {
			j.Rows = append(j.Rows, faultRow(faulty))
		}
	}
	slices.SortStableFunc(j.Rows, func(a, b Row) int { return a.Compare(b.TopicPartition) })
}

func (m *Migration) addNote(j *job) {
	committed := slices.DeleteFunc(slices.Clone(j.Rows), func(row Row) bool { return row.Source < 0 })
	switch {
	case len(j.Rows) == 0:
		j.Note = "It has no offsets to copy."
	case m.source.name() == string(groups.InZooKeeper) && !m.options.StoredLastRead && m.translator == nil && len(committed) > 0 &&
		!slices.ContainsFunc(committed, func(row Row) bool { return row.LogEnd-row.Source != 1 }):
		j.Note = "Every partition lags by exactly 1. If this client stored the last offset that it read, pass --stored last-read."
	}
}
