package coordinator

import (
	"context"
	"fmt"
	"time"

	"github.com/sirupsen/logrus"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/broker/internal/metadata"
	"github.com/gregor/gregor/broker/internal/replica"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/offsetlog"
	"github.com/gregor/gregor/internal/kafka/record"
	"github.com/gregor/gregor/internal/kafka/topicconfig"
)

// Deps are the parts of the broker that a coordinator works through.
type Deps struct {
	Replicas    *replica.Manager
	Metadata    *metadata.Cache
	CreateTopic CreateTopicFunc
	Log         logrus.FieldLogger
}

// New returns a coordinator that has no groups until Lead is called. Close it before the replicas.
func New(config Config, deps Deps) *Coordinator {
	c := newCoordinator(config, replicatedJournal{deps.Replicas, deps.Metadata}, deps.Log)
	c.locator = newLocator(deps.Metadata, deps.CreateTopic)
	return c
}

// replicatedJournal is the real offsets topic.
type replicatedJournal struct {
	replicas *replica.Manager
	metadata *metadata.Cache
}

func (j replicatedJournal) partitions() int32 { return countPartitions(j.metadata.View()) }

func (j replicatedJournal) topicID(name string) kafka.ID {
	if topic, known := j.metadata.View().Topic(name); known {
		return topic.ID
	}
	return kafka.ID{}
}

// maxBatchBytes stops a small request, whose long group name is repeated in every record, from
// taking much memory before the log refuses it.
const maxBatchBytes = 16 << 20

func (j replicatedJournal) append(partition, leaderEpoch int32, entries []offsetlog.Entry) (appended, error) {
	leading, err := j.replicas.Leading(offsetsPartition(partition), replica.AnyEpoch)
	if err != nil {
		return appended{}, err
	}
	batch, err := encodeEntries(entries, leading.Log.Config())
	if err != nil {
		return appended{}, err
	}
	if batch.Count() == 0 { // The members of such a group join again when its coordinator changes.
		return appended{end: leading.Log.EndOffset(), wait: func(context.Context) error { return nil }}, nil
	}
	written, err := j.replicas.Append(offsetsPartition(partition), batch,
		replica.AppendOptions{AcksAll: true, Fenced: true, LeaderEpoch: leaderEpoch})
	if err != nil {
		return appended{}, err
	}
	return appended{end: written.NextOffset, wait: written.Wait}, nil
}

// encodeEntries leaves out the entries that the log's format has no record for.
func encodeEntries(entries []offsetlog.Entry, config topicconfig.Config) (record.Batch, error) {
	hasHeaders := config.Magic() == 2
	format := offsetlog.Format{Release: config.Protocol.Release, TrailingID: !hasHeaders && !config.AsKafka08}
	var builder record.Builder
	now := time.Now().UnixMilli()
	for _, entry := range entries {
		if !format.Holds(entry) {
			continue
		}
		key, value, err := format.Encode(entry)
		if err != nil {
			return nil, err
		}
		var headers []record.Header
		if hasHeaders && entry.Offset != nil && !entry.Offset.TopicID.IsZero() {
			headers = []record.Header{{Key: []byte(offsetlog.TopicIDHeader), Value: entry.Offset.TopicID[:]}}
		}
		builder.Add(now, key, value, headers)
		if builder.Size() > maxBatchBytes {
			return nil, kerr.MessageTooLarge
		}
	}
	return builder.Finish(record.None)
}

func (j replicatedJournal) awaitCommitted(ctx context.Context, partition, leaderEpoch int32, end int64) error {
	leading, err := j.replicas.Leading(offsetsPartition(partition), leaderEpoch)
	if err == nil && leading.HighWatermark < end {
		_, err = j.replicas.AwaitCommitted(ctx, offsetsPartition(partition), leaderEpoch)
	}
	return err
}

func (j replicatedJournal) replay(ctx context.Context, partition int32, visit func(*record.Record)) error {
	leading, err := j.replicas.Leading(offsetsPartition(partition), replica.AnyEpoch)
	if err != nil {
		return err
	}
	for batch, err := range leading.Log.Scan(leading.Log.StartOffset(), leading.Log.EndOffset()) {
		if err != nil {
			return err
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		for r, err := range batch.Records(record.DefaultMaxDecompressed) {
			if err != nil {
				return fmt.Errorf("batch at offset %d: %w", batch.BaseOffset(), err)
			}
			visit(r)
		}
	}
	return nil
}
