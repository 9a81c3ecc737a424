package record

// convertedBatchBytes is where a run of old messages is split into batches. Their producer
// never meant them as one unit, and a consumer with a small fetch size must not meet them as one.
const convertedBatchBytes = 256 << 10

// upconverter turns a produced run of legacy messages into magic 2 batches.
type upconverter struct {
	made    Admitted
	rules   Rules
	builder *Builder
	codec   Codec
	// budget is how many more bytes the run's compressed messages may expand to.
	budget int
}

func upconvert(r *reader, data []byte, rules Rules) (Admitted, error) {
	u := upconverter{rules: rules, builder: builders.get(), codec: rules.storedCodec(Batch(data).Codec()), budget: rules.MaxDecompressed}
	defer u.builder.release()
	u.made.useBuffer()
	err := u.addAll(r, data)
	return u.made, err
}

func (u *upconverter) addAll(r *reader, data []byte) error {
	for data = u.addSkimmed(data); len(data) > 0; data = u.addSkimmed(data) {
		message, rest, err := Next(data)
		if err != nil || !message.Legacy() {
			return corrupt("the message set is cut short or mixes formats")
		}
		if err := u.rules.checkEntry(message); err != nil {
			return err
		}
		if message.Codec() == None {
			err = u.addPlain(message)
		} else {
			err = u.addWrapped(r, message)
		}
		if err != nil {
			return err
		}
		data = rest
	}
	return u.finishBatch()
}

// addSkimmed adds messages for as long as they can be skimmed, are sound, keep the rules and fit the batch.
func (u *upconverter) addSkimmed(data []byte) (rest []byte) {
	for {
		timestamp, keyPlace, valuePlace, size := skimMessage(data)
		if size == 0 {
			return data
		}
		message, key, value := Batch(data[:size]), keyPlace.in(data), valuePlace.in(data)
		if !u.fits(key, value) || !u.rules.accepts(key != nil, timestamp) || messageChecksum(message) != message.Checksum() {
			return data
		}
		u.builder.Add(timestamp, key, value, nil)
		data = data[size:]
	}
}

// fits reports whether the batch has room for a record. If so, it was not too large as a message either.
func (u *upconverter) fits(key, value []byte) bool {
	return u.builder.Size()+recordOverhead+len(key)+len(value) <= min(u.rules.MaxBatchBytes, convertedBatchBytes)
}

func (u *upconverter) addPlain(message Batch) (err error) {
	r := Record{Timestamp: message.MaxTimestamp()}
	if r.Key, r.Value, err = message.Payload(); err != nil {
		return err
	}
	return u.add(&r)
}

func (u *upconverter) addWrapped(r *reader, wrapper Batch) error {
	r.open(wrapper, u.budget)
	u.budget -= len(r.data)
	for r.next() {
		if err := u.add(&r.record); err != nil {
			return err
		}
	}
	return r.err
}

func (u *upconverter) add(r *Record) error {
	if !u.rules.accepts(r.Key != nil, r.Timestamp) {
		return u.rules.refusal(r)
	}
	if !u.fits(r.Key, r.Value) {
		if err := u.finishBatch(); err != nil {
			return err
		}
	}
	u.builder.Add(r.Timestamp, r.Key, r.Value, nil)
	return nil
}

// finishBatch moves the builder's records, if any, into a batch.
func (u *upconverter) finishBatch() error {
	if u.builder.Count() == 0 {
		return nil
	}
	batch, err := u.builder.Finish(u.codec)
	if err != nil {
		return err
	}
	u.made.Batches = append(u.made.Batches, batch...)
	u.made.Records += u.builder.Count()
	u.builder.Reset()
	return nil
}
