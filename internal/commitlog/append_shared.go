package commitlog

import (
	"math"
	"time"

	"github.com/gregor/gregor/internal/kafka/record"
	"github.com/gregor/gregor/internal/kafka/topicconfig"
)

// Linux sizes the pages of a file by the writes that make them, so a byte costs a third less in a
// write of 32 KiB than in one of 16. Beyond largestSharedWrite, copying costs more than that saves.
const largestSharedWrite = 256 << 10

// sharingWrite picks the first few of the batches that follow an accepted one: those that would also
// be accepted, one by one, and would go into the same segment. It needs mu.
func (l *Log) sharingWrite(data []byte, following []record.Admitted, now time.Time, config *topicconfig.Config) []record.Admitted {
	if len(following) == 0 || config.Mirrored || l.active().size == 0 { // An empty segment has no age yet.
		return nil
	}
	previous := record.Batch(data)
	size, lastOffset := len(data), l.nextOffset()+int64(previous.Count())-1
	staysInSegment := func(b record.Batch) bool {
		return len(b) == b.Size() && l.fits(size, lastOffset, config) && !l.tooOld(b.MaxTimestamp(), now, config.SegmentAge, config.SegmentJitter)
	}
	if !staysInSegment(previous) {
		return nil
	}
	for i := range following {
		if following[i].Legacy() {
			return following[:i]
		}
		next := record.Batch(following[i].Batches)
		size, lastOffset = size+len(next), lastOffset+int64(next.Count())
		if size > largestSharedWrite || !continues(previous, next) || !staysInSegment(next) {
			return following[:i]
		}
		previous = next
	}
	return following
}

// continues reports whether checkProducer, having passed one batch, would pass the next.
func continues(previous, next record.Batch) bool {
	switch {
	case previous.Transactional() || next.Transactional() || next.ProducerID() != previous.ProducerID():
		return false
	case next.ProducerID() < 0:
		return true
	}
	return next.ProducerEpoch() == previous.ProducerEpoch() && next.BaseSequence() == (previous.BaseSequence()+previous.Count())&math.MaxInt32
}

func join(data []byte, following []record.Admitted) *[]byte {
	buffer := takeBuffer(largestSharedWrite)
	*buffer = append((*buffer)[:0], data...)
	for i := range following {
		*buffer = append(*buffer, following[i].Batches...)
	}
	return buffer
}
