package topicadmin_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/gregor/gregor/test/testcluster"
	"github.com/gregor/gregor/tools/topicadmin"
)

func Example() {
	zooKeeper, stop := testcluster.ForExample("")
	defer stop()

	ctx := context.Background()
	cluster := topicadmin.Cluster{ZooKeeper: zooKeeper} // Or Bootstrap.
	err := cluster.Create(ctx, topicadmin.Spec{Name: "orders", Partitions: 2, Config: map[string]string{"retention.ms": "86400000"}})
	if err != nil && !errors.Is(err, topicadmin.ErrExists) {
		log.Fatal(err)
	}
	topic, err := cluster.Describe(ctx, "orders")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%+v\n", topic.Partitions)
	fmt.Println(cluster.Delete(ctx, "orders"))
	// Output:
	// [{Leader:1 Replicas:[1] ISR:[1]} {Leader:1 Replicas:[1] ISR:[1]}]
	// <nil>
}
