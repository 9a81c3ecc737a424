package commitlog

// Isolation is a consumer's isolation.level, by its number in the protocol.
type Isolation int8

// A reader of committed records must also stay below the last stable offset.
const (
	ReadUncommitted Isolation = iota
	ReadCommitted
)

// ReadRecords is Read for a consumer: it passes over leading batches that compaction has emptied.
// KafkaJS and kafka-go go on from the last record they were sent, so a response with only such
// batches would stall them. If no record follows, the last empty batch is sent, by which other
// clients reach the end. Followers need every batch, for its producer's sequence.
func (l *Log) ReadRecords(offset, upTo int64, maxBytes int, atLeastOne bool, isolation Isolation) (Range, error) {
	return l.readRecords(offset, upTo, reading{maxBytes: maxBytes, atLeastOne: atLeastOne, depth: smallBatches, isolation: isolation})
}

// ReadForOldConsumer is ReadRecords for one from before 0.11, up to a stable offset. A range that has magic 2
// only tells how much there is for AppendLegacy: it is not all checked, and must not be sent.
func (l *Log) ReadForOldConsumer(offset, upTo int64, maxBytes int, atLeastOne bool) (_ Range, err error) {
	if offset, err = l.skipHidden(offset, upTo); err != nil {
		return Range{}, err
	}
	converted := l.settings().Magic() == 2
	return l.readRecords(offset, upTo, reading{maxBytes: maxBytes, atLeastOne: atLeastOne, depth: smallBatches, converted: converted})
}

func (l *Log) readRecords(offset, upTo int64, how reading) (Range, error) {
	found, err := l.read(offset, upTo, how)
	for err == nil && found.afterEmpty > offset && found.afterEmpty < upTo {
		offset = found.afterEmpty
		var next Range
		next, err = l.read(offset, upTo, how)
		if err == nil && next.Size == 0 {
			break
		}
		found.Release()
		found = next
	}
	return found, err
}

// skipHidden passes over markers and aborted batches, up to a stable offset. A consumer from before 0.11
// is sent neither, so it cannot pass them by itself, and its fetch must wait as if they were not there.
func (l *Log) skipHidden(offset, upTo int64) (int64, error) {
	if !l.Transactional() {
		return offset, nil
	}
	next := max(offset, upTo)
	for batch, err := range l.scanBy(headerWindow, l.pastHidden(offset), upTo, ReadCommitted) {
		if err != nil {
			return 0, err
		}
		first, _ := batch.Span(l.store.config.MaxDecompressedBytes)
		next = max(offset, first)
		break
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if next > offset && (offset >= l.hiddenTo || next-offset > l.hiddenTo-l.hiddenFrom) {
		l.hiddenFrom, l.hiddenTo = offset, next
	}
	return next, nil
}

// pastHidden spares reading a long aborted transaction again at each fetch.
func (l *Log) pastHidden(offset int64) int64 {
	if !l.Transactional() {
		return offset
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.hiddenFrom <= offset && offset < l.hiddenTo {
		return l.hiddenTo
	}
	return offset
}
