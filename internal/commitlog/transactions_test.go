package commitlog

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/commitlog/format"
	"github.com/gregor/gregor/internal/kafka/record"
)

const txnProducerID = 9

// tryInTransaction appends one record as the leader.
func (f *fixture) tryInTransaction(epoch int16, sequence int32, origin Origin) (Appended, error) {
	batch := f.numbered(f.log.EndOffset())
	batch.SetTransactionalProducer(txnProducerID, epoch, sequence)
	admitted, err := f.log.Admit(batch, 9)
	must(f.t, err)
	defer admitted.Release()
	return f.log.Append(admitted, 0, origin)
}

func (f *fixture) wantUnverified(epoch int16, sequence int32, origin Origin) Origin {
	f.t.Helper()
	_, err := f.tryInTransaction(epoch, sequence, origin)
	unverified, is := errors.AsType[*Unverified](err)
	if !is {
		f.t.Fatalf("got %v, want a call for verification", err)
	}
	return Origin{Verified: unverified.Verification}
}

func (f *fixture) begin(epoch int16, sequence int32) {
	f.t.Helper()
	_, err := f.tryInTransaction(epoch, sequence, f.wantUnverified(epoch, sequence, Origin{}))
	must(f.t, err)
}

func (f *fixture) end(marker record.Marker, serial int64) Appended {
	f.t.Helper()
	marker.ProducerID = txnProducerID
	appended, err := f.log.AppendMarker(marker, serial, 0)
	must(f.t, err)
	f.log.SetHighWatermark(noBound)
	return appended
}

func TestLateWriteCannotBeginATransaction(t *testing.T) {
	f := newFixture(t)
	answered := f.wantUnverified(0, 0, Origin{})
	f.end(record.Marker{}, 0)
	f.wantUnverified(0, 0, answered)
	equal(t, "last stable offset", f.log.LastStableOffset(), f.log.EndOffset())
}

func TestSecondBatchCannotOvertakeAnUnverifiedFirst(t *testing.T) {
	f := newFixture(t)
	verified := f.wantUnverified(0, 0, Origin{})
	_, err := f.tryInTransaction(0, 1, verified)
	wantError(t, err, kerr.OutOfOrderSequenceNumber)
	f.begin(0, 0)
	_, err = f.tryInTransaction(0, 1, Origin{})
	must(t, err)
}

func TestRepeatedMarkerDoesNotEndTheNextTransaction(t *testing.T) {
	f := newFixture(t)
	f.begin(0, 0)
	f.end(record.Marker{Commit: true}, 1)
	f.begin(0, 1)
	equal(t, "duplicate", f.end(record.Marker{Commit: true}, 1).Duplicate, true)
	equal(t, "last stable offset", f.log.LastStableOffset(), 2)
	equal(t, "duplicate, from a new coordinator", f.end(record.Marker{CoordinatorEpoch: 1}, 1).Duplicate, false)
	equal(t, "last stable offset", f.log.LastStableOffset(), 4)
}

func TestEpochsFenceAcrossARestart(t *testing.T) {
	f := newFixture(t)
	f.begin(0, 0)
	f.end(record.Marker{ProducerEpoch: 1, CoordinatorEpoch: 5}, 0)
	for range 2 {
		_, err := f.tryInTransaction(0, 1, Origin{})
		wantError(t, err, kerr.InvalidProducerEpoch)
		_, err = f.log.AppendMarker(record.Marker{ProducerID: txnProducerID, CoordinatorEpoch: 5}, 0, 0)
		wantError(t, err, kerr.InvalidProducerEpoch)
		_, err = f.log.AppendMarker(record.Marker{ProducerID: txnProducerID, ProducerEpoch: 1, CoordinatorEpoch: 4}, 0, 0)
		wantError(t, err, kerr.TransactionCoordinatorFenced)
		f.restart()
	}
}

func TestOpenTransactionTakesOnlyItsOwnBatches(t *testing.T) {
	f := newFixture(t)
	f.begin(0, 0)
	f.pass(30 * 24 * time.Hour)
	f.log.expireProducers(f.now())
	_, err := f.tryInTransaction(1, 0, Origin{})
	wantError(t, err, kerr.InvalidTxnState)
	plain := f.numbered(1)
	plain.SetProducer(txnProducerID, 0, 1)
	_, err = appendBatch(f.log, plain, 0)
	wantError(t, err, kerr.InvalidTxnState)
	again, err := f.tryInTransaction(0, 0, Origin{})
	must(t, err)
	equal(t, "duplicate", again.Duplicate, true)
}

func TestMarkerIsStableOnceReplicated(t *testing.T) {
	f := newFixture(t)
	f.fill(1)
	f.begin(0, 0)
	f.fill(1)
	_, err := f.log.AppendMarker(record.Marker{ProducerID: txnProducerID, Commit: true}, 0, 0)
	must(t, err)
	equal(t, "before", f.log.LastStableOffset(), 1)
	f.log.SetHighWatermark(noBound)
	equal(t, "after", f.log.LastStableOffset(), 4)
}

func TestMarkerSparesALogThatRefusedTheTransaction(t *testing.T) {
	for _, setting := range []string{"message.format.version=0.10.2", "gregor.mirrored=true"} {
		f := newFixture(t, setting)
		f.end(record.Marker{}, 0)
		equal(t, setting, f.log.EndOffset(), 0)
	}
}

func TestCompactionTakesAMarkerOnlyAfterItsRecordsAndItsTime(t *testing.T) {
	f := newFixture(t, "cleanup.policy=compact", "segment.bytes=300", "delete.retention.ms=1000", "min.cleanable.dirty.ratio=0")
	f.begin(0, 0)
	f.end(record.Marker{}, 0)
	f.begin(0, 1)
	f.end(record.Marker{Commit: true}, 0)
	pass := func(wait time.Duration) (held []int64) {
		f.fill(4)
		f.pass(wait)
		must(t, f.log.compact(&f.topic))
		for _, e := range f.entries() {
			held = append(held, e.offset)
		}
		return slices.DeleteFunc(held, func(offset int64) bool { return offset > 3 })
	}
	equal(t, "after the records went", fmt.Sprint(pass(time.Hour)), "[1 3]")
	equal(t, "once the time is set", fmt.Sprint(pass(time.Hour)), "[1 3]")
	f.log.SetReplicatedTo(0)
	equal(t, "while a replica lacks it", fmt.Sprint(pass(time.Hour)), "[1 3]")
	f.log.SetReplicatedTo(noBound)
	equal(t, "in the end, beside the producer's last header", fmt.Sprint(pass(0)), "[3]")
	equal(t, "files", slices.Contains(f.names(logPath), format.FileName(0, format.TxnIndex)), false)
}

func TestDamagedTxnIndexIsRebuiltWhileInUse(t *testing.T) {
	f := newFixture(t)
	const transactions = 3 * txnBlockEntries
	for i := range int32(transactions) {
		f.begin(0, i)
		f.end(record.Marker{Commit: i%4 == 0}, 0)
	}
	must(t, f.log.Flush())
	f.pass(time.Minute)
	path := logPath + "/" + format.FileName(0, format.TxnIndex)
	good, want := f.file(path), readCommitted(t, f.log, 0, 1000)
	equal(t, "committed", len(want), transactions/4)
	found, err := f.log.ReadRecords(400, noBound, 1000, true, ReadCommitted)
	must(t, err)
	if found.Release(); len(found.Aborted) > 10 {
		t.Errorf("a read of %d bytes names %d transactions", found.Size, len(found.Aborted))
	}
	for _, spoil := range []func([]byte) []byte{flipBit(8 * 9), func(data []byte) []byte { return data[:100] }} {
		f.edit(path, spoil)
		if got := readCommitted(t, f.log, 0, 1000); !slices.Equal(got, want) || !slices.Equal(f.file(path), good) {
			t.Fatalf("read %d records, want %d, and a good file", len(got), len(want))
		}
	}
}

// alternating is a log of two segments, in which aborted and committed transactions take turns.
func alternating(t *testing.T) *fixture {
	f := newFixture(t, "segment.bytes=800", "index.interval.bytes=150")
	for i := range int32(6) {
		f.begin(0, i)
		f.end(record.Marker{Commit: i%2 == 1}, 0)
	}
	f.restart()
	return f
}

// A replay that steps over damage may miss a marker, or the start of a transaction.
func TestReplayOverDamageNeverGivesAWrongFate(t *testing.T) {
	original := alternating(t)
	good, want := original.allBytes(), readCommitted(t, original.log, 0, 1000)
	must(t, original.store.Close())
	const twoTransactions = 2 * (batchSize + 78)
	for bit := 0; bit < 8*twoTransactions; bit += 3 * bitStride() {
		label := fmt.Sprint("bit ", bit)
		f := &fixture{t: labelled{t, &label}, disk: original.disk.Crash(nil), config: original.config, topic: original.topic}
		f.edit(logPath+"/"+format.FileName(0, format.Log), flipBit(bit))
		f.edit(logPath+"/"+format.FileName(0, format.TxnIndex), func([]byte) []byte { return nil })
		must(f.t, f.open())
		f.restart()
		for offset := range f.log.LastStableOffset() {
			for batch, err := range f.log.scanBy(batchSize, offset, f.log.LastStableOffset(), ReadCommitted) {
				if err == nil && !slices.Contains(want, entriesOf(f.t, batch)[0]) {
					f.t.Fatalf("offset %d is shown before the mend", batch.BaseOffset())
				}
			}
		}
		must(f.t, f.log.audit(unpaced))
		must(f.t, f.log.Mend(t.Context(), copierOf(good, new(int)), false))
		for range 2 {
			if got := readCommitted(f.t, f.log, 0, 1000); !slices.Equal(got, want) {
				f.t.Fatalf("after the mend, got %v, want %v", got, want)
			}
			f.restart()
		}
	}
}

func TestAbortMarkerThatIsGivenUpStillEndsItsTransaction(t *testing.T) {
	f := alternating(t)
	want := readCommitted(t, f.log, 0, 1000)
	f.edit(logPath+"/"+format.FileName(0, format.Log), flipBit(8*(batchSize+70)))
	must(t, f.log.audit(unpaced))
	must(t, f.log.Mend(t.Context(), noGoodCopy, true))
	if got := readCommitted(t, f.log, 0, 1000); !slices.Equal(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

// crashOverDamagedMarker leaves a log whose recovery has stepped over the marker of its first transaction.
func crashOverDamagedMarker(f *fixture) {
	must(f.t, f.log.Flush())
	must(f.t, f.log.Checkpoint())
	f.crash(nil)
	f.edit(logPath+"/"+format.FileName(0, format.Log), flipBit(8*(batchSize+70)))
	must(f.t, f.open())
	f.log.SetHighWatermark(noBound)
	equal(f.t, "damaged", f.log.Damaged(), true)
}

func TestRecoveryKeepsTheIndexEntryOfADamagedAbortMarker(t *testing.T) {
	f := newFixture(t, "index.interval.bytes=1")
	for i := range int32(4) {
		f.begin(0, i)
		f.end(record.Marker{Commit: i > 0}, 0)
	}
	want := readCommitted(t, f.log, 0, 1000)
	crashOverDamagedMarker(f)
	must(t, f.log.Mend(t.Context(), noGoodCopy, true))
	if got := readCommitted(t, f.log, 0, 1000); !slices.Equal(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func TestReadersGoOnOnceRetentionHasPassedADamagedMarker(t *testing.T) {
	for _, start := range []int64{3, 6} { // inside the damaged segment, and after it
		f := newFixture(t, "index.interval.bytes=1", "segment.bytes=600")
		f.begin(0, 0)
		f.end(record.Marker{Commit: true}, 0)
		f.fill(3)
		crashOverDamagedMarker(f)
		f.fill(3)
		equal(t, "while in doubt", f.log.LastStableOffset(), 0)
		must(t, f.log.AdvanceStartOffset(start))
		f.store.enforceRetention()
		for range 2 {
			equal(t, fmt.Sprint("from ", start), f.log.LastStableOffset(), f.log.EndOffset())
			f.restart()
		}
	}
}

func TestMendKeepsAnAbortMarkerThatTheOtherReplicaHasCompactedAway(t *testing.T) {
	var both [2]*fixture
	for i := range both {
		f := newFixture(t, "cleanup.policy=compact", "segment.bytes=600", "delete.retention.ms=1000", "min.cleanable.dirty.ratio=0")
		f.begin(0, 0)
		f.end(record.Marker{}, 0)
		f.begin(0, 1)
		f.end(record.Marker{Commit: true}, 0)
		f.fill(8)
		both[i] = f
	}
	f, other := both[0], both[1]
	want := readCommitted(t, f.log, 0, 1000)
	for range 4 {
		other.fill(8)
		other.pass(time.Hour)
		must(t, other.log.compact(&other.topic))
	}
	f.restart()
	f.edit(logPath+"/"+format.FileName(0, format.Log), flipBit(8*(batchSize+70)))
	must(t, f.log.audit(unpaced))
	must(t, f.log.Mend(t.Context(), copierOf(other.allBytes(), new(int)), false))
	if got := readCommitted(t, f.log, 0, 1000); !slices.Equal(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func TestAnOpenTransactionKeepsItsAgeThroughRecoveryAndCopying(t *testing.T) {
	f, follower := newFixture(t), newFixture(t)
	f.begin(0, 0)
	must(t, f.log.Sync())
	f.pass(time.Hour)
	f.crash(nil)
	must(t, f.open())
	equal(t, "after a crash", f.log.Producers()[0].Timestamp, startTime)
	f.restart()
	equal(t, "after a restart", f.log.Producers()[0].Timestamp, startTime)
	follower.pass(time.Hour)
	_, err := follower.log.AppendReplicated(f.allBytes())
	must(t, err)
	equal(t, "on a new replica", follower.log.Producers()[0].Timestamp, startTime)
}
