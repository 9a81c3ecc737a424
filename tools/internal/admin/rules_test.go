package admin

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/cluster/topics"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/placement"
	"github.com/gregor/gregor/zkmeta"
)

// memoryCluster has brokers 1 to 3, and the topic t with two partitions on broker 1.
type memoryCluster struct {
	Client
	configs map[zkmeta.Entity]map[string]string
	moving  map[kafka.TopicPartition]Reassignment
	writes  int
	// busy is the answer to TakesReassignment, and refusal that to Reassign.
	busy, refusal error
	// throttledAtStart is the brokers' rate when the last reassignment began.
	throttledAtStart string
}

var t0, t1 = kafka.TopicPartition{Topic: "t"}, kafka.TopicPartition{Topic: "t", Partition: 1}

func newMemoryCluster() *memoryCluster {
	return &memoryCluster{configs: map[zkmeta.Entity]map[string]string{}, moving: map[kafka.TopicPartition]Reassignment{}}
}

func (*memoryCluster) Brokers(context.Context) ([]placement.Broker, error) {
	return []placement.Broker{{ID: 1}, {ID: 2}, {ID: 3}}, nil
}

func (c *memoryCluster) Describe(context.Context, []string) ([]Topic, error) {
	partitions := []Partition{{Replicas: []int32{1}}, {Partition: 1, Replicas: []int32{1}}}
	return []Topic{{Name: "t", Config: c.configs[zkmeta.TopicEntity("t")], Partitions: partitions}}, nil
}

func (c *memoryCluster) Config(_ context.Context, entity zkmeta.Entity) (map[string]string, error) {
	return maps.Clone(c.configs[entity]), nil
}

func (c *memoryCluster) AlterConfig(_ context.Context, entity zkmeta.Entity, set map[string]string, remove []string) error {
	config := map[string]string{}
	maps.Copy(config, c.configs[entity])
	maps.Copy(config, set)
	maps.DeleteFunc(config, func(name, _ string) bool { return slices.Contains(remove, name) })
	c.configs[entity] = config
	maps.DeleteFunc(c.configs, func(_ zkmeta.Entity, config map[string]string) bool { return len(config) == 0 })
	c.writes++
	return nil
}

func (c *memoryCluster) Moving(context.Context) (map[kafka.TopicPartition]Reassignment, error) {
	return c.moving, nil
}

func (c *memoryCluster) TakesReassignment(context.Context) error { return c.busy }

func (c *memoryCluster) Reassign(_ context.Context, targets Assignment) error {
	c.throttledAtStart = c.configs[zkmeta.BrokerEntity(2)][topics.FollowerThrottle]
	for tp, target := range targets {
		if c.refusal == nil {
			c.moving[tp] = newReassignment(tp, append(target, 1), target, []int32{1})
		}
	}
	return c.refusal
}

func (c *memoryCluster) start(t *testing.T, targets Assignment, rate int64) error {
	return Start(t.Context(), c, targets, rate, func(Assignment) error { return nil })
}

func TestARefusedReassignmentLeavesTheThrottleAsItWas(t *testing.T) {
	c := newMemoryCluster()
	if err := c.start(t, Assignment{t0: {2}}, 1000); err != nil || c.throttledAtStart != "1000" {
		t.Fatalf("got %v, and a rate of %q when the copying began", err, c.throttledAtStart)
	}
	before, writes := fmt.Sprint(c.configs), c.writes

	c.busy = topics.ErrReassigning
	busy := c.start(t, Assignment{t1: {3}}, 5)
	c.busy = nil
	dead := c.start(t, Assignment{t1: {9}}, 5)
	if !errors.Is(busy, kerr.ReassignmentInProgress) || !errors.Is(dead, kerr.InvalidReplicaAssignment) || c.writes != writes {
		t.Errorf("got %v and %v, after %d writes", busy, dead, c.writes-writes)
	}

	c.refusal = kerr.ClusterAuthorizationFailed // Nothing foretells this one.
	if err := c.start(t, Assignment{t1: {3}}, 5); !errors.Is(err, c.refusal) || fmt.Sprint(c.configs) != before {
		t.Errorf("got %v, and %v in place of %s", err, c.configs, before)
	}
}

func TestAThrottleStaysUntilTheLastMoveEnds(t *testing.T) {
	c := newMemoryCluster()
	if err := errors.Join(c.start(t, Assignment{t0: {2}}, 1000), c.start(t, Assignment{t1: {3}}, 1000)); err != nil {
		t.Fatal(err)
	}
	if marked := c.configs[zkmeta.TopicEntity("t")]; marked[throttledLeaders] != "0:1,1:1" || marked[throttledFollowers] != "0:2,1:3" {
		t.Errorf("the marks are %v", marked)
	}
	for _, tp := range []kafka.TopicPartition{t0, t1} {
		delete(c.moving, tp)
		lifted, err := Unthrottle(t.Context(), c, Assignment{tp: nil})
		if last := tp == t1; err != nil || lifted != last || (len(c.configs) == 0) != last {
			t.Errorf("after %s: %v, %v, and %v is left", tp, lifted, err, c.configs)
		}
	}
}

func TestAnAlterationWithBadPartitionsChangesNoSetting(t *testing.T) {
	for _, change := range []Alteration{{Partitions: 2}, {Partitions: 3, Replicas: [][]int32{{1}, {1}, {9}}}} {
		c := newMemoryCluster()
		change.Set = map[string]string{"retention.ms": "1"}
		if err := Alter(t.Context(), c, "t", change); err == nil || c.writes > 0 {
			t.Errorf("%+v: got %v, after %d writes", change, err, c.writes)
		}
	}
}

func TestOnlyItsOwnNameDeletesTheOffsetsTopic(t *testing.T) {
	matched := []string{kafka.OffsetsTopic, "t"}
	if byPattern, byName := Deletable(".*", matched), Deletable(kafka.OffsetsTopic, matched[:1]); !slices.Equal(byPattern, matched[1:]) || len(byName) != 1 {
		t.Errorf("got %v and %v", byPattern, byName)
	}
}
