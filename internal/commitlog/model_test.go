package commitlog

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/gregor/gregor/internal/kafka/record"
)

// modelRecord is a record, and what the model knows of its batch.
type modelRecord struct {
	entry
	batchEnd int64
	epoch    int32
	sequence int32
}

// model is a log as a list. Each operation first widens what a crash may leave, then runs on the
// real log, and narrows it again if that succeeded; so it can be checked after any failure.
type model struct {
	*fixture
	random *rand.Rand

	records      []modelRecord // with those below the start, and those of an unfinished append
	durable      int64         // a crash must leave the records below this
	acknowledged int64         // any other failure must leave those below this
	mayDrop      int64         // the start may be as high as this
	end          int64
	epoch        int32
	serial       int
	// compacting means that superseded records may be missing.
	compacting bool
}

func newModel(t tester, seed uint64, policy string) *model {
	f := newFixture(t, "segment.bytes=700", "index.interval.bytes=120", "cleanup.policy="+policy, "retention.ms=60000",
		"retention.bytes=2500", "delete.retention.ms=1000", "min.cleanable.dirty.ratio=0")
	f.store.config.CleanerBufferBytes, f.config.CleanerBufferBytes = 5*bytesPerKey, 5*bytesPerKey
	return &model{fixture: f, random: rand.New(rand.NewPCG(seed, 0))}
}

const modelProducer = 7

// append writes a batch from an idempotent producer, as a leader or as a follower.
func (m *model) append() error {
	if m.random.IntN(5) == 0 {
		m.epoch++
	}
	entries, sequence := make([]entry, 1+m.random.IntN(3)), int32(0)
	if known := m.log.producers[modelProducer]; len(known) > 0 {
		sequence = known[len(known)-1].LastSequence + 1
	}
	for i := range entries {
		m.serial++
		entries[i] = entry{m.end + int64(i), m.nowMs.Load() - m.random.Int64N(50), fmt.Sprint("key", m.random.IntN(8)), fmt.Sprint("value-", m.serial)}
		if m.random.IntN(6) == 0 {
			entries[i].value = ""
		}
		m.records = append(m.records, modelRecord{entries[i], m.end + int64(len(entries)), m.epoch, sequence + int32(len(entries)) - 1})
	}
	batch := buildBatch(m.t, []record.Codec{record.None, record.Snappy}[m.random.IntN(2)], entries...)
	batch.SetProducer(modelProducer, 0, sequence)
	var appended Appended
	var err error
	if m.pass(20 * time.Millisecond); m.random.IntN(2) == 0 {
		appended, err = appendBatch(m.log, batch, m.epoch)
	} else {
		batch.Stamp(m.end, m.epoch)
		appended, err = m.log.AppendReplicated(batch)
	}
	if err == nil {
		equal(m.t, "offsets", [2]int64{appended.FirstOffset, appended.LastOffset + 1}, [2]int64{m.end, m.end + int64(len(entries))})
		m.end += int64(len(entries))
		m.acknowledged = m.end
	}
	return err
}

func (m *model) between(low, high int64) int64 { return low + m.random.Int64N(high-low+1) }

func (m *model) commit() error {
	m.log.SetHighWatermark(m.between(max(m.log.HighWatermark(), m.end-4), m.end))
	return nil
}

func (m *model) flush() error {
	err := m.log.Flush()
	if err == nil {
		m.durable = m.end
	}
	return err
}

func (m *model) sync() error {
	err := m.log.Sync()
	if err == nil {
		m.durable = m.end
	}
	return err
}

func (m *model) checkpoint() error { return m.log.Checkpoint() }

func (m *model) truncate() error {
	offset := m.between(max(m.log.StartOffset(), m.end-25), m.end)
	kept := slices.DeleteFunc(slices.Clone(m.records), func(r modelRecord) bool { return r.batchEnd > offset })
	least := m.log.StartOffset()
	if len(kept) > 0 && kept[len(kept)-1].offset >= least {
		least = kept[len(kept)-1].batchEnd
	}
	m.durable, m.acknowledged = min(m.durable, least), least
	if least == m.log.StartOffset() { // nothing readable is left, and the log may be reset
		m.durable, m.acknowledged = 0, 0
	}
	if err := m.log.TruncateTo(offset); err != nil {
		return err
	}
	if m.records, m.end = kept, m.log.EndOffset(); m.end < least || m.end > offset {
		m.t.Fatalf("truncating to %d left the end at %d; want at least %d", offset, m.end, least)
	}
	return nil
}

func (m *model) reset() error {
	offset := m.between(0, m.end+10)
	m.durable, m.acknowledged, m.mayDrop = 0, 0, max(m.mayDrop, offset)
	if err := m.log.ResetTo(offset); err != nil {
		return err
	}
	m.records, m.end, m.mayDrop = nil, offset, offset
	return nil
}

func (m *model) deleteRecords() error {
	offset := min(m.log.StartOffset()+m.random.Int64N(8), m.log.HighWatermark())
	m.mayDrop = max(m.mayDrop, offset)
	if err := m.log.AdvanceStartOffset(offset); err != nil {
		return err
	}
	equal(m.t, "start", m.log.StartOffset(), offset)
	return m.log.Checkpoint()
}

// retain works out from the segments' bounds and sizes where retention must leave the start.
func (m *model) retain() error {
	if m.random.IntN(4) == 0 {
		m.pass(40 * time.Second)
	}
	want, segments, size := m.log.StartOffset(), m.log.segments, m.log.Size()
	for i := 0; m.topic.Delete && i < len(segments); i++ {
		limit, newest := m.end, int64(-1)
		if i+1 < len(segments) {
			limit = segments[i+1].base
		}
		for _, r := range m.records {
			if segments[i].base <= r.offset && r.offset < limit {
				newest = max(newest, r.time)
			}
		}
		size -= segments[i].size
		if limit > m.log.HighWatermark() || limit > want && size < m.topic.RetentionBytes && newest >= m.nowMs.Load()-60_000 {
			break
		}
		want = max(want, limit)
	}
	m.mayDrop = max(m.mayDrop, want)
	if err := m.log.expire(&m.topic); err != nil {
		return err
	}
	equal(m.t, "start after retention", m.log.StartOffset(), want)
	if err := m.log.Checkpoint(); err != nil {
		return err
	}
	if err := m.log.dropExpired(); err != nil {
		return err
	}
	if segments = m.log.segments; len(segments) > 1 && segments[1].base <= want {
		m.t.Fatalf("segments %s are left, though the log starts at %d", m.bases(), want)
	}
	return nil
}

func (m *model) compact() error {
	if !m.topic.Compact {
		return nil
	}
	m.pass(600 * time.Millisecond)
	m.compacting = true
	from := m.log.compactedTo.Load()
	if err := m.log.compact(&m.topic); err != nil {
		return err
	}
	entries, err := readAll(m.log)
	if err != nil {
		return err
	}
	m.reconcile(entries, m.end)
	latest := map[string]int64{}
	for _, e := range entries {
		if earlier, seen := latest[e.key]; seen && from <= e.offset && e.offset < m.log.compactedTo.Load() {
			m.t.Fatalf("compaction left %s at both %d and %d", e.key, earlier, e.offset)
		}
		latest[e.key] = e.offset
	}
	return nil
}

func (m *model) reopen() error {
	if err := m.store.Close(); err != nil {
		return err
	}
	m.durable = m.end
	watermark := m.log.HighWatermark()
	if err := m.open(); err != nil {
		return err
	}
	equal(m.t, "high watermark after a clean restart", m.log.HighWatermark(), watermark)
	equal(m.t, "data lost in a clean restart", m.lostData, false)
	return nil
}

func (m *model) powerFailure() error {
	m.crash(m.random)
	must(m.t, m.open())
	m.reconcile(m.entries(), m.durable)
	return nil
}

// kill ends the process but not the machine, so what was not synced is still there, and still not synced.
func (m *model) kill() error {
	must(m.t, m.store.unlock())
	must(m.t, m.open())
	m.reconcile(m.entries(), m.acknowledged)
	return nil
}

// reconcile checks that the log is one that the model allows, and makes the model that log.
func (m *model) reconcile(entries []entry, leastEnd int64) {
	start, end := m.log.StartOffset(), m.log.EndOffset()
	if start > m.mayDrop || end < leastEnd {
		m.t.Fatalf("the log holds %d to %d; want at least %d to %d", start, end, m.mayDrop, leastEnd)
	}
	var kept []modelRecord
	for i, r := range m.records {
		superseded := slices.ContainsFunc(m.records[i+1:], func(later modelRecord) bool { return later.key == r.key && later.offset < end })
		switch {
		case r.offset >= end:
		case r.offset < start:
			kept = append(kept, r)
		case len(entries) > 0 && entries[0] == r.entry:
			kept, entries = append(kept, r), entries[1:]
		case !m.compacting || !superseded && r.value != "":
			m.t.Fatalf("%v is missing from the log, which holds %d to %d", r.entry, start, end)
		case !superseded && slices.ContainsFunc(kept, func(k modelRecord) bool { return k.key == r.key && k.offset >= start }):
			m.t.Fatalf("the tombstone %v went before the value that it deletes", r.entry)
		}
	}
	if len(entries) > 0 {
		m.t.Fatalf("the log holds %v, which was never appended there", entries[0])
	}
	m.records, m.end, m.acknowledged, m.compacting = kept, end, end, false
}

func (m *model) visible() []modelRecord {
	return slices.DeleteFunc(slices.Clone(m.records), func(r modelRecord) bool { return r.offset < m.log.StartOffset() })
}

// check compares every way of reading the log with the model.
func (m *model) check() {
	equal(m.t, "end", m.log.EndOffset(), m.end)
	m.reconcile(m.entries(), m.end)
	if hw := m.log.HighWatermark(); hw < m.log.StartOffset() || hw > m.end {
		m.t.Fatalf("the high watermark %d is outside %d to %d", hw, m.log.StartOffset(), m.end)
	}
	visible := m.visible()
	for _, r := range visible {
		equal(m.t, fmt.Sprint("epoch at ", r.offset), m.log.EpochAt(r.offset), r.epoch)
	}
	if len(visible) == 0 {
		return
	}
	if last := visible[len(visible)-1]; last.batchEnd == m.end {
		equal(m.t, "the producer's last sequence", m.log.producers.last(modelProducer).LastSequence, last.sequence)
	}
	for range 3 {
		target, upTo := visible[m.random.IntN(len(visible))], m.between(m.log.StartOffset(), m.end)
		m.checkRead(target, upTo)
		m.checkTimes(visible, target.time+m.random.Int64N(2), upTo)
	}
}

func (m *model) checkRead(target modelRecord, upTo int64) {
	var ends []int64
	for batch, err := range record.Batches(m.read(target.offset, upTo, m.random.IntN(900))) {
		must(m.t, err)
		ends = append(ends, batch.LastOffset()+1)
	}
	if (len(ends) > 0) != (target.batchEnd <= upTo) || len(ends) > 0 && (ends[0] != target.batchEnd || slices.Max(ends) > upTo) {
		m.t.Fatalf("reading from %d up to %d gave batches that end at %v; the first should at %d", target.offset, upTo, ends, target.batchEnd)
	}
}

func (m *model) checkTimes(visible []modelRecord, ms, upTo int64) {
	var first, newest Timed
	for _, r := range visible {
		if r.offset < upTo && r.time >= ms && first.Timestamp == 0 {
			first = Timed{r.offset, r.time, r.epoch}
		}
		if r.offset < upTo && r.time > newest.Timestamp {
			newest = Timed{r.offset, r.time, r.epoch}
		}
	}
	got, found, err := m.log.OffsetForTime(ms, upTo)
	if must(m.t, err); found || first.Timestamp != 0 {
		equal(m.t, fmt.Sprint("first record from time ", ms), got, first)
	}
	got, found, err = m.log.OffsetOfMaxTimestamp(upTo)
	if must(m.t, err); found || newest.Timestamp != 0 {
		equal(m.t, "newest record", got, newest)
	}
}

func (m *model) appendSeveral() error {
	for range 1 + m.random.IntN(6) {
		if err := m.append(); err != nil {
			return err
		}
	}
	return m.commit()
}

func TestLogAgreesWithModel(t *testing.T) {
	for _, policy := range []string{"delete", "compact"} {
		t.Run(policy, rapid.MakeCheck(func(t *rapid.T) {
			m := newModel(t, rapid.Uint64().Draw(t, "seed"), policy)
			actions := map[string]func(*rapid.T){"": func(*rapid.T) { m.check() }}
			for name, operation := range map[string]func() error{
				"append": m.appendSeveral, "append more": m.appendSeveral, "append again": m.appendSeveral, "append yet more": m.appendSeveral,
				"flush": m.flush, "sync": m.sync, "truncate": m.truncate, "reset": m.reset, "delete records": m.deleteRecords,
				"retain": m.retain, "compact": m.compact, "reopen": m.reopen, "crash": m.powerFailure, "kill": m.kill,
				"background": func() error { m.store.flushQueued(); m.store.spillIndexes(); return m.log.Checkpoint() },
			} {
				actions[name] = func(t *rapid.T) { must(t, operation()) }
			}
			t.Repeat(actions)
		}))
	}
}
