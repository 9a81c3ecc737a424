package consumer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/client/route"
)

// fetch makes one Fetch request.
func (f *fetcher) fetch(ctx context.Context, leader route.Broker, reads []read) []outcome {
	var answers []route.Fetched
	var limited bool
	started := time.Now()
	err := f.cluster.OnBroker(ctx, leader, func(conn *route.Conn) (err error) {
		limited = conn.LimitsFetches()
		answers, err = conn.Fetch(ctx, f.config.fetchRequest(limited, reads))
		return err
	})
	took := time.Since(started)
	var outcomes []outcome
	if err == nil {
		outcomes = f.config.outcomesOf(limited, answers, reads)
	} else {
		for _, r := range reads {
			outcomes = append(outcomes, r.failed(err))
		}
	}
	if ctx.Err() == nil || err == nil { // A fetch that the consumer cut short has not failed.
		f.config.Hooks.reportFetch(leader, took, answers, outcomes)
	}
	return outcomes
}

// fetchRequest is for a broker that obeys a limit on the whole response, or for one that does not.
func (c Config) fetchRequest(limited bool, reads []read) route.FetchRequest {
	request := route.FetchRequest{MaxWait: c.FetchMaxWait, MinBytes: c.FetchMinBytes, MaxBytes: c.FetchMaxBytes, Isolation: c.isolation()}
	for _, r := range reads {
		request.Partitions = append(request.Partitions, route.FetchPartition{TopicPartition: r.tp, Offset: r.offset, MaxBytes: c.partitionLimit(limited, r, len(reads))})
	}
	return request
}

func (c Config) partitionLimit(limited bool, r read, partitions int) int32 {
	limit := c.MaxPartitionFetchBytes
	if !limited {
		limit = min(limit, max(c.FetchMaxBytes/int32(partitions), 1))
	}
	return max(limit, r.maxBytes)
}

// outcomesOf unpacks until FetchMaxBytes is used up, however well the records were compressed.
// Reads come in random order, so no partition is always the one left out.
func (c Config) outcomesOf(limited bool, answers []route.Fetched, reads []read) []outcome {
	outcomes, room := make([]outcome, len(reads)), int(c.FetchMaxBytes)
	var cut []int
	for i, r := range reads {
		switch answer := answers[i]; {
		case errors.Is(answer.Err, kerr.OffsetOutOfRange):
			outcomes[i] = r.failed(ErrOffsetOutOfRange)
		case answer.Err != nil:
			outcomes[i] = r.failed(answer.Err)
		case len(answer.Records) == 0 || room <= 0:
			outcomes[i] = outcome{read: r, next: r.offset}
		default:
			outcomes[i] = unpack(r, answer, room)
			room -= outcomes[i].size
			if outcomes[i].err == nil && outcomes[i].next == r.offset {
				cut = append(cut, i)
			}
		}
	}
	if limited && slices.ContainsFunc(outcomes, func(o outcome) bool { return o.next > o.offset }) {
		return outcomes // They were cut to make room for others.
	}
	for _, i := range cut {
		outcomes[i] = c.askForMore(reads[i], c.partitionLimit(limited, reads[i], len(reads)))
	}
	return outcomes
}

// askForMore deals with an old broker's way to say that a record is larger than the limit.
func (c Config) askForMore(r read, limit int32) outcome {
	if limit >= c.FetchMaxBytes {
		return r.failed(fmt.Errorf("no whole record fits in %d bytes; raise fetch.max.bytes: %w", limit, kerr.MessageTooLarge))
	}
	r.maxBytes = int32(min(4*int64(limit), int64(c.FetchMaxBytes)))
	return outcome{read: r, next: r.offset}
}
