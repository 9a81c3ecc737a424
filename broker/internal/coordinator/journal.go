package coordinator

import (
	"context"
	"fmt"

	"github.com/gregor/gregor/broker/internal/metadata"
	"github.com/gregor/gregor/broker/internal/replica"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/record"
	"github.com/gregor/gregor/internal/kafka/topicconfig"
)

// journal is an internal topic, as its leader sees it.
type journal interface {
	// partitions returns their number, or 0 if the topic is not known yet.
	partitions() int32
	// topicID returns the id that a topic has now, or zero if there is no such topic.
	topicID(name string) kafka.ID
	// config returns the settings of a partition's log.
	config(partition int32) (topicconfig.Config, error)
	append(partition int32, batch record.Batch, options replica.AppendOptions) (appended, error)
	appendMarker(partition int32, marker record.Marker, serial int64, options replica.AppendOptions) (appended, error)
	// awaitCommitted waits until the high watermark has reached end.
	awaitCommitted(ctx context.Context, partition, leaderEpoch int32, end int64) error
	// replay visits every batch up to the end of the log, past the high watermark: a leader never takes
	// back what it has, and readers wait for the watermark. A batch is valid during the call only.
	replay(ctx context.Context, partition int32, visit func(record.Batch) error) error
}

// appended is a batch in the leader's log. The zero value stands for nothing written.
type appended struct {
	// end is the offset after the batch.
	end int64
	// repeat marks a marker that the log had already.
	repeat bool
	// wait blocks until enough replicas have the batch.
	wait func(context.Context) error
}

// replicatedJournal is the real topic.
type replicatedJournal struct {
	topic    string
	replicas *replica.Manager
	metadata *metadata.Cache
}

func (j replicatedJournal) at(partition int32) kafka.TopicPartition {
	return kafka.TopicPartition{Topic: j.topic, Partition: partition}
}

func (j replicatedJournal) partitions() int32 { return countPartitions(j.metadata.View(), j.topic) }

func (j replicatedJournal) topicID(name string) kafka.ID {
	if topic, known := j.metadata.View().Topic(name); known {
		return topic.ID
	}
	return kafka.ID{}
}

func (j replicatedJournal) config(partition int32) (topicconfig.Config, error) {
	leading, err := j.replicas.Leading(j.at(partition), replica.AnyEpoch)
	if err != nil {
		return topicconfig.Config{}, err
	}
	return leading.Log.Config(), nil
}

func (j replicatedJournal) append(partition int32, batch record.Batch, options replica.AppendOptions) (appended, error) {
	return asAppended(j.replicas.Append(j.at(partition), batch, options))
}

func (j replicatedJournal) appendMarker(partition int32, marker record.Marker, serial int64, options replica.AppendOptions) (appended, error) {
	return asAppended(j.replicas.AppendMarker(j.at(partition), marker, serial, options))
}

func asAppended(written replica.Appended, err error) (appended, error) {
	if err != nil {
		return appended{}, err
	}
	return appended{end: written.NextOffset, repeat: written.Duplicate, wait: written.Wait}, nil
}

func (j replicatedJournal) awaitCommitted(ctx context.Context, partition, leaderEpoch int32, end int64) error {
	leading, err := j.replicas.Leading(j.at(partition), leaderEpoch)
	if err == nil && leading.HighWatermark < end {
		_, err = j.replicas.AwaitCommitted(ctx, j.at(partition), leaderEpoch)
	}
	return err
}

func (j replicatedJournal) replay(ctx context.Context, partition int32, visit func(record.Batch) error) error {
	leading, err := j.replicas.Leading(j.at(partition), replica.AnyEpoch)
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
		if err := visit(batch); err != nil {
			return fmt.Errorf("batch at offset %d: %w", batch.BaseOffset(), err)
		}
	}
	return nil
}
