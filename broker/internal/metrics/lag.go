package metrics

import (
	"context"
	"maps"
	"net"
	"strconv"
	"sync"
	"time"

	"github.com/gregor/gregor/broker/internal/metadata"
	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/kafka"
)

// lagPatience keeps a dead leader from making the whole scrape miss its deadline.
const lagPatience = 3 * time.Second

// collectGroups reports the groups that this broker coordinates. A partition whose leader does not
// answer has no lag sample, since any number would be a guess.
func (c collector) collectGroups(out sink) {
	groups := c.Groups.Committed()
	read := map[kafka.TopicPartition]bool{}
	for _, offsets := range groups {
		for tp := range offsets {
			read[tp] = true
		}
	}
	ends := c.highWatermarks(read)
	committed := out.family("group_offset", "A group's committed offset.", "group", "topic", "partition")
	lag := out.family("group_lag", "Records between a group's committed offset and the high watermark.", "group", "topic", "partition")
	for group, offsets := range groups {
		for tp, offset := range offsets {
			partition := strconv.Itoa(int(tp.Partition))
			committed(float64(offset), group, tp.Topic, partition)
			if end, known := ends[tp]; known && offset >= 0 {
				lag(float64(max(0, end-offset)), group, tp.Topic, partition)
			}
		}
	}
}

func (c collector) highWatermarks(partitions map[kafka.TopicPartition]bool) map[kafka.TopicPartition]int64 {
	view, byLeader := c.Metadata.View(), map[metadata.Endpoint][]kafka.TopicPartition{}
	for tp := range partitions {
		if _, at, err := view.Leader(tp, c.Listener); err == nil {
			byLeader[at] = append(byLeader[at], tp)
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), lagPatience)
	defer cancel()
	var asking sync.WaitGroup
	var mu sync.Mutex
	ends := map[kafka.TopicPartition]int64{}
	for at, led := range byLeader {
		asking.Go(func() {
			answers, err := c.askLeader(ctx, at, led)
			if err != nil {
				c.log.WithError(err).Warn("cannot ask a leader for the groups' lag")
			}
			mu.Lock()
			defer mu.Unlock()
			maps.Copy(ends, answers)
		})
	}
	asking.Wait()
	return ends
}

func (c collector) askLeader(ctx context.Context, at metadata.Endpoint, partitions []kafka.TopicPartition) (map[kafka.TopicPartition]int64, error) {
	leader := route.Broker{Addr: net.JoinHostPort(at.Host, strconv.Itoa(int(at.Port)))}
	conn, err := route.Dial(ctx, c.Dialer, leader, lagPatience)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	answers, err := conn.ListOffsets(ctx, route.OffsetsRequest{Partitions: partitions, At: route.Latest})
	ends := map[kafka.TopicPartition]int64{}
	for i, answer := range answers {
		if answer.Err == nil {
			ends[partitions[i]] = answer.Offsets[0]
		}
	}
	return ends, err
}
