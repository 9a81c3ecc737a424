package mirror

import (
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/base/errs"
	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/record"
	"github.com/gregor/gregor/tools/internal/migrate"
)

// How much a fetch asks of one partition: at least, and at most unless a batch is longer.
const leastFetchBytes, usualFetchBytes = 2 << 10, 1 << 20

// cursor is one partition's place in a shard's work.
type cursor struct {
	tp    kafka.TopicPartition
	rules topicRules

	// ready means that all in this group is known. Any surprise clears it, and resume then finds the place again.
	ready         bool
	head          head
	end, position int64
	// unwritten is set if the head has news for the map, even when there are no records to claim.
	unwritten bool
	// untrimmed is set while a copy that keeps its offsets starts earlier than its source did.
	untrimmed bool
	// leader gave the last fetch, at fetchedAt. With another, or after a time unwatched, the log may be another.
	leader    route.Broker
	fetchedAt time.Time
	unwatched bool

	numbering  numbering
	fetchBytes int32
	singlyUpTo int64

	// auditAt, unless 0, is the position from which an audit is due, though not before auditAfter.
	auditAt    int64
	auditAfter time.Time

	// failures counts those in a row, since failingSince. The next try is at retryAt.
	failures              int
	failingSince, retryAt time.Time
	doubtedSince          time.Time
}

// resize fits the next fetch to how the last one went. A broker may cut off a batch that is longer than was asked for, or leave it out.
func (c *cursor) resize(fetched route.Fetched, p parcel, usual int32) error {
	switch {
	case p.Read >= fetched.End(route.ReadCommitted):
		c.fetchBytes = int32(max(leastFetchBytes, min(2*len(fetched.Records), int(usual))))
	case p.Read > c.position && 2*p.used < len(fetched.Records): // Most of it will be fetched again.
		c.fetchBytes = int32(max(leastFetchBytes, p.used+p.used/4))
	case p.Read > c.position:
		c.fetchBytes = min(2*c.fetchBytes, usual)
	case c.fetchBytes >= route.MostFetchBytes:
		return CodeRecordRefused.Errorf("the source gives no whole batch at offset %d in %d bytes", c.position, c.fetchBytes)
	default:
		c.fetchBytes *= 2
		if cutOff, err := record.Peek(fetched.Records); err == nil {
			c.fetchBytes = max(c.fetchBytes, int32(min(cutOff.Size(), route.MostFetchBytes)))
		}
	}
	return nil
}

// refusals are the errors that a batch's own records cause.
var refusals = []error{
	kerr.MessageTooLarge, kerr.RecordListTooLarge, kerr.InvalidRecord, kerr.CorruptMessage, kerr.InvalidTimestamp,
	kerr.UnsupportedCompressionType, kerr.UnsupportedForMessageFormat,
}

// delivered moves on past a parcel, or says what keeps it from that.
func (c *cursor) delivered(p parcel, d *delivery) error {
	if d.landed == len(p.batches) {
		if c.position = p.Read; len(p.batches) > 0 {
			c.end = p.batches[len(p.batches)-1].LastOffset() + 1
		}
		c.failures, c.doubtedSince = 0, time.Time{}
		return nil
	}
	if d.landed > 0 {
		c.failures = 0
	}
	switch batch := p.batches[d.landed]; {
	case d.err == nil:
		return errStale
	case !errs.IsAny(d.err, refusals...):
		return fmt.Errorf("the target: %w", d.err)
	case batch.Count() > 1:
		c.singlyUpTo = batch.last + 1
		return errStale
	default:
		return CodeRecordRefused.Errorf("the target refuses the record at offset %d, of %d bytes: %v", batch.first, len(batch.Batch), d.err)
	}
}

// passing reports whether an error is of the kind that goes away when the partition's place is found again.
func passing(err error) bool {
	return migrate.ProblemOf(err).Code == migrate.CodeUnavailable || errs.IsAny(err,
		errStale, errMisplaced, errOvertaken, route.ErrLeftOut, kerr.OffsetOutOfRange, kerr.UnknownServerError,
		kerr.OutOfOrderSequenceNumber, kerr.DuplicateSequenceNumber, kerr.UnknownProducerID)
}
