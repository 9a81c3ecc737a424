package migrate

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gregor/gregor/internal/cluster/roles"
	"github.com/gregor/gregor/internal/cluster/topics"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/zkmeta"
)

var modelSeeds = flag.Int("seeds", 25, "how many random histories TestModel runs")

// hobbled is a target as a user with few rights sees it, in a process that may die at any write.
type hobbled struct {
	target
	blind bool
	// die is called before and after each write.
	die func() error
}

func (h hobbled) readSome(ctx context.Context, group string, partitions []kafka.TopicPartition) (reading, error) {
	r, err := h.target.readSome(ctx, group, partitions)
	if hidden := (kafka.TopicPartition{Topic: group, Partition: 0}); h.blind && err == nil {
		delete(r.Offsets, hidden)
		r.Faults = append(r.Faults, fault{hidden, ProblemOf(kerr.TopicAuthorizationFailed)})
	}
	return r, err
}

func (h hobbled) write(ctx context.Context, group string, held reading, offsets positions) error {
	if err := h.die(); err != nil {
		return err
	}
	return cmp.Or(h.target.write(ctx, group, held, offsets), h.die())
}

func (h hobbled) remove(ctx context.Context, group string, partitions []kafka.TopicPartition) error {
	if err := h.die(); err != nil {
		return err
	}
	return cmp.Or(h.target.remove(ctx, group, partitions), h.die())
}

// model is one group, which reads a topic of its own name.
type model struct {
	*site
	random *rand.Rand
	name   string
	steps  []string
	// next is what the old consumers would read next in each partition. It is 0 until they commit.
	next []int64
	// first is what Kafka held before any migration, less what has expired since.
	first map[string]string
	leave func() // nil while the old consumers are stopped
	ended map[string]int
}

const modelRecords = 50

func TestModel(t *testing.T) {
	s, ended := newSite(t), map[string]int{}
	for seed := range uint64(*modelSeeds) {
		s.ctx, s.journal = testenv.Context(t), filepath.Join(t.TempDir(), "journal")
		m := &model{site: s, random: rand.New(rand.NewPCG(seed, 0)), name: fmt.Sprint("seed-", seed), ended: ended}
		if m.play(); t.Failed() {
			t.Fatalf("%s: %s", m.name, strings.Join(m.steps, "; "))
		}
	}
	t.Log(ended)
	for _, name := range []string{"apply", "follow", "verify", "rollback", "cleanup"} {
		if ended[name+" exits 0"] == 0 || ended[name+" fails"] == 0 {
			t.Errorf("%s did not both succeed and fail", name)
		}
	}
}

func (m *model) play() {
	_, err := m.admin.CreateTopic(m.ctx, 2, 1, nil, m.name)
	testenv.Must(m.t, err)
	m.next = make([]int64, 2)
	m.fill()
	m.commitOld()
	if m.random.IntN(2) == 0 && m.next[0] > 0 { // A trial run has left an offset, which is not past what the old consumers have read.
		trial := kadm.Offsets{m.name: {0: {Topic: m.name, At: 0, LeaderEpoch: -1, Metadata: "trial"}}}
		testenv.Eventually(m.t, "a commit", func() error { return m.admin.CommitAllOffsets(m.ctx, m.name, trial) })
	}
	m.first = m.inKafka(m.name)
	for i := 0; i < 20 && !m.t.Failed(); i++ {
		[]func(){m.changeWorld, m.changeWorld, m.copyOrVerify, m.copyOrVerify, m.copyOrVerify, m.rollBack, m.cleanUp}[m.random.IntN(7)]()
	}
	m.stopOld()
}

func (m *model) note(step string) { m.steps = append(m.steps, step) }

func (m *model) fill() {
	testenv.Must(m.t, topics.AwaitLeaders(m.ctx, m.conn, m.name))
	client := m.newClient(kgo.RecordPartitioner(kgo.ManualPartitioner()))
	defer client.Close()
	(&site{t: m.t, ctx: m.ctx, client: client}).produce(m.name, int32(len(m.next)), modelRecords)
}

// commitOld moves one partition, forwards or back.
func (m *model) commitOld() {
	partition := m.random.IntN(len(m.next))
	m.next[partition] = m.random.Int64N(modelRecords + 1)
	m.put(fmt.Sprintf("%s/offsets/%[1]s/%d", m.name, partition), fmt.Sprint(m.next[partition]))
	m.note(fmt.Sprint("old consumers are at ", m.next))
}

func (m *model) stopOld() {
	if m.leave != nil {
		m.leave()
		m.leave = nil
		m.note("they stop")
	}
}

func (m *model) changeWorld() {
	switch m.random.IntN(8) {
	case 0:
		m.note("the topic gains a partition")
		m.next = append(m.next, 0)
		_, err := m.admin.UpdatePartitions(m.ctx, len(m.next), m.name)
		testenv.Must(m.t, err)
		m.fill()
	case 1:
		partition := m.random.Int32N(int32(len(m.next)))
		m.note(fmt.Sprint("the offset expires in partition ", partition))
		m.expire(m.name, kafka.TopicPartition{Topic: m.name, Partition: partition})
		delete(m.first, fmt.Sprint(m.name, "-", partition))
	case 2:
		if m.leave == nil {
			m.note("old consumers wake")
			testenv.Must(m.t, roles.RegisterMember(m.ctx, m.conn, m.name, zkmeta.Member{ID: "c", Pattern: zkmeta.PatternStatic, Subscription: map[string]int{m.name: 1}}))
			m.leave = func() { testenv.Must(m.t, m.conn.DeleteTree(m.ctx, "/consumers/"+m.name+"/ids/c")) }
		}
	case 3, 4:
		m.stopOld()
	default:
		m.commitOld()
	}
}

// command runs an operation, now and then with few rights or to be killed, and reports whether it would exit 0.
func (m *model) command(name string, do operation, hobble bool) bool {
	blind, diesAt := hobble && m.random.IntN(6) == 0, int32(m.random.IntN(8))
	var points atomic.Int32
	options := only(m.name)
	report, err := m.try(func(migration *Migration, ctx context.Context) (Report, error) {
		ctx, kill := context.WithCancel(ctx)
		defer kill()
		die := func() error {
			if hobble && points.Add(1) == diesAt {
				kill()
			}
			return ctx.Err()
		}
		migration.target = hobbled{migration.target, blind, die}
		migration.options.Progress = func(string, int) func() { return func() { _ = die() } } // The operation sees its context end.
		return do(migration, ctx)
	}, options)
	outcome := name + " exits 0"
	if err = cmp.Or(err, report.Err()); err != nil {
		outcome = name + " fails"
	}
	m.ended[outcome]++
	m.note(fmt.Sprint(outcome, " ", actions(report), " ", err))
	return err == nil
}

func (m *model) copyOrVerify() {
	var done bool
	switch m.random.IntN(3) {
	case 0:
		done = m.command("apply", apply, true)
	case 1:
		done = m.command("verify", verify, true)
	default:
		// The world changes only while the old consumers run, so that the last pass has seen all of it.
		changeIfLive := func(pass Pass) {
			if pass.LiveGroups > 0 {
				m.changeWorld()
			}
		}
		done = m.command("follow", follow(changeIfLive, changeIfLive, func(Pass) { m.stopOld() }), true)
	}
	if !done {
		return
	}
	inKafka := m.inKafka(m.name)
	for partition, next := range m.next {
		// With no offset, a new consumer starts at the end.
		start, _, _ := strings.Cut(inKafka[fmt.Sprint(m.name, "-", partition)], " ")
		if start != fmt.Sprint(next) {
			m.t.Errorf("a new consumer would start partition %d at %q, and the old ones at %d", partition, start, next)
		}
	}
}

func (m *model) rollBack() {
	if content, err := os.ReadFile(m.journal); err != nil || len(content) == 0 {
		return
	}
	if !m.command("rollback", rollback, true) && !m.command("rollback", rollback, false) {
		m.t.Error("a second rollback fails too")
	}
	got := m.inKafka(m.name)
	if _, kept := m.first[m.name+"-0"]; !kept && got[m.name+"-0"] == "0 trial" { // The journal has brought back one that expired.
		m.first[m.name+"-0"] = "0 trial"
	}
	testenv.WantEqual(m.t, "after a rollback", got, m.first)
}

func (m *model) cleanUp() {
	before, saved := m.znodes(), filepath.Join(m.t.TempDir(), "saved")
	m.command("cleanup", cleanup(saved, Verified), true)
	if _, err := os.Stat(saved + archiveSuffix); err == nil && !m.command("restore", restore(saved), false) {
		m.t.Error("the restore fails")
	}
	testenv.WantEqual(m.t, "znodes after a cleanup and a restore", m.znodes(), before)
}
