package consumer_test

import (
	"context"
	"fmt"
	"log"

	"github.com/gregor/gregor/consumer"
	"github.com/gregor/gregor/serde"
	"github.com/gregor/gregor/test/testcluster"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// joinBilling reads the topic "orders" for the group "billing", and commits only when told to.
func joinBilling(ctx context.Context, zooKeeper string) *consumer.Consumer {
	config := consumer.DefaultConfig()
	config.ZooKeeper, config.Group = zooKeeper, "billing"
	config.Reset, config.AutoCommit, config.MaxPollRecords = consumer.Earliest, false, 1
	c, err := consumer.New(ctx, config)
	check(err)
	check(c.Subscribe(consumer.Subscription{Topics: []string{"orders"}}))
	return c
}

func Example() {
	zooKeeper, stop := testcluster.ForExample("orders", "tea", "rice")
	defer stop()

	ctx := context.Background()
	config := consumer.DefaultConfig()
	config.ZooKeeper = zooKeeper // Or config.Bootstrap, to join through a coordinator.
	config.Group, config.Reset = "billing", consumer.Earliest
	c, err := consumer.New(ctx, config)
	check(err)
	check(c.Subscribe(consumer.Subscription{Topics: []string{"orders"}}))

	for read := 0; read < 2; {
		records, err := c.Poll(ctx)
		check(err)
		for _, record := range records {
			fmt.Println(record.TopicPartition(), record.Offset, string(record.Value))
			read++
		}
	}
	check(c.CommitAndClose(ctx)) // Close would leave the last Poll's records for the next reader.
	// Output:
	// orders-0 0 tea
	// orders-0 1 rice
}

// Poll follows the position, which Seek moves. The commit matters only to the next owner.
func ExampleConsumer_Seek() {
	zooKeeper, stop := testcluster.ForExample("orders", make([]string, 50)...)
	defer stop()

	ctx := context.Background()
	c := joinBilling(ctx, zooKeeper)
	read := func(count int) {
		var offsets []int64
		for len(offsets) < count {
			records, err := c.Poll(ctx)
			check(err)
			for _, record := range records {
				offsets = append(offsets, record.Offset)
			}
		}
		fmt.Println("read", offsets[0], "to", offsets[len(offsets)-1])
	}
	read(20)
	check(c.CommitSync(ctx, nil))

	orders := consumer.TopicPartition{Topic: "orders", Partition: 0}
	check(c.Seek(orders, 10))
	position, err := c.Position(ctx, orders)
	check(err)
	committed, err := c.Committed(ctx)
	check(err)
	fmt.Println("position", position, "committed", committed[orders])
	read(40)
	check(c.Close(ctx))
	// Output:
	// read 0 to 19
	// position 10 committed 20
	// read 10 to 49
}

// Committing before the work never repeats a record, but a crash in between loses it.
func Example_atMostOnce() {
	zooKeeper, stop := testcluster.ForExample("orders", "tea", "rice", "salt")
	defer stop()

	ctx := context.Background()
	for _, crash := range []bool{false, true, false} {
		c := joinBilling(ctx, zooKeeper)
		records, err := c.Poll(ctx)
		check(err)
		check(c.CommitSync(ctx, nil))
		if !crash {
			fmt.Println("billed", string(records[0].Value))
		}
		check(c.Close(ctx))
	}
	// Output:
	// billed tea
	// billed salt
}

// Committing after the work never loses a record, but a crash in between repeats it. Automatic
// commits are of this kind.
func Example_atLeastOnce() {
	zooKeeper, stop := testcluster.ForExample("orders", "tea", "rice", "salt")
	defer stop()

	ctx := context.Background()
	for _, crash := range []bool{false, true, false, false} {
		c := joinBilling(ctx, zooKeeper)
		records, err := c.Poll(ctx)
		check(err)
		fmt.Println("billed", string(records[0].Value))
		if !crash {
			check(c.CommitSync(ctx, nil))
		}
		check(c.Close(ctx))
	}
	// Output:
	// billed tea
	// billed rice
	// billed rice
	// billed salt
}

func ExampleDecoder() {
	type order struct {
		Item  string
		Count int
	}
	decoder := consumer.Decoder[string, order]{Key: serde.String{}, Value: serde.JSON[order]{}}
	customer, bought, err := decoder.Decode(consumer.Record{Key: []byte("samsa"), Value: []byte(`{"item":"apple","count":3}`)})
	check(err)
	fmt.Println(customer, bought.Item, bought.Count)
	// Output: samsa apple 3
}
