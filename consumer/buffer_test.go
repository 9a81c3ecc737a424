package consumer

import (
	"errors"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/gregor/gregor/internal/kafka/record"
)

// bufferModel plays the fetcher and the application against a buffer. Answers arrive late and
// in any order, as they do around seeks, pauses and changes of leader.
type bufferModel struct {
	held     *buffer
	inFlight []read
	expected Offsets // of the partitions held, the next offset that Poll must hand out
	paused   map[TopicPartition]bool
}

const modelLimit, modelBatch = 10, 4

var modelPartitions = []TopicPartition{{Topic: "t", Partition: 0}, {Topic: "t", Partition: 1}, {Topic: "u", Partition: 0}}

func (m *bufferModel) Assign(t *rapid.T) {
	partitions := rapid.SliceOf(rapid.SampledFrom(modelPartitions)).Draw(t, "partitions")
	m.held.confirm(nil)
	for tp, position := range m.held.replace(partitions) {
		if position != m.expected[tp] {
			t.Fatalf("%s was left at %d, and would be committed at %d", tp, m.expected[tp], position)
		}
	}
	expected, paused := Offsets{}, map[TopicPartition]bool{}
	for _, tp := range partitions {
		expected[tp], paused[tp] = m.expected[tp], m.paused[tp]
	}
	m.expected, m.paused = expected, paused
}

func (m *bufferModel) Seek(t *rapid.T) {
	tp, offset := rapid.SampledFrom(modelPartitions).Draw(t, "partition"), rapid.Int64Range(0, 8).Draw(t, "offset")
	_, held := m.expected[tp]
	if err := m.held.seek(Offsets{tp: offset}); errors.Is(err, ErrNotAssigned) == held {
		t.Fatalf("seek gave %v, and held is %v", err, held)
	} else if held {
		m.expected[tp] = offset
	}
}

func (m *bufferModel) PauseOrResume(t *rapid.T) {
	tp, paused := rapid.SampledFrom(modelPartitions).Draw(t, "partition"), rapid.Bool().Draw(t, "paused")
	if m.held.setPaused([]TopicPartition{tp}, paused) == nil {
		m.paused[tp] = paused
	}
}

func (m *bufferModel) Ask(t *rapid.T) {
	wanted := m.held.demand(time.Time{})
	if len(wanted.reads) > 0 && m.held.queued >= modelLimit {
		t.Fatalf("still fetching with %d queued", m.held.queued)
	}
	m.inFlight = append(append(m.inFlight, wanted.reads...), wanted.lookups...)
}

func (m *bufferModel) Answer(t *rapid.T) {
	if len(m.inFlight) == 0 {
		t.Skip()
	}
	r := rapid.SampledFrom(m.inFlight).Draw(t, "read")
	answer := outcome{read: r}
	if r.offset != unknown {
		answer.next = r.offset
		for range rapid.IntRange(0, modelBatch).Draw(t, "records") {
			answer.add(&record.Record{Offset: answer.next}, false)
		}
		answer.size = len(answer.records)
	}
	m.held.deliver([]outcome{answer}, time.Time{})
}

func (m *bufferModel) Poll(t *rapid.T) {
	limit := rapid.IntRange(1, 6).Draw(t, "limit")
	records, err := m.held.take(limit)
	if err != nil || len(records) > limit {
		t.Fatalf("took %d of at most %d: %v", len(records), limit, err)
	}
	for _, record := range records {
		tp := record.TopicPartition()
		if want, held := m.expected[tp]; !held || m.paused[tp] || record.Offset != want {
			t.Fatalf("got %s at %d; want %v, paused %v", tp, record.Offset, m.expected, m.paused)
		}
		m.expected[tp]++
	}
}

func (m *bufferModel) Check(t *rapid.T) {
	ahead := int64(0)
	for tp, c := range m.held.cursors {
		if ahead += c.next - c.position; c.position != unknown && c.position != m.expected[tp] {
			t.Fatalf("%s is at %d, want %d", tp, c.position, m.expected[tp])
		}
	}
	if queued := int64(m.held.queued); queued < ahead || queued >= ahead+modelBatch {
		t.Fatalf("%d are counted as queued, but %d are fetched ahead", queued, ahead)
	}
}

func TestNoRecordIsSkippedOrRepeatedWhateverTheOrderOfAnswers(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		model := &bufferModel{held: newBuffer(Config{PrefetchBytes: modelLimit})}
		model.Assign(t)
		t.Repeat(rapid.StateMachineActions(model))
	})
}

func TestACommitDiesWithTheLeaseThatMadeIt(t *testing.T) {
	for name, interrupt := range map[string]func(*assignment){
		"lost": func(a *assignment) { a.lose(); a.nextStep() },
		"revoked": func(a *assignment) {
			a.revoke(modelPartitions, func() {})
			next := a.nextStep()
			a.stop(next.leases)
			a.release(next.leases)
		},
	} {
		a := newAssignment(newBuffer(DefaultConfig()))
		gain := func() []*lease {
			a.grant(modelPartitions)
			a.own(a.nextStep().leases)
			leases, err := a.leasesFor(Offsets{modelPartitions[0]: 1})
			if _, refusal := a.authorize(leases); err != nil || refusal != nil {
				t.Fatalf("%s: the owner cannot commit: %v, %v", name, err, refusal)
			}
			return leases
		}
		old := gain()
		interrupt(a)
		gain()
		if _, err := a.authorize(old); !errors.Is(err, ErrFenced) {
			t.Errorf("%s and regained: the old commit got %v, want ErrFenced", name, err)
		}
	}
}
