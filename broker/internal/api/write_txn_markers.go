package api

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/broker/internal/coordinator"
	"github.com/gregor/gregor/internal/cluster/acls"
	"github.com/gregor/gregor/internal/kafka"
)

// writeTxnMarkers comes from coordinators, and from an admin who aborts a transaction that hangs (KIP-664).
func (h *Handler) writeTxnMarkers(c *call, req *kmsg.WriteTxnMarkersRequest) *kmsg.WriteTxnMarkersResponse {
	all := make([]coordinator.Markers, len(req.Markers))
	for i, asked := range req.Markers {
		all[i] = coordinator.DecodeMarkers(asked)
	}
	var outcomes []coordinator.Outcomes
	denial := c.checkMarkers(all)
	if denial == nil {
		outcomes = h.Transactions.WriteMarkers(c.ctx, all)
	}
	resp := kmsg.NewPtrWriteTxnMarkersResponse()
	for i, markers := range all {
		answered := kmsg.WriteTxnMarkersResponseMarker{ProducerID: markers.ProducerID}
		for topic, indexes := range kafka.ByTopic(markers.Partitions) {
			answer := kmsg.WriteTxnMarkersResponseMarkerTopic{Topic: topic}
			for _, index := range indexes {
				tp, err := kafka.TopicPartition{Topic: topic, Partition: index}, denial
				if err == nil {
					err = outcomes[i][tp]
				}
				answer.Partitions = append(answer.Partitions, kmsg.WriteTxnMarkersResponseMarkerTopicPartition{Partition: index, ErrorCode: h.code(err)})
			}
			answered.Topics = append(answered.Topics, answer)
		}
		resp.Markers = append(resp.Markers, answered)
	}
	return resp
}

// checkMarkers takes serials from brokers only, since a false one would have true markers pass for repeats.
func (c *call) checkMarkers(all []coordinator.Markers) error {
	switch {
	case slices.ContainsFunc(all, func(m coordinator.Markers) bool { return m.Serial != 0 }):
		return c.actAsBroker()
	case c.may(alter, theCluster, acls.ClusterName):
		return nil
	}
	return c.checkCluster()
}
