package record

// Sieve says what compaction leaves of a batch.
type Sieve struct {
	Keep func(*Record) bool
	// DeleteHorizon, unless 0, is recorded as the time when the batch's tombstones may go.
	DeleteHorizon   int64
	MaxDecompressed int
}

// Sift rewrites a batch of any format as magic 2, with only the records that the sieve keeps.
// Those keep their offsets and times, and the batch its range and producer, even if it is left empty.
func (b *Builder) Sift(batch Batch, sieve Sieve) (Batch, error) {
	baseTimestamp, attributes := batch.MaxTimestamp(), int16(0)
	if sieve.DeleteHorizon != 0 {
		baseTimestamp, attributes = sieve.DeleteHorizon, deleteHorizonBit
	}
	if batch.LogAppendTime() {
		attributes |= logAppendTimeBit
	}
	b.begin(baseTimestamp)
	baseOffset := batch.BaseOffset()
	for r, err := range batch.Records(sieve.MaxDecompressed) {
		if err != nil {
			return nil, err
		}
		baseOffset = min(baseOffset, r.Offset) // a legacy wrapper does not tell its first offset
		if sieve.Keep(r) {
			b.add(r.Offset-baseOffset, r.Timestamp, r.Key, r.Value, r.Headers)
		}
	}
	header := b.header()
	header.Stamp(baseOffset, batch.LeaderEpoch())
	header.putInt16(attributesAt, attributes)
	header.putInt32(lastDeltaAt, int32(batch.LastOffset()-baseOffset))
	header.SetProducer(batch.ProducerID(), batch.ProducerEpoch(), batch.BaseSequence())
	return b.finish(batch.Codec())
}
