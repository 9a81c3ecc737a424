package route

import (
	"context"
	"fmt"
	"iter"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/record"
)

// How much a scan asks for at first, and in the long run.
const firstScanBytes, scanBytes = 16 << 10, 1 << 20

// MostFetchBytes is the most to ask for when an old broker cuts a batch off.
const MostFetchBytes = 64 << 20

// Scan shows visit a partition's records, from an offset or Earliest up to the end that the log
// has now, until visit returns false. It is for tools: aborted records are shown too.
func (c *Cluster) Scan(ctx context.Context, tp kafka.TopicPartition, from int64, visit func(*record.Record) (more bool, err error)) error {
	return c.ScanIsolated(ctx, tp, from, ReadUncommitted, visit)
}

// ScanIsolated is Scan for a reader of either isolation.
func (c *Cluster) ScanIsolated(ctx context.Context, tp kafka.TopicPartition, from int64, isolation Isolation, visit func(*record.Record) (more bool, err error)) error {
	only := []kafka.TopicPartition{tp}
	if from == Earliest {
		starts, err := c.ListOffsets(ctx, only, Earliest)
		if err != nil {
			return err
		}
		from = starts[tp]
	}
	ends, err := c.ListOffsetsIsolated(ctx, only, Latest, isolation)
	if err != nil {
		return err
	}
	for r, err := range c.Records(ctx, tp, from, ends[tp], isolation) {
		if err != nil {
			return err
		}
		if more, err := visit(r); err != nil || !more {
			return err
		}
	}
	return nil
}

// Records yields those from one offset and below another. Their bytes stay valid. An error comes last.
func (c *Cluster) Records(ctx context.Context, tp kafka.TopicPartition, from, to int64, isolation Isolation) iter.Seq2[*record.Record, error] {
	return func(yield func(*record.Record, error) bool) {
		for batch, err := range c.Batches(ctx, tp, from, to, isolation) {
			var records []record.Record
			if err == nil {
				records, err = batch.Decode(record.DefaultMaxDecompressed)
			}
			if err != nil {
				yield(nil, err)
				return
			}
			for i := range records {
				if offset := records[i].Offset; offset >= to || offset >= from && !yield(&records[i], nil) {
					return
				}
			}
		}
	}
}

// Batches yields, with their CRCs checked, the batches from the one that holds an offset to the first that
// reaches another. It leaves out markers and, under ReadCommitted, what was aborted. An error comes last.
func (c *Cluster) Batches(ctx context.Context, tp kafka.TopicPartition, from, to int64, isolation Isolation) iter.Seq2[record.Batch, error] {
	return func(yield func(record.Batch, error) bool) {
		for next, size := from, int32(firstScanBytes); next < to; {
			fetched, err := c.fetchOne(ctx, FetchPartition{tp, next, size}, isolation)
			if err != nil {
				yield(nil, err)
				return
			}
			asked, aborts := next, NewAbortFilter(fetched.Aborted)
			for batch, err := range record.Batches(fetched.Records) {
				if err == nil {
					err = batch.Verify()
				}
				if err != nil {
					yield(nil, fmt.Errorf("%s at offset %d: %w", tp, next, err))
					return
				}
				if !aborts.Hides(batch) && batch.LastOffset() >= next && !yield(batch, nil) {
					return
				}
				if next = max(next, batch.LastOffset()+1); next >= to {
					return
				}
			}
			if next == asked && size >= MostFetchBytes {
				yield(nil, fmt.Errorf("%s gives no whole batch at offset %d: %w", tp, next, kerr.MessageTooLarge))
				return
			}
			if next == asked || size < scanBytes {
				size *= 4
			}
		}
	}
}

// fetchOne is for an offset that the log is known to have reached, which a new leader may not show at once.
func (c *Cluster) fetchOne(ctx context.Context, asked FetchPartition, isolation Isolation) (fetched Fetched, err error) {
	ctx, cancel := context.WithTimeout(ctx, c.config.RequestTimeout)
	defer cancel()
	err = c.Retry(ctx, func() error {
		return c.OnLeader(ctx, asked.TopicPartition, func(conn *Conn) (err error) {
			fetched, err = conn.FetchOne(ctx, asked, FetchRequest{Isolation: isolation})
			if err == nil && len(fetched.Records) == 0 && fetched.End(isolation) <= asked.Offset {
				return fmt.Errorf("%s shows nothing from offset %d on: %w", asked.TopicPartition, asked.Offset, kerr.OffsetNotAvailable)
			}
			return err
		})
	})
	return fetched, err
}
