package mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/internal/base/errs"
	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/record"
	"github.com/gregor/gregor/internal/kafka/topicconfig"
	"github.com/gregor/gregor/tools/internal/admin"
	"github.com/gregor/gregor/zkmeta"
)

// setMirrored closes a topic of Gregor to other producers, or opens it, and waits until each leader knows.
func (m *Mirror) setMirrored(ctx context.Context, topic string, mirrored bool) error {
	var set map[string]string
	remove := []string{topicconfig.MirroredSetting}
	if mirrored {
		set, remove = map[string]string{topicconfig.MirroredSetting: "true"}, nil
	}
	if err := admin.ViaBrokers(m.target).AlterConfig(ctx, zkmeta.TopicEntity(topic), set, remove); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	partitions, err := m.target.TopicPartitions(ctx, topic)
	for _, tp := range partitions {
		if err == nil {
			err = m.target.Retry(ctx, func() error { return m.probe(ctx, tp, mirrored) })
		}
	}
	return err
}

// probe sends a batch with no records, which is always refused. The code says whether that is for its producer.
func (m *Mirror) probe(ctx context.Context, tp kafka.TopicPartition, mirrored bool) error {
	leader, err := m.target.Leader(ctx, tp)
	if err != nil {
		return err
	}
	request := &kmsg.ProduceRequest{Acks: 1, Topics: []kmsg.ProduceRequestTopic{{
		Topic: tp.Topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: tp.Partition, Records: record.EmptyBatch(0, 0, -1)}},
	}}}
	return m.target.OnBroker(ctx, leader, func(conn *route.Conn) error {
		response, err := route.Ask[*kmsg.ProduceResponse](ctx, conn, request, newestProduce)
		if err != nil || len(response.Topics) == 0 || len(response.Topics[0].Partitions) == 0 {
			return cmp.Or(err, route.ErrLeftOut)
		}
		switch refusal := kerr.ErrorForCode(response.Topics[0].Partitions[0].ErrorCode); {
		case !errs.IsAny(refusal, kerr.PolicyViolation, kerr.InvalidRecord):
			return refusal
		case errors.Is(refusal, kerr.PolicyViolation) != mirrored:
			return fmt.Errorf("the leader of %s has yet to hear of %s: %w", tp, topicconfig.MirroredSetting, kerr.LeaderNotAvailable)
		}
		return nil
	})
}
