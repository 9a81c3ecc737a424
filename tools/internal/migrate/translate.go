package migrate

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/gregor/gregor/internal/base/textfile"
	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/tools/internal/groups"
	"github.com/gregor/gregor/tools/internal/study/narrate"
)

// Translator knows where a mirror has put the records of one cluster in another. It is safe for concurrent use.
type Translator interface {
	// Translate gives the target's offset of the record that a consumer at an offset of the source would read next.
	// With None it gives None, once the partition's copy has begun.
	Translate(ctx context.Context, tp kafka.TopicPartition, offset Offset) Translation
}

// Translation is an offset in the target, unless it has a problem.
type Translation struct {
	Offset Offset
	// BelowStart and PastEnd say that the source's offset is outside its log, and Offset the nearer end of the copy.
	BelowStart, PastEnd bool
	Problem
}

// OpenMirrored is Open for groups that move from either store of one cluster to the copies of its records in another.
func OpenMirrored(ctx context.Context, source, target route.Config, translator Translator, options Options) (*Migration, error) {
	m := newMigration(options)
	m.translator = translator
	if err := m.openMirrored(ctx, source, target); err != nil {
		m.Close()
		return nil, err
	}
	return m, nil
}

func (m *Migration) openMirrored(ctx context.Context, source, target route.Config) error {
	if err := m.connect(ctx, source, target); err != nil {
		return err
	}
	old, err := route.Open(ctx, source)
	if err != nil {
		return unreachable(ctx, err)
	}
	m.oldKafka, m.target = newKafkaStore(old, source.RequestTimeout), m.kafka
	switch {
	case m.conn == nil:
		m.source = m.oldKafka
		m.notices = append(m.notices, "Without --zookeeper, offsets that are kept there were not looked for.")
	case m.options.StormRoot == "":
		m.source = bothStores{m.zooKeeper, m.oldKafka}
	default:
		m.source = m.zooKeeper
	}
	return nil
}

// Preview is Plan for a time when it is no fault yet that a group is live, or its records are not copied.
func (m *Migration) Preview(ctx context.Context) (Report, error) {
	patiently := func(p Policy, f facts) verdict {
		if f.doubt.Code == CodeNotCopied || f.doubt.Code == CodeNotMirrored {
			return because(Wait, f.doubt.Message)
		}
		return decide(p, f)
	}
	return m.report(m.surveyByJournal(ctx, patiently, nil))
}

// translations are those of one group's partitions.
type translations map[kafka.TopicPartition]Translation

func (s surveyor) translate(ctx context.Context, j *job, read map[string]topicRanges) translations {
	if s.translator == nil {
		return nil
	}
	if j.Ends == nil {
		j.Ends = map[kafka.TopicPartition]Offset{}
	}
	all := translations{}
	for _, tp := range j.Asked {
		offset, log := j.Source.offset(tp), read[tp.Topic].of(tp)
		if offset != None || s.options.Uncommitted != LatestUncommitted || !log.known() {
			all[tp] = s.translator.Translate(ctx, tp, offset)
			continue
		}
		// The target's end stands for the source's only once the copy has come as far as that had when it was first seen.
		if _, seen := j.Ends[tp]; !seen {
			j.Ends[tp] = log.end
		}
		all[tp] = Translation{Offset: None, Problem: s.translator.Translate(ctx, tp, j.Ends[tp]).Problem}
	}
	return all
}

func (all translations) reading() reading {
	r := reading{Offsets: positions{}}
	for tp, t := range all {
		r.Offsets[tp] = route.Committed{Offset: int64(t.Offset)}
	}
	return r
}

// applyTo puts the facts in the target's offsets, which the rules then judge like any others.
func (t Translation) applyTo(f *facts) {
	if t.Problem != (Problem{}) {
		f.doubt, f.log = t.Problem, unknownRange(t.Problem)
		return
	}
	f.source, f.wasBelowStart, f.wasPastEnd = t.Offset, t.BelowStart, t.PastEnd
}

func (g *Group) awaitsCopy() bool {
	return slices.ContainsFunc(g.Rows, func(row Row) bool { return row.Code == CodeNotCopied })
}

// TranslateFile writes the offsets in a file as those of the target, in the file's own format. It leaves
// out those that it cannot translate, and tells of each.
func TranslateFile(ctx context.Context, path string, translator Translator, sourceID, targetID string, w io.Writer, leftOut func(string)) error {
	text, err := textfile.Read(path)
	if err != nil {
		return CodeBadFile.wrap(err)
	}
	rows, header, err := parseOffsets(text)
	if err != nil {
		return CodeBadFile.Errorf("%s: %w", path, err)
	}
	if header.Cluster != "" && header.Cluster != sourceID {
		return CodeOtherCluster.Errorf("%s has the offsets of cluster %s, which is not the source", path, header.Cluster)
	}
	var translated []groups.Row
	var first Problem
	for _, row := range rows {
		t := translator.Translate(ctx, row.TopicPartition, Offset(row.Offset))
		switch {
		case t.Problem != Problem{}:
		case t.BelowStart:
			t.Problem = Problem{CodeBelowStart, "it is below the start of the copy, so unread records are gone"}
		case t.PastEnd:
			t.Problem = Problem{CodePastEnd, "it is past the end of the source's log"}
		default:
			row.Offset = int64(t.Offset)
			translated = append(translated, row)
			continue
		}
		first = cmp.Or(first, t.Problem)
		leftOut(fmt.Sprintf("line %d, %s at %d: %s", row.Line, row.TopicPartition, row.Offset, t.Message))
	}
	err = formatOf(text).write(w, exportHeader{Cluster: targetID}, func(add func([]groups.Row) error) error { return add(translated) })
	if err == nil && len(translated) < len(rows) {
		return first.Code.Errorf("%d of %s left out; first, %s", len(rows)-len(translated), narrate.Count(len(rows), "offset"), first.Message)
	}
	return err
}
