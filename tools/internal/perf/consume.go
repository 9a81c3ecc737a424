package perf

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/gregor/gregor/consumer"
)

// Consume is one run of consumer-perf-test.
type Consume struct {
	Config  consumer.Config
	Topic   string
	Records int64
	// Timeout is the longest wait for the next record.
	Timeout time.Duration
	// Interval, if not zero, is the time between lines of progress, which then replace the total.
	Interval   time.Duration
	HideHeader bool
}

const consumeColumns = "data.consumed.in.MB, MB.sec, data.consumed.in.nMsg, nMsg.sec, " +
	"rebalance.time.ms, fetch.time.ms, fetch.MB.sec, fetch.nMsg.sec"

// reading is what was read in a span of time, and how much of that span went on rebalances.
type reading struct {
	tally
	rebalancing time.Duration
}

// consumption is a run under way. Only the goroutine that polls touches it.
type consumption struct {
	Consume
	out           io.Writer
	window, total reading
	joiningSince  time.Time
}

// Run reads until it has enough records or ctx ends. Running out of records is an error.
func (job Consume) Run(ctx context.Context, out io.Writer) error {
	c, err := consumer.New(ctx, job.Config)
	if err != nil {
		return err
	}
	err = (&consumption{Consume: job, out: out}).measure(ctx, c)
	closing, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopGrace)
	defer cancel()
	return errors.Join(err, c.CommitAndClose(closing))
}

func (r *consumption) measure(ctx context.Context, c *consumer.Consumer) error {
	if _, err := c.Partitions(ctx, r.Topic); err != nil {
		return err
	}
	start := time.Now()
	r.window.since, r.total.since, r.joiningSince = start, start, start
	listener := consumer.Listener{Assigned: r.joined, Revoked: r.left, Lost: r.left}
	if err := c.Subscribe(consumer.Subscription{Topics: []string{r.Topic}, Listener: listener}); err != nil {
		return err
	}
	switch {
	case r.HideHeader:
	case r.Interval > 0:
		fmt.Fprintln(r.out, "time, threadId,", consumeColumns)
	default:
		fmt.Fprintln(r.out, "start.time, end.time,", consumeColumns)
	}
	end, err := r.read(ctx, c)
	if r.Interval == 0 {
		fmt.Fprintf(r.out, "%s, %s, %s\n", kafkaTime(start), kafkaTime(end), r.columns(r.total, end))
	} else if r.window.records > 0 {
		r.printWindow(end)
	}
	return err
}

// read returns the time of the last record, so that a vain wait for more does not lower the rates.
func (r *consumption) read(ctx context.Context, c *consumer.Consumer) (last time.Time, err error) {
	last = r.total.since
	for r.total.records < r.Records {
		waiting, cancel := context.WithTimeout(ctx, r.Timeout)
		records, err := c.Poll(waiting)
		cancel()
		switch {
		case ctx.Err() != nil && errors.Is(err, ctx.Err()):
			return last, nil
		case errors.Is(err, context.DeadlineExceeded):
			return last, fmt.Errorf("read %d of %d records, and then none for %s; raise --timeout to wait longer", r.total.records, r.Records, r.Timeout)
		case err != nil:
			return last, err
		}
		for _, record := range records {
			r.window.add(len(record.Key)+len(record.Value), 0)
			r.total.add(len(record.Key)+len(record.Value), 0)
		}
		if last = time.Now(); r.Interval > 0 && last.Sub(r.window.since) >= r.Interval {
			r.printWindow(last)
		}
	}
	return last, nil
}

func (r *consumption) joined(context.Context, *consumer.Consumer, []consumer.TopicPartition) error {
	if !r.joiningSince.IsZero() {
		took := time.Since(r.joiningSince)
		r.window.rebalancing += took
		r.total.rebalancing += took
		r.joiningSince = time.Time{}
	}
	return nil
}

func (r *consumption) left(context.Context, *consumer.Consumer, []consumer.TopicPartition) error {
	r.joiningSince = time.Now()
	return nil
}

func (r *consumption) printWindow(now time.Time) {
	fmt.Fprintf(r.out, "%s, 0, %s\n", kafkaTime(now), r.columns(r.window, now))
	r.window = reading{tally: tally{since: now}}
}

// columns gives the amounts since the start, and the rates within span.
func (r *consumption) columns(span reading, end time.Time) string {
	took := end.Sub(span.since)
	fetching := max(took-span.rebalancing, 0)
	return fmt.Sprintf("%.4f, %.4f, %d, %.4f, %d, %d, %.4f, %.4f",
		r.total.megabytes(), perSecond(span.megabytes(), took), r.total.records, perSecond(span.records, took),
		span.rebalancing.Milliseconds(), fetching.Milliseconds(), perSecond(span.megabytes(), fetching), perSecond(span.records, fetching))
}

func kafkaTime(t time.Time) string {
	return fmt.Sprintf("%s:%03d", t.Format(time.DateTime), t.UnixMilli()%1000)
}
