package coordinator

import (
	"context"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/offsetlog"
	"github.com/gregor/gregor/internal/kafka/record"
)

// fakeJournal is an offsets topic of one partition, whose followers a test can hold back.
type fakeJournal struct {
	mu        sync.Mutex
	records   [][2][]byte
	epoch     int32
	watermark int64
	stalled   bool
	// changed is closed and replaced when the watermark or the epoch moves.
	changed   chan struct{}
	appendErr error
	replayErr error
}

func newFakeJournal() *fakeJournal { return &fakeJournal{changed: make(chan struct{})} }

// change edits the journal, and lets the followers catch up unless they are stalled.
func (j *fakeJournal) change(edit func()) {
	j.mu.Lock()
	defer j.mu.Unlock()
	edit()
	if !j.stalled {
		j.watermark = int64(len(j.records))
	}
	close(j.changed)
	j.changed = make(chan struct{})
}

func (j *fakeJournal) length() int {
	j.mu.Lock()
	defer j.mu.Unlock()
	return len(j.records)
}

func (j *fakeJournal) partitions() int32 { return 1 }

func (j *fakeJournal) append(partition, leaderEpoch int32, entries []offsetlog.Entry) (written appended, err error) {
	var batch [][2][]byte
	size := 0
	for _, entry := range entries {
		key, value, err := entry.Encode()
		if err != nil {
			return appended{}, err
		}
		batch, size = append(batch, [2][]byte{key, value}), size+len(key)+len(value)
	}
	j.change(func() {
		switch {
		case j.appendErr != nil:
			err = j.appendErr
		case leaderEpoch != j.epoch:
			err = kerr.NotLeaderForPartition
		case size > 1<<20:
			err = kerr.MessageTooLarge
		default:
			j.records = append(j.records, batch...)
			end := int64(len(j.records))
			written = appended{end, func(ctx context.Context) error { return j.awaitCommitted(ctx, partition, leaderEpoch, end) }}
		}
	})
	return written, err
}

func (j *fakeJournal) awaitCommitted(ctx context.Context, _, leaderEpoch int32, end int64) error {
	for {
		j.mu.Lock()
		epoch, watermark, changed := j.epoch, j.watermark, j.changed
		j.mu.Unlock()
		switch {
		case epoch != leaderEpoch:
			return kerr.NotLeaderForPartition
		case watermark >= end:
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (j *fakeJournal) replay(_ context.Context, _ int32, visit func(*record.Record)) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.replayErr != nil {
		return j.replayErr
	}
	for offset, stored := range j.records {
		visit(&record.Record{Offset: int64(offset), Key: stored[0], Value: stored[1]})
	}
	return nil
}

func (j *fakeJournal) topicID(string) kafka.ID { return kafka.ID{} }
