package api

import (
	"cmp"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/broker/internal/replica"
	"github.com/gregor/gregor/internal/commitlog"
	"github.com/gregor/gregor/internal/kafka"
)

// The timestamps that name a place in the log, not a time.
const latestOffset, earliestOffset, maxTimestampOffset, earliestLocalOffset, latestTieredOffset = -1, -2, -3, -4, -5

var noOffset = commitlog.Timed{Offset: -1, Timestamp: -1, LeaderEpoch: -1}

// listOffsets answers version 0 by segment, and later versions by record.
func (h *Handler) listOffsets(c *call, req *kmsg.ListOffsetsRequest) *kmsg.ListOffsetsResponse {
	response, seen := kmsg.NewPtrListOffsetsResponse(), onceEach[kafka.TopicPartition]{}
	for _, topic := range req.Topics {
		answers := kmsg.ListOffsetsResponseTopic{Topic: topic.Topic}
		var denial error
		if !c.isBrokerAsClient() {
			denial = c.CheckTopic(topic.Topic)
		}
		for _, asked := range topic.Partitions {
			tp := kafka.TopicPartition{Topic: topic.Topic, Partition: asked.Partition}
			answer, found := kmsg.ListOffsetsResponseTopicPartition{Partition: asked.Partition}, noOffset
			source, err := h.offsetSource(c, req.ReplicaID, tp, asked.CurrentLeaderEpoch)
			if !seen.isNew(tp) { // Or one request could have a log searched many thousand times.
				err = kerr.InvalidRequest
			}
			err = cmp.Or(denial, err)
			if err == nil && commitlog.Isolation(req.IsolationLevel) != commitlog.ReadUncommitted && req.ReplicaID < 0 {
				source.HighWatermark = source.Log.StableBelow(source.HighWatermark)
			}
			if err == nil && c.version == 0 {
				answer.OldStyleOffsets, err = source.Log.OffsetsBefore(asked.Timestamp, max(0, int(asked.MaxNumOffsets)), source.HighWatermark)
			} else if err == nil {
				found, err = findOffset(source, c.version, asked.Timestamp)
			}
			answer.Offset, answer.Timestamp, answer.LeaderEpoch = found.Offset, found.Timestamp, found.LeaderEpoch
			answer.ErrorCode = h.partitionCode(tp, err)
			answers.Partitions = append(answers.Partitions, answer)
		}
		response.Topics = append(response.Topics, answers)
	}
	return response
}

// offsetSource picks the log and, as its high watermark, how far the asker may see.
func (h *Handler) offsetSource(c *call, replicaID int32, tp kafka.TopicPartition, leaderEpoch int32) (replica.Leading, error) {
	if replicaID == replica.DebuggingConsumer {
		log, err := h.logOf(tp)
		if err != nil {
			return replica.Leading{}, err
		}
		return replica.Leading{Log: log, LeaderEpoch: log.LatestEpoch(), HighWatermark: log.EndOffset(), Settled: true}, nil
	}
	leading, err := h.Replicas.Leading(tp, leaderEpoch)
	if err == nil && replicaID >= 0 && c.isBroker() {
		leading.HighWatermark, leading.Settled = leading.Log.EndOffset(), true
	}
	return leading, err
}

func findOffset(source replica.Leading, version int16, timestamp int64) (commitlog.Timed, error) {
	var found commitlog.Timed
	var exists bool
	var err error
	switch {
	case timestamp == latestTieredOffset && version >= 9: // Every record is local.
		return noOffset, nil
	case timestamp == earliestOffset, timestamp == earliestLocalOffset && version >= 8:
		start := source.Log.StartOffset()
		return commitlog.Timed{Offset: start, Timestamp: -1, LeaderEpoch: source.Log.EpochAt(start)}, nil
	case timestamp == latestOffset:
		found, exists = commitlog.Timed{Offset: source.HighWatermark, Timestamp: -1, LeaderEpoch: source.LeaderEpoch}, source.Settled
	case timestamp == maxTimestampOffset && version >= 7:
		found, exists, err = source.Log.OffsetOfMaxTimestamp(source.HighWatermark)
	case timestamp < 0:
		err = kerr.UnsupportedVersion
	default:
		found, exists, err = source.Log.OffsetForTime(timestamp, source.HighWatermark)
	}
	switch {
	case err != nil:
		return noOffset, err
	case exists:
		return found, nil
	case source.Settled:
		return noOffset, nil
	case version >= 5: // A new leader must not give an answer that is behind its predecessor's.
		return noOffset, kerr.OffsetNotAvailable
	}
	return noOffset, kerr.LeaderNotAvailable
}
