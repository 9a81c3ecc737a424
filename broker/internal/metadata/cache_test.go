package metadata

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/broker/internal/control"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/test/testenv"
)

// topic gives the leaders of some partitions, by index.
func topic(name string, id byte, leaders map[int32]int32) kmsg.UpdateMetadataRequestTopicState {
	state := kmsg.UpdateMetadataRequestTopicState{Topic: name, TopicID: [16]byte{id}}
	for index, leader := range leaders {
		state.PartitionStates = append(state.PartitionStates, kmsg.UpdateMetadataRequestTopicPartition{Partition: index, Leader: leader})
	}
	return state
}

func update(epoch int32, topics ...kmsg.UpdateMetadataRequestTopicState) *kmsg.UpdateMetadataRequest {
	inside := kmsg.UpdateMetadataRequestLiveBrokerEndpoint{ListenerName: "INSIDE", Host: "one", Port: 1}
	return &kmsg.UpdateMetadataRequest{
		ControllerID: 1, ControllerEpoch: epoch, TopicStates: topics,
		LiveBrokers: []kmsg.UpdateMetadataRequestLiveBroker{{ID: 2}, {ID: 1, Endpoints: []kmsg.UpdateMetadataRequestLiveBrokerEndpoint{inside}}},
	}
}

func apply(t *testing.T, cache *Cache, req *kmsg.UpdateMetadataRequest, full bool) (deleted []string) {
	t.Helper()
	deleted, err := cache.Update(req, full)
	testenv.Must(t, err)
	return deleted
}

func expectLeaders(t *testing.T, view *View, name string, want ...int32) {
	t.Helper()
	var got []int32
	if topic, found := view.Topic(name); found {
		for _, p := range topic.Partitions {
			got = append(got, p.Leader)
		}
	}
	if !slices.Equal(got, want) {
		t.Errorf("%s has leaders %v, want %v", name, got, want)
	}
}

func TestAnUpdateChangesOnlyWhatItNamesAndNoEarlierView(t *testing.T) {
	cache := NewCache()
	apply(t, cache, update(1, topic("a", 1, map[int32]int32{0: 1, 1: 2}), topic("b", 2, map[int32]int32{0: 2})), true)
	before := cache.View()
	apply(t, cache, update(1, topic("a", 1, map[int32]int32{1: 1, 2: 2})), false)
	expectLeaders(t, cache.View(), "a", 1, 1, 2)
	expectLeaders(t, cache.View(), "b", 2)
	expectLeaders(t, before, "a", 1, 2)

	apply(t, cache, update(2, topic("b", 2, map[int32]int32{0: 1})), true)
	if names := cache.View().TopicNames(); !slices.Equal(names, []string{"b"}) {
		t.Errorf("after a full update the topics are %v, want only b", names)
	}
}

func TestDeletingAndRecreating(t *testing.T) {
	cache := NewCache()
	apply(t, cache, update(1, topic("a", 1, map[int32]int32{0: 1, 1: 1})), false)
	apply(t, cache, update(1, topic("a", 2, map[int32]int32{0: 2})), false)
	expectLeaders(t, cache.View(), "a", 2)
	if _, found := cache.View().TopicByID(kafka.ID{1}); found {
		t.Error("the old id still finds a topic")
	}
	if deleted := apply(t, cache, update(1, topic("a", 2, map[int32]int32{0: control.LeaderDeleted})), false); !slices.Equal(deleted, []string{"a"}) {
		t.Errorf("deleted %v, want a", deleted)
	}
	if _, found := cache.View().TopicByID(kafka.ID{2}); found {
		t.Error("the deleted topic is still found")
	}
}

func TestAFormerControllerIsRefused(t *testing.T) {
	cache := NewCache()
	apply(t, cache, update(5, topic("a", 1, map[int32]int32{0: 1})), false)
	if _, err := cache.Update(update(4, topic("a", 1, map[int32]int32{0: 2})), false); !errors.Is(err, kerr.StaleControllerEpoch) {
		t.Errorf("got %v, want a stale epoch", err)
	}
	expectLeaders(t, cache.View(), "a", 1)
}

func TestLeader(t *testing.T) {
	cache := NewCache()
	apply(t, cache, update(1, topic("a", 1, map[int32]int32{0: 1, 1: 2, 2: 3, 3: NoBroker})), false)
	for partition, want := range []error{nil, kerr.ListenerNotFound, kerr.LeaderNotAvailable, kerr.LeaderNotAvailable, kerr.UnknownTopicOrPartition} {
		id, at, err := cache.View().Leader(kafka.TopicPartition{Topic: "a", Partition: int32(partition)}, "INSIDE")
		if !errors.Is(err, want) || err == nil && (id != 1 || at != Endpoint{"one", 1}) {
			t.Errorf("partition %d: got %d at %v, %v; want error %v", partition, id, at, err, want)
		}
	}
}

func TestAwait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cache, result := NewCache(), make(chan error, 2)
		ctx, cancel := context.WithCancel(t.Context())
		for _, name := range []string{"a", "never"} {
			go func() { result <- cache.Await(ctx, func(v *View) bool { _, found := v.Topic(name); return found }) }()
		}
		apply(t, cache, update(1), false)
		if synctest.Wait(); len(result) > 0 {
			t.Fatal("it returned before the condition held")
		}
		apply(t, cache, update(1, topic("a", 1, map[int32]int32{0: 1})), false)
		testenv.Must(t, <-result)
		if cancel(); !errors.Is(<-result, context.Canceled) {
			t.Error("a cancelled wait did not say so")
		}
	})
}
