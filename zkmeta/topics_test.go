package zkmeta_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/test/testenv/zktest"
	"github.com/gregor/gregor/zkmeta"
)

func TestUpdateTopicKeepsUnknownFieldsAndChecksTheVersion(t *testing.T) {
	t.Parallel()
	ctx := testenv.Context(t)
	conn, _ := zktest.NewCluster(t)
	zktest.Put(t, conn, "/brokers/topics/t", `{"version":9,"partitions":{"0":[1]},"observers":{"0":[5]}}`)
	topic, err := conn.Topic(ctx, "t")
	testenv.Must(t, err)
	topic.ID, topic.Replicas, topic.Adding = kafka.NewID(), [][]int32{{1, 2}, {2}}, map[int32][]int32{0: {2}}
	testenv.Must(t, conn.UpdateTopic(ctx, topic))
	testenv.WantErrorIs(t, conn.UpdateTopic(ctx, topic), zkmeta.ErrBadVersion)

	got, err := conn.Topic(ctx, "t")
	testenv.Must(t, err)
	topic.Version++
	testenv.WantEqual(t, "topic", got, topic)
	if data := zktest.Get(t, conn, "/brokers/topics/t"); !strings.Contains(data, `"observers":{"0":[5]}`) {
		t.Errorf("a field was dropped from %s", data)
	}
}

func TestTopicsSkipsAndNamesWhatIsMalformed(t *testing.T) {
	t.Parallel()
	ctx := testenv.Context(t)
	conn, _ := zktest.NewCluster(t)
	bad := map[string]string{
		"empty": "", "null": "null", "gap": `{"partitions":{"0":[1],"2":[1]}}`, "twice": `{"partitions":{"0":[1,1]}}`,
		"none": `{"partitions":{}}`, "id": `{"partitions":{"0":[1]},"topic_id":"x"}`, "bad name": `{"partitions":{"0":[1]}}`,
	}
	for name, data := range bad {
		zktest.Put(t, conn, "/brokers/topics/"+name, data)
	}
	zktest.Put(t, conn, "/brokers/topics/good", `{"partitions":{"0":[1]}}`)
	names, err := conn.TopicNames(ctx)
	testenv.Must(t, err)
	topics, err := conn.Topics(ctx, append(names, "missing"))
	for name := range bad {
		testenv.WantErrorIs(t, err, zkmeta.ErrMalformed, "/brokers/topics/"+name)
	}
	testenv.WantEqual(t, "topics", topics, []zkmeta.Topic{{Name: "good", Replicas: [][]int32{{1}}, Czxid: topics[0].Czxid}})
}

func TestCreatingATopicThatExistsLeavesItsSettings(t *testing.T) {
	t.Parallel()
	ctx := testenv.Context(t)
	conn, _ := zktest.NewCluster(t)
	zktest.Put(t, conn, "/config/topics/t", `{"version":1,"config":{"left":"behind"}}`)
	topic := zkmeta.Topic{Name: "t", Replicas: [][]int32{{1}}}
	testenv.Must(t, conn.CreateTopic(ctx, topic, map[string]string{"retention.ms": "1"}))
	testenv.WantErrorIs(t, conn.CreateTopic(ctx, topic, map[string]string{"retention.ms": "2"}), zkmeta.ErrNodeExists)
	config, err := conn.Config(ctx, zkmeta.TopicEntity("t"))
	testenv.Must(t, err)
	testenv.WantEqual(t, "settings", config, map[string]string{"retention.ms": "1"})
}

func TestConfigChangesAreNoticedInEveryKafkasWords(t *testing.T) {
	t.Parallel()
	ctx := testenv.Context(t)
	conn, _ := zktest.NewCluster(t)
	set := func(config map[string]string) error { config["k"] = "v"; return nil }
	topic, all := zkmeta.TopicEntity("t"), zkmeta.BrokerEntity(-1)
	testenv.WantErrorIs(t, conn.UpdateConfig(ctx, topic, set), zkmeta.ErrNoNode)
	testenv.Must(t, conn.CreateTopic(ctx, zkmeta.Topic{Name: "t", Replicas: [][]int32{{1}}}, nil))
	refusal := errors.New("no")
	testenv.WantErrorIs(t, conn.UpdateConfig(ctx, topic, func(map[string]string) error { return refusal }), refusal)

	testenv.Must(t, conn.UpdateConfig(ctx, topic, set))
	testenv.Must(t, conn.UpdateConfig(ctx, all, set))
	testenv.Must(t, conn.DeleteTree(ctx, "/config/clients")) // as under Kafka 0.8
	testenv.Must(t, conn.UpdateConfig(ctx, topic, set))
	const notice = "/config/changes/config_change_000000000"
	testenv.WantEqual(t, "notices", []string{zktest.Get(t, conn, notice+"0"), zktest.Get(t, conn, notice+"1"), zktest.Get(t, conn, notice+"2")}, []string{
		`{"version":1,"entity_type":"topics","entity_name":"t"}`, `{"version":2,"entity_path":"brokers/<default>"}`, `"t"`,
	})

	zktest.Put(t, conn, notice+"3", `{"version":2,"entity_path":"topics/.."}`)
	changed, last, err := conn.ConfigChanges(ctx, 0)
	testenv.WantErrorIs(t, err, zkmeta.ErrMalformed, notice+"3")
	testenv.WantEqual(t, "changed", changed, []zkmeta.Entity{all, topic})
	testenv.WantEqual(t, "last", last, 3)
}

func TestAMalformedSecretIsNamedButNotShown(t *testing.T) {
	t.Parallel()
	conn, _ := zktest.NewCluster(t)
	zktest.Put(t, conn, "/config/brokers/1", `{"config":{"ssl.key.password":"hunter2"`)
	_, err := conn.Config(testenv.Context(t), zkmeta.BrokerEntity(1))
	if testenv.WantErrorIs(t, err, zkmeta.ErrMalformed, "/config/brokers/1"); strings.Contains(err.Error(), "hunter2") {
		t.Errorf("%q shows the secret", err)
	}
}
