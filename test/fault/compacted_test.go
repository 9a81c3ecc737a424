//go:build interop

package fault

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gregor/gregor/test/testenv"
)

const compactedTopic = "table"

// table is a compacted topic under load, and what a reader of all of it must find.
type table struct {
	client *kgo.Client

	want    map[string]string
	end     int64
	failure error
}

// write overwrites a few keys again and again, and deletes most others soon after it wrote them.
// Those are never written again, so one that comes back stays in sight.
func (t *table) write(ctx context.Context) {
	const overwritten, deletedAfter, keptOneIn = 7, 20, 50
	t.want = map[string]string{}
	pace := time.Tick(4 * sendInterval)
	for step := 0; ctx.Err() == nil && t.failure == nil; step++ {
		value := []byte(strconv.Itoa(step))
		records := []*kgo.Record{
			{Topic: compactedTopic, Key: fmt.Append(nil, "hot-", step%overwritten), Value: value},
			{Topic: compactedTopic, Key: fmt.Append(nil, "cold-", step), Value: value},
		}
		if step%keptOneIn != 0 {
			records = append(records, &kgo.Record{Topic: compactedTopic, Key: fmt.Append(nil, "cold-", step-deletedAfter)})
		}
		t.failure = t.client.ProduceSync(context.WithoutCancel(ctx), records...).FirstErr()
		for _, record := range records {
			apply(t.want, record)
			t.end = max(t.end, record.Offset+1)
		}
		<-pace
	}
}

func apply(state map[string]string, record *kgo.Record) {
	if record.Value == nil {
		delete(state, string(record.Key))
	} else {
		state[string(record.Key)] = string(record.Value)
	}
}

// check reads the topic from its start. Call it after write has returned.
func (t *table) check(r *rig) error {
	if t.failure != nil || t.want == nil {
		return t.failure
	}
	reader, ctx := testenv.NewClient(r.t, r.Bootstrap(), kgo.ConsumeTopics(compactedTopic)), testenv.Context(r.t)
	got, read := map[string]string{}, 0
	for next := int64(0); next < t.end; {
		fetches := reader.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return fmt.Errorf("read %s at offset %d of %d: %w", compactedTopic, next, t.end, err)
		}
		for _, record := range fetches.Records() {
			apply(got, record)
			next = record.Offset + 1
			read++
		}
	}
	r.t.Logf("%s has %d of its %d records left, for %d keys", compactedTopic, read, t.end, len(got))
	if diff := cmp.Diff(t.want, got); diff != "" {
		return fmt.Errorf("%s is not what was written (-want +got):\n%s", compactedTopic, diff)
	}
	return nil
}
