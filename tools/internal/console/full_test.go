//go:build interop && full

package console

import (
	"testing"

	"github.com/gregor/gregor/producer"
	"github.com/gregor/gregor/test/peers"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/tools/internal/groups"
	"github.com/gregor/gregor/zkmeta"
)

func TestFullConsoleOnKafka(t *testing.T) {
	for _, release := range []peers.Release{peers.Kafka08, peers.Kafka39, peers.Kafka4} {
		t.Run(string(release), func(t *testing.T) {
			if release == peers.Kafka4 {
				addr := peers.StartKafka(t, release, nil).Addr
				lookAtKafka(serve(t, nil, "", addr), addr, 0)
				return
			}
			zooKeeper := peers.StartZooKeeper(t).Addr
			addr := peers.StartKafka(t, release, map[string]string{"zookeeper.connect": zooKeeper}).Addr
			v := serve(t, nil, zooKeeper)
			conn, err := zkmeta.Dial(testenv.Context(t), zkmeta.Config{Connect: zooKeeper})
			testenv.Must(t, err)
			defer conn.Close()
			testenv.Must(t, conn.CommitOffsets(testenv.Context(t), "g", "", groups.Offsets{haha0: 20}))

			lookAtKafka(v, addr, 1)
			await(v, "group?name=g", func(g groupDetail) bool { return g.lags(groups.InZooKeeper, 40) })
			await(v, "znodes?root=/brokers/ids", func(ids znodeView) bool { return len(ids.Children) == 1 && ids.Children[0].Owner != "" })
		})
	}
}

func lookAtKafka(v viewer, addr string, segments int) {
	t, ctx := v.t, testenv.Context(v.t)
	config := producer.DefaultConfig()
	config.Bootstrap, config.Compression = []string{addr}, producer.Gzip
	sender, err := producer.New(ctx, config)
	testenv.Must(t, err)
	for range 60 {
		testenv.Must(t, sender.Send(ctx, producer.Record{Topic: "haha", Value: []byte("hello")}, nil))
	}
	testenv.Must(t, sender.Close(ctx))

	if o := v.awaitEnds(1, 60); len(o.Picture.Topics) != 1 || o.Quorum != nil || o.Picture.Controller != o.Picture.Brokers[0].ID {
		t.Errorf("%+v, with the quorum %+v", o.Picture, o.Quorum)
	}
	if page := v.wantPage("topic=haha", 59, 10, 50); *page.Records[0].Value != "hello" || len(page.Segments) != segments {
		t.Errorf("%+v", page)
	}
	commitToKafka(t, config.Bootstrap, "g", 5)
	await(v, "group?name=g", func(g groupDetail) bool { return g.lags(groups.InKafka, 55) })
	await(v, "cluster", func(o overview) bool { return len(o.Problems) == 0 })
}
