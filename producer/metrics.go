package producer

import "time"

// Hooks feed metrics. Each is optional. They run on the producer's own goroutines, several at a
// time, and hold up its work: they should only count, and must not call the producer.
type Hooks struct {
	// Attempt runs for each partition of each request. A batch that is retried causes several.
	Attempt func(AttemptEvent)
	// Outcome runs once for each batch that was delivered or has failed for good, before its records' callbacks.
	Outcome func(OutcomeEvent)
}

// AttemptEvent is one try to hand a broker some records of one partition.
type AttemptEvent struct {
	Topic             string
	Partition, Broker int32
	// Bytes is what the Records count for against batch.size: a little over their size before compression.
	Records, Bytes int
	// Duration is from the request to its answer.
	Duration time.Duration
	Err      error
}

// OutcomeEvent is the end of a batch. Every record that Send accepted is in exactly one.
type OutcomeEvent struct {
	Topic          string
	Partition      int32
	Records, Bytes int
	// Latency is from the Send of the batch's first record.
	Latency time.Duration
	Err     error
}

// Buffered counts the records that Send has accepted and whose callbacks have yet to finish.
func (p *Producer) Buffered() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.reports.records
}

// reportAttempts needs no lock: a batch that is on the wire keeps its records until it is answered.
func (h Hooks) reportAttempts(broker int32, request []shipment, took time.Duration, outcomeOf func(*queue) outcome) {
	if h.Attempt == nil {
		return
	}
	for _, s := range request {
		q := s.queue()
		h.Attempt(AttemptEvent{Topic: q.Topic, Partition: q.Partition, Broker: broker, Records: s.count(), Bytes: s.size(), Duration: took, Err: outcomeOf(q).err})
	}
}

func (h Hooks) reportOutcome(b *batch) {
	if h.Outcome != nil {
		h.Outcome(OutcomeEvent{
			Topic: b.queue.Topic, Partition: b.queue.Partition, Records: len(b.records), Bytes: b.size, Latency: time.Since(b.opened), Err: b.outcome.err,
		})
	}
}
