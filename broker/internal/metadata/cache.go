package metadata

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/broker/internal/control"
	"github.com/gregor/gregor/internal/kafka"
)

// Cache holds the newest View. It is safe for concurrent use.
type Cache struct {
	updating sync.Mutex
	applied  control.Header // of the latest request; guarded by updating
	view     atomic.Pointer[View]
}

// NewCache returns a cache that knows of no broker and no topic.
func NewCache() *Cache {
	c := &Cache{}
	c.view.Store(&View{
		controller: NoBroker,
		topics:     map[string]*Topic{}, names: map[kafka.ID]string{}, superseded: make(chan struct{}),
	})
	return c
}

// View returns the cluster as it is known now.
func (c *Cache) View() *View { return c.view.Load() }

// TopicName finds the name of the topic that has an id now.
func (c *Cache) TopicName(id kafka.ID) (name string, found bool) {
	name, found = c.View().names[id]
	return name, found
}

// Await returns once a view satisfies the condition.
func (c *Cache) Await(ctx context.Context, condition func(*View) bool) error {
	for view := c.View(); !condition(view); view = c.View() {
		select {
		case <-view.superseded:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// Update applies a controller's request, of version 7 or later, and names the topics that it
// deleted. The request lists every live broker, but unless it is full, only the partitions that changed.
func (c *Cache) Update(req *kmsg.UpdateMetadataRequest, full bool) (deleted []string, err error) {
	c.updating.Lock()
	defer c.updating.Unlock()
	old := c.View()
	header := control.HeaderOf(req)
	if header.Precedes(c.applied) {
		return nil, fmt.Errorf("a request from controller %d in epoch %d came after a later one, of epoch %d: %w",
			req.ControllerID, req.ControllerEpoch, c.applied.ControllerEpoch, kerr.StaleControllerEpoch)
	}
	c.applied = header
	next := &View{
		controller: req.ControllerID,
		brokers:    liveBrokers(req.LiveBrokers), topics: old.topics, names: old.names, superseded: make(chan struct{}),
	}
	if full {
		next.topics, next.names = map[string]*Topic{}, map[kafka.ID]string{}
	} else if len(req.TopicStates) > 0 {
		next.topics, next.names = maps.Clone(old.topics), maps.Clone(old.names)
	}
	for i := range req.TopicStates {
		if state := &req.TopicStates[i]; next.apply(state) {
			deleted = append(deleted, state.Topic)
		}
	}
	c.view.Store(next)
	close(old.superseded)
	return deleted, nil
}

// apply changes a view that is not yet published.
func (v *View) apply(state *kmsg.UpdateMetadataRequestTopicState) (deleted bool) {
	topic := &Topic{Name: state.Topic, ID: state.TopicID}
	if old, found := v.topics[state.Topic]; found {
		delete(v.names, old.ID)
		if topic.ID = cmp.Or(topic.ID, old.ID); topic.ID == old.ID || old.ID.IsZero() {
			topic.Partitions = slices.Clone(old.Partitions)
		}
	}
	for _, p := range state.PartitionStates {
		if p.Leader == control.LeaderDeleted {
			delete(v.topics, topic.Name)
			return true
		}
		partition := Partition{
			Index: p.Partition, Leader: p.Leader, LeaderEpoch: p.LeaderEpoch,
			Replicas: p.Replicas, ISR: p.ISR, Offline: p.OfflineReplicas,
		}
		if i, found := topic.search(p.Partition); found {
			topic.Partitions[i] = partition
		} else {
			topic.Partitions = slices.Insert(topic.Partitions, i, partition)
		}
	}
	v.topics[topic.Name] = topic
	if !topic.ID.IsZero() {
		v.names[topic.ID] = topic.Name
	}
	return false
}

func liveBrokers(live []kmsg.UpdateMetadataRequestLiveBroker) []Broker {
	brokers := make([]Broker, len(live))
	for i, b := range live {
		brokers[i] = Broker{ID: b.ID, Endpoints: make(map[string]Endpoint, len(b.Endpoints))}
		if b.Rack != nil {
			brokers[i].Rack = *b.Rack
		}
		for _, e := range b.Endpoints {
			brokers[i].Endpoints[e.ListenerName] = Endpoint{Host: e.Host, Port: e.Port}
		}
	}
	slices.SortFunc(brokers, func(a, b Broker) int { return cmp.Compare(a.ID, b.ID) })
	return brokers
}
