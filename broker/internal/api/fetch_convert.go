package api

import (
	"encoding/binary"
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/broker/internal/network"
	"github.com/gregor/gregor/broker/internal/replica"
	"github.com/gregor/gregor/internal/kafka/record"
)

const (
	// maxConvertedBytes bounds the records of one converted response, which are built in memory.
	// It leaves room for the rest of the response in the largest pooled buffer.
	maxConvertedBytes = 4<<20 - 64<<10
	// crowdedConvertedBytes takes its place while that memory is used up.
	crowdedConvertedBytes = 32 << 10
	// expansion is about the most by which the old formats are longer than the new.
	expansion = 5
)

// converter rewrites records for Fetch v0 to v3.
type converter struct {
	replicas *replica.Manager
	// plans has an entry for each partition of the response; one without MaxBytes gets no records.
	plans []record.Conversion
	// room is what the response may still hold. Only a message that must go whole can overrun it.
	room int
}

func (h *Handler) sendConverted(c *call, req *replica.FetchRequest, response *replica.FetchResponse) error {
	defer response.Release()
	turn := int(uint32(c.correlationID))
	plans, bytes := planConversion(c.version, req, response.Partitions, turn, maxConvertedBytes)
	// Clients that never read can hold all the memory for responses. The others get less, at once.
	if !c.conn.TryReserve(bytes) {
		plans, bytes = planConversion(c.version, req, response.Partitions, turn, crowdedConvertedBytes)
	}
	out := fetchEncoder{handler: h, encoding: c.encoding(), converter: &converter{h.Replicas, plans, bytes}}
	sent := uint64(out.send(c, response, nil))
	h.counters.fetchedBytes.Add(sent)
	h.counters.convertedBytes.Add(sent)
	return nil
}

// planConversion shares the response's room among the partitions that have records. Clients before
// v3 always ask in one order, so turn picks who goes first, or the last would starve.
func planConversion(version int16, req *replica.FetchRequest, partitions []replica.Fetched, turn, most int) (plans []record.Conversion, bytes int) {
	magic, room := int8(0), min(int(req.MaxBytes), most)
	if version >= 2 {
		magic = 1
	}
	if version >= 3 {
		turn = 0
	}
	plans = make([]record.Conversion, len(partitions))
	for step := range partitions {
		i := (turn + step) % len(partitions)
		p := &partitions[i]
		first := bytes == 0
		if p.Err != nil || p.Records.Size == 0 || !first && bytes >= room {
			continue
		}
		asked := int(maxBytesOf(req, i, p))
		limit := max(1, min(asked, room-bytes, expansion*p.Records.Size))
		// A cut message tells an old client that its own limit is too low, so ours must not cut one.
		whole := version >= 3 && first || version < 3 && limit < asked
		plans[i] = record.Conversion{Magic: magic, From: p.Offset, MaxBytes: limit, AtLeastOne: whole}
		bytes += limit
	}
	return plans, bytes
}

// maxBytesOf finds the limit that was asked for, which is at the same index unless a partition was named twice.
func maxBytesOf(req *replica.FetchRequest, index int, p *replica.Fetched) int32 {
	asked := req.Partitions[index:]
	return asked[max(0, slices.IndexFunc(asked, func(a replica.FetchPartition) bool { return a.TopicPartition == p.TopicPartition }))].MaxBytes
}

// add appends a partition's message set and its length, unless it returns an error.
func (v *converter) add(reply *network.Reply, index int, p *replica.Fetched) (size int, err error) {
	const lengthSize = 4
	if p.Err != nil {
		return 0, p.Err
	}
	plan := v.plans[index]
	if v.room <= 0 {
		plan.MaxBytes = 0
	}
	reply.Grow(lengthSize + plan.MaxBytes)
	reply.Bytes = binary.BigEndian.AppendUint32(reply.Bytes, 0)
	if plan.MaxBytes == 0 {
		return 0, nil
	}
	leading, err := v.replicas.Leading(p.TopicPartition, replica.AnyEpoch)
	if err != nil {
		return 0, err
	}
	start := len(reply.Bytes)
	converted, err := leading.Log.AppendLegacy(reply.Bytes, min(p.HighWatermark, leading.HighWatermark), plan)
	if errors.Is(err, kerr.KafkaStorageError) {
		return 0, kerr.NotLeaderForPartition
	} else if err != nil {
		return 0, err
	}
	size = len(converted) - start
	binary.BigEndian.PutUint32(converted[start-lengthSize:], uint32(size))
	reply.Bytes, v.room = converted, v.room-size
	return size, nil
}
