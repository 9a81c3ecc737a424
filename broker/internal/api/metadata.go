package api

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/broker/internal/metadata"
	"github.com/gregor/gregor/internal/kafka"
)

// metadata lists all topics for an empty list in version 0, and for a null one later.
func (h *Handler) metadata(c *call, req *kmsg.MetadataRequest) *kmsg.MetadataResponse {
	ctx, cancel := c.within(zooKeeperPatience)
	defer cancel()
	// A broker that has just started would call every topic unknown, and clients would believe it.
	informed := h.Metadata.Await(ctx, func(v *metadata.View) bool { return v.Controller() != metadata.NoBroker }) == nil
	view := h.Metadata.View()
	response := kmsg.NewPtrMetadataResponse()
	response.Brokers, response.ClusterID, response.ControllerID = brokersOn(view, c.listener), &h.ClusterID, view.ControllerForClients()
	if req.IncludeClusterAuthorizedOperations {
		response.AuthorizedOperations = c.clusterOperations()
	}

	topics, missing := lookUpTopics(c, view, req)
	if c.hangUp = c.conn.Reserve(describedSize(topics)); c.hangUp != nil {
		return response
	}
	for _, topic := range topics {
		described := h.describeTopic(c, view, topic)
		if req.IncludeTopicAuthorizedOperations {
			described.AuthorizedOperations = c.authorizedOperations(aTopic, topic.Name)
		}
		response.Topics = append(response.Topics, described)
	}
	mayCreate := h.Config.AutoCreateTopics && (c.version < 4 || req.AllowAutoTopicCreation)
	for i, asked := range missing {
		described := kmsg.NewMetadataResponseTopic()
		described.Topic, described.TopicID = asked.Topic, asked.TopicID
		var err error
		switch {
		case asked.Topic == nil && c.version < 12:
			described.Topic, err = new(""), kerr.InvalidRequest
		case asked.Topic == nil:
			err = explainMissingID(view, asked.TopicID)
		case c.CheckTopic(*asked.Topic) != nil, informed && mayCreate && c.checkCreation(*asked.Topic) != nil:
			err = kerr.TopicAuthorizationFailed
		case kafka.ValidateTopic(*asked.Topic) != nil:
			err = kerr.InvalidTopicException
		case !informed || mayCreate && i >= maxAutoCreations:
			err = kerr.LeaderNotAvailable
		case mayCreate:
			err = h.autoCreate(ctx, *asked.Topic)
		default:
			err = kerr.UnknownTopicOrPartition
		}
		described.ErrorCode = h.code(err)
		response.Topics = append(response.Topics, described)
	}
	return response
}

func explainMissingID(view *metadata.View, id kafka.ID) error {
	if _, hidden := view.TopicByID(id); hidden {
		return kerr.TopicAuthorizationFailed
	}
	return kerr.UnknownTopicID
}

// lookUpTopics finds each topic once, however often it is asked for. One that the client may not describe is missing.
func lookUpTopics(c *call, view *metadata.View, req *kmsg.MetadataRequest) (topics []*metadata.Topic, missing []kmsg.MetadataRequestTopic) {
	if req.Topics == nil || req.Version == 0 && len(req.Topics) == 0 {
		for _, name := range view.TopicNames() {
			if topic, _ := view.Topic(name); c.mayTopic(name) {
				topics = append(topics, topic)
			}
		}
		return topics, nil
	}
	seen := onceEach[string]{}
	for _, asked := range req.Topics {
		var topic *metadata.Topic
		var found bool
		if asked.Topic != nil && *asked.Topic == "" && !kafka.ID(asked.TopicID).IsZero() {
			asked.Topic = nil // How the Java client asks by id.
		}
		if asked.Topic == nil {
			if topic, found = view.TopicByID(asked.TopicID); !found || !c.mayTopic(topic.Name) {
				missing = append(missing, asked)
				continue
			}
			asked.Topic = &topic.Name
		}
		if !seen.isNew(*asked.Topic) {
			continue
		}
		if topic, found = view.Topic(*asked.Topic); found && c.mayTopic(topic.Name) {
			topics = append(topics, topic)
		} else {
			missing = append(missing, asked)
		}
	}
	return topics, missing
}

// describedSize is about the memory that describing the topics takes.
func describedSize(topics []*metadata.Topic) (bytes int) {
	const perEntry = 200
	for _, topic := range topics {
		bytes += perEntry * (1 + len(topic.Partitions))
	}
	return bytes
}

func (h *Handler) describeTopic(c *call, view *metadata.View, topic *metadata.Topic) kmsg.MetadataResponseTopic {
	described := kmsg.NewMetadataResponseTopic()
	described.Topic, described.TopicID, described.IsInternal = &topic.Name, topic.ID, kafka.IsInternal(topic.Name)
	described.Partitions = make([]kmsg.MetadataResponseTopicPartition, len(topic.Partitions))
	for i, p := range topic.Partitions {
		answer := kmsg.MetadataResponseTopicPartition{
			Partition: p.Index, Leader: p.Leader, LeaderEpoch: p.LeaderEpoch, Replicas: p.Replicas, ISR: p.ISR, OfflineReplicas: p.Offline,
		}
		if c.version == 0 { // These clients look each replica up among the brokers.
			answer.Replicas, answer.ISR = reachable(view, c.listener, p.Replicas), reachable(view, c.listener, p.ISR)
		}
		_, err := view.Endpoint(p.Leader, c.listener)
		switch {
		case err != nil && c.version < 6:
			answer.Leader, answer.ErrorCode = metadata.NoBroker, h.code(kerr.LeaderNotAvailable)
		case err != nil:
			answer.Leader, answer.ErrorCode = metadata.NoBroker, h.code(err)
		case len(answer.Replicas) < len(p.Replicas):
			answer.ErrorCode = h.code(kerr.ReplicaNotAvailable)
		}
		described.Partitions[i] = answer
	}
	return described
}

func reachable(view *metadata.View, listener string, ids []int32) []int32 {
	return slices.DeleteFunc(slices.Clone(ids), func(id int32) bool {
		_, err := view.Endpoint(id, listener)
		return err != nil
	})
}

// brokersOn lists the live brokers that have the listener, at its addresses.
func brokersOn(view *metadata.View, listener string) []kmsg.MetadataResponseBroker {
	var brokers []kmsg.MetadataResponseBroker
	for _, b := range view.Brokers() {
		if at, found := b.Endpoints[listener]; found {
			described := kmsg.MetadataResponseBroker{NodeID: b.ID, Host: at.Host, Port: at.Port}
			if b.Rack != "" {
				described.Rack = &b.Rack
			}
			brokers = append(brokers, described)
		}
	}
	return brokers
}
