package coordinator

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/broker/internal/control"
	"github.com/gregor/gregor/internal/client/wire"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/record"
)

var errMismatchedResponse = errors.New("the response does not have an entry for each of the request's")

// sendMarkers is an exchangeFunc.
func sendMarkers(ctx context.Context, conn *wire.Conn, all []Markers, outcomes []Outcomes) error {
	const withTags = 1
	req, resp := &kmsg.WriteTxnMarkersRequest{Version: withTags}, &kmsg.WriteTxnMarkersResponse{}
	for _, markers := range all {
		req.Markers = append(req.Markers, markers.encode())
	}
	if err := conn.RoundTrip(ctx, req, resp); err != nil {
		return err
	}
	if len(resp.Markers) != len(all) {
		return errMismatchedResponse
	}
	for i, answer := range resp.Markers {
		for _, topic := range answer.Topics {
			for _, p := range topic.Partitions {
				outcomes[i][kafka.TopicPartition{Topic: topic.Topic, Partition: p.Partition}] = kerr.ErrorForCode(p.ErrorCode)
			}
		}
	}
	return nil
}

// encode lists a topic again wherever the leader epoch changes, since partitions have no tagged fields.
func (m Markers) encode() kmsg.WriteTxnMarkersRequestMarker {
	encoded := kmsg.WriteTxnMarkersRequestMarker{
		ProducerID: m.ProducerID, ProducerEpoch: m.ProducerEpoch, Committed: m.Commit, CoordinatorEpoch: m.CoordinatorEpoch,
	}
	control.SetTag(&encoded.UnknownTags, control.TagSerial, m.Serial)
	for i, tp := range m.Partitions {
		if i == 0 || tp.Topic != m.Partitions[i-1].Topic || m.LeaderEpochs[i] != m.LeaderEpochs[i-1] {
			topic := kmsg.WriteTxnMarkersRequestMarkerTopic{Topic: tp.Topic}
			control.SetTag(&topic.UnknownTags, control.TagLeaderEpoch, int64(m.LeaderEpochs[i]))
			encoded.Topics = append(encoded.Topics, topic)
		}
		topic := &encoded.Topics[len(encoded.Topics)-1]
		topic.Partitions = append(topic.Partitions, tp.Partition)
	}
	return encoded
}

// DecodeMarkers reads one entry of a WriteTxnMarkers request.
func DecodeMarkers(encoded kmsg.WriteTxnMarkersRequestMarker) Markers {
	markers := Markers{
		Marker: record.Marker{
			ProducerID: encoded.ProducerID, ProducerEpoch: encoded.ProducerEpoch, CoordinatorEpoch: encoded.CoordinatorEpoch, Commit: encoded.Committed,
		},
		Serial: control.ReadTag(&encoded.UnknownTags, control.TagSerial, 0),
	}
	for _, topic := range encoded.Topics {
		markers.Partitions = kafka.AppendPartitions(markers.Partitions, topic.Topic, topic.Partitions)
		epoch := int32(control.ReadTag(&topic.UnknownTags, control.TagLeaderEpoch, -1))
		for range topic.Partitions {
			markers.LeaderEpochs = append(markers.LeaderEpochs, epoch)
		}
	}
	return markers
}
