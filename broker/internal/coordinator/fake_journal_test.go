package coordinator

import (
	"context"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/broker/internal/replica"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/record"
	"github.com/gregor/gregor/internal/kafka/topicconfig"
)

// fakeJournal is an internal topic of one partition, whose followers a test can hold back.
type fakeJournal struct {
	mu        sync.Mutex
	batches   []record.Batch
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
		j.watermark = j.end()
	}
	close(j.changed)
	j.changed = make(chan struct{})
}

func (j *fakeJournal) length() int {
	j.mu.Lock()
	defer j.mu.Unlock()
	return int(j.end())
}

func (j *fakeJournal) partitions() int32 { return 1 }

func (j *fakeJournal) config(int32) (topicconfig.Config, error) { return topicconfig.Default(), nil }

func (j *fakeJournal) end() int64 {
	if len(j.batches) == 0 {
		return 0
	}
	return j.batches[len(j.batches)-1].LastOffset() + 1
}

func (j *fakeJournal) add(batch record.Batch) {
	batch = slices.Clone(batch)
	batch.Stamp(j.end(), j.epoch)
	j.batches = append(j.batches, batch)
}

// plant writes a record that no coordinator would.
func (j *fakeJournal) plant(key, value []byte) {
	var builder record.Builder
	builder.Add(0, key, value, nil)
	batch, _ := builder.Finish(record.None)
	j.change(func() { j.add(batch) })
}

// failOver loses what has not been replicated, and returns the next leader's epoch.
func (j *fakeJournal) failOver() int32 {
	j.change(func() {
		j.batches = slices.DeleteFunc(j.batches, func(batch record.Batch) bool { return batch.LastOffset() >= j.watermark })
		j.stalled = false
		j.epoch++
	})
	return j.epoch
}

func (j *fakeJournal) append(partition int32, batch record.Batch, options replica.AppendOptions) (written appended, err error) {
	j.change(func() {
		switch {
		case j.appendErr != nil:
			err = j.appendErr
		case options.LeaderEpoch != j.epoch:
			err = kerr.NotLeaderForPartition
		case len(batch) > 1<<20:
			err = kerr.MessageTooLarge
		default:
			j.add(batch)
			end := j.end()
			written = appended{end: end, wait: func(ctx context.Context) error { return j.awaitCommitted(ctx, partition, options.LeaderEpoch, end) }}
		}
	})
	return written, err
}

func (j *fakeJournal) appendMarker(partition int32, marker record.Marker, _ int64, options replica.AppendOptions) (appended, error) {
	return j.append(partition, marker.Batch(0), options)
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

func (j *fakeJournal) replay(_ context.Context, _ int32, visit func(record.Batch) error) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.replayErr != nil {
		return j.replayErr
	}
	for _, batch := range j.batches {
		if err := visit(batch); err != nil {
			return err
		}
	}
	return nil
}

func (j *fakeJournal) topicID(string) kafka.ID { return kafka.ID{} }
