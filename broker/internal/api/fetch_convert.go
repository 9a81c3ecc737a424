package api

import (
	"encoding/binary"
	"errors"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/broker/internal/network"
	"github.com/gregor/gregor/broker/internal/quota"
	"github.com/gregor/gregor/broker/internal/replica"
	"github.com/gregor/gregor/internal/kafka"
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
	handler *Handler
	// magic is the newest format that the client reads, and debugging its right to read a follower.
	magic     int8
	debugging bool
	converted int
	// plans has an entry for each partition of the response; one without MaxBytes gets no records.
	plans []record.Conversion
	// room is what the response may still hold. Only a message that must go whole can overrun it.
	room int
}

// sendConverted sends what is stored in a format that the client reads as it is, and converts the rest.
func (h *Handler) sendConverted(c *call, req *replica.FetchRequest, response *replica.FetchResponse, account quota.Account) error {
	v := &converter{handler: h, magic: magicOf(c.version), debugging: req.ReplicaID == replica.DebuggingConsumer}
	for i := range response.Partitions {
		// A cut message tells a client before v3 that its limit is too low.
		if p := &response.Partitions[i]; c.version < 3 && v.sendsAsStored(p) {
			p.Records.Size = min(p.Records.Size, max(0, int(maxBytesOf(req, i, p))))
		}
	}
	turn := int(uint32(c.correlationID))
	v.plan(c.version, req, response.Partitions, turn, maxConvertedBytes)
	// Clients that never read can hold all the memory for responses. The others get less, at once.
	if v.room > 0 && !c.conn.TryReserve(v.room) {
		v.plan(c.version, req, response.Partitions, turn, crowdedConvertedBytes)
	}
	out := fetchEncoder{handler: h, encoding: c.encoding(), owner: response, converter: v, account: account, withheld: req.WithoutRecords}
	h.counters.fetchedBytes.Add(uint64(out.send(c, response, nil)))
	h.counters.convertedBytes.Add(uint64(v.converted))
	return nil
}

func (v *converter) sendsAsStored(p *replica.Fetched) bool {
	return p.Err != nil || p.Records.Magics.AtMost(v.magic)
}

// plan shares the response's room among the partitions that have records to convert. Clients before
// v3 always ask in one order, so turn picks who goes first, or the last would starve.
func (v *converter) plan(version int16, req *replica.FetchRequest, partitions []replica.Fetched, turn, most int) {
	room := min(int(req.MaxBytes), most)
	if version >= 3 {
		turn = 0
	}
	v.plans, v.room = make([]record.Conversion, len(partitions)), 0
	for step := range partitions {
		i := (turn + step) % len(partitions)
		p := &partitions[i]
		first := v.room == 0
		if v.sendsAsStored(p) || p.Records.Size == 0 || !first && v.room >= room {
			continue
		}
		asked := int(maxBytesOf(req, i, p))
		limit := max(1, min(asked, room-v.room, expansion*p.Records.Size))
		// Our own limit must not cut a message, or the client would take its limit to be too low.
		whole := version >= 3 && first || version < 3 && limit < asked
		v.plans[i] = record.Conversion{Magic: v.magic, From: p.Offset, MaxBytes: limit, AtLeastOne: whole}
		v.room += limit
	}
}

// maxBytesOf finds the limit that was asked for, which is at the same index unless a partition was named twice.
func maxBytesOf(req *replica.FetchRequest, index int, p *replica.Fetched) int32 {
	asked := req.Partitions[index:]
	return asked[max(0, slices.IndexFunc(asked, func(a replica.FetchPartition) bool { return a.TopicPartition == p.TopicPartition }))].MaxBytes
}

// add appends a partition's message set and its length, unless it returns an error.
func (v *converter) add(reply *network.Reply, index int, p *replica.Fetched) (size int, err error) {
	const lengthSize = 4
	plan := v.plans[index]
	if v.room <= 0 {
		plan.MaxBytes = 0
	}
	reply.Grow(lengthSize + plan.MaxBytes)
	reply.Bytes = binary.BigEndian.AppendUint32(reply.Bytes, 0)
	if plan.MaxBytes == 0 {
		return 0, nil
	}
	leading, err := v.source(p.TopicPartition)
	if err != nil {
		return 0, err
	}
	start := len(reply.Bytes)
	converted, err := leading.Log.AppendLegacy(reply.Bytes, leading.Log.StableBelow(min(p.LastStable, leading.HighWatermark)), plan)
	if errors.Is(err, kerr.KafkaStorageError) {
		return 0, kerr.NotLeaderForPartition
	} else if err != nil {
		return 0, err
	}
	size = len(converted) - start
	binary.BigEndian.PutUint32(converted[start-lengthSize:], uint32(size))
	reply.Bytes, v.room, v.converted = converted, v.room-size, v.converted+size
	return size, nil
}

func (v *converter) source(tp kafka.TopicPartition) (replica.Leading, error) {
	if !v.debugging {
		return v.handler.Replicas.Leading(tp, replica.AnyEpoch)
	}
	log, err := v.handler.logOf(tp)
	return replica.Leading{Log: log, HighWatermark: math.MaxInt64}, err
}
