package testcluster

import (
	"context"
	"errors"
	"os"

	"github.com/gregor/gregor/broker"
	"github.com/gregor/gregor/producer"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/zkmeta/keeper"
)

// ForExample runs one broker for an Example function, which has no testing.T and so panics on
// failure. The topic, of one partition, is created with the given values, if there are any.
func ForExample(topic string, values ...string) (zooKeeper string, stop func()) {
	ctx, cancel := context.WithTimeout(context.Background(), testenv.Patience)
	defer cancel()
	dir := must(os.MkdirTemp("", "gregor-example-"))
	tree := must(keeper.Start(keeper.Config{Listen: "127.0.0.1:0", InMemory: true}))
	server := must(broker.Start(ctx, must(broker.NewConfig(map[string]string{
		"broker.id": "1", "listeners": "PLAINTEXT://127.0.0.1:0", "log.dirs": dir, "zookeeper.connect": tree.Addr(),
		"offsets.topic.num.partitions": "1", "transaction.state.log.num.partitions": "1", "group.initial.rebalance.delay.ms": "0",
	})), nil))
	check(server.Ready(ctx))

	config := producer.DefaultConfig()
	config.ZooKeeper = tree.Addr()
	writer := must(producer.New(ctx, config))
	for _, value := range values {
		must(writer.SendSync(ctx, producer.Record{Topic: topic, Value: []byte(value)}))
	}
	check(writer.Close(ctx))
	return tree.Addr(), func() { check(errors.Join(server.Stop(context.Background()), tree.Close(), os.RemoveAll(dir))) }
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}
