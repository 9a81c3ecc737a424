package commitlog

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"slices"

	"github.com/gregor/gregor/internal/commitlog/disk"
	"github.com/gregor/gregor/internal/commitlog/format"
	"github.com/gregor/gregor/internal/kafka/record"
)

// The log is the truth about which transactions were aborted, and the indexes can be made from it
// again. format.TxnSumsFile lets a start tell whether they must be.

// abortedBetween lists the aborted transactions that have offsets from one and below another. It needs layout.
func (l *Log) abortedBetween(from, to int64) (found []format.AbortedTxn, err error) {
	if !l.Transactional() {
		return nil, nil
	}
	var views []txnIndex
	l.mu.Lock()
	for _, s := range l.segments[l.segmentFor(from):] {
		if s.aborts.whole.overlaps(from, to) {
			views = append(views, s.aborts)
		}
		if s.aborts.whole.lastStable >= to { // No later marker ends a transaction that began below it.
			break
		}
	}
	l.mu.Unlock()
	for i := range views {
		if found, err = views[i].collect(found, from, to); err != nil {
			return nil, err
		}
	}
	return found, nil
}

// withSoundTxnIndex does work again if it fails on a damaged index, once that has been made anew.
func (l *Log) withSoundTxnIndex(work func() error) error {
	err := work()
	for rebuiltFrom := int64(math.MaxInt64); ; err = work() {
		bad, damaged := errors.AsType[*badTxnIndexError](err)
		if !damaged || bad.base >= rebuiltFrom {
			return err
		}
		l.logger().WithError(bad).Warn("Rebuilding the list of aborted transactions from the log")
		if err := l.relearnProducers(bad.base); err != nil {
			return err
		}
		rebuiltFrom = bad.base
	}
}

// abortSet has aborted transactions by producer, each in the order of their offsets.
type abortSet map[int64][]format.AbortedTxn

func newAbortSet(aborted []format.AbortedTxn) abortSet {
	if len(aborted) == 0 {
		return nil
	}
	set := abortSet{}
	for _, txn := range aborted {
		set[txn.ProducerID] = append(set[txn.ProducerID], txn)
	}
	return set
}

// abortsBetween is abortedBetween for a caller that holds no lock.
func (l *Log) abortsBetween(from, to int64) (set abortSet, err error) {
	err = l.withSoundTxnIndex(func() error {
		l.layout.RLock()
		defer l.layout.RUnlock()
		aborted, err := l.abortedBetween(from, to)
		set = newAbortSet(aborted)
		return err
	})
	return set, err
}

// of returns the aborted transaction that a batch, or a marker, belongs to.
func (set abortSet) of(batch record.Batch) (txn format.AbortedTxn, aborted bool) {
	if !batch.Transactional() {
		return txn, false
	}
	txn, aborted = set.endingFrom(batch.ProducerID(), batch.LastOffset())
	return txn, aborted && txn.FirstOffset <= batch.LastOffset()
}

// endingFrom returns a producer's first aborted transaction whose marker is not below an offset.
func (set abortSet) endingFrom(id, offset int64) (txn format.AbortedTxn, found bool) {
	own := set[id]
	i, _ := slices.BinarySearchFunc(own, offset, func(txn format.AbortedTxn, offset int64) int { return cmp.Compare(txn.LastOffset, offset) })
	if i == len(own) {
		return txn, false
	}
	return own[i], true
}

// hides reports whether a batch holds nothing for a reader of committed records.
func (set abortSet) hides(batch record.Batch) bool {
	_, aborted := set.of(batch)
	return aborted || batch.Control() || batch.Count() == 0
}

// abortMarkerOf stands in for a marker of which only the index entry is left.
func abortMarkerOf(txn format.AbortedTxn, leaderEpoch int32) record.Batch {
	return markerAt(record.Marker{ProducerID: txn.ProducerID}, txn.LastOffset, leaderEpoch)
}

// loadTxnIndexes returns the offset below which they can be trusted. Without the sums, as after Kafka, they need only make sense.
func (l *Log) loadTxnIndexes(files listing, clean bool) (trusted int64, err error) {
	trusted = l.EndOffset()
	distrust := func(base int64) {
		if clean { // After a crash it is usual.
			l.logger().Warnf("Rebuilding %s from the log", format.FileName(base, format.TxnIndex))
		}
		trusted, l.txnSumsDue = min(trusted, base), true
	}
	for i, s := range l.segments {
		file, exists := files[format.FileName(s.base, format.TxnIndex)]
		if !exists {
			continue
		}
		l.transactional.Store(true)
		sound, err := s.aborts.load(file.Size, l.limitOf(i))
		if err != nil {
			return 0, err
		}
		if !sound {
			distrust(s.base)
		}
	}
	stored, err := l.readSealed(files, format.TxnSumsFile)
	if stored == nil {
		return trusted, err
	}
	l.transactional.Store(true)
	l.storedTxnSums = stored
	if string(stored) == unknownTxnSums {
		distrust(l.segments[0].base)
	} else if base, differs := firstDifference(stored, l.txnSums(), l.segments[0].base); differs {
		distrust(l.segments[l.segmentFor(base)].base)
	}
	return trusted, nil
}

// txnSums has a line for each index with entries: its name, their count and their checksum. It needs mu.
func (l *Log) txnSums() []byte {
	sums := []byte("\n") // Never nil, which stands for no file.
	for _, s := range l.segments {
		if whole := s.aborts.whole; whole.count > 0 {
			sums = fmt.Appendf(sums, "%s %d %08x\n", format.FileName(s.base, format.TxnIndex), whole.count, whole.checksum)
		}
	}
	return sums
}

// firstDifference finds the least base offset, from a given one on, whose line is in only one of two txnSums.
func firstDifference(stored, found []byte, from int64) (base int64, differs bool) {
	seen := map[string]int{}
	for line := range bytes.Lines(slices.Concat(stored, found)) {
		seen[string(line)]++
	}
	base = math.MaxInt64
	for line, count := range seen {
		if offset, _, ok := format.ParseFileName(line); ok && count == 1 && offset >= from {
			base, differs = min(base, offset), true
		}
	}
	return base, differs
}

// saveTxnSumsIfDue does not keep up with the active segment, which is read again after a crash anyway.
func (l *Log) saveTxnSumsIfDue() error {
	l.mu.Lock()
	due := l.txnSumsDue && l.writable() == nil
	l.txnSumsDue = l.txnSumsDue && !due
	l.mu.Unlock()
	if !due {
		return nil
	}
	return l.saveTxnSums()
}

func (l *Log) saveTxnSums() error {
	if !l.Transactional() {
		return nil
	}
	l.syncing.Lock()
	defer l.syncing.Unlock()
	l.mu.Lock()
	sums, err := l.txnSums(), l.unusable
	l.mu.Unlock()
	if err != nil || bytes.Equal(sums, l.storedTxnSums) {
		return err
	}
	return l.dir.writeFailed(l.writeTxnSums(sums))
}

// unknownTxnSums stands in for the sums while any index may be wrong.
const unknownTxnSums = "unknown\n"

// distrustTxnIndexes has every start rebuild them all, until the sums are saved again.
func (l *Log) distrustTxnIndexes() error { return l.writeTxnSums([]byte(unknownTxnSums)) }

func (l *Log) writeTxnSums(sums []byte) error {
	if err := disk.Replace(l.store.disk, filepath.Join(l.path, format.TxnSumsFile), format.EncodeCopy(sums)); err != nil {
		return err
	}
	l.storedTxnSums = sums
	return nil
}
