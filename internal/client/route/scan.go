package route

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/record"
)

// How much Scan asks for at first, and at most for a batch that an old broker cuts off.
const scanBytes, mostScanBytes = 256 << 10, 64 << 20

// Scan shows visit a partition's records, from an offset or Earliest up to the end that the log
// has now, until visit returns false. It is for tools: aborted records are shown too.
func (c *Cluster) Scan(ctx context.Context, tp kafka.TopicPartition, from int64, visit func(*record.Record) (more bool, err error)) error {
	only := []kafka.TopicPartition{tp}
	if from == Earliest {
		starts, err := c.ListOffsets(ctx, only, Earliest)
		if err != nil {
			return err
		}
		from = starts[tp]
	}
	ends, err := c.ListOffsets(ctx, only, Latest)
	if err != nil {
		return err
	}
	for asked := (FetchPartition{tp, from, scanBytes}); asked.Offset < ends[tp]; {
		data, err := c.fetchOne(ctx, asked)
		if err != nil {
			return err
		}
		next, more, err := visitRecords(data, asked.Offset, visit)
		switch {
		case err != nil || !more:
			return err
		case next > asked.Offset:
			asked.Offset = next
		case asked.MaxBytes < mostScanBytes:
			asked.MaxBytes *= 4
		default:
			return fmt.Errorf("%s gives no whole batch at offset %d: %w", tp, asked.Offset, kerr.MessageTooLarge)
		}
	}
	return nil
}

func (c *Cluster) fetchOne(ctx context.Context, asked FetchPartition) (data []byte, err error) {
	ctx, cancel := context.WithTimeout(ctx, c.config.RequestTimeout)
	defer cancel()
	err = c.Retry(ctx, func() error {
		leader, err := c.Leader(ctx, asked.TopicPartition)
		if err != nil {
			return err
		}
		return c.OnBroker(ctx, leader, func(conn *Conn) error {
			answers, err := conn.Fetch(ctx, FetchRequest{Partitions: []FetchPartition{asked}, MaxBytes: asked.MaxBytes})
			if err != nil {
				return err
			}
			data = answers[0].Records
			return answers[0].Err
		})
	})
	return data, err
}

func visitRecords(data []byte, from int64, visit func(*record.Record) (bool, error)) (next int64, more bool, err error) {
	for batch, err := range record.Batches(data) {
		if err == nil {
			err = batch.Verify()
		}
		var records []record.Record
		if err == nil && !batch.Control() {
			records, err = batch.Decode(record.DefaultMaxDecompressed)
		}
		if err != nil {
			return from, false, err
		}
		for i := range records {
			if records[i].Offset < from {
				continue
			}
			if more, err := visit(&records[i]); err != nil || !more {
				return from, false, err
			}
		}
		from = max(from, batch.LastOffset()+1)
	}
	return from, true, nil
}
