package api

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/broker/internal/quota"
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
	maxFetchPartitions, manyFetchPartitions, fetchedPartitionBytes = 100_000, 512, 464
)

var fetchRequests = sync.Pool{New: func() any { return new(replica.FetchRequest) }}

// fetch waits for records and sends them from their files.
func (h *Handler) fetch(c *call) error {
	req := fetchRequests.Get().(*replica.FetchRequest)
	defer fetchRequests.Put(req)
	if !decodeFetch(c.decoder(), c.version, h.Metadata.View(), req) {
		return c.malformed()
	}
	if len(req.Partitions)+len(req.Forgotten)+len(req.ForgottenByID) > maxFetchPartitions {
		return fmt.Errorf("its Fetch names more than %d partitions", maxFetchPartitions)
	}
	if c.version >= firstFetchByID {
		req.TopicNames = h.Metadata
	}
	out := fetchEncoder{handler: h, encoding: c.encoding(), isolation: req.Isolation}
	var err error
	if req.ReplicaID < 0 {
		out.account, err = h.admitConsumer(c, req)
		out.withheld = req.WithoutRecords
	} else if err = c.actAsBroker(); err != nil {
		out.refuseFollower(c, req, err)
	}
	if err != nil {
		return err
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
		return h.sendConverted(c, req, response, out.account)
	}
	out.owner = response
	if bytes := out.send(c, response, nil); req.ReplicaID < 0 {
		h.counters.fetchedBytes.Add(uint64(bytes))
	}
	return nil
}

// admitConsumer waits for the consumer's quota and for memory, and has its right to each topic checked.
func (h *Handler) admitConsumer(c *call, req *replica.FetchRequest) (quota.Account, error) {
	if c.acls != nil && !c.isBrokerAsClient() {
		req.Guard, req.Owner = c, c.client.Principal
	}
	account, err := h.throttleConsumer(c, req)
	if err == nil && len(req.Partitions) >= manyFetchPartitions {
		err = c.conn.Reserve(len(req.Partitions) * fetchedPartitionBytes)
	}
	return account, err
}

// refuseFollower answers a peer that is no broker. Under ACLs, it has the error that Kafka gives then.
func (e *fetchEncoder) refuseFollower(c *call, req *replica.FetchRequest, refusal error) {
	whole := refusal
	if c.acls != nil {
		whole, refusal = nil, kerr.TopicAuthorizationFailed
	}
	response := &replica.FetchResponse{Partitions: make([]replica.Fetched, len(req.Partitions))}
	for i, asked := range req.Partitions {
		response.Partitions[i] = replica.Fetched{
			TopicPartition: asked.TopicPartition, TopicID: asked.TopicID, Err: refusal, HighWatermark: -1, LastStable: -1, LogStart: -1, Diverging: noDivergence,
		}
	}
	e.send(c, response, whole)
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
			p.HighWatermark, p.LastStable, p.LogStart = -1, -1, -1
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
