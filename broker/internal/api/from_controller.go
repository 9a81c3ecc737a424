package api

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/broker/internal/control"
	"github.com/gregor/gregor/broker/internal/witness"
	"github.com/gregor/gregor/internal/kafka"
)

// admitControl refuses what was meant for an earlier registration. A later epoch is that of a
// registration which the controller has seen before this broker heard that it succeeded.
// It also refuses until it is sure that ZooKeeper, which the controller goes by, has not gone back in time.
func (h *Handler) admitControl(c *call, brokerEpoch int64, seen witness.Epochs) error {
	if own := h.BrokerEpoch(); brokerEpoch < own {
		return fmt.Errorf("the request is for broker epoch %d, and this is %d: %w", brokerEpoch, own, kerr.StaleBrokerEpoch)
	}
	ctx, cancel := c.within(zooKeeperPatience)
	defer cancel()
	if err := h.Witness.Advance(ctx, seen); err != nil {
		h.Log.WithError(err).Debug("cannot confirm the controller's request with ZooKeeper; it will ask again")
		return kerr.StaleBrokerEpoch
	}
	return nil
}

func (h *Handler) leaderAndISR(c *call, req *kmsg.LeaderAndISRRequest) *kmsg.LeaderAndISRResponse {
	topics, seen := make(map[string]kafka.ID, len(req.TopicStates)), witness.Epochs{Controller: req.ControllerEpoch}
	for _, topic := range req.TopicStates {
		topics[topic.Topic] = topic.TopicID
		for _, state := range topic.PartitionStates {
			seen.Leader = max(seen.Leader, state.LeaderEpoch)
		}
	}
	if err := h.admitControl(c, req.BrokerEpoch, seen); err != nil {
		return &kmsg.LeaderAndISRResponse{ErrorCode: h.code(err)}
	}
	// A log opened with the wrong retention could lose records, so no role is taken without the settings.
	ctx, cancel := c.within(zooKeeperPatience)
	defer cancel()
	if err := h.Configs.Prepare(ctx, h.ZooKeeper, topics); err != nil {
		h.Log.WithError(err).Warn("cannot read the settings of new topics; the controller will ask again")
		return &kmsg.LeaderAndISRResponse{ErrorCode: h.code(kerr.StaleBrokerEpoch)}
	}
	return h.Replicas.LeaderAndISR(req)
}

func (h *Handler) stopReplica(c *call, req *kmsg.StopReplicaRequest) *kmsg.StopReplicaResponse {
	if err := h.admitControl(c, req.BrokerEpoch, witness.Epochs{Controller: req.ControllerEpoch}); err != nil {
		return &kmsg.StopReplicaResponse{ErrorCode: h.code(err)}
	}
	return h.Replicas.StopReplica(req)
}

func (h *Handler) updateMetadata(c *call, req *kmsg.UpdateMetadataRequest) *kmsg.UpdateMetadataResponse {
	if err := h.admitControl(c, req.BrokerEpoch, witness.Epochs{Controller: req.ControllerEpoch}); err != nil {
		return &kmsg.UpdateMetadataResponse{ErrorCode: h.code(err)}
	}
	before := h.Metadata.View()
	deleted, err := h.Metadata.Update(req, control.IsFull(req))
	for _, topic := range deleted {
		h.Groups.TopicDeleted(topic)
		if known, found := before.Topic(topic); found {
			h.Configs.Forget(topic, known.ID)
		}
	}
	return &kmsg.UpdateMetadataResponse{ErrorCode: h.code(err)}
}
