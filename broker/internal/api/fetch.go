package api

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/broker/internal/control"
	"github.com/gregor/gregor/broker/internal/metadata"
	"github.com/gregor/gregor/broker/internal/replica"
	"github.com/gregor/gregor/internal/commitlog"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/record"
)

const (
	// firstBatchFetch is the first version whose clients read record batches, as they are stored.
	firstBatchFetch = 4
	firstZstdFetch  = 10
	// maxFetchWait bounds how long a client that has gone away can keep its connection's place.
	maxFetchWait = 5 * time.Minute
	// maxFetchBytes is Kafka's fetch.max.bytes. It also keeps a response's length within 32 bits.
	maxFetchBytes = 55 << 20
	// maxOldFetchBytes is for the versions without such a field. Their clients always ask in one
	// order, so a low limit would starve the last partitions.
	maxOldFetchBytes = 1 << 30

	// maxFetchPartitions bounds a request, each of whose partitions takes fetchedPartitionBytes until
	// it is answered. From manyFetchPartitions on, that memory is reserved first.
	maxFetchPartitions, manyFetchPartitions, fetchedPartitionBytes = 100_000, 512, 400
)

var fetchRequests = sync.Pool{New: func() any { return new(replica.FetchRequest) }}

// fetch waits for records and sends them from their files.
func (h *Handler) fetch(c *call) error {
	req := fetchRequests.Get().(*replica.FetchRequest)
	defer fetchRequests.Put(req)
	if !decodeFetch(c.decoder(), c.version, h.Metadata.View(), req) {
		return c.malformed()
	}
	if len(req.Partitions)+len(req.Forgotten) > maxFetchPartitions {
		return fmt.Errorf("its Fetch names more than %d partitions", maxFetchPartitions)
	}
	out := fetchEncoder{handler: h, encoding: c.encoding()}
	if req.ReplicaID >= 0 {
		if refusal := c.actAsBroker(); refusal != nil {
			out.send(c, refuseFetch(req, refusal), refusal)
			return refusal
		}
	}
	if req.ReplicaID < 0 && len(req.Partitions) >= manyFetchPartitions {
		if err := c.conn.Reserve(len(req.Partitions) * fetchedPartitionBytes); err != nil {
			return err
		}
	}
	response, err := h.Replicas.Fetch(c.ctx, req)
	if err != nil {
		if c.ctx.Err() != nil || c.version < 7 {
			return err
		}
		out.send(c, &replica.FetchResponse{}, err)
		return nil
	}
	if req.ReplicaID < 0 {
		h.suitConsumer(c.version, response.Partitions)
	}
	if c.version < firstBatchFetch {
		return h.sendConverted(c, req, response)
	}
	out.owner = response
	if bytes := out.send(c, response, nil); req.ReplicaID < 0 {
		h.counters.fetchedBytes.Add(uint64(bytes))
	}
	return nil
}

func decodeFetch(d decoder, version int16, view *metadata.View, req *replica.FetchRequest) bool {
	*req = replica.FetchRequest{
		MaxBytes: maxOldFetchBytes, SessionEpoch: -1, WholeFirstBatch: version >= 3,
		Partitions: req.Partitions[:0], Forgotten: req.Forgotten[:0],
	}
	req.ReplicaID = d.Int32()
	req.MaxWait = min(millis(d.Int32()), maxFetchWait)
	req.MinBytes = d.Int32()
	if version >= 3 {
		req.MaxBytes = min(d.Int32(), maxFetchBytes)
	}
	if version >= 4 {
		d.Int8() // Without transactions, both isolation levels read the same.
	}
	if version >= 7 {
		req.SessionID, req.SessionEpoch = d.Int32(), d.Int32()
	}
	for topics := d.count(); topics > 0 && d.Ok(); topics-- {
		topic := view.Intern(d.name())
		for partitions := d.count(); partitions > 0 && d.Ok(); partitions-- {
			req.Partitions = append(req.Partitions, decodeFetchPartition(&d, version, topic))
		}
		d.endStruct()
	}
	if version >= 7 {
		for topics := d.count(); topics > 0 && d.Ok(); topics-- {
			topic := view.Intern(d.name())
			for partitions := d.count(); partitions > 0 && d.Ok(); partitions-- {
				req.Forgotten = append(req.Forgotten, kafka.TopicPartition{Topic: topic, Partition: d.Int32()})
			}
			d.endStruct()
		}
	}
	if version >= 11 {
		d.text() // The client's rack: only leaders are read from.
	}
	d.endStruct()
	return d.Ok()
}

func decodeFetchPartition(d *decoder, version int16, topic string) replica.FetchPartition {
	p := replica.FetchPartition{LeaderEpoch: replica.AnyEpoch, LastFetchedEpoch: -1, LogStart: -1}
	p.Topic, p.Partition = topic, d.Int32()
	if version >= 9 {
		p.LeaderEpoch = d.Int32()
	}
	p.Offset = d.Int64()
	if version >= 12 {
		p.LastFetchedEpoch = d.Int32()
	}
	if version >= 5 {
		p.LogStart = d.Int64()
	}
	p.MaxBytes = d.Int32()
	d.endStructWith(func(tag uint32, value int64) {
		switch tag {
		case control.TagLastChecksum:
			p.LastChecksum.CRC, p.LastChecksum.Known = uint32(value), true
		case control.TagTopicMark:
			p.TopicMark = value
		}
	})
	return p
}

func refuseFetch(req *replica.FetchRequest, refusal error) *replica.FetchResponse {
	response := &replica.FetchResponse{Partitions: make([]replica.Fetched, len(req.Partitions))}
	for i, asked := range req.Partitions {
		response.Partitions[i] = replica.Fetched{
			TopicPartition: asked.TopicPartition, Err: refusal, HighWatermark: -1, LogStart: -1, Diverging: noDivergence,
		}
	}
	return response
}

// suitConsumer fails the partitions whose records a client of this version must not be sent, and
// words each failure as Kafka does.
func (h *Handler) suitConsumer(version int16, partitions []replica.Fetched) {
	for i := range partitions {
		p := &partitions[i]
		if p.Records.Size > 0 && version < firstZstdFetch {
			p.Err = h.readable(version, p)
		}
		if version <= 5 && errors.Is(p.Err, kerr.KafkaStorageError) {
			p.Err = kerr.NotLeaderForPartition
		}
		if p.Err != nil {
			p.HighWatermark, p.LogStart = -1, -1
		}
	}
}

func (h *Handler) readable(version int16, p *replica.Fetched) error {
	if p.Records.Magics.AtMost(min(magicOf(version), 1)) {
		return nil
	}
	log, err := h.logOf(p.TopicPartition)
	if err != nil {
		return err
	}
	switch config := log.Config(); {
	case version < firstBatchFetch && !config.DownConversion:
		return fmt.Errorf("message.downconversion.enable is false: %w", kerr.UnsupportedVersion)
	case version >= firstBatchFetch && config.Compression == record.Zstd.String():
		return kerr.UnsupportedCompressionType
	}
	return nil
}

// logOf finds a log whether or not this broker leads it, as a debugging consumer may read any.
func (h *Handler) logOf(tp kafka.TopicPartition) (*commitlog.Log, error) {
	log, found := h.Logs.Log(tp)
	if !found {
		return nil, kerr.UnknownTopicOrPartition
	}
	return log, nil
}

// magicOf is the newest format that clients of a Fetch version read.
func magicOf(version int16) int8 {
	switch {
	case version >= firstBatchFetch:
		return 2
	case version >= 2:
		return 1
	}
	return 0
}
