package commitlog

// ReadRecords is Read for a consumer: it passes over leading batches that compaction has emptied.
// KafkaJS and kafka-go go on from the last record they were sent, so a response with only such
// batches would stall them. If no record follows, the last empty batch is sent, by which other
// clients reach the end. Followers need every batch, for its producer's sequence.
func (l *Log) ReadRecords(offset, upTo int64, maxBytes int, atLeastOne bool) (Range, error) {
	found, err := l.Read(offset, upTo, maxBytes, atLeastOne)
	for err == nil && found.afterEmpty > offset && found.afterEmpty < upTo {
		offset = found.afterEmpty
		var next Range
		next, err = l.Read(offset, upTo, maxBytes, atLeastOne)
		if err == nil && next.Size == 0 {
			break
		}
		found.Release()
		found = next
	}
	return found, err
}
