package record

// Sieve says what compaction leaves of a batch.
type Sieve struct {
	// Keep is asked once about each record, in order.
	Keep func(*Record) bool
	// DeleteHorizon, unless 0, is recorded as the time when the batch's tombstones may go.
	DeleteHorizon   int64
	MaxDecompressed int
}

// Sift rewrites a batch in its own format, with only the records that the sieve keeps. Those keep their
// offsets and times. A magic 2 batch keeps its range and producer, even if it is left empty; the
// old formats have no such thing as an empty message, and no delete horizon.
func (b *Builder) Sift(batch Batch, sieve Sieve) (Batch, error) {
	if batch.Legacy() {
		return b.siftMessage(batch, sieve)
	}
	baseTimestamp, attributes := batch.MaxTimestamp(), int16(0)
	if sieve.DeleteHorizon != 0 {
		baseTimestamp, attributes = sieve.DeleteHorizon, deleteHorizonBit
	}
	if batch.LogAppendTime() {
		attributes |= logAppendTimeBit
	}
	b.begin(baseTimestamp)
	for r, err := range batch.Records(sieve.MaxDecompressed) {
		if err != nil {
			return nil, err
		}
		if sieve.Keep(r) {
			b.add(r.Offset-batch.BaseOffset(), r.Timestamp, r.Key, r.Value, r.Headers)
		}
	}
	header := b.header()
	header.Stamp(batch.BaseOffset(), batch.LeaderEpoch())
	header.putInt16(attributesAt, attributes)
	header.putInt32(lastDeltaAt, batch.int32(lastDeltaAt))
	header.setProducer(batch.ProducerID(), batch.ProducerEpoch(), batch.BaseSequence(), batch.attributes()&(transactionalBit|controlBit))
	return b.finish(batch.Codec())
}

func (b *Builder) siftMessage(message Batch, sieve Sieve) (sifted Batch, err error) {
	c := newRewriter(b.compressed[:0], message.Magic(), message.Codec(), message.LogAppendTime())
	defer c.release()
	for r, err := range message.Records(sieve.MaxDecompressed) {
		if err != nil {
			return nil, err
		}
		if sieve.Keep(r) {
			c.add(r)
		}
	}
	b.compressed, err = c.finish()
	return b.compressed, err
}
