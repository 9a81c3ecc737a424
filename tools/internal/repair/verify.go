// Package repair is for when replicas have been damaged or lost: it compares them, accepts a loss,
// and deals with the records that brokers have set aside.
package repair

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/tools/internal/admin"
	"github.com/gregor/gregor/zkmeta"
)

// maxDifferences bounds what is reported of one partition.
const maxDifferences = 100

// Difference is a run of offsets in which a replica does not hold what it should.
type Difference struct {
	kafka.TopicPartition
	Broker int32  `json:"broker"`
	First  int64  `json:"firstOffset"`
	Last   int64  `json:"lastOffset"`
	What   string `json:"difference"`
}

// Verification is the outcome of Verify.
type Verification struct {
	Partitions  int          `json:"partitions"`
	Records     int64        `json:"records"`
	Differences []Difference `json:"differences"`
}

func (d Difference) String() string {
	switch {
	case d.Broker < 0:
		return fmt.Sprintf("%s: %s", d.TopicPartition, d.What)
	case d.First < 0:
		return fmt.Sprintf("%s on broker %d: %s", d.TopicPartition, d.Broker, d.What)
	case d.First == d.Last:
		return fmt.Sprintf("%s on broker %d, offset %d: %s", d.TopicPartition, d.Broker, d.First, d.What)
	}
	return fmt.Sprintf("%s on broker %d, offsets %d to %d: %s", d.TopicPartition, d.Broker, d.First, d.Last, d.What)
}

// Verify compares the committed records of the replicas of the topics that admin.MatchTopics finds.
// With only >= 0, it takes that partition of each.
func Verify(ctx context.Context, config route.Config, pattern string, only int) (Verification, error) {
	result := Verification{Differences: []Difference{}}
	topics, err := describe(ctx, config, pattern)
	if err != nil {
		return result, err
	}
	cluster, err := route.Open(ctx, config)
	if err != nil {
		return result, err
	}
	defer cluster.Close()
	for _, topic := range topics {
		for _, partition := range topic.Partitions {
			if only >= 0 && int(partition.Partition) != only {
				continue
			}
			c := comparison{cluster: cluster, compacted: isCompacted(topic), TopicPartition: kafka.TopicPartition{Topic: topic.Name, Partition: partition.Partition}}
			if c.run(ctx, partition); ctx.Err() != nil {
				return result, ctx.Err()
			}
			result.Partitions++
			result.Records += c.records
			result.Differences = append(result.Differences, c.differences...)
		}
	}
	if only >= 0 && result.Partitions == 0 {
		return result, fmt.Errorf("none of those topics has a partition %d", only)
	}
	return result, nil
}

func describe(ctx context.Context, config route.Config, pattern string) ([]admin.Topic, error) {
	client, err := admin.Open(ctx, config)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	names, err := admin.MatchTopics(ctx, client, pattern)
	if err != nil {
		return nil, err
	}
	return client.Describe(ctx, names)
}

func isCompacted(topic admin.Topic) bool {
	return kafka.IsInternal(topic.Name) || strings.Contains(topic.Config["cleanup.policy"], "compact")
}

// comparison reads the replicas of one partition side by side.
type comparison struct {
	kafka.TopicPartition
	cluster *route.Cluster
	// compacted replicas may lack a record, since each compacts in its own time.
	compacted bool

	records     int64
	differences []Difference
}

func (c *comparison) run(ctx context.Context, partition admin.Partition) {
	if !partition.Available() {
		c.note(zkmeta.NoLeader, -1, "it has no leader, so what is committed is not known")
		return
	}
	ends, err := c.cluster.ListOffsets(ctx, []kafka.TopicPartition{c.TopicPartition}, route.Latest)
	if err != nil {
		c.note(partition.Leader, -1, "it cannot be read: "+err.Error())
		return
	}
	// The leader comes first, and so wins a tie.
	readers := []*replicaReader{{broker: partition.Leader}}
	for _, id := range partition.Replicas {
		if id != partition.Leader {
			readers = append(readers, &replicaReader{broker: id})
		}
	}
	for _, r := range readers {
		r.cluster, r.tp, r.end = c.cluster, c.TopicPartition, ends[c.TopicPartition]
		r.start(ctx)
	}
	for len(c.differences) < maxDifferences {
		readers = slices.DeleteFunc(readers, func(r *replicaReader) bool {
			err := r.fill(ctx)
			if err != nil {
				c.note(r.broker, r.next, "it cannot be read from here on: "+err.Error())
			}
			return err != nil
		})
		if !c.step(readers) {
			return
		}
	}
}

// step compares the least offset that any replica has next, and reports whether there was one.
func (c *comparison) step(readers []*replicaReader) bool {
	offset := int64(math.MaxInt64)
	for _, r := range readers {
		if len(r.marks) > 0 {
			offset = min(offset, r.marks[0].offset)
		}
	}
	if offset == math.MaxInt64 {
		return false
	}
	holders := slices.DeleteFunc(slices.Clone(readers), func(r *replicaReader) bool { return len(r.marks) == 0 || r.marks[0].offset != offset })
	agreeing := func(r *replicaReader) (count int) {
		for _, other := range holders {
			if other.marks[0] == r.marks[0] {
				count++
			}
		}
		return count
	}
	most := slices.MaxFunc(holders, func(a, b *replicaReader) int { return cmp.Compare(agreeing(a), agreeing(b)) })
	usual := most.marks[0]
	for _, r := range readers {
		if !slices.Contains(holders, r) {
			if !c.compacted && offset >= r.logStart {
				c.note(r.broker, offset, fmt.Sprintf("it lacks records that broker %d has", most.broker))
			} else if c.compacted && len(r.marks) > 0 && r.marks[0].content == usual.content &&
				!slices.ContainsFunc(most.marks, func(m mark) bool { return m.offset == r.marks[0].offset }) {
				c.note(r.broker, offset, fmt.Sprintf("broker %d's record is at another offset here", most.broker))
			}
			continue
		}
		if r.marks[0].content != usual.content {
			c.note(r.broker, offset, fmt.Sprintf("its records differ from broker %d's", most.broker))
		} else if r.marks[0].epoch != usual.epoch {
			c.note(r.broker, offset, fmt.Sprintf("its leader epochs differ from broker %d's", most.broker))
		}
		r.marks = r.marks[1:]
	}
	c.records++
	return true
}

func (c *comparison) note(broker int32, offset int64, what string) {
	for i, d := range slices.Backward(c.differences) {
		if d.Broker == broker && d.What == what && d.Last == offset-1 {
			c.differences[i].Last = offset
			return
		}
	}
	c.differences = append(c.differences, Difference{c.TopicPartition, broker, offset, offset, what})
}
