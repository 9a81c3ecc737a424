package control

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/internal/base/security"
	"github.com/gregor/gregor/zkmeta"
)

// UpdateMetadata feeds the cache from which a broker answers Metadata.
type UpdateMetadata struct {
	Header
	// Full means that there is no topic besides these.
	Full bool
	// Brokers are all the live ones, with every listener.
	Brokers    []zkmeta.Broker
	Partitions []Partition
}

// Request gives version 8.
func (m UpdateMetadata) Request() kmsg.Request {
	req := kmsg.NewPtrUpdateMetadataRequest()
	req.Version = 8
	req.ControllerID, req.ControllerEpoch, req.BrokerEpoch = m.ControllerID, m.ControllerEpoch, m.BrokerEpoch
	SetTag(&req.UnknownTags, tagSequence, m.Sequence)
	if m.Full {
		SetTag(&req.UnknownTags, tagFull, 1)
	}
	for i, p := range m.Partitions {
		if i == 0 || p.Topic != m.Partitions[i-1].Topic || p.TopicID != m.Partitions[i-1].TopicID {
			req.TopicStates = append(req.TopicStates, kmsg.UpdateMetadataRequestTopicState{Topic: p.Topic, TopicID: p.TopicID})
		}
		topic := &req.TopicStates[len(req.TopicStates)-1]
		topic.PartitionStates = append(topic.PartitionStates, kmsg.UpdateMetadataRequestTopicPartition{
			Partition: p.Partition, ControllerEpoch: p.State.ControllerEpoch,
			Leader: p.State.Leader, LeaderEpoch: p.State.LeaderEpoch, ISR: p.State.ISR, ZKVersion: p.State.Version,
			Replicas: p.Replicas, OfflineReplicas: p.Offline,
		})
	}
	for _, broker := range m.Brokers {
		live := kmsg.UpdateMetadataRequestLiveBroker{ID: broker.ID}
		if broker.Rack != "" {
			live.Rack = &broker.Rack
		}
		for _, listener := range broker.Listeners {
			live.Endpoints = append(live.Endpoints, kmsg.UpdateMetadataRequestLiveBrokerEndpoint{
				Host: listener.Host, Port: listener.Port, ListenerName: listener.Name,
				SecurityProtocol: int16(slices.Index(security.Protocols, security.Protocol(listener.Protocol))),
			})
		}
		req.LiveBrokers = append(req.LiveBrokers, live)
	}
	return req
}

// HeaderOf reads a request's header.
func HeaderOf(req *kmsg.UpdateMetadataRequest) Header {
	return readHeader(req.ControllerID, req.ControllerEpoch, req.BrokerEpoch, &req.UnknownTags)
}

// IsFull reports whether a request names every topic there is.
func IsFull(req *kmsg.UpdateMetadataRequest) bool { return ReadTag(&req.UnknownTags, tagFull, 0) == 1 }

// Results implements Message. There are none by partition.
func (UpdateMetadata) Results(response kmsg.Response) ([]Result, error) {
	resp, ok := response.(*kmsg.UpdateMetadataResponse)
	if !ok {
		return nil, errWrongResponse
	}
	return nil, kerr.ErrorForCode(resp.ErrorCode)
}
