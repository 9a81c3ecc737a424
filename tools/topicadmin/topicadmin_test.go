package topicadmin_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gregor/gregor/test/testcluster"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/tools/topicadmin"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestATopicsLifeOnEitherPath(t *testing.T) {
	brokers := testcluster.Start(t, 3, map[string]string{"auto.create.topics.enable": "false"})
	for name, cluster := range map[string]topicadmin.Cluster{
		"zookeeper": {ZooKeeper: brokers.ZooKeeper, Settings: map[string]string{"bootstrap.servers": testenv.FreeAddr(t)}},
		"brokers":   {Bootstrap: brokers.Bootstrap()},
		"settings":  {Settings: map[string]string{"bootstrap.servers": brokers.Addr(2)}},
	} {
		t.Run(name, func(t *testing.T) {
			topicsLife(t, cluster, name, 3, func() {
				testenv.Must(t, brokers.Client().ProduceSync(testenv.Context(t), &kgo.Record{Topic: name}).FirstErr())
			})
			plain := name + "-plain"
			testenv.Must(t, cluster.Create(testenv.Context(t), topicadmin.Spec{Name: plain}))
			awaitShape(t, cluster, plain, "1 partitions of 3 replicas, 1 preferred leaders, map[]")
		})
	}
}

// topicsLife runs whileItExists between creating a topic and deleting it.
func topicsLife(t *testing.T, cluster topicadmin.Cluster, name string, brokers int16, whileItExists func()) {
	ctx := testenv.Context(t)
	_, err := cluster.Describe(ctx, name)
	testenv.WantErrorIs(t, err, topicadmin.ErrNotFound, name)
	testenv.WantErrorIs(t, cluster.Delete(ctx, name), topicadmin.ErrNotFound, name)

	spec := topicadmin.Spec{Name: name, Partitions: 6, ReplicationFactor: min(brokers, 2), Config: map[string]string{"retention.ms": "3600000"}}
	testenv.Must(t, cluster.Create(ctx, spec))
	testenv.WantErrorIs(t, cluster.Create(ctx, spec), topicadmin.ErrExists, name)
	awaitShape(t, cluster, name, fmt.Sprintf("6 partitions of %d replicas, %d preferred leaders, map[retention.ms:3600000]", spec.ReplicationFactor, brokers))
	awaitListed(t, cluster, name, true)
	whileItExists()
	testenv.Must(t, cluster.Delete(ctx, name))
	awaitListed(t, cluster, name, false)
}

// awaitShape waits, since the broker that answers may be a moment behind the controller.
func awaitShape(t *testing.T, cluster topicadmin.Cluster, name, want string) {
	t.Helper()
	testenv.Eventually(t, "the description of "+name, func() error {
		topic, err := cluster.Describe(t.Context(), name)
		if err != nil {
			return err
		}
		preferred := map[int32]bool{}
		for _, p := range topic.Partitions {
			if !slices.Contains(p.ISR, p.Leader) {
				return fmt.Errorf("no leader in %+v", p)
			}
			preferred[p.Replicas[0]] = true
		}
		got := fmt.Sprintf("%d partitions of %d replicas, %d preferred leaders, %v", len(topic.Partitions), len(topic.Partitions[0].Replicas), len(preferred), topic.Config)
		if got != want {
			return errors.New(got)
		}
		return nil
	})
}

func awaitListed(t *testing.T, cluster topicadmin.Cluster, name string, want bool) {
	t.Helper()
	testenv.Eventually(t, "the list of topics", func() error {
		names, err := cluster.List(t.Context())
		if err == nil && slices.Contains(names, name) != want {
			return fmt.Errorf("it has %v", names)
		}
		return err
	})
}

func TestRefusalsCreateAndDeleteNothing(t *testing.T) {
	brokers, ctx := testcluster.Start(t, 1, map[string]string{"delete.topic.enable": "false"}), testenv.Context(t)
	brokers.CreateTopic("kept", 1, 1, nil)
	for _, cluster := range []topicadmin.Cluster{{ZooKeeper: brokers.ZooKeeper}, {Bootstrap: brokers.Bootstrap()}} {
		for want, spec := range map[string]topicadmin.Spec{
			"a/b":          {Name: "a/b"},
			"negative":     {Name: "t", Partitions: -1},
			"replication":  {Name: "t", ReplicationFactor: 2},
			"retention.ms": {Name: "t", Config: map[string]string{"retention.ms": "soon"}},
		} {
			testenv.WantError(t, cluster.Create(ctx, spec), want)
		}
		testenv.WantError(t, cluster.Delete(ctx, "k.*"), "k.*")
		testenv.WantError(t, cluster.Delete(ctx, "kept"), "delete.topic.enable")
		names, err := cluster.List(ctx)
		testenv.Must(t, err)
		testenv.WantEqual(t, "topics", names, []string{"kept"})
	}
	_, err := topicadmin.Cluster{}.List(ctx)
	testenv.WantError(t, err, "no cluster is named")
}
