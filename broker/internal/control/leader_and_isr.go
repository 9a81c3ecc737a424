package control

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/zkmeta"
)

// LeaderAndISR gives a broker its role in some partitions.
type LeaderAndISR struct {
	Header
	// Full means that the broker should hold no partition besides these.
	Full       bool
	Partitions []Partition
	// Brokers are the live ones, each with only the listener that brokers reach it on.
	Brokers []zkmeta.Broker
}

// Request gives version 5, the first with topic ids.
func (m LeaderAndISR) Request() kmsg.Request {
	req := kmsg.NewPtrLeaderAndISRRequest()
	req.Version = 5
	req.ControllerID, req.ControllerEpoch, req.BrokerEpoch = m.ControllerID, m.ControllerEpoch, m.BrokerEpoch
	SetTag(&req.UnknownTags, tagSequence, m.Sequence)
	if m.Full {
		req.Type = 1
	}
	for i, p := range m.Partitions {
		if i == 0 || p.Topic != m.Partitions[i-1].Topic || p.TopicID != m.Partitions[i-1].TopicID {
			req.TopicStates = append(req.TopicStates, kmsg.LeaderAndISRRequestTopicState{Topic: p.Topic, TopicID: p.TopicID})
		}
		state := kmsg.LeaderAndISRRequestTopicPartition{
			Partition: p.Partition, ControllerEpoch: p.State.ControllerEpoch,
			Leader: p.State.Leader, LeaderEpoch: p.State.LeaderEpoch, ISR: p.State.ISR, ZKVersion: p.State.Version,
			Replicas: p.Replicas, AddingReplicas: p.Adding, RemovingReplicas: p.Removing, IsNew: p.IsNew,
		}
		if p.State.UncleanEpoch != 0 {
			SetTag(&state.UnknownTags, tagUncleanEpoch, int64(p.State.UncleanEpoch))
		}
		if p.State.ResumeAt != 0 {
			SetTag(&state.UnknownTags, tagResumeAt, p.State.ResumeAt)
		}
		setLosses(&state.UnknownTags, p.State.Losses)
		SetFlag(&state.UnknownTags, tagGiveUpDamage, p.GiveUpDamage)
		topic := &req.TopicStates[len(req.TopicStates)-1]
		topic.PartitionStates = append(topic.PartitionStates, state)
	}
	for _, broker := range m.Brokers {
		if listener, err := broker.Listener(""); err == nil {
			req.LiveLeaders = append(req.LiveLeaders, kmsg.LeaderAndISRRequestLiveLeader{BrokerID: broker.ID, Host: listener.Host, Port: listener.Port})
		}
	}
	return req
}

// DecodeLeaderAndISR reads version 5 or later.
func DecodeLeaderAndISR(req *kmsg.LeaderAndISRRequest) LeaderAndISR {
	m := LeaderAndISR{Header: readHeader(req.ControllerID, req.ControllerEpoch, req.BrokerEpoch, &req.UnknownTags), Full: req.Type == 1}
	for _, topic := range req.TopicStates {
		for _, p := range topic.PartitionStates {
			m.Partitions = append(m.Partitions, Partition{
				TopicPartition: kafka.TopicPartition{Topic: topic.Topic, Partition: p.Partition},
				TopicID:        topic.TopicID,
				State: zkmeta.PartitionState{
					Leader: p.Leader, LeaderEpoch: p.LeaderEpoch, ISR: p.ISR, ControllerEpoch: p.ControllerEpoch,
					UncleanEpoch: int32(ReadTag(&p.UnknownTags, tagUncleanEpoch, 0)), Losses: readLosses(&p.UnknownTags), Version: p.ZKVersion,
					ResumeAt: ReadTag(&p.UnknownTags, tagResumeAt, 0),
				},
				Replicas: p.Replicas, Adding: p.AddingReplicas, Removing: p.RemovingReplicas, IsNew: p.IsNew,
				GiveUpDamage: ReadTag(&p.UnknownTags, tagGiveUpDamage, 0) != 0,
			})
		}
	}
	for _, leader := range req.LiveLeaders {
		m.Brokers = append(m.Brokers, zkmeta.Broker{ID: leader.BrokerID, Listeners: []zkmeta.Listener{{Host: leader.Host, Port: leader.Port}}})
	}
	return m
}

// Response answers the message. A non-nil err refuses it as a whole.
func (m LeaderAndISR) Response(results []Result, err error) *kmsg.LeaderAndISRResponse {
	resp := kmsg.NewPtrLeaderAndISRResponse()
	resp.Version, resp.ErrorCode = 5, Code(err)
	ids, leaderless := map[string]kafka.ID{}, map[kafka.TopicPartition]bool{}
	for _, p := range m.Partitions {
		ids[p.Topic] = p.TopicID
		if p.State.Leader == zkmeta.NoLeader {
			leaderless[p.TopicPartition] = true
		}
	}
	for i, result := range results {
		if i == 0 || result.Topic != results[i-1].Topic {
			resp.Topics = append(resp.Topics, kmsg.LeaderAndISRResponseTopic{TopicID: ids[result.Topic]})
		}
		answer := kmsg.LeaderAndISRResponseTopicPartition{Partition: result.Partition, ErrorCode: Code(result.Err)}
		if leaderless[result.TopicPartition] {
			SetTag(&answer.UnknownTags, tagLastEpoch, int64(result.LastEpoch))
			SetTag(&answer.UnknownTags, tagEndOffset, result.EndOffset)
		}
		SetFlag(&answer.UnknownTags, tagDamaged, result.Damaged)
		if result.ElsewhereBefore != 0 {
			SetTag(&answer.UnknownTags, tagElsewhereBefore, result.ElsewhereBefore)
		}
		topic := &resp.Topics[len(resp.Topics)-1]
		topic.Partitions = append(topic.Partitions, answer)
	}
	return resp
}

// Results implements Message.
func (m LeaderAndISR) Results(response kmsg.Response) ([]Result, error) {
	resp, ok := response.(*kmsg.LeaderAndISRResponse)
	if !ok {
		return nil, errWrongResponse
	}
	names := map[kafka.ID]string{}
	for _, p := range m.Partitions {
		names[p.TopicID] = p.Topic
	}
	var results []Result
	for _, topic := range resp.Topics {
		for _, p := range topic.Partitions {
			results = append(results, Result{
				TopicPartition:  kafka.TopicPartition{Topic: names[topic.TopicID], Partition: p.Partition},
				Err:             kerr.ErrorForCode(p.ErrorCode),
				LastEpoch:       int32(ReadTag(&p.UnknownTags, tagLastEpoch, -1)),
				EndOffset:       ReadTag(&p.UnknownTags, tagEndOffset, 0),
				Damaged:         ReadTag(&p.UnknownTags, tagDamaged, 0) != 0,
				ElsewhereBefore: ReadTag(&p.UnknownTags, tagElsewhereBefore, 0),
			})
		}
	}
	return results, kerr.ErrorForCode(resp.ErrorCode)
}
