package commitlog

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/gregor/gregor/internal/commitlog/disk/disktest"
	"github.com/gregor/gregor/internal/commitlog/format"
	"github.com/gregor/gregor/internal/kafka/record"
)

// txnStep is a batch of one record, or a marker. Producer -1 has no transactions.
type txnStep struct {
	entry
	producer       int64
	marker, commit bool
}

// txnModel is a log as a list of steps, whose index is the offset.
type txnModel struct {
	*fixture
	random *rand.Rand
	steps  []txnStep
	// replicated is never truncated, as compaction may have acted on it.
	replicated int64
}

func newTxnModel(t tester, seed uint64, policy string) *txnModel {
	f := newFixture(t, "segment.bytes=700", "index.interval.bytes=120", "cleanup.policy="+policy,
		"retention.bytes=2500", "delete.retention.ms=1000", "min.cleanable.dirty.ratio=0")
	f.store.config.CleanerBufferBytes, f.config.CleanerBufferBytes = 6*bytesPerKey, 6*bytesPerKey
	return &txnModel{fixture: f, random: rand.New(rand.NewPCG(seed, 0))}
}

func (m *txnModel) write(step txnStep) error {
	step.offset, step.time = int64(len(m.steps)), m.nowMs.Load()
	m.steps = append(m.steps, step)
	batch := record.Marker{ProducerID: step.producer, Commit: step.commit}.Batch(step.time)
	if !step.marker {
		batch = buildBatch(m.t, record.None, step.entry)
	}
	if !step.marker && step.producer >= 0 {
		batch.SetTransactionalProducer(step.producer, 0, int32(step.offset))
	}
	batch.Stamp(step.offset, 0)
	_, err := m.log.AppendReplicated(batch)
	return err
}

func (m *txnModel) append() error {
	for range 1 + m.random.IntN(8) {
		step := txnStep{producer: m.random.Int64N(4) - 1, commit: m.random.IntN(2) == 0}
		step.marker = step.producer >= 0 && m.random.IntN(5) < 2
		step.key, step.value = fmt.Sprint("key", m.random.IntN(8)), fmt.Sprint("value-", m.random.Int32())
		if err := m.write(step); err != nil {
			return err
		}
	}
	m.log.SetHighWatermark(max(m.log.HighWatermark(), m.log.EndOffset()-m.random.Int64N(6)))
	return nil
}

// markerOf finds the marker that decides a step.
func (m *txnModel) markerOf(step txnStep) (txnStep, bool) {
	i := slices.IndexFunc(m.steps[step.offset:], func(s txnStep) bool { return s.marker && s.producer == step.producer })
	if i < 0 {
		return txnStep{}, false
	}
	return m.steps[int(step.offset)+i], true
}

// firstUndecided is the first record, from an offset on, whose marker is missing or not below a bound.
func (m *txnModel) firstUndecided(from, bound int64) int64 {
	for _, step := range m.steps[from:] {
		if marker, ended := m.markerOf(step); step.producer >= 0 && !step.marker && (!ended || marker.offset >= bound) {
			return step.offset
		}
	}
	return noBound
}

func (m *txnModel) committed(from, to int64) (entries []entry) {
	for _, step := range m.steps[from:to] {
		if marker, _ := m.markerOf(step); !step.marker && (step.producer < 0 || marker.commit) {
			entries = append(entries, step.entry)
		}
	}
	return entries
}

// readCommitted does as a client of today: it hides what the list of aborted transactions names, up to each one's marker.
func readCommitted(t tester, l *Log, from int64, maxBytes int) (entries []entry) {
	for offset, stable := from, l.LastStableOffset(); offset < stable; {
		found, err := l.ReadRecords(offset, stable, maxBytes, true, ReadCommitted)
		must(t, err)
		data, err := bytesOf(found)
		must(t, err)
		found.Release()
		if len(data) == 0 {
			break
		}
		ahead, hidden := found.Aborted, map[int64]bool{}
		for batch := range record.Batches(data) {
			ahead = slices.DeleteFunc(ahead, func(txn format.AbortedTxn) bool {
				hidden[txn.ProducerID] = hidden[txn.ProducerID] || txn.FirstOffset <= batch.LastOffset()
				return txn.FirstOffset <= batch.LastOffset()
			})
			if marker, err := batch.Marker(); err == nil && !marker.Commit {
				delete(hidden, batch.ProducerID())
			} else if !batch.Control() && (!batch.Transactional() || !hidden[batch.ProducerID()]) {
				entries = append(entries, entriesOf(t, batch)...)
			}
			offset = batch.LastOffset() + 1
		}
	}
	return entries
}

// readAsOldClient can only go on from the last record that it was sent.
func readAsOldClient(t tester, l *Log, from int64) (entries []entry) {
	for stable := l.LastStableOffset(); ; from = entries[len(entries)-1].offset + 1 {
		next, err := l.skipHidden(from, stable)
		must(t, err)
		data, err := l.AppendLegacy(nil, stable, record.Conversion{Magic: 1, From: from, MaxBytes: 150, AtLeastOne: true})
		must(t, err)
		equal(t, "whether the fetch is answered at once", next < stable, len(data) > 0)
		if len(data) == 0 {
			return entries
		}
		for message := range record.Batches(data) {
			entries = append(entries, entriesOf(t, message)...)
		}
	}
}

func entriesOf(t tester, batch record.Batch) (entries []entry) {
	for r, err := range batch.Records(record.DefaultMaxDecompressed) {
		must(t, err)
		entries = append(entries, entry{r.Offset, r.Timestamp, string(r.Key), string(r.Value)})
	}
	return entries
}

func (m *txnModel) check() {
	start, watermark, stable := m.log.StartOffset(), m.log.HighWatermark(), m.log.LastStableOffset()
	equal(m.t, "end", m.log.EndOffset(), int64(len(m.steps)))
	// A snapshot does not say whether a marker was replicated, and what retention took may be forgotten.
	least, most := min(watermark, max(start, m.firstUndecided(0, watermark))), min(watermark, m.firstUndecided(start, noBound))
	if stable < least || stable > most {
		m.t.Fatalf("the last stable offset is %d; want %d to %d", stable, least, most)
	}
	for _, from := range []int64{start, start + m.random.Int64N(stable-start+1)} {
		got := readCommitted(m.t, m.log, from, m.random.IntN(600))
		if old := readAsOldClient(m.t, m.log, from); !slices.Equal(got, old) {
			m.t.Fatalf("from %d, an old client reads\n%v, and a new one\n%v", from, old, got)
		}
		later := m.committed(from, int64(len(m.steps)))
		for i, want := range m.committed(from, stable) {
			if len(got) > 0 && got[0] == want {
				got = got[1:]
			} else if !m.topic.Compact || !slices.ContainsFunc(later[i+1:], func(e entry) bool { return e.key == want.key }) {
				m.t.Fatalf("reading from %d misses %v, and gives %v", from, want, got)
			}
		}
		if len(got) > 0 {
			m.t.Fatalf("reading from %d gives %v, which was not committed", from, got[0])
		}
	}
}

func (m *txnModel) truncate() error {
	least := max(m.replicated, m.log.StartOffset())
	offset := max(least, int64(len(m.steps)-m.random.IntN(20)))
	if err := m.log.TruncateTo(offset); err != nil {
		return err
	}
	m.steps = m.steps[:offset]
	return nil
}

func (m *txnModel) clean() error {
	if err := m.log.Flush(); err != nil {
		return err
	}
	m.replicated = max(m.replicated, m.log.HighWatermark())
	// A coordinator never takes back a marker, so the cleaner may act on one that a restart has made stable early.
	for _, step := range m.steps[m.log.StartOffset():m.log.LastStableOffset()] {
		if marker, ended := m.markerOf(step); ended {
			m.replicated = max(m.replicated, marker.offset+1)
		}
	}
	m.pass(600 * time.Millisecond)
	if m.topic.Compact {
		return m.log.compact(&m.topic)
	}
	if err := m.log.expire(&m.topic); err != nil {
		return err
	}
	if err := m.log.Checkpoint(); err != nil {
		return err
	}
	return m.log.dropExpired()
}

func (m *txnModel) background() error {
	m.store.flushQueued()
	m.store.spillIndexes()
	return m.log.Checkpoint()
}

func (m *txnModel) reopen() error {
	if err := m.store.Close(); err != nil {
		return err
	}
	return m.open()
}

// reopenWithout removes or spoils one of the files that can be made again from the log.
func (m *txnModel) reopenWithout() error {
	must(m.t, m.store.Close())
	names := slices.DeleteFunc(m.names(logPath), func(name string) bool {
		return !strings.HasSuffix(name, format.TxnIndex) && !strings.HasSuffix(name, format.Snapshot) && name != format.TxnSumsFile
	})
	if len(names) > 0 {
		m.edit(logPath+"/"+names[m.random.IntN(len(names))], func(data []byte) []byte {
			switch m.random.IntN(3) {
			case 0:
				return data[:m.random.IntN(1+len(data)/format.AbortedTxnSize)*format.AbortedTxnSize]
			case 1:
				if len(data) > 0 {
					data[m.random.IntN(len(data))] ^= 1 << m.random.IntN(8)
					return data
				}
			}
			return nil
		})
	}
	return m.open()
}

func (m *txnModel) powerFailure() error {
	m.crash(m.random)
	return m.recover()
}

func (m *txnModel) kill() error {
	must(m.t, m.store.unlock())
	return m.recover()
}

func (m *txnModel) recover() error {
	must(m.t, m.open())
	m.steps = m.steps[:m.log.EndOffset()]
	m.log.SetHighWatermark(max(m.replicated, m.log.HighWatermark()))
	return nil
}

func TestTransactionsAgreeWithModel(t *testing.T) {
	for _, policy := range []string{"delete", "compact"} {
		t.Run(policy, rapid.MakeCheck(func(t *rapid.T) {
			m := newTxnModel(t, rapid.Uint64().Draw(t, "seed"), policy)
			actions := map[string]func(*rapid.T){"": func(*rapid.T) { m.check() }}
			for name, operation := range map[string]func() error{
				"append": m.append, "append more": m.append, "append again": m.append, "append yet more": m.append,
				"truncate": m.truncate, "clean": m.clean, "clean again": m.clean, "background": m.background,
				"reopen": m.reopen, "reopen without a file": m.reopenWithout, "crash": m.powerFailure, "kill": m.kill,
			} {
				actions[name] = func(t *rapid.T) { must(t, operation()) }
			}
			t.Repeat(actions)
		}))
	}
}

func TestTransactionsSurvivePowerFailureAtEveryOperation(t *testing.T) {
	for seed, policy := range []string{"delete", "compact"} {
		for target, reached := 1, true; reached; target++ {
			label, count := "no failure", 0
			m := newTxnModel(labelled{t, &label}, uint64(seed), policy)
			m.disk.SetFault(func(op disktest.Op, path string) error {
				if count++; count == target {
					label = fmt.Sprintf("%s: failing operation %d, %s %s", policy, target, op, path)
				} else if count < target {
					return nil
				}
				return disktest.ErrKilled
			})
			fill := slices.Repeat([]func() error{m.append}, 4)
			for _, step := range slices.Concat(fill, []func() error{m.background, m.truncate}, fill, []func() error{m.clean, m.reopen},
				fill, []func() error{m.truncate, m.clean, m.clean, m.clean}) {
				if step() != nil {
					break
				}
			}
			reached = count >= target
			m.disk.SetFault(nil)
			must(m.t, m.powerFailure())
			m.check()
			if testing.Short() {
				target += 6
			}
		}
	}
}
