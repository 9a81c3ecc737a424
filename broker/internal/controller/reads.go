package controller

import (
	"context"
	"errors"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/gregor/gregor/internal/cluster/roles"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/zkmeta"
)

// watchers has one Watcher for each kind of fact, so that only that kind is read again.
type watchers struct {
	election, hold, requests, notices, topics, configs, brokers *zkmeta.Watcher
}

func newWatchers(conn *zkmeta.Conn) watchers {
	return watchers{conn.Watch(), conn.Watch(), conn.Watch(), conn.Watch(), conn.Watch(), conn.Watch(), conn.Watch()}
}

func (w watchers) close() {
	for _, watcher := range []*zkmeta.Watcher{w.election, w.hold, w.requests, w.notices, w.topics, w.configs, w.brokers} {
		watcher.Close()
	}
}

func changed(w *zkmeta.Watcher) bool { return len(w.Take()) > 0 }

// tolerate logs and drops an error that is about particular znodes. The rest end the term.
func (t *term) tolerate(err error) error {
	if errors.Is(err, zkmeta.ErrMalformed) || errors.Is(err, zkmeta.ErrNoAuth) {
		t.Log.Warnf("Skipping: %v", err)
		return nil
	}
	return err
}

// skipMalformed is for reads whose result is of use only if it is otherwise whole.
func (t *term) skipMalformed(err error) error {
	if errors.Is(err, zkmeta.ErrMalformed) {
		return t.tolerate(err)
	}
	return err
}

// load reads everything at the start of a term.
func (t *term) load(ctx context.Context) error {
	if err := t.zk.Check(ctx, t.watch.election.Reader); err != nil {
		return err
	}
	if _, err := t.readHold(ctx); err != nil {
		return err
	}
	// Notices are taken first: the states read after them are at least as new.
	if err := t.readNotices(ctx); err != nil {
		return err
	}
	if err := t.readBrokers(ctx); err != nil {
		return err
	}
	records, err := t.zk.DeletedTopics(ctx)
	if t.skipMalformed(err) != nil {
		return err
	}
	for _, record := range records {
		t.machine.SetDeletedTopic(record)
	}
	if err := t.readNewTopics(ctx); err != nil {
		return err
	}
	var partitions []kafka.TopicPartition
	t.machine.eachPartition(func(p *partition) { partitions = append(partitions, p.TopicPartition) })
	if err := t.readStates(ctx, partitions); err != nil {
		return err
	}
	return t.readRequests(ctx)
}

// refresh reads what has changed.
func (t *term) refresh(ctx context.Context) error {
	if changed(t.watch.election) {
		if err := t.zk.Check(ctx, t.watch.election.Reader); err != nil {
			return err
		}
	}
	if changed(t.watch.notices) {
		if err := t.readNotices(ctx); err != nil {
			return err
		}
	}
	if changed(t.watch.requests) {
		return t.readRequests(ctx)
	}
	return t.refreshCluster(ctx)
}

// refreshCluster reads brokers after topics, so that it knows each broker that a topic was placed on.
func (t *term) refreshCluster(ctx context.Context) error {
	if changed(t.watch.hold) {
		holdChanged, err := t.readHold(ctx)
		if holdChanged { // The topics of era 0.8 are now to get their ids.
			err = t.readTopics(ctx, slices.Sorted(maps.Keys(t.machine.topics)))
		}
		if err != nil {
			return err
		}
	}
	if err := t.readTopicChanges(ctx, t.watch.topics.Take()); err != nil {
		return err
	}
	var reconfigured []string
	for _, change := range t.watch.configs.Take() {
		if dir, name := path.Split(change.Path); path.Base(dir) == zkmeta.EntityBrokers {
			reconfigured = slices.Sorted(maps.Keys(t.machine.topics))
			break
		} else if t.machine.topics[name] != nil {
			reconfigured = append(reconfigured, name)
		}
	}
	if err := t.readConfigs(ctx, reconfigured); err != nil {
		return err
	}
	if changed(t.watch.brokers) {
		return t.readBrokers(ctx)
	}
	return nil
}

func (t *term) readBrokers(ctx context.Context) error {
	brokers, err := t.watch.brokers.Brokers(ctx)
	if t.skipMalformed(err) != nil {
		return err
	}
	t.machine.SetBrokers(brokers)
	return nil
}

// readRequests catches up with the topics before it acts, or it would refuse a request about
// a topic that was created just before it.
func (t *term) readRequests(ctx context.Context) error {
	w := t.watch.requests
	deletes, err := w.DeleteRequests(ctx)
	if err != nil {
		return err
	}
	targets, reassignVersion, err := roles.ReassignRequest(ctx, w.Reader)
	if t.skipMalformed(err) != nil {
		return err
	}
	partitions, electionVersion, err := roles.ElectionRequest(ctx, w.Reader)
	if t.skipMalformed(err) != nil {
		return err
	}
	if changed(t.watch.notices) {
		if err := t.readNotices(ctx); err != nil {
			return err
		}
	}
	if err := t.refreshCluster(ctx); err != nil {
		return err
	}
	t.machine.SetDeleteRequests(deletes)
	t.machine.SetReassignRequest(targets, reassignVersion)
	t.machine.SetElectionRequest(partitions, electionVersion)
	return nil
}

func (t *term) readNotices(ctx context.Context) error {
	brokers, err := t.zk.TakeLogDirEvents(ctx, t.watch.notices.Reader)
	if t.skipMalformed(err) != nil {
		return err
	}
	for _, id := range brokers {
		t.machine.LogDirsChanged(id)
	}
	partitions, err := t.zk.TakeISRChanges(ctx, t.watch.notices.Reader)
	if t.skipMalformed(err) != nil {
		return err
	}
	return t.readStates(ctx, partitions)
}

func (t *term) readStates(ctx context.Context, partitions []kafka.TopicPartition) error {
	partitions = slices.DeleteFunc(partitions, func(tp kafka.TopicPartition) bool { return t.machine.partition(tp) == nil })
	states, err := t.conn.PartitionStates(ctx, partitions)
	if t.skipMalformed(err) != nil {
		return err
	}
	for _, tp := range partitions {
		if state, exists := states[tp]; exists {
			t.machine.SetState(tp, state)
		} else {
			t.machine.StateMissing(tp)
		}
	}
	return nil
}

func (t *term) readTopicChanges(ctx context.Context, changes []zkmeta.Change) error {
	names := set[string]{}
	var partitions []kafka.TopicPartition
	listChanged := false
	for _, change := range changes {
		switch {
		case change.Topic == "":
			listChanged = true
		case change.Partition >= 0:
			partitions = append(partitions, kafka.TopicPartition{Topic: change.Topic, Partition: change.Partition})
		default:
			names.add(change.Topic)
		}
	}
	maps.DeleteFunc(names, func(name string, _ struct{}) bool { return !t.machine.knowsTopic(name) })
	if err := t.readTopics(ctx, sorted(names)); err != nil {
		return err
	}
	if err := t.readStates(ctx, partitions); err != nil || !listChanged {
		return err
	}
	return t.readNewTopics(ctx)
}

func (t *term) readNewTopics(ctx context.Context) error {
	names, err := t.watch.topics.TopicNames(ctx)
	if err != nil {
		return err
	}
	return t.readTopics(ctx, slices.DeleteFunc(names, t.machine.knowsTopic))
}

func (t *term) readTopics(ctx context.Context, names []string) error {
	topics, topicsErr := t.watch.topics.Topics(ctx, names)
	if t.skipMalformed(topicsErr) != nil {
		return topicsErr
	}
	savedIDs, err := t.zk.SavedTopicIDs(ctx, names)
	if t.skipMalformed(err) != nil {
		return err
	}
	unread := setOf(names)
	var read []string
	for _, topic := range topics {
		t.setTopic(topic, savedIDs[topic.Name])
		read = append(read, topic.Name)
		delete(unread, topic.Name)
	}
	malformed := malformedNames(topicsErr)
	for name := range unread {
		if malformed.has(name) {
			t.machine.SkipTopic(name)
		} else {
			t.machine.RemoveTopic(name)
		}
	}
	return t.readConfigs(ctx, read)
}

// malformedNames gives the last step of each path in the error of a bulk read.
func malformedNames(err error) set[string] {
	names := set[string]{}
	var joined interface{ Unwrap() []error }
	if errors.As(err, &joined) {
		for _, err := range joined.Unwrap() {
			if malformed, ok := errors.AsType[*zkmeta.MalformedError](err); ok {
				names.add(path.Base(malformed.Path))
			}
		}
	}
	return names
}

// readConfigs reads the settings that elections go by. A malformed one allows no unclean election.
func (t *term) readConfigs(ctx context.Context, topics []string) error {
	if len(topics) == 0 {
		return nil
	}
	layers := []zkmeta.Entity{zkmeta.BrokerEntity(-1), zkmeta.BrokerEntity(t.BrokerID)}
	entities := slices.Clone(layers)
	for _, name := range topics {
		entities = append(entities, zkmeta.TopicEntity(name))
	}
	configs, err := t.watch.configs.Configs(ctx, entities)
	if t.skipMalformed(err) != nil {
		return err
	}
	byDefault := allowsUnclean(configs[layers[1]], allowsUnclean(configs[layers[0]], t.UncleanByDefault))
	for _, name := range topics {
		config, wellFormed := configs[zkmeta.TopicEntity(name)]
		minISR := minISRIn(config, minISRIn(configs[layers[1]], minISRIn(configs[layers[0]], t.MinISRByDefault)))
		t.machine.SetRules(name, wellFormed && allowsUnclean(config, byDefault), minISR)
	}
	return nil
}

func allowsUnclean(config map[string]string, otherwise bool) bool {
	if value, given := config["unclean.leader.election.enable"]; given {
		return strings.EqualFold(strings.TrimSpace(value), "true")
	}
	return otherwise
}

func minISRIn(config map[string]string, otherwise int32) int32 {
	if value, err := strconv.ParseInt(strings.TrimSpace(config["min.insync.replicas"]), 10, 32); err == nil {
		return int32(value)
	}
	return otherwise
}
