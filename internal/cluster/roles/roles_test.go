package roles_test

import (
	"testing"

	"github.com/gregor/gregor/internal/cluster/roles"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/test/testenv/zktest"
	"github.com/gregor/gregor/zkmeta"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func tp(topic string, partition int32) zkmeta.TopicPartition {
	return zkmeta.TopicPartition{Topic: topic, Partition: partition}
}

type states = map[zkmeta.TopicPartition]zkmeta.PartitionState

func elect(t testing.TB, conn *zkmeta.Conn, id int32) *roles.Term {
	t.Helper()
	term, err := roles.ElectController(testenv.Context(t), conn, id)
	testenv.Must(t, err)
	return term
}

// ledTopic creates a topic on brokers 1 and 2, and returns its states as written.
func ledTopic(t testing.TB, conn *zkmeta.Conn, term *roles.Term, name string, partitions int) states {
	t.Helper()
	ctx := testenv.Context(t)
	topic, led := zkmeta.Topic{Name: name, ID: kafka.NewID()}, states{}
	for i := range int32(partitions) {
		topic.Replicas = append(topic.Replicas, []int32{1, 2})
		led[tp(name, i)] = zkmeta.PartitionState{Leader: 1, ISR: []int32{1, 2}, ControllerEpoch: term.Epoch(), Version: roles.NotWritten}
	}
	testenv.Must(t, conn.CreateTopic(ctx, topic, nil))
	testenv.Must(t, term.SaveTopicID(ctx, name, topic.ID))
	results, err := term.WriteStates(ctx, led)
	testenv.Must(t, err)
	for tp := range led {
		if led[tp] = results[tp].State; !results[tp].Written {
			t.Fatalf("%s was not written", tp)
		}
	}
	return led
}

func TestWritesWhoseAnswersAreLost(t *testing.T) {
	t.Parallel()
	ctx := testenv.Context(t)
	_, config := zktest.NewCluster(t)
	config, eater := zktest.NewAnswerEater(t, config)
	conn := zktest.Dial(t, config)
	must := func(call func() error) {
		t.Helper()
		eater.During(t, func() { testenv.Must(t, call()) })
	}

	eater.During(t, func() { testenv.WantErrorIs(t, conn.Multi(ctx, zkmeta.CreateOp("/x", nil)), zkmeta.ErrUnknownOutcome) })
	must(func() error { _, err := roles.RegisterBroker(ctx, conn, plainBroker(1)); return err })
	var term *roles.Term
	eater.During(t, func() { term = elect(t, conn, 1) })
	testenv.WantEqual(t, "controller epoch", term.Epoch(), 1)

	topic := zkmeta.Topic{Name: "once", ID: kafka.NewID(), Replicas: [][]int32{{1}}}
	must(func() error { return conn.CreateTopic(ctx, topic, nil) })
	topic.Replicas = [][]int32{{1}, {1}}
	must(func() error { return conn.UpdateTopic(ctx, topic) })
	must(func() error { return conn.RequestDelete(ctx, "once") })
	must(func() error { return term.DeleteTopic(ctx, "once", 2) })

	ledTopic(t, conn, term, "usual", 2)
	must(func() error { return conn.RequestDelete(ctx, "usual") })
	must(func() error { return term.DeleteTopic(ctx, "usual", 2) })

	led := ledTopic(t, conn, term, "t", 2)
	eater.During(t, func() {
		results, err := roles.Leader{Conn: conn}.WriteISRs(ctx, led)
		testenv.Must(t, err)
		if got := results[tp("t", 1)]; !got.Written || got.State.Version != 1 {
			t.Errorf("the ISR write gave %+v", got)
		}
	})
	eater.During(t, func() {
		first, _, err := roles.NextProducerIDBlock(ctx, conn, 1, 0)
		testenv.Must(t, err)
		testenv.WantEqual(t, "the block after one in doubt", first, 1000)
	})

	testenv.Must(t, roles.Claim(ctx, conn, "g", tp("t", 0), "c-0"))
	must(func() error { return roles.Claim(ctx, conn, "g", tp("t", 1), "c-0") })
	must(func() error { return roles.Release(ctx, conn, "g", tp("t", 1)) })
	must(func() error { return conn.CommitOffsets(ctx, "g", "", map[zkmeta.TopicPartition]int64{tp("t", 0): 5}) })
	testenv.WantEqual(t, "offset", zktest.Get(t, conn, "/consumers/g/offsets/t/0"), "5")
}
