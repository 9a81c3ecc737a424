package repair

import (
	"cmp"
	"slices"

	"github.com/gregor/gregor/internal/kafka/record"
)

// fate is what became of a batch's transaction, as far as a directory of set-aside records shows.
type fate int8

const (
	committed fate = iota // or in no transaction
	aborted
	undecided
)

// ending is a marker, or a hole that may have held one.
type ending struct {
	offset int64
	fate   fate
}

// fates has each producer's endings, in order.
type fates map[int64][]ending

func (s *SetAside) readFates() (fates, error) {
	bases, err := s.segmentBases()
	if err != nil {
		return nil, err
	}
	found, open, next := fates{}, map[int64]bool{}, int64(0)
	err = s.eachBatch(func() {}, func(batch record.Batch) error {
		// A segment that lost its end, or is missing, shows no damage of its own.
		following, _ := slices.BinarySearch(bases, next+1)
		disjoined := following < len(bases) && bases[following] <= batch.BaseOffset()
		if disjoined || batch.BaseOffset() > next && s.Damaged > 0 {
			for id := range open {
				found[id] = append(found[id], ending{next, undecided})
			}
			clear(open)
		}
		next = batch.LastOffset() + 1
		id := batch.ProducerID()
		if !batch.IsMarker() {
			if batch.Transactional() {
				open[id] = true
			}
			return nil
		}
		marker, err := batch.Marker()
		end := ending{batch.LastOffset(), aborted}
		if marker.Commit {
			end.fate = committed
		}
		found[id] = append(found[id], end)
		delete(open, id)
		return err
	})
	return found, err
}

func (f fates) of(batch record.Batch) fate {
	if !batch.Transactional() {
		return committed
	}
	own := f[batch.ProducerID()]
	i, _ := slices.BinarySearchFunc(own, batch.LastOffset(), func(e ending, offset int64) int { return cmp.Compare(e.offset, offset) })
	if i == len(own) {
		return undecided
	}
	return own[i].fate
}
