package control_test

import (
	"errors"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/broker/internal/control"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/zkmeta"
)

var (
	header = control.Header{ControllerID: 1, ControllerEpoch: 2, BrokerEpoch: 1 << 40, Sequence: 4}
	a0, b1 = kafka.TopicPartition{Topic: "a"}, kafka.TopicPartition{Topic: "b", Partition: 1}
	roles  = control.LeaderAndISR{
		Header: header, Full: true,
		Brokers: []zkmeta.Broker{{ID: 1, Listeners: []zkmeta.Listener{{Host: "h", Port: 9}}}},
		Partitions: []control.Partition{
			{
				TopicPartition: a0, TopicID: kafka.ID{1}, Replicas: []int32{1, 2}, Adding: []int32{2}, Removing: []int32{1}, IsNew: true,
				State: zkmeta.PartitionState{Leader: 1, LeaderEpoch: 7, ISR: []int32{1}, ControllerEpoch: 2, UncleanEpoch: 6, Version: 9},
			},
			{TopicPartition: b1, TopicID: kafka.ID{2}, State: zkmeta.PartitionState{Leader: zkmeta.NoLeader}},
		},
	}
	stops = control.StopReplica{Header: header, Partitions: []control.Stop{
		{TopicPartition: a0, TopicID: kafka.ID{1}, LeaderEpoch: control.EpochDeleting, Delete: true}, {TopicPartition: b1, LeaderEpoch: 3},
	}}
)

func TestResultsCrossTheWire(t *testing.T) {
	want := []control.Result{{TopicPartition: a0, Err: kerr.LogDirNotFound, LastEpoch: -1}, {TopicPartition: b1, LastEpoch: 5, EndOffset: 1 << 40}}
	response := roles.Request().ResponseKind()
	if err := response.ReadFrom(roles.Response(want, kerr.StaleBrokerEpoch).AppendTo(nil)); err != nil {
		t.Fatal(err)
	}
	got, err := roles.Results(response)
	if diff := cmp.Diff(want, got); diff != "" || !errors.Is(err, kerr.StaleBrokerEpoch) {
		t.Errorf("%v\n%s", err, diff)
	}
}

func decodeRoles(body []byte) (control.LeaderAndISR, bool) {
	request := &kmsg.LeaderAndISRRequest{Version: 5}
	err := request.ReadFrom(body)
	return control.DecodeLeaderAndISR(request), err == nil
}

func decodeStops(body []byte) (control.StopReplica, bool) {
	request := &kmsg.StopReplicaRequest{Version: 3}
	err := request.ReadFrom(body)
	return control.DecodeStopReplica(request), err == nil
}

func survives[M control.Message](t *testing.T, message M, decode func([]byte) (M, bool)) {
	got, _ := decode(message.Request().AppendTo(nil))
	if diff := cmp.Diff(message, got); diff != "" {
		t.Error(diff)
	}
}

func TestMessagesCrossTheWire(t *testing.T) {
	survives(t, roles, decodeRoles)
	survives(t, stops, decodeStops)
}

func FuzzMessages(f *testing.F) {
	f.Add(roles.Request().AppendTo(nil))
	f.Add(stops.Request().AppendTo(nil))
	f.Fuzz(func(t *testing.T, body []byte) {
		if message, ok := decodeRoles(body); ok {
			survives(t, message, decodeRoles)
		}
		if message, ok := decodeStops(body); ok {
			survives(t, message, decodeStops)
		}
	})
}
