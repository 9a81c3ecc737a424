package api

import (
	"encoding/binary"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/gregor/gregor/broker/internal/control"
	"github.com/gregor/gregor/broker/internal/network"
	"github.com/gregor/gregor/broker/internal/quota"
	"github.com/gregor/gregor/broker/internal/replica"
	"github.com/gregor/gregor/internal/commitlog"
	"github.com/gregor/gregor/internal/commitlog/format"
)

var noDivergence = replica.EpochEnd{Epoch: -1, EndOffset: -1}

// fetchEncoder writes a Fetch response, which kmsg could do only by copying the records.
type fetchEncoder struct {
	encoding
	handler   *Handler
	isolation commitlog.Isolation
	// owner, if set, is released once the response has been sent.
	owner network.Releaser
	// converter, if set, supplies the records that cannot be sent from their files.
	converter *converter
	// account pays for the records.
	account quota.Account
	// withheld marks a response that a quota has kept the records out of.
	withheld bool
}

// send returns how many bytes of records the response holds.
func (e *fetchEncoder) send(c *call, response *replica.FetchResponse, failure error) (recordBytes int) {
	const usualPartitionBytes = 48
	reply, partitions := c.newReply(), response.Partitions
	reply.Owner = e.owner
	reply.Grow(len(partitions) * usualPartitionBytes)
	throttleAt := len(reply.Bytes)
	if e.version >= 1 {
		reply.Bytes = kbin.AppendInt32(reply.Bytes, 0)
	}
	if e.version >= 7 {
		reply.Bytes = kbin.AppendInt32(kbin.AppendInt16(reply.Bytes, e.handler.code(failure)), response.SessionID)
	}
	topics := 0
	for i := 0; i < len(partitions); i += sameTopic(partitions[i:]) {
		topics++
	}
	reply.Bytes = e.count(reply.Bytes, topics)
	for i := 0; i < len(partitions); {
		run := sameTopic(partitions[i:])
		reply.Bytes = e.count(e.topic(reply.Bytes, &partitions[i]), run)
		for end := i + run; i < end; i++ {
			recordBytes += e.addPartition(reply, i, &partitions[i])
		}
		reply.Bytes = e.endStruct(reply.Bytes)
	}
	reply.Bytes = e.endStruct(reply.Bytes)
	throttle := e.handler.charge(e.account, recordBytes)
	if e.withheld { // Enough to say why. A client that stayed away for the whole debt would miss its turn.
		throttle = time.Millisecond
	}
	if throttle > 0 && e.version >= 1 {
		binary.BigEndian.PutUint32(reply.Bytes[throttleAt:], uint32(throttle.Milliseconds()))
	}
	reply.Send()
	return recordBytes
}

func (e *fetchEncoder) topic(dst []byte, p *replica.Fetched) []byte {
	if e.version >= firstFetchByID {
		return append(dst, p.TopicID[:]...)
	}
	return e.text(dst, p.Topic)
}

// sameTopic counts the leading partitions that share the first one's topic.
func sameTopic(partitions []replica.Fetched) int {
	for i := range partitions {
		if partitions[i].Topic != partitions[0].Topic || partitions[i].TopicID != partitions[0].TopicID {
			return i
		}
	}
	return len(partitions)
}

func (e *fetchEncoder) addPartition(reply *network.Reply, index int, p *replica.Fetched) (recordBytes int) {
	start := len(reply.Bytes)
	reply.Bytes = e.partitionHeader(reply.Bytes, p)
	if e.converter != nil && !e.converter.sendsAsStored(p) {
		if recordBytes, p.Err = e.converter.add(reply, index, p); p.Err != nil {
			reply.Bytes = e.count(e.partitionHeader(reply.Bytes[:start], p), 0)
		}
		return recordBytes
	}
	if p.Err == nil {
		recordBytes = p.Records.Size
	}
	if reply.Bytes = e.count(reply.Bytes, recordBytes); recordBytes > 0 {
		reply.Splice(&p.Records, p.Records.Position, recordBytes)
	}
	reply.Bytes = e.partitionTags(reply.Bytes, p)
	return recordBytes
}

func (e *fetchEncoder) partitionHeader(dst []byte, p *replica.Fetched) []byte {
	dst = kbin.AppendInt32(dst, p.Partition)
	dst = kbin.AppendInt16(dst, e.handler.partitionCode(p.TopicPartition, p.Err))
	dst = kbin.AppendInt64(dst, p.HighWatermark)
	if e.version >= 4 {
		dst = kbin.AppendInt64(dst, p.LastStable)
	}
	if e.version >= 5 {
		dst = kbin.AppendInt64(dst, p.LogStart)
	}
	if e.version >= 4 {
		dst = e.abortedTransactions(dst, p)
	}
	if e.version >= 11 {
		dst = kbin.AppendInt32(dst, -1) // no replica is preferred for reading
	}
	return dst
}

func (e *fetchEncoder) abortedTransactions(dst []byte, p *replica.Fetched) []byte {
	if e.isolation == commitlog.ReadUncommitted || p.Err != nil {
		return e.count(dst, -1)
	}
	dst = e.count(dst, len(p.Records.Aborted))
	for _, txn := range p.Records.Aborted {
		dst = e.endStruct(kbin.AppendInt64(kbin.AppendInt64(dst, txn.ProducerID), txn.FirstOffset))
	}
	return dst
}

func (e *fetchEncoder) partitionTags(dst []byte, p *replica.Fetched) []byte {
	if !e.flexible {
		return dst
	}
	if p.Diverging != noDivergence {
		const tagCount, divergingEpochTag, tagSize = 1, 0, 4 + 8 + 1
		dst = append(dst, tagCount, divergingEpochTag, tagSize)
		return e.endStruct(kbin.AppendInt64(kbin.AppendInt32(dst, p.Diverging.Epoch), p.Diverging.EndOffset))
	}
	countAt := len(dst)
	dst = append(dst, 0)
	if p.ReplicatedTo > 0 {
		dst[countAt]++
		dst = kbin.AppendUvarint(dst, control.TagReplicatedTo)
		dst = kbin.AppendVarlong(append(dst, byte(kbin.VarlongLen(p.ReplicatedTo))), p.ReplicatedTo)
	}
	if len(p.Epochs) > 0 {
		dst[countAt]++
		epochs := format.EncodeEpochs(p.Epochs)
		dst = append(kbin.AppendUvarint(kbin.AppendUvarint(dst, control.TagEpochs), uint32(len(epochs))), epochs...)
	}
	return dst
}
