package consumer

import (
	"math"
	"slices"
	"time"

	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/kafka/record"
)

// What a Record and a Header take besides their bytes, so that empty ones count towards the limits.
const recordOverhead, headerOverhead = 128, 40

// unpack reads batches until room is used up. What precedes a bad batch is handed out first, so
// the error comes when the position has reached it.
func unpack(r read, fetched route.Fetched, room int) outcome {
	data, aborts := fetched.Records, route.NewAbortFilter(fetched.Aborted)
	o := outcome{read: r, next: r.offset, records: make([]Record, 0, expectedRecords(data, room))}
	for batch, err := range record.Batches(data) {
		if err == nil {
			err = o.addBatch(batch, aborts)
		}
		if err != nil && o.next == r.offset {
			o = r.failed(err)
			o.retry = false // The same bytes would come again.
		}
		if err != nil || o.size >= room {
			break
		}
	}
	return o
}

// expectedRecords trusts the counts in the headers only as far as there is room.
func expectedRecords(data []byte, room int) (count int) {
	for batch, err := range record.Batches(data) {
		if err != nil {
			break
		}
		count += int(max(batch.Count(), 0))
	}
	return min(count, len(data), room/recordOverhead)
}

// addBatch adds all of a batch or nothing.
func (o *outcome) addBatch(batch record.Batch, aborts *route.AbortFilter) error {
	if err := batch.Verify(); err != nil {
		return err
	}
	if !aborts.Hides(batch) {
		records, err := batch.Decode(record.DefaultMaxDecompressed)
		if err != nil {
			return err
		}
		logAppendTime := batch.LogAppendTime()
		for i := range records {
			o.add(&records[i], logAppendTime)
		}
	}
	// Compaction may have taken the batch's last records, or all of them.
	o.next = max(o.next, batch.LastOffset()+1)
	return nil
}

// add passes over what precedes the offset asked for, since batches are sent whole. It clips the
// slices, so that appending to one cannot overwrite the next record.
func (o *outcome) add(from *record.Record, logAppendTime bool) {
	if from.Offset < o.next || from.Offset == math.MaxInt64 { // No offset could follow the latter.
		return
	}
	added := Record{
		Topic: o.tp.Topic, Partition: o.tp.Partition, Offset: from.Offset,
		Key: slices.Clip(from.Key), Value: slices.Clip(from.Value), LogAppendTime: logAppendTime,
	}
	if from.Timestamp != record.NoTimestamp {
		added.Timestamp = time.UnixMilli(from.Timestamp)
	}
	for _, header := range from.Headers {
		added.Headers = append(added.Headers, Header{Key: string(header.Key), Value: slices.Clip(header.Value)})
		o.size += headerOverhead + len(header.Key) + len(header.Value)
	}
	o.records, o.next = append(o.records, added), from.Offset+1
	o.size += recordOverhead + len(from.Key) + len(from.Value)
}
