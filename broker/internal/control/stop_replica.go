package control

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/internal/kafka"
)

// StopReplica takes partitions away from a broker.
type StopReplica struct {
	Header
	Partitions []Stop
}

// Stop ends one replica's role, and with Delete, removes its log.
type Stop struct {
	kafka.TopicPartition
	// TopicID keeps a late deletion from striking a new topic of the same name: a log that has
	// another id is left as it is.
	TopicID     kafka.ID
	LeaderEpoch int32
	Delete      bool
	// KeepBefore is a leader epoch. A log that ends in an earlier one may have records that no other replica does.
	KeepBefore int32
}

// Keeps reports whether a log whose last record is of that leader epoch is set aside, and not deleted.
func (s Stop) Keeps(lastEpoch int32) bool { return max(lastEpoch, 0) < s.KeepBefore }

// Request gives version 3, the first with leader epochs.
func (m StopReplica) Request() kmsg.Request {
	req := kmsg.NewPtrStopReplicaRequest()
	req.Version = 3
	req.ControllerID, req.ControllerEpoch, req.BrokerEpoch = m.ControllerID, m.ControllerEpoch, m.BrokerEpoch
	SetTag(&req.UnknownTags, tagSequence, m.Sequence)
	for i, stop := range m.Partitions {
		if i == 0 || stop.Topic != m.Partitions[i-1].Topic || stop.TopicID != m.Partitions[i-1].TopicID {
			req.Topics = append(req.Topics, kmsg.StopReplicaRequestTopic{Topic: stop.Topic})
			req.Topics[len(req.Topics)-1].UnknownTags.Set(tagTopicID, stop.TopicID[:])
		}
		topic := &req.Topics[len(req.Topics)-1]
		state := kmsg.StopReplicaRequestTopicPartitionState{Partition: stop.Partition, LeaderEpoch: stop.LeaderEpoch, Delete: stop.Delete}
		if stop.KeepBefore > 0 {
			SetTag(&state.UnknownTags, tagKeepBefore, int64(stop.KeepBefore))
		}
		topic.PartitionStates = append(topic.PartitionStates, state)
	}
	return req
}

// DecodeStopReplica reads version 3 or later.
func DecodeStopReplica(req *kmsg.StopReplicaRequest) StopReplica {
	m := StopReplica{Header: readHeader(req.ControllerID, req.ControllerEpoch, req.BrokerEpoch, &req.UnknownTags)}
	for _, topic := range req.Topics {
		var id kafka.ID
		topic.UnknownTags.Each(func(key uint32, data []byte) {
			if key == tagTopicID {
				copy(id[:], data)
			}
		})
		for _, p := range topic.PartitionStates {
			tp, keepBefore := kafka.TopicPartition{Topic: topic.Topic, Partition: p.Partition}, int32(ReadTag(&p.UnknownTags, tagKeepBefore, 0))
			m.Partitions = append(m.Partitions, Stop{tp, id, p.LeaderEpoch, p.Delete, keepBefore})
		}
	}
	return m
}

// Response answers the message. A non-nil err refuses it as a whole.
func (StopReplica) Response(results []Result, err error) *kmsg.StopReplicaResponse {
	resp := kmsg.NewPtrStopReplicaResponse()
	resp.Version, resp.ErrorCode = 3, Code(err)
	for _, result := range results {
		resp.Partitions = append(resp.Partitions,
			kmsg.StopReplicaResponsePartition{Topic: result.Topic, Partition: result.Partition, ErrorCode: Code(result.Err)})
	}
	return resp
}

// Results implements Message.
func (StopReplica) Results(response kmsg.Response) ([]Result, error) {
	resp, ok := response.(*kmsg.StopReplicaResponse)
	if !ok {
		return nil, errWrongResponse
	}
	results := make([]Result, len(resp.Partitions))
	for i, p := range resp.Partitions {
		results[i] = Result{TopicPartition: kafka.TopicPartition{Topic: p.Topic, Partition: p.Partition}, Err: kerr.ErrorForCode(p.ErrorCode)}
	}
	return results, kerr.ErrorForCode(resp.ErrorCode)
}
