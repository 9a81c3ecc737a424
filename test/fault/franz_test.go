//go:build interop

package fault

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/test/testenv"
)

const (
	memberSession   = 6 * time.Second
	memberHeartbeat = 500 * time.Millisecond
)

type franzSender struct{ client *kgo.Client }

func newFranzSender(r *rig) franzSender {
	options := []kgo.Opt{kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0), kgo.UnknownTopicRetries(-1)}
	if r.acksOne {
		options = append(options, kgo.RequiredAcks(kgo.LeaderAck()), kgo.DisableIdempotentWrite())
	} else {
		options = append(options, r.idempotence())
	}
	return franzSender{testenv.NewClient(r.t, r.Bootstrap(), options...)}
}

func (s franzSender) send(ctx context.Context, partition int32, value []byte, done func(int64, error)) {
	s.client.Produce(ctx, &kgo.Record{Topic: topic, Partition: partition, Value: value}, func(record *kgo.Record, err error) { done(record.Offset, err) })
}

func (s franzSender) close() { s.client.Close() }

func (l *load) consumeWithFranz(ctx context.Context, group string) {
	client, err := kgo.NewClient(append(testenv.ImpatientClient(l.rig.Bootstrap()...),
		kgo.ConsumerGroup(group), kgo.ConsumeTopics(topic), kgo.DisableAutoCommit(),
		kgo.SessionTimeout(memberSession), kgo.RebalanceTimeout(memberSession), kgo.HeartbeatInterval(memberHeartbeat),
	)...)
	if err != nil {
		l.t.Error(err)
		return
	}
	defer client.Close()
	for pace := time.Tick(commitInterval); ctx.Err() == nil; <-pace {
		// Errors are expected under faults. The history shows whether any record suffered.
		for _, record := range client.PollFetches(nil).Records() { //nolint:staticcheck // A nil context asks for what is buffered.
			l.history.received(group, sighting{record.Partition, record.Offset, parseStamp(record.Value)})
		}
		uncommitted, offsets := client.UncommittedOffsets(), map[int32]int64{}
		for partition, at := range uncommitted[topic] {
			offsets[partition] = at.Offset
		}
		if len(offsets) > 0 {
			l.commit(group, offsets, func() bool { return commitWithFranz(ctx, client, uncommitted) })
		}
	}
}

func commitWithFranz(ctx context.Context, client *kgo.Client, offsets map[string]map[int32]kgo.EpochOffset) (succeeded bool) {
	client.CommitOffsetsSync(ctx, offsets, func(_ *kgo.Client, _ *kmsg.OffsetCommitRequest, response *kmsg.OffsetCommitResponse, err error) {
		if err != nil {
			return
		}
		accepted := 0
		for _, t := range response.Topics {
			for _, p := range t.Partitions {
				if p.ErrorCode == 0 {
					accepted++
				}
			}
		}
		succeeded = accepted == len(offsets[topic])
	})
	return succeeded
}
