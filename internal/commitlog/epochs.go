package commitlog

import (
	"errors"
	"path/filepath"
	"slices"
	"sort"

	"github.com/gregor/gregor/internal/commitlog/disk"
	"github.com/gregor/gregor/internal/commitlog/format"
	"github.com/gregor/gregor/internal/kafka/record"
)

// epochs says where each leader epoch starts. Both fields rise. A change makes a new array, so a copy is a stable view.
type epochs []format.EpochStart

func (e epochs) latest() int32 {
	if len(e) == 0 {
		return -1
	}
	return e[len(e)-1].Epoch
}

// assign notes that the record at an offset has an epoch. What contradicts that is dropped.
func (e *epochs) assign(epoch int32, offset int64) {
	if epoch < 0 || epoch == e.latest() {
		return
	}
	*e = e.below(offset)
	if epoch == e.latest() { // an epoch began here, and wrote nothing
		return
	}
	*e = slices.DeleteFunc(slices.Clone(*e), func(start format.EpochStart) bool { return start.Epoch >= epoch })
	*e = append(*e, format.EpochStart{Epoch: epoch, Offset: offset})
}

// below returns the epochs that start before an offset.
func (e epochs) below(offset int64) epochs {
	return e[:sort.Search(len(e), func(i int) bool { return e[i].Offset >= offset })]
}

// contradict reports whether a batch has another epoch than its offset is known to have.
func (e epochs) contradict(batch record.Batch) bool {
	if len(e) == 0 || batch.LeaderEpoch() == -1 {
		return false
	}
	known := e.below(batch.BaseOffset() + 1).latest()
	return known >= 0 && known != batch.LeaderEpoch()
}

// trimStart forgets what lies before the log's start.
func (e *epochs) trimStart(start int64) {
	if started := len(e.below(start + 1)); started > 0 {
		*e = slices.Clone((*e)[started-1:])
		(*e)[0].Offset = start
	}
}

// endOf returns the greatest epoch that is at most the one asked for, and the offset after it.
func (e epochs) endOf(epoch int32, logEnd int64) (int32, int64) {
	later := sort.Search(len(e), func(i int) bool { return e[i].Epoch > epoch })
	switch {
	case epoch < 0 || epoch > e.latest():
		return -1, -1
	case later == len(e):
		return epoch, logEnd
	case later == 0:
		return epoch, e[0].Offset
	}
	return e[later-1].Epoch, e[later].Offset
}

// BeginEpoch notes that a leader epoch starts at the log's end. Only an epoch with records is stored.
func (l *Log) BeginEpoch(epoch int32) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if epoch > l.epochs.latest() && !l.settings().AsKafka08 {
		l.epochs.assign(epoch, l.EndOffset())
	}
}

// LatestEpoch is the newest leader epoch that the log knows, or -1.
func (l *Log) LatestEpoch() int32 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.epochs.latest()
}

// EpochAt is the leader epoch of an offset, or -1.
func (l *Log) EpochAt(offset int64) int32 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.epochs.below(offset + 1).latest()
}

// EndOffsetForEpoch answers OffsetForLeaderEpoch: the greatest known epoch that is at most the
// one asked for, and the offset where it ends. For an epoch newer than any known, it is -1, -1.
func (l *Log) EndOffsetForEpoch(epoch int32) (foundEpoch int32, endOffset int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.epochs.endOf(epoch, l.EndOffset())
}

// relearnEpochs takes the epochs from the batches, when those show the checkpoint to be wrong.
// The log must be excluded.
func (l *Log) relearnEpochs() error {
	l.logger().Warnf("Rebuilding %s, which does not match the log", format.EpochsFile)
	end := l.EndOffset()
	begun := l.epochs[len(l.epochs.below(end)):]
	l.epochs, l.legacy.lastEpoch = nil, unknownEpochStart
	assign := func(s *scanner) error {
		l.epochs.assign(s.batch.LeaderEpoch(), s.batch.BaseOffset())
		return nil
	}
	for i := 0; i < len(l.segments); {
		if err := l.walk(i, 0, assign); err == nil {
			i++
		} else if !errors.Is(err, errStartOver) {
			return err
		}
	}
	l.epochs.trimStart(l.StartOffset())
	l.storedEpochs = slices.Clone(l.epochs)
	for _, start := range begun {
		l.epochs.assign(start.Epoch, start.Offset)
	}
	return disk.Replace(l.store.disk, filepath.Join(l.path, format.EpochsFile), format.EncodeEpochs(l.storedEpochs))
}
