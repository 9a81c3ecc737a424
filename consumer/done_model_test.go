package consumer

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sirupsen/logrus"
	"pgregory.net/rapid"

	"github.com/gregor/gregor/internal/kafka/record"
	"github.com/gregor/gregor/test/testenv"
)

// doneModel marks records in any order, again and late, around seeks and rebalances, in logs with gaps.
type doneModel struct {
	held    *buffer
	handed  []Record // ever
	awaited []int    // indexes into handed
}

const modelPending = 6

func (m *doneModel) forget(unwanted func(Record) bool) {
	m.awaited = slices.DeleteFunc(m.awaited, func(i int) bool { return unwanted(m.handed[i]) })
}

func (m *doneModel) resumeAt(tp TopicPartition) int64 {
	offset := m.held.cursors[tp].position
	for _, i := range m.awaited {
		if m.handed[i].TopicPartition() == tp {
			offset = min(offset, m.handed[i].Offset)
		}
	}
	return offset
}

func (m *doneModel) Fetch(t *rapid.T) {
	for _, r := range m.held.demand(time.Time{}).reads {
		answer := outcome{read: r, next: r.offset}
		for _, gap := range rapid.SliceOfN(rapid.Int64Range(0, 2), 0, 3).Draw(t, "gaps") {
			answer.add(&record.Record{Offset: answer.next + gap}, false)
		}
		answer.next += rapid.Int64Range(0, 1).Draw(t, "last gap")
		m.held.deliver([]outcome{answer}, time.Time{})
	}
}

func (m *doneModel) Poll(t *rapid.T) {
	m.held.confirm(nil)
	records, err := m.held.take(rapid.IntRange(1, 4).Draw(t, "limit"))
	if err != nil {
		t.Fatal(err)
	}
	for _, r := range records {
		m.awaited, m.handed = append(m.awaited, len(m.handed)), append(m.handed, r)
	}
}

func (m *doneModel) Done(t *rapid.T) {
	if len(m.handed) == 0 {
		t.Skip()
	}
	which := len(m.handed) - rapid.IntRange(1, len(m.handed)).Draw(t, "age")
	m.held.markDone(m.handed[which : which+1])
	m.awaited = slices.DeleteFunc(m.awaited, func(i int) bool { return i == which })
}

func (m *doneModel) Seek(t *rapid.T) {
	tp, offset := rapid.SampledFrom(modelPartitions).Draw(t, "partition"), rapid.Int64Range(0, 8).Draw(t, "offset")
	if err := m.held.seek(Offsets{tp: offset}); err != nil {
		t.Fatal(err)
	}
	m.forget(func(r Record) bool { return r.TopicPartition() == tp && r.Offset >= offset })
}

func (m *doneModel) RevokeAndRegain(t *rapid.T) {
	tp := rapid.SampledFrom(modelPartitions).Draw(t, "partition")
	want := m.resumeAt(tp)
	m.held.putBack()
	if got := m.held.remove([]TopicPartition{tp})[tp]; got != want {
		t.Fatalf("%s would be committed at %d, want %d", tp, got, want)
	}
	m.forget(func(r Record) bool { return r.TopicPartition() == tp })
	m.gain(tp, want)
}

func (m *doneModel) gain(tp TopicPartition, start int64) {
	m.held.add(tp, start)
	m.held.open([]TopicPartition{tp})
}

func (m *doneModel) Check(t *rapid.T) {
	for tp, got := range m.held.positions() {
		if want := m.resumeAt(tp); got != want {
			t.Fatalf("%s would be committed at %d, want %d", tp, got, want)
		}
	}
	if kept := m.held.pendingIn(modelPartitions); kept != len(m.awaited) || kept != m.held.pending || kept > modelPending {
		t.Fatalf("%d records are kept and %d counted, for %d that await Done", kept, m.held.pending, len(m.awaited))
	}
}

func newDoneModel() *doneModel {
	m := &doneModel{held: newBuffer(Config{PrefetchBytes: 1 << 20, TrackDone: true, MaxPendingRecords: modelPending})}
	for _, tp := range modelPartitions {
		m.gain(tp, 0)
	}
	return m
}

func TestACommitStopsAtTheFirstRecordThatAwaitsDone(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) { t.Repeat(rapid.StateMachineActions(newDoneModel())) })
}

func TestWarnsWhenDoneIsForgotten(t *testing.T) {
	var log testenv.Buffer
	c := &Consumer{buffer: newDoneModel().held, log: &logrus.Logger{Out: &log, Formatter: new(logrus.TextFormatter), Level: logrus.WarnLevel}}
	c.config.TrackDone, c.config.MaxPendingRecords = true, modelPending
	c.buffer.notePendingLocked(c.buffer.cursors[modelPartitions[0]], make([]Record, modelPending))
	c.watchForStall()
	testenv.Eventually(t, "the warning", func() error {
		if !strings.Contains(log.String(), "6 records await Done") {
			return errors.New(log.String())
		}
		return nil
	})
}
