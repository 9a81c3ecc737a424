package api

import (
	"cmp"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/broker/internal/network"
	"github.com/gregor/gregor/broker/internal/replica"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/record"
)

const (
	acksNone, acksLeader, acksAll = 0, 1, -1

	// maxProduceEntries bounds the topics and partitions of a request, which may be 100 MiB long.
	maxProduceEntries = 1 << 15
	// maxPipelinedEntries bounds what a request keeps while later ones are served.
	maxPipelinedEntries = 128
	// maxProduceMessages is how many of a response's errors are explained.
	maxProduceMessages = 16
)

var errInternalTopic = fmt.Errorf("only coordinators write to %s and %s: %w", kafka.OffsetsTopic, kafka.TransactionsTopic, kerr.InvalidTopicException)

// production is a Produce request from its decoding to its response.
type production struct {
	encoding
	transactionalID   []byte // part of the request, and so valid only until the appends are over
	acks              int16
	timeout, throttle time.Duration
	topics            []topicRun
	partitions        []producedPartition

	handler *Handler
	reply   *network.Reply
	began   time.Time
	// unsettled counts the partitions that wait for replication, and one more until all were asked.
	unsettled atomic.Int32
}

// topicRun says that the next so many partitions belong to a topic.
type topicRun struct {
	name  string
	count int
}

type producedPartition struct {
	kafka.TopicPartition
	replica.RecordSet
}

var productions = sync.Pool{New: func() any { return new(production) }}

// produce appends at once. A response that must wait is left to whichever goroutine sees the last
// partition synced or replicated, and the connection goes on to its next request.
func (h *Handler) produce(c *call) (hangUp error) {
	p, err := h.newProduction(c)
	if err != nil {
		return err
	}
	together := make([]*production, 0, replica.MostJoined)
	for p != nil {
		p.accept(c)
		if together = append(together, p); len(together) == replica.MostJoined {
			break
		}
		p = h.takeNext(c, p)
	}
	h.appendTogether(together)
	for _, p := range together {
		hangUp = cmp.Or(hangUp, p.conclude(c))
	}
	return hangUp
}

func (h *Handler) newProduction(c *call) (*production, error) {
	p := productions.Get().(*production)
	p.handler, p.encoding, p.began = h, c.encoding(), c.began
	if err := p.decode(c); err != nil {
		p.recycle()
		return nil, err
	}
	return p, nil
}

func (p *production) decode(c *call) error {
	d, view := c.decoder(), p.handler.Metadata.View()
	if c.version >= 3 {
		p.transactionalID = d.text()
	}
	p.acks = d.Int16()
	p.timeout = millis(d.Int32())
	for topics := d.count(); topics > 0 && d.Ok(); topics-- {
		topic := topicRun{name: view.Intern(d.name()), count: max(0, int(d.count()))}
		if p.topics = append(p.topics, topic); p.entries()+topic.count > maxProduceEntries {
			return fmt.Errorf("its Produce names more than %d topics and partitions", maxProduceEntries)
		}
		for range topic.count {
			tp := kafka.TopicPartition{Topic: topic.name, Partition: d.Int32()}
			p.partitions = append(p.partitions, producedPartition{TopicPartition: tp, RecordSet: replica.RecordSet{Records: d.records()}})
			d.endStruct()
		}
		d.endStruct()
	}
	if d.endStruct(); !d.Ok() {
		return c.malformed()
	}
	return nil
}

func (p *production) entries() int { return len(p.topics) + len(p.partitions) }

func (p *production) options() replica.AppendOptions {
	return replica.AppendOptions{Version: p.version, AcksAll: p.acks == acksAll}
}

// accept refuses what may not be appended, and takes the response's place in the order.
func (p *production) accept(c *call) {
	refusal := p.checkTransactional(c)
	for i := range p.partitions {
		part := &p.partitions[i]
		switch denial := c.CheckTopic(part.Topic); {
		case refusal != nil:
			part.Err = refusal
		case denial != nil:
			part.Err = denial
		case p.acks < acksAll || p.acks > acksLeader && !p.handler.Config.Era.countsAcks():
			part.Err = kerr.InvalidRequiredAcks
		case kafka.IsInternal(part.Topic):
			part.Err = errInternalTopic
		}
	}
	p.throttle = p.handler.throttleProducer(c)
	if p.acks != acksNone {
		p.reply = c.newReply()
	}
}

// conclude comes after the appends. An error closes the connection.
func (p *production) conclude(c *call) error {
	if len(p.transactionalID) > 0 {
		p.appendVerified(c, p.options())
	}
	p.transactionalID = nil
	var firstFailure error
	for i := range p.partitions {
		part := &p.partitions[i]
		if part.Err == nil {
			p.handler.counters.producedBytes.Add(uint64(len(part.Records)))
		}
		part.Records, firstFailure = nil, cmp.Or(firstFailure, part.Err)
	}
	if p.acks != acksNone {
		if p.awaitReplication(c) {
			p.finish().Send()
		}
		return nil
	}
	p.handler.observe(kmsg.Produce, p.began)
	p.recycle()
	if firstFailure != nil { // Hanging up is the only way to make the client look for the leader again.
		return fmt.Errorf("a Produce with acks=0 failed: %w", firstFailure)
	}
	return nil
}

// awaitReplication reports whether the response can be sent now. If not, p belongs to the callbacks.
func (p *production) awaitReplication(c *call) (settled bool) {
	deadline := time.Now().Add(p.timeout)
	var answered chan struct{}
	if p.entries() > maxPipelinedEntries {
		answered = make(chan struct{})
	}
	p.unsettled.Store(1)
	for i := range p.partitions {
		part := &p.partitions[i]
		if part.Err != nil || p.acks == acksLeader && !part.Appended.Unsynced {
			continue
		}
		p.unsettled.Add(1)
		switch p.acks {
		case acksAll:
			part.Appended.Notify(deadline, p.settler(part, answered))
		case acksLeader:
			part.Appended.NotifySynced(p.settler(part, answered))
		default:
			part.Appended.NotifyCopies(int(p.acks), deadline, p.settler(part, answered))
		}
	}
	if p.unsettled.Add(-1) == 0 {
		return true
	}
	if answered != nil {
		select {
		case <-answered:
		case <-c.ctx.Done():
		}
	}
	return false
}

func (p *production) settler(part *producedPartition, answered chan struct{}) func(error) {
	return func(err error) {
		part.Err = err
		if p.unsettled.Add(-1) == 0 {
			p.finish().SendLater()
			if answered != nil {
				close(answered)
			}
		}
	}
}

// finish completes the reply and frees p.
func (p *production) finish() *network.Reply {
	reply := p.reply
	reply.Bytes = p.encode(reply.Bytes)
	p.handler.observe(kmsg.Produce, p.began)
	p.recycle()
	return reply
}

func (p *production) recycle() {
	if p.entries() <= maxPipelinedEntries {
		clear(p.topics)
		clear(p.partitions)
		*p = production{topics: p.topics[:0], partitions: p.partitions[:0]}
		productions.Put(p)
	}
}

func (p *production) encode(dst []byte) []byte {
	dst = p.count(dst, len(p.topics))
	partitions, explained := p.partitions, 0
	for _, topic := range p.topics {
		dst = p.count(p.text(dst, topic.name), topic.count)
		for i := range topic.count {
			if partitions[i].Err != nil {
				explained++
			}
			dst = p.encodePartition(dst, &partitions[i], explained <= maxProduceMessages)
		}
		partitions = partitions[topic.count:]
		dst = p.endStruct(dst)
	}
	if p.version >= 1 {
		dst = kbin.AppendInt32(dst, int32(p.throttle.Milliseconds()))
	}
	return p.endStruct(dst)
}

func (p *production) encodePartition(dst []byte, part *producedPartition, explain bool) []byte {
	if part.Err != nil {
		first := int64(-1)
		if part.Appended.NextOffset > 0 && p.handler.Config.Era.namesUnacknowledgedOffsets() {
			first = part.Appended.FirstOffset
		}
		part.Appended = replica.Appended{FirstOffset: first, LogAppendTime: -1, LogStart: -1}
	}
	dst = kbin.AppendInt32(dst, part.Partition)
	dst = kbin.AppendInt16(dst, p.handler.partitionCode(part.TopicPartition, p.inOldWords(part.Err)))
	dst = kbin.AppendInt64(dst, part.Appended.FirstOffset)
	if p.version >= 2 {
		dst = kbin.AppendInt64(dst, part.Appended.LogAppendTime)
	}
	if p.version >= 5 {
		dst = kbin.AppendInt64(dst, part.Appended.LogStart)
	}
	if p.version >= 8 {
		var explained error
		if explain {
			explained = part.Err
		}
		dst = p.explain(dst, explained)
	}
	return p.endStruct(dst)
}

// explain names the records that a batch was refused for, if any, and then gives the error's text.
func (p *production) explain(dst []byte, err error) []byte {
	refused, _ := errors.AsType[record.RefusedRecords](err)
	dst = p.count(dst, len(refused))
	for _, r := range refused {
		dst = p.endStruct(p.nullableText(kbin.AppendInt32(dst, int32(r.Index)), message(r.Cause)))
	}
	return p.nullableText(dst, message(err))
}

// inOldWords replaces the errors that clients of this version would not know what to do with.
func (p *production) inOldWords(err error) error {
	switch {
	case err == nil:
		return nil
	case p.version <= 3 && errors.Is(err, kerr.KafkaStorageError):
		return kerr.NotLeaderForPartition
	case p.version <= 2 && errors.Is(err, kerr.InvalidRecord):
		return kerr.CorruptMessage
	}
	return err
}
