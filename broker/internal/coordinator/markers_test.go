package coordinator

import (
	"context"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/broker/internal/metadata"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/record"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/test/testenv/zktest"
	"github.com/gregor/gregor/zkmeta"
)

func TestAMarkerIsDroppedOnlyIfZooKeeperHasNoSuchPartition(t *testing.T) {
	zk := zktest.Dial(t, zkmeta.Config{Connect: zktest.Connect(t), CreateChroot: true})
	zktest.Put(t, zk, "/brokers/topics/t", `{"version":1,"partitions":{"0":[1]}}`)
	zktest.Put(t, zk, "/brokers/topics/unreadable", `{`)
	var outage error
	m := newMarking(TransactionDeps{
		Deps:      Deps{Metadata: metadata.NewCache()},
		ZooKeeper: func(context.Context) (*zkmeta.Conn, error) { return zk, outage },
	})
	defer m.courier.close()
	partitions := []kafka.TopicPartition{t0, {Topic: "t", Partition: 1}, u0, {Topic: "unreadable"}}
	dropped := func() (each []bool) {
		outcomes := m.markOnce(testenv.Context(t), Markers{}, partitions)
		for _, tp := range partitions {
			each = append(each, needsNoMarker(outcomes[tp]))
		}
		return each
	}
	testenv.WantEqual(t, "which are dropped", dropped(), []bool{false, true, true, false})
	outage = zkmeta.ErrSessionLost
	testenv.WantEqual(t, "which are dropped without ZooKeeper", dropped(), []bool{false, false, false, false})
}

func TestMarkersKeepTheirSerialAndLeaderEpochsOnTheWire(t *testing.T) {
	sent := Markers{
		Marker: record.Marker{ProducerID: 1, ProducerEpoch: 2, CoordinatorEpoch: 3, Commit: true}, Serial: 4,
		Partitions: append(kafka.AppendPartitions(nil, "t", []int32{0, 1, 2}), u0), LeaderEpochs: []int32{0, 0, 7, 7},
	}
	request := kmsg.WriteTxnMarkersRequest{Version: 1, Markers: []kmsg.WriteTxnMarkersRequestMarker{sent.encode()}}
	received := kmsg.WriteTxnMarkersRequest{Version: 1}
	testenv.Must(t, received.ReadFrom(request.AppendTo(nil)))
	testenv.WantEqual(t, "the markers", DecodeMarkers(received.Markers[0]), sent)
}
