package zkmeta_test

import (
	"context"
	"fmt"
	"log"

	"github.com/gregor/gregor/test/testcluster"
	"github.com/gregor/gregor/zkmeta"
)

// An old client finds the broker that leads a partition in two reads.
func Example() {
	zooKeeper, stop := testcluster.ForExample("haha", "a record")
	defer stop()

	ctx := context.Background()
	conn, err := zkmeta.Dial(ctx, zkmeta.Config{Connect: zooKeeper})
	if err != nil {
		log.Print(err)
		return
	}
	defer conn.Close()

	state, err := conn.PartitionState(ctx, zkmeta.TopicPartition{Topic: "haha", Partition: 0})
	if err != nil {
		log.Print(err)
		return
	}
	leader, err := conn.Broker(ctx, state.Leader)
	if err != nil {
		log.Print(err)
		return
	}
	fmt.Println("broker", leader.ID, "on", leader.Listeners[0].Host, "leads, with the ISR", state.ISR)
	// Output: broker 1 on 127.0.0.1 leads, with the ISR [1]
}

// The loop of every watch: read, act, and wait for a change to what was read.
func ExampleWatcher() {
	zooKeeper, stop := testcluster.ForExample("haha")
	defer stop()

	ctx := context.Background()
	conn, err := zkmeta.Dial(ctx, zkmeta.Config{Connect: zooKeeper})
	if err != nil {
		log.Print(err)
		return
	}
	defer conn.Close()
	watcher := conn.Watch()
	defer watcher.Close()

	haha0 := zkmeta.TopicPartition{Topic: "haha", Partition: 0}
	for {
		offsets, err := watcher.Offsets(ctx, "jd-group", []zkmeta.TopicPartition{haha0})
		if err != nil {
			log.Print(err)
			return
		}
		fmt.Println("the group is at", offsets[haha0])
		if offsets[haha0] == 2 {
			return
		}
		// A consumer would do this.
		if err := conn.CommitOffsets(ctx, "jd-group", "", map[zkmeta.TopicPartition]int64{haha0: offsets[haha0] + 1}); err != nil {
			log.Print(err)
			return
		}
		<-watcher.Changed()
	}
	// Output:
	// the group is at 0
	// the group is at 1
	// the group is at 2
}
