package producer_test

import (
	"context"
	"fmt"
	"log"

	"github.com/gregor/gregor/producer"
	"github.com/gregor/gregor/serde"
	"github.com/gregor/gregor/test/testcluster"
)

// Send returns at once, and the callback says where each record went.
func Example() {
	zooKeeper, stop := testcluster.ForExample("haha")
	defer stop()

	ctx := context.Background()
	config := producer.DefaultConfig()
	config.ZooKeeper = zooKeeper
	config.Acks, config.Idempotent = producer.AcksAll, true
	p, err := producer.New(ctx, config)
	if err != nil {
		log.Fatal(err)
	}

	for _, word := range []string{"one", "two", "three"} {
		err := p.Send(ctx, producer.Record{Topic: "haha", Value: []byte(word)}, func(at producer.Result, err error) {
			if err != nil {
				fmt.Println(word, "failed:", err)
				return
			}
			fmt.Printf("%s: topic %s, partition %d, offset %d\n", word, at.Topic, at.Partition, at.Offset)
		})
		if err != nil {
			log.Fatal(err)
		}
	}
	if err := p.Close(ctx); err != nil { // Waits for the callbacks.
		log.Fatal(err)
	}
	// Output:
	// one: topic haha, partition 0, offset 0
	// two: topic haha, partition 0, offset 1
	// three: topic haha, partition 0, offset 2
}

func ExampleTopic() {
	zooKeeper, stop := testcluster.ForExample("orders")
	defer stop()

	ctx := context.Background()
	config := producer.DefaultConfig()
	if err := config.Apply(map[string]string{"zookeeper.connect": zooKeeper, "compression.type": "lz4"}); err != nil {
		log.Fatal(err)
	}
	p, err := producer.New(ctx, config)
	if err != nil {
		log.Fatal(err)
	}

	type order struct {
		Item  string `json:"item"`
		Count int    `json:"count"`
	}
	orders := producer.NewTopic(p, "orders", serde.String{}, serde.JSON[order]{})
	at, err := orders.SendSync(ctx, "alice", order{Item: "tea", Count: 2})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("stored at offset", at.Offset)
	if err := p.Close(ctx); err != nil {
		log.Fatal(err)
	}
	// Output: stored at offset 0
}
