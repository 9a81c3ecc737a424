package api

import (
	"slices"

	"github.com/gregor/gregor/broker/internal/replica"
)

// Produce requests that are waiting on one connection are appended together, since one write for a
// partition costs less than several. No request ever waits for another to arrive.

// takeNext moves the call on to the request behind p, if that is here and can be appended with it.
func (h *Handler) takeNext(c *call, p *production) *production {
	if p.mayWait() {
		return nil
	}
	frame := c.conn.PeekTwin()
	if frame == nil {
		return nil
	}
	// What is wrong with the frame is met again, and reported, when it is served by itself.
	ahead := *c
	if ahead.readHeader(frame, c.flexible) != nil || ahead.clientID != c.clientID {
		return nil
	}
	next, err := h.newProduction(&ahead)
	if err != nil {
		return nil
	}
	if next.mayWait() || next.acks != p.acks {
		next.recycle()
		return nil
	}
	c.conn.TakeTwin()
	*c = ahead
	return next
}

// mayWait reports whether the connection's later requests may have to wait for this one.
func (p *production) mayWait() bool {
	return len(p.transactionalID) > 0 || p.entries() > maxPipelinedEntries
}

// appendTogether keeps the order of each partition's records.
func (h *Handler) appendTogether(together []*production) {
	parts := make([]*producedPartition, 0, maxPipelinedEntries)
	for _, p := range together {
		for i := range p.partitions {
			if p.partitions[i].Err == nil {
				parts = append(parts, &p.partitions[i])
			}
		}
	}
	if len(together) > 1 {
		slices.SortStableFunc(parts, func(a, b *producedPartition) int { return a.Compare(b.TopicPartition) })
	}
	sets := make([]*replica.RecordSet, 0, replica.MostJoined)
	for i, part := range parts {
		if sets = append(sets, &part.RecordSet); i+1 == len(parts) || parts[i+1].TopicPartition != part.TopicPartition {
			h.Replicas.AppendEach(part.TopicPartition, sets, together[0].options())
			sets = sets[:0]
		}
	}
}
