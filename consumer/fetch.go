package consumer

import (
	"context"
	"fmt"
	"slices"

	"github.com/Shopify/sarama"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/internal/route"
)

const (
	// newestFetch is the first version with zstd, and the last that only a leader answers.
	newestFetch = 10
	// wholeBatchFetch is the first version that has a limit for the response, and that sends
	// its first batch whole whatever the limits.
	wholeBatchFetch = 3
	// recordOverhead is the size of a Record, so that empty ones count towards the prefetch limit.
	recordOverhead = 128
)

var errUnanswered = fmt.Errorf("the broker's answer left it out: %w", kerr.LeaderNotAvailable)

// fetch makes one Fetch request.
func (f *fetcher) fetch(ctx context.Context, leader route.Broker, reads []read) []outcome {
	var response *sarama.FetchResponse
	var version int16
	err := f.cluster.OnBroker(ctx, leader, func(conn *route.Conn) (err error) {
		if version, err = conn.Version(kmsg.Fetch, 0, newestFetch); err == nil {
			response, err = route.Call(ctx, conn, (*sarama.Broker).Fetch, f.config.fetchRequest(version, reads))
		}
		return err
	})
	if err != nil {
		outcomes := make([]outcome, len(reads))
		for i, r := range reads {
			outcomes[i] = r.failed(err)
		}
		return outcomes
	}
	return f.config.unpack(response, version, reads)
}

func (c Config) fetchRequest(version int16, reads []read) *sarama.FetchRequest {
	request := &sarama.FetchRequest{
		Version:      version,
		MaxWaitTime:  int32(c.FetchMaxWait.Milliseconds()),
		MinBytes:     c.FetchMinBytes,
		MaxBytes:     c.FetchMaxBytes,
		SessionEpoch: -1,
	}
	for _, r := range reads {
		// No leader epoch: the one we know goes stale while ZooKeeper is out of reach, and a
		// deposed leader can serve nothing but committed records.
		request.AddBlock(r.tp.Topic, r.tp.Partition, r.offset, c.partitionLimit(version, r, len(reads)), -1)
	}
	return request
}

func (c Config) partitionLimit(version int16, r read, partitions int) int32 {
	limit := c.MaxPartitionFetchBytes
	if version < wholeBatchFetch {
		limit = min(limit, max(c.FetchMaxBytes/int32(partitions), 1))
	}
	return max(limit, r.maxBytes)
}

func (c Config) unpack(response *sarama.FetchResponse, version int16, reads []read) []outcome {
	outcomes := make([]outcome, len(reads))
	var cut []int
	for i, r := range reads {
		switch block := response.GetBlock(r.tp.Topic, r.tp.Partition); {
		case block == nil:
			outcomes[i] = r.failed(errUnanswered)
		case block.Err == sarama.ErrOffsetOutOfRange:
			outcomes[i] = r.failed(ErrOffsetOutOfRange)
		case block.Err != sarama.ErrNoError:
			outcomes[i] = r.failed(route.Err(block.Err))
		default:
			var whole bool
			if outcomes[i], whole = unpackBlock(r, block); !whole && outcomes[i].next == r.offset {
				cut = append(cut, i)
			}
		}
	}
	if version >= wholeBatchFetch && slices.ContainsFunc(outcomes, func(o outcome) bool { return o.next > o.offset }) {
		return outcomes // Others used up the response, and requests list partitions in random order.
	}
	for _, i := range cut {
		limit := c.partitionLimit(version, reads[i], len(reads))
		if limit >= c.FetchMaxBytes {
			outcomes[i] = reads[i].failed(fmt.Errorf("no whole record fits in %d bytes; raise fetch.max.bytes: %w", limit, kerr.MessageTooLarge))
		} else {
			outcomes[i].maxBytes = int32(min(4*int64(limit), int64(c.FetchMaxBytes)))
		}
	}
	return outcomes
}

// unpackBlock also reports whether the block ended at the end of a batch.
func unpackBlock(r read, block *sarama.FetchResponseBlock) (o outcome, whole bool) {
	o, whole = outcome{read: r, next: r.offset}, !block.Partial
	o.records = make([]Record, 0, countRecords(block))
	for _, set := range block.RecordsSet {
		switch {
		case set.MsgSet != nil:
			whole = !set.MsgSet.PartialTrailingMessage
			for _, wrapper := range set.MsgSet.Messages {
				o.addMessages(wrapper)
			}
		case set.RecordBatch.PartialTrailingRecord:
			o.next = max(o.next, set.RecordBatch.FirstOffset)
			return o, false
		default:
			o.addBatch(set.RecordBatch)
		}
	}
	// Compaction can empty a batch. All that sarama keeps of one is its first offset.
	if len(block.RecordsSet) == 0 && block.LastRecordsBatchOffset != nil {
		o.next = max(o.next, *block.LastRecordsBatchOffset) + 1
	}
	return o, whole
}

func countRecords(block *sarama.FetchResponseBlock) (count int) {
	for _, set := range block.RecordsSet {
		if set.MsgSet != nil {
			count += len(set.MsgSet.Messages)
		} else {
			count += len(set.RecordBatch.Records)
		}
	}
	return count
}

func (o *outcome) addBatch(batch *sarama.RecordBatch) {
	records := batch.Records
	if batch.Control {
		records = nil
	}
	for _, record := range records {
		timestamp := batch.MaxTimestamp
		if !batch.LogAppendTime {
			timestamp = batch.FirstTimestamp
			if !timestamp.IsZero() {
				timestamp = timestamp.Add(record.TimestampDelta)
			}
		}
		var headers []Header
		for _, header := range record.Headers {
			headers = append(headers, Header{Key: string(header.Key), Value: slices.Clip(header.Value)})
			o.size += len(header.Key) + len(header.Value)
		}
		o.add(Record{
			Offset: batch.FirstOffset + record.OffsetDelta, Key: record.Key, Value: record.Value,
			Headers: headers, Timestamp: timestamp, LogAppendTime: batch.LogAppendTime,
		})
	}
	o.next = max(o.next, batch.FirstOffset+int64(batch.LastOffsetDelta)+1)
}

// addMessages reads one message of the formats before Kafka 0.11, which may wrap others.
func (o *outcome) addMessages(wrapper *sarama.MessageBlock) {
	inner := wrapper.Messages()
	// A wrapper carries its last inner offset, and from magic 1 the inner ones are relative.
	var base int64
	if wrapper.Msg.Version >= 1 && len(inner) > 0 {
		base = wrapper.Offset - inner[len(inner)-1].Offset
	}
	for _, message := range inner {
		timestamp := message.Msg.Timestamp
		if wrapper.Msg.LogAppendTime {
			timestamp = wrapper.Msg.Timestamp
		}
		o.add(Record{
			Offset: base + message.Offset, Key: message.Msg.Key, Value: message.Msg.Value,
			Timestamp: timestamp, LogAppendTime: wrapper.Msg.LogAppendTime,
		})
	}
	o.next = max(o.next, wrapper.Offset+1)
}

// add passes over what precedes the offset asked for, since batches are sent whole.
func (o *outcome) add(record Record) {
	if record.Offset < o.next {
		return
	}
	record.Topic, record.Partition = o.tp.Topic, o.tp.Partition
	// Appending to either must not overwrite the next record.
	record.Key, record.Value = slices.Clip(record.Key), slices.Clip(record.Value)
	o.records = append(o.records, record)
	o.next = record.Offset + 1
	o.size += recordOverhead + len(record.Key) + len(record.Value)
}
