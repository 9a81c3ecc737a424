package offsets

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/kafka"
)

// absenceLasts spares a walk over thousands of groups from proving the topic's absence for each.
const absenceLasts = time.Second

// offsetsTopic is what is known of a cluster's __consumer_offsets.
type offsetsTopic struct {
	mayExist atomic.Bool

	mu       sync.Mutex
	absentAt time.Time
}

// Inspect gives a store whose reads do not create __consumer_offsets. The exception is a user from
// whom ACLs hide that topic: only a coordinator can tell that user whether a group has offsets.
func Inspect(cluster *route.Cluster) Kafka { return Kafka{Cluster: cluster, topic: &offsetsTopic{}} }

// MayExist is false if the store is from Inspect, and the cluster surely has no __consumer_offsets.
func (k Kafka) MayExist(ctx context.Context) (bool, error) {
	if k.topic == nil || k.topic.mayExist.Load() {
		return true, nil
	}
	k.topic.mu.Lock()
	defer k.topic.mu.Unlock()
	if time.Since(k.topic.absentAt) > absenceLasts && !k.topic.mayExist.Load() {
		absent, err := surelyAbsent(ctx, k.Cluster)
		if err != nil {
			return false, fmt.Errorf("look for %s: %w", kafka.OffsetsTopic, err)
		}
		k.topic.absentAt = time.Now()
		k.topic.mayExist.CompareAndSwap(false, !absent)
	}
	return k.topic.mayExist.Load(), nil
}

// surelyAbsent does not name the topic in a Metadata request, which before Kafka 2.8 creates it.
func surelyAbsent(ctx context.Context, cluster *route.Cluster) (bool, error) {
	names, err := cluster.Topics(ctx)
	if err != nil || slices.Contains(names, kafka.OffsetsTopic) {
		return false, err
	}
	if err := cluster.Refresh(ctx); err != nil { // The list may be old.
		return false, err
	}
	names, err = cluster.Topics(ctx)
	if err != nil || slices.Contains(names, kafka.OffsetsTopic) {
		return false, err
	}
	var unasked error
	for _, broker := range cluster.Brokers() {
		var absent, sure bool
		err := cluster.OnBroker(ctx, broker, func(conn *route.Conn) (err error) {
			absent, sure, err = absentAt(ctx, conn)
			return err
		})
		if err != nil {
			unasked = err
		} else if !absent || sure {
			return absent, nil
		}
	}
	return unasked == nil, unasked
}

// absentAt tells a topic that is missing from one that is hidden. Since Kafka 1.0, any broker
// refuses to list the offsets of a hidden topic. An older one may call it unknown, and can only
// say whether it coordinates groups itself.
func absentAt(ctx context.Context, conn *route.Conn) (absent, sure bool, err error) {
	const metadataOfKafka1 = 5
	if _, err := conn.Version(kmsg.Metadata, metadataOfKafka1, metadataOfKafka1); err != nil {
		listed, err := route.Ask[*kmsg.ListGroupsResponse](ctx, conn, kmsg.NewPtrListGroupsRequest(), 0)
		if errors.Is(err, kerr.UnsupportedVersion) { // Kafka 0.8 hides nothing.
			return true, true, nil
		}
		return err == nil && listed.ErrorCode == 0 && len(listed.Groups) == 0, false, err
	}
	answers, err := conn.ListOffsets(ctx, route.OffsetsRequest{Partitions: []kafka.TopicPartition{{Topic: kafka.OffsetsTopic}}, At: route.Latest})
	if err != nil || errors.Is(answers[0].Err, route.ErrLeftOut) {
		return false, false, cmp.Or(err, route.ErrLeftOut)
	}
	return errors.Is(answers[0].Err, kerr.UnknownTopicOrPartition), true, nil
}
