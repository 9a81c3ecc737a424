package roles_test

import (
	"testing"
	"time"

	"github.com/gregor/gregor/internal/cluster/roles"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/test/testenv/zktest"
	"github.com/gregor/gregor/zkmeta"
)

func TestADeposedControllerWritesNothing(t *testing.T) {
	t.Parallel()
	ctx := testenv.Context(t)
	conn, config := zktest.NewCluster(t)
	old := elect(t, conn, 1)
	led := ledTopic(t, conn, old, "t", 1)
	testenv.Must(t, conn.RequestDelete(ctx, "t"))
	rival := zktest.Dial(t, config)
	_, err := roles.ElectController(ctx, rival, 2)
	testenv.WantErrorIs(t, err, zkmeta.ErrNodeExists)
	testenv.Must(t, old.Check(ctx, conn.Reader))

	testenv.Must(t, rival.DeleteTree(ctx, "/controller"))
	testenv.WantEqual(t, "epochs", []int32{old.Epoch(), elect(t, rival, 2).Epoch()}, []int32{1, 2})

	_, err = old.WriteStates(ctx, led)
	for _, err := range []error{
		err, old.Check(ctx, conn.Reader), old.DeleteTopic(ctx, "t", 1), old.DropDeleteRequest(ctx, "t"),
		old.SaveTopicID(ctx, "t", kafka.NewID()), old.UpdateTopic(ctx, zkmeta.Topic{Name: "t", Replicas: [][]int32{{3}}}),
		old.SaveDeletedTopic(ctx, roles.DeletedTopic{Name: "t", ID: kafka.NewID(), Partitions: 1, Brokers: []int32{1}}),
	} {
		testenv.WantErrorIs(t, err, zkmeta.ErrFenced)
	}
	testenv.Must(t, old.Resign(ctx))
	controller, err := conn.Controller(ctx)
	testenv.Must(t, err)
	state, err := conn.PartitionState(ctx, tp("t", 0))
	testenv.Must(t, err)
	testenv.WantEqual(t, "controller and state version", []int32{controller, state.Version}, []int32{2, 0})
}

func TestAControllerNodeThatWouldNeverExpireIsReplaced(t *testing.T) {
	t.Parallel()
	conn, _ := zktest.NewCluster(t)
	zktest.Put(t, conn, "/controller", "restored from a backup")
	zktest.Put(t, conn, "/controller_epoch", "41")
	testenv.WantEqual(t, "epoch", elect(t, conn, 1).Epoch(), 42)
}

func TestDeleteTopicLeavesNothing(t *testing.T) {
	t.Parallel()
	ctx := testenv.Context(t)
	conn, _ := zktest.NewCluster(t)
	term := elect(t, conn, 1)
	testenv.WantErrorIs(t, conn.RequestDelete(ctx, "t"), zkmeta.ErrNoNode)
	for _, presumed := range []int{3, 0, 2, 4, 1000} {
		ledTopic(t, conn, term, "t", 3)
		testenv.Must(t, conn.RequestDelete(ctx, "t"))
		testenv.Must(t, term.DeleteTopic(ctx, "t", presumed))
		for _, dir := range []string{"/brokers/topics", "/config/topics", "/admin/delete_topics"} {
			names, err := conn.Children(ctx, dir)
			testenv.Must(t, err)
			testenv.WantEqual(t, dir, len(names), 0)
		}
	}
}

func TestNoticesOfSettingsArePurgedOnlyWhenOld(t *testing.T) {
	t.Parallel()
	ctx := testenv.Context(t)
	conn, _ := zktest.NewCluster(t)
	testenv.Must(t, conn.UpdateConfig(ctx, zkmeta.BrokerEntity(1), func(map[string]string) error { return nil }))

	term := elect(t, conn, 1)
	for _, step := range []struct {
		age  time.Duration
		left int
	}{{time.Minute, 1}, {time.Hour, 0}} {
		testenv.Must(t, term.PurgeConfigChanges(ctx, time.Now().Add(step.age)))
		names, err := conn.Children(ctx, "/config/changes")
		testenv.Must(t, err)
		testenv.WantEqual(t, "notices left", len(names), step.left)
	}
}

func TestAMalformedSavedIDHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	ctx := testenv.Context(t)
	conn, _ := zktest.NewCluster(t)
	term := elect(t, conn, 1)
	ledTopic(t, conn, term, "good", 1)
	good, err := conn.Topic(ctx, "good")
	testenv.Must(t, err)
	zktest.Put(t, conn, "/brokers/topics/bad/partitions", `{"topic_id":"x"}`)
	zktest.Put(t, conn, "/brokers/topics/kafkas/partitions", "")

	ids, err := term.SavedTopicIDs(ctx, []string{"bad", "good", "kafkas", "missing"})
	testenv.WantErrorIs(t, err, zkmeta.ErrMalformed, "/brokers/topics/bad/partitions")
	testenv.WantEqual(t, "ids", ids, map[string]kafka.ID{"good": good.ID})
}
