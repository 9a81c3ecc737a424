// Package tail prints a consumer's records, and leaves its positions at exactly what was printed.
package tail

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/gregor/gregor/consumer"
)

// Limits say when to stop. Zero means never.
type Limits struct {
	Records int64
	// Idle is the longest wait for the next record.
	Idle time.Duration
}

// Copy prints until a limit is reached or ctx ends, neither of which is an error, and returns
// how many records it printed. Those that it polled but could not print are put back, so that
// an automatic commit leaves them for the group's next reader.
func (r *Reader) Copy(ctx context.Context, out io.Writer, format Format, limits Limits) (printed int64, err error) {
	var text []byte
	var ends []int
	for limits.Records == 0 || printed < limits.Records {
		records, err := poll(ctx, r.consumer, limits.Idle)
		if len(records) == 0 && err == nil && ctx.Err() == nil {
			err = r.checkSilence(ctx, printed)
		}
		if len(records) == 0 {
			return printed, err
		}
		text, ends = text[:0], ends[:0]
		for _, record := range records {
			if limits.Records > 0 && printed+int64(len(ends)) == limits.Records {
				break
			}
			text = format.Append(text, record)
			ends = append(ends, len(text))
		}
		written, err := out.Write(text)
		whole := 0
		for whole < len(ends) && ends[whole] <= written {
			whole++
		}
		printed += int64(whole)
		if err = errors.Join(err, putBack(r.consumer, records[whole:])); err != nil {
			return printed, err
		}
	}
	return printed, nil
}

// checkSilence fails if Limits.Idle ran out for another reason than the end of the records.
func (r *Reader) checkSilence(ctx context.Context, printed int64) error {
	if r.joins && r.consumer.MemberID() == "" && printed == 0 {
		return fmt.Errorf("timed out before joining group %s; raise --timeout-ms, or see why with --log-level info", r.config.Group)
	}
	return checkReachable(ctx, r.config, r.consumer.Assignment())
}

// poll returns neither records nor an error when it is time to stop.
func poll(ctx context.Context, from *consumer.Consumer, idle time.Duration) ([]consumer.Record, error) {
	if idle > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, idle)
		defer cancel()
	}
	records, err := from.Poll(ctx)
	if ctx.Err() != nil && errors.Is(err, ctx.Err()) {
		return nil, nil
	}
	return records, err
}

func putBack(from *consumer.Consumer, unprinted []consumer.Record) error {
	done := map[consumer.TopicPartition]bool{}
	for _, record := range unprinted {
		if tp := record.TopicPartition(); !done[tp] {
			done[tp] = true
			// A partition that was lost meanwhile will not be committed anyway.
			if err := from.Seek(tp, record.Offset); err != nil && !errors.Is(err, consumer.ErrNotAssigned) {
				return err
			}
		}
	}
	return nil
}
