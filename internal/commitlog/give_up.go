package commitlog

import (
	"cmp"
	"context"
	"fmt"
	"sort"
	"strings"

	"github.com/gregor/gregor/internal/commitlog/format"
	"github.com/gregor/gregor/internal/kafka/record"
)

// doWithout fills the damaged offsets from one on, of which no replica has a copy.
func (m *mender) doWithout(ctx context.Context, w *segmentWriter, from int64, d damagedRange) error {
	epoch := m.log.EpochAt(from)
	if from == d.first && (d.epochOnly || d.next-d.first == 1 && d.to-d.from == record.MarkerSize) {
		batch := make(record.Batch, d.to-d.from)
		if _, err := m.view.file.ReadAt(batch, d.from); err != nil {
			return err
		}
		if d.epochOnly || repairMarker(batch) {
			batch.Stamp(from, epoch)
			m.replayDue = m.replayDue || batch.Transactional()
			return m.add(w, batch)
		}
	}
	var markers []record.Batch
	var verdicts []string
	mayHaveMarkers, err := m.mayHoldMarkers(d)
	if err == nil && mayHaveMarkers && from < d.next {
		markers, verdicts, err = m.endLost(ctx, from, d.next, epoch)
	}
	if err != nil {
		return err
	}
	why := append([]string{fmt.Sprintf("offsets %d to %d were given up: %v", from, d.next-1, d.err)}, verdicts...)
	m.givenUp = append(m.givenUp, givenUpRange{d, strings.Join(why, "; ")})
	m.replayDue = m.replayDue || m.log.Transactional()
	if epoch < 0 && d.to < m.view.size && len(markers) == 0 || from == d.next {
		return nil
	}
	return m.leaveEmpty(w, from, d, markers)
}

// repairMarker finds one flipped bit by the checksum, and flips it back.
func repairMarker(data []byte) bool {
	for bit := range 8 * len(data) {
		data[bit/8] ^= 1 << (bit % 8)
		if batch, rest, err := record.Next(data); err == nil && len(rest) == 0 && batch.Verify() == nil && batch.IsMarker() {
			return true
		}
		data[bit/8] ^= 1 << (bit % 8)
	}
	return false
}

// mayHoldMarkers is false for damage that is one batch, of another size than a marker's.
func (m *mender) mayHoldMarkers(d damagedRange) (bool, error) {
	size := d.to - d.from
	switch {
	case size == record.MarkerSize || size < record.BatchHeaderSize:
		return true, nil
	case d.next-d.first == 1 && d.to < m.view.size:
		return false, nil
	}
	header := make(record.Batch, record.BatchHeaderSize)
	_, err := m.view.file.ReadAt(header, d.from)
	return int64(header.Size()) != size || header.BaseOffset() != d.first || header.LastOffset() != d.next-1, err
}

// leaveEmpty covers the damaged offsets from one on, around some markers. Followers cannot cross a gap at the
// end of a log, but they can copy an empty batch. The old formats have none.
func (m *mender) leaveEmpty(w *segmentWriter, from int64, d damagedRange, markers []record.Batch) error {
	if m.log.settings().Magic() < 2 {
		if d.to < m.view.size {
			return nil
		}
		return m.log.allowGapBefore(d.next)
	}
	epoch := m.log.EpochAt(from)
	skipTo := func(offset int64) error {
		if from == offset {
			return nil
		}
		return w.add(record.EmptyBatch(from, offset-1, epoch))
	}
	for _, marker := range markers {
		if err := cmp.Or(skipTo(marker.BaseOffset()), m.add(w, marker)); err != nil {
			return err
		}
		from = marker.LastOffset() + 1
	}
	return skipTo(d.next)
}

// abortsAmong gives the abort markers that were among some offsets, of transactions that began before them.
func (m *mender) abortsAmong(from, next int64, epoch int32) (markers []record.Batch) {
	for _, txn := range m.abortsEndingIn(from, next) {
		if txn.FirstOffset < from {
			markers = append(markers, abortMarkerOf(txn, epoch))
		}
	}
	return markers
}

// keepMarkers is for offsets that another replica has compacted away. This log may still have the transactions' records.
func (m *mender) keepMarkers(w *segmentWriter, from, next int64) error {
	var aborts []record.Batch
	for _, txn := range m.abortsEndingIn(max(from, m.log.StartOffset()), next) {
		aborts = append(aborts, abortMarkerOf(txn, m.log.EpochAt(txn.LastOffset)))
	}
	for _, marker := range m.plannedAmong(from, next, aborts...) {
		if err := m.add(w, marker); err != nil {
			return err
		}
	}
	return nil
}

// abortsEndingIn finds the markers that the index remembers. Without one, readers would take the
// producer's next transaction for part of the aborted one.
func (m *mender) abortsEndingIn(from, next int64) []format.AbortedTxn {
	place := func(offset int64) int {
		return sort.Search(len(m.aborted), func(i int) bool { return m.aborted[i].LastOffset >= offset })
	}
	return m.aborted[place(from):place(max(from, next))]
}
