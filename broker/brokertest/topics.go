package brokertest

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/internal/base/wait"
	"github.com/gregor/gregor/internal/client/wire"
	"github.com/gregor/gregor/internal/cluster/topics"
	"github.com/gregor/gregor/zkmeta"
)

const pollInterval = 5 * time.Millisecond

// CreateTopic returns once every running broker knows a leader for each partition. The config
// holds topic settings, such as cleanup.policy, and may be nil.
func (c *Cluster) CreateTopic(name string, partitions int32, replicationFactor int16, config map[string]string) {
	c.t.Helper()
	ctx, cancel := withPatience()
	defer cancel()
	_, err := topics.Create(ctx, c.conn, topics.Spec{Name: name, Partitions: partitions, ReplicationFactor: replicationFactor, Config: config})
	c.must(err)
	for _, addr := range c.Bootstrap() {
		c.await(ctx, "the leaders of "+name+" at "+addr, func() error { return knowsLeaders(ctx, addr, name, partitions) })
	}
}

// Leader waits until the partition has a leader, and returns its id.
func (c *Cluster) Leader(topic string, partition int32) int32 {
	c.t.Helper()
	ctx, cancel := withPatience()
	defer cancel()
	tp := zkmeta.TopicPartition{Topic: topic, Partition: partition}
	var state zkmeta.PartitionState
	c.await(ctx, "a leader of "+tp.String(), func() (err error) {
		state, err = c.conn.PartitionState(ctx, tp)
		if err == nil && state.Leader == zkmeta.NoLeader {
			return errors.New("the partition is offline")
		}
		return err
	})
	return state.Leader
}

func (c *Cluster) await(ctx context.Context, what string, check func() error) {
	c.t.Helper()
	for err := check(); err != nil; err = check() {
		if !wait.Sleep(ctx, pollInterval) {
			c.t.Fatalf("gave up waiting for %s: %v", what, err)
		}
	}
}

// knowsLeaders asks one broker, since each has its own copy of the metadata.
func knowsLeaders(ctx context.Context, addr, topic string, partitions int32) error {
	conn, err := wire.Dialer{ClientID: "brokertest"}.Dial(ctx, addr)
	if err != nil {
		return err
	}
	defer conn.Close()
	// Version 0 is the one that every era serves.
	request := &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: &topic}}}
	var response kmsg.MetadataResponse
	if err := conn.RoundTrip(ctx, request, &response); err != nil {
		return err
	}
	var led int32
	for _, t := range response.Topics {
		for _, p := range t.Partitions {
			if p.Leader != zkmeta.NoLeader {
				led++
			}
		}
	}
	if led < partitions {
		return fmt.Errorf("it knows %d of %d", led, partitions)
	}
	return nil
}
