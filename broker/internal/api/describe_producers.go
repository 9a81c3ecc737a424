package api

import (
	"cmp"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/internal/kafka"
)

// describeProducers is how tools look for a transaction that hangs (KIP-664). Any replica answers.
func (h *Handler) describeProducers(c *call, req *kmsg.DescribeProducersRequest) *kmsg.DescribeProducersResponse {
	resp, seen := kmsg.NewPtrDescribeProducersResponse(), onceEach[kafka.TopicPartition]{}
	for _, topic := range req.Topics {
		answer, denial := kmsg.DescribeProducersResponseTopic{Topic: topic.Topic}, c.CheckTopic(topic.Topic)
		for _, partition := range topic.Partitions {
			tp := kafka.TopicPartition{Topic: topic.Topic, Partition: partition}
			described := kmsg.DescribeProducersResponseTopicPartition{Partition: partition}
			err := cmp.Or(denial, h.checkExists(tp))
			if err == nil && !seen.isNew(tp) { // Or a small request could ask for a huge response.
				err = kerr.InvalidRequest
			}
			if err == nil {
				described.ActiveProducers, err = h.activeProducers(tp)
			}
			described.ErrorCode = h.code(err)
			answer.Partitions = append(answer.Partitions, described)
		}
		resp.Topics = append(resp.Topics, answer)
	}
	return resp
}

func (h *Handler) activeProducers(tp kafka.TopicPartition) (active []kmsg.DescribeProducersResponseTopicPartitionActiveProducer, err error) {
	log, found := h.Logs.Log(tp)
	if !found {
		return nil, kerr.NotLeaderForPartition
	}
	for _, p := range log.Producers() {
		active = append(active, kmsg.DescribeProducersResponseTopicPartitionActiveProducer{
			ProducerID: p.ProducerID, ProducerEpoch: int32(p.Epoch), LastSequence: p.LastSequence, LastTimestamp: p.Timestamp,
			CoordinatorEpoch: p.CoordinatorEpoch, CurrentTxnStartOffset: p.TxnFirstOffset,
		})
	}
	return active, nil
}
