//go:build interop && full

package console

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gregor/gregor/internal/cluster/topics"
	"github.com/gregor/gregor/internal/localcluster"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/zkmeta"
)

func TestFullThePageDoesNotMislead(t *testing.T) {
	v, cluster := serveLocal(t, 0)
	furnish(t, cluster)
	v.awaitEnds(3, 120)
	await(v, "cluster", func(o overview) bool { return len(o.Picture.Topics) == 3 && len(o.Groups) == 5 })
	told := scene{Gregor: testenv.Binary(t), ZooKeeper: cluster.ZooKeeper}
	v.browse("reading.cjs", told, "unknownLag", "oneBrokenGroup", "noSuchThing", "slowAnswer", "noSuchPosition", "pathAsTyped", "textAsText")
	v.browse("reading.cjs", told, "focusStays", "placeIsKept", "onAPhone", "serverStops")
	v.browse("acting.cjs", told, "sendOnce", "removeOne", "onlyTopicsThatExist", "migration", "replicasAsAsked")
}

// furnish makes the topics, records and groups that the scenarios look at. None is called haha.
func furnish(t *testing.T, cluster *localcluster.Cluster) {
	const prettyJSON = "{\n\t\"city\": \"北京\u3000朝阳\"\n}"
	ctx := testenv.Context(t)
	conn, err := zkmeta.Dial(ctx, zkmeta.Config{Connect: cluster.ZooKeeper})
	testenv.Must(t, err)
	defer conn.Close()
	for name, partitions := range map[string]int32{"orders": 3, "texts": 1, "wide": 20} {
		_, err := topics.Create(ctx, conn, topics.Spec{Name: name, Partitions: partitions, ReplicationFactor: 3})
		testenv.Must(t, err)
		testenv.Must(t, topics.AwaitLeaders(ctx, conn, name))
	}
	var records []*kgo.Record
	for i := range int32(360) {
		records = append(records, &kgo.Record{Topic: "orders", Partition: i % 3, Key: fmt.Append(nil, "order-", i), Value: fmt.Appendf(nil, `{"id":%d,"state":"paid"}`, i)})
	}
	for _, value := range []string{prettyJSON, "👩\u200d💻\u00a0ok", "\x00\x01\xff"} {
		records = append(records, &kgo.Record{Topic: "texts", Value: []byte(value)})
	}
	client := testenv.NewClient(t, cluster.Bootstrap(), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.UnknownTopicRetries(-1))
	testenv.Must(t, client.ProduceSync(ctx, records...).FirstErr())
	for path, data := range map[string]string{
		"/settings":                            prettyJSON,
		"/consumers/caught-up/offsets/texts/0": "3",
		"/consumers/partial/offsets/orders/0":  "120",
		"/consumers/past/offsets/texts/0":      "999",
		"/consumers/broken/offsets/texts/0":    "three",
		"/consumers/orphan/offsets/deleted/0":  "5",
	} {
		testenv.Must(t, conn.Put(ctx, path, []byte(data)))
	}
}
