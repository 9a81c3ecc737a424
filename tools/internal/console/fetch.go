package console

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/record"
)

// fetchBytes holds the largest record of a stock broker: before 0.10.1 a larger one is cut off.
const fetchBytes = 2 << 20

// readBackwards fills a page from end downwards. A log can only be read forwards, and compaction
// leaves gaps, so it reads ever longer stretches until it has enough.
func readBackwards(ctx context.Context, conn *route.Conn, tp kafka.TopicPartition, start, end int64) ([]shownRecord, error) {
	page := []shownRecord{}
	for span := int64(pageRecords); end > start && len(page) < pageRecords; span = 4 * min(span, math.MaxInt64/4) {
		from := max(start, end-span)
		stretch, err := readStretch(ctx, conn, tp, from, end)
		if err != nil {
			return nil, fmt.Errorf("read %s from offset %d: %w", tp, from, err)
		}
		slices.Reverse(stretch)
		page, end = append(page, stretch...), from
	}
	return page[:min(len(page), pageRecords)], nil
}

// readStretch gives the last pageRecords of the records from one offset up to another.
func readStretch(ctx context.Context, conn *route.Conn, tp kafka.TopicPartition, from, end int64) (shown []shownRecord, err error) {
	for next := from; next < end; {
		fetched, isolation, err := fetchAny(ctx, conn, tp, next)
		if err != nil || len(fetched.Records) == 0 {
			return shown, err
		}
		asked, aborts := next, route.NewAbortFilter(fetched.Aborted)
		for batch, err := range record.Batches(fetched.Records) {
			if errors.Is(err, record.ErrPartial) || next >= end {
				break
			}
			var records []record.Record
			if err == nil && !batch.Control() {
				records, err = batch.Decode(record.DefaultMaxDecompressed)
			}
			if err != nil {
				return nil, err
			}
			records = slices.DeleteFunc(records, func(r record.Record) bool { return r.Offset < next || r.Offset >= end })
			withheld := whyWithheld(aborts.Hides(batch), isolation)
			for _, r := range last(records, pageRecords) {
				shown = last(append(shown, showRecord(tp.Topic, r, withheld)), pageRecords)
			}
			next = max(next, batch.LastOffset()+1)
		}
		if next == asked {
			return nil, fmt.Errorf("no whole record fits in %d bytes", fetchBytes)
		}
	}
	return shown, nil
}

// whyWithheld says why a read_committed consumer is not given a record, if it is not.
func whyWithheld(aborted bool, readWith route.Isolation) string {
	switch {
	case aborted:
		return "aborted"
	case readWith == route.ReadUncommitted:
		return "unstable"
	}
	return ""
}

// fetchAny reads committed as far as it can, since only then does a broker say what was aborted.
// It waits for nothing, where a consumer's poll could not tell a gap from a slow broker.
func fetchAny(ctx context.Context, conn *route.Conn, tp kafka.TopicPartition, offset int64) (route.Fetched, route.Isolation, error) {
	asked := route.FetchPartition{TopicPartition: tp, Offset: offset, MaxBytes: fetchBytes}
	fetched, err := conn.FetchOne(ctx, asked, route.FetchRequest{Isolation: route.ReadCommitted})
	if err != nil || len(fetched.Records) > 0 {
		return fetched, route.ReadCommitted, err
	}
	fetched, err = conn.FetchOne(ctx, asked, route.FetchRequest{Isolation: route.ReadUncommitted})
	return fetched, route.ReadUncommitted, err
}
