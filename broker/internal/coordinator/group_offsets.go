package coordinator

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/offsetlog"
)

// allowCommit decides whether the caller may commit. A member's commit counts as a heartbeat.
func (g *group) allowCommit(now time.Time, caller Caller) error {
	if caller.Generation < 0 && g.state == Empty {
		return nil // A pre-0.9 consumer, one that assigns its own partitions, or a tool.
	}
	if g.isBlank() {
		return kerr.IllegalGeneration
	}
	m, err := g.current(caller)
	if err != nil {
		return err
	}
	// While a rebalance is being prepared, members still own their partitions and commit as
	// they give them up. Once the generation has changed, nobody owns any until it is stable.
	if g.state == CompletingRebalance {
		return kerr.RebalanceInProgress
	}
	m.renewSession(now)
	return nil
}

// apply takes in an offset, its tombstone, or the group's tombstone, which only an empty group gets.
func (g *group) apply(entry offsetlog.Entry) {
	switch {
	case entry.Key.Kind == offsetlog.KindGroup:
		g.generation, g.protocolType, g.stateTime = 0, "", time.Time{}
		clear(g.invited)
	case entry.Offset == nil:
		delete(g.offsets, entry.Key.Partition)
		delete(g.pending, entry.Key.Partition)
	default:
		g.offsets[entry.Key.Partition] = *entry.Offset
		delete(g.pending, entry.Key.Partition)
	}
}

// subscribedTopics returns the topics that members read. known is false if that cannot be told.
func (g *group) subscribedTopics() (topics map[string]bool, known bool) {
	if len(g.members) > 0 && g.protocolType != offsetlog.ConsumerProtocol {
		return nil, false
	}
	topics = map[string]bool{}
	for _, m := range g.members {
		// Consumers name the same topics under each protocol that they offer.
		subscription, err := offsetlog.Subscription(m.protocols[0].Metadata)
		if err != nil {
			return nil, false
		}
		for _, topic := range subscription {
			topics[topic] = true
		}
	}
	return topics, true
}

// tombstones returns the records that remove the matching offsets, pending ones included.
func (g *group) tombstones(matches func(kafka.TopicPartition, offsetlog.Offset) bool) []offsetlog.Entry {
	var entries []offsetlog.Entry
	for partition, offset := range g.offsets {
		if matches(partition, offset) {
			entries = append(entries, offsetlog.OffsetEntry(g.id, partition, nil))
		}
	}
	for partition, pending := range g.pending {
		if _, committed := g.offsets[partition]; !committed && matches(partition, pending[len(pending)-1].Offset) {
			entries = append(entries, offsetlog.OffsetEntry(g.id, partition, nil))
		}
	}
	return entries
}

// expired returns the records that remove the offsets whose time is up, and then the group,
// if that leaves it with nothing.
func (g *group) expired(now time.Time) []offsetlog.Entry {
	subscribed, known := g.subscribedTopics()
	if !known || len(g.pending) > 0 || g.state != Empty && g.state != Stable {
		return nil
	}
	entries := g.tombstones(func(partition kafka.TopicPartition, offset offsetlog.Offset) bool {
		return !subscribed[partition.Topic] && g.hasExpired(now, offset)
	})
	if g.state == Empty && len(entries) == len(g.offsets) && len(g.invited) == 0 && g.generation > 0 {
		entries = append(entries, offsetlog.GroupEntry(g.id, nil))
	}
	return entries
}

func (g *group) hasExpired(now time.Time, offset offsetlog.Offset) bool {
	if !offset.ExpireTime.IsZero() {
		return !now.Before(offset.ExpireTime)
	}
	// Kafka counts from the last member's leaving alone, so it drops an offset that a tool has
	// just committed to a long-empty group. Here the later of the two counts.
	since := offset.CommitTime
	if g.state == Empty && g.stateTime.After(since) {
		since = g.stateTime
	}
	return now.Sub(since) >= g.config.Retention
}

// deletion returns the records that remove the whole group.
func (g *group) deletion() ([]offsetlog.Entry, error) {
	switch {
	case g.isBlank():
		return nil, kerr.GroupIDNotFound
	case g.state != Empty:
		return nil, kerr.NonEmptyGroup
	}
	entries := g.tombstones(func(kafka.TopicPartition, offsetlog.Offset) bool { return true })
	if g.generation > 0 {
		entries = append(entries, offsetlog.GroupEntry(g.id, nil))
	}
	return entries, nil
}

// offsetDeletion returns the records that remove the given offsets, except those that a member
// still reads.
func (g *group) offsetDeletion(partitions []kafka.TopicPartition) (entries []offsetlog.Entry, inUse []kafka.TopicPartition, err error) {
	if g.isBlank() {
		return nil, nil, kerr.GroupIDNotFound
	}
	subscribed, known := g.subscribedTopics()
	if !known {
		return nil, nil, kerr.NonEmptyGroup
	}
	unwanted := map[kafka.TopicPartition]bool{}
	for _, partition := range partitions {
		if subscribed[partition.Topic] {
			inUse = append(inUse, partition)
		} else {
			unwanted[partition] = true
		}
	}
	return g.tombstones(func(partition kafka.TopicPartition, _ offsetlog.Offset) bool { return unwanted[partition] }), inUse, nil
}
