package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/gregor/gregor/internal/kafka"
)

// deleteRecords moves the start of logs. Each waits for its followers, so several go at once.
func (h *Handler) deleteRecords(c *call, req *kmsg.DeleteRecordsRequest) *kmsg.DeleteRecordsResponse {
	const atOnce = 64
	ctx, cancel := c.within(millis(req.TimeoutMillis))
	defer cancel()
	var deletions errgroup.Group
	deletions.SetLimit(atOnce)
	response := kmsg.NewPtrDeleteRecordsResponse()
	for _, topic := range req.Topics {
		answers := make([]kmsg.DeleteRecordsResponseTopicPartition, len(topic.Partitions))
		response.Topics = append(response.Topics, kmsg.DeleteRecordsResponseTopic{Topic: topic.Topic, Partitions: answers})
		for i, asked := range topic.Partitions {
			deletions.Go(func() error {
				tp := kafka.TopicPartition{Topic: topic.Topic, Partition: asked.Partition}
				start, err := h.deleteBefore(ctx, c, tp, asked.Offset)
				if err != nil {
					start = -1
				}
				answers[i] = kmsg.DeleteRecordsResponseTopicPartition{Partition: tp.Partition, LowWatermark: start, ErrorCode: h.partitionCode(tp, err)}
				return nil
			})
		}
	}
	_ = deletions.Wait() // Failures are in the answers.
	return response
}

func (h *Handler) deleteBefore(ctx context.Context, c *call, tp kafka.TopicPartition, offset int64) (logStart int64, err error) {
	if err := c.CheckTopic(tp.Topic); err != nil {
		return 0, err
	}
	if kafka.IsInternal(tp.Topic) {
		return 0, errInternalTopic
	}
	return h.Replicas.DeleteRecords(ctx, tp, offset)
}
