package route

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/zkmeta"
)

// zooKeeperSource reads routes from znodes. It keeps what it has read until a watch says that it
// changed, so one new leader among thousands of partitions costs one read.
type zooKeeperSource struct {
	config  Config
	conn    *zkmeta.Conn
	watcher *zkmeta.Watcher

	overview *overview
	topics   map[string]zkmeta.Topic
	states   map[kafka.TopicPartition]zkmeta.PartitionState
}

func (s *zooKeeperSource) changed() <-chan struct{} {
	if s.watcher == nil {
		return nil
	}
	return s.watcher.Changed()
}

func (s *zooKeeperSource) close() {
	if s.conn != nil {
		s.watcher.Close()
		s.conn.Close()
		s.conn, s.watcher = nil, nil
	}
}

func (s *zooKeeperSource) read(ctx context.Context, q query) (facts, error) {
	// The request timeout is meant for brokers, and may be too short to open a session in.
	ctx, cancel := context.WithTimeout(ctx, max(s.config.RequestTimeout, extend(s.config.ConnectTimeout, time.Second)))
	defer cancel()
	if err := s.ensureSession(ctx); err != nil {
		return facts{}, sourceError{err}
	}
	s.forget(s.watcher.Take())
	if err := s.readOverview(ctx, q.list); err != nil {
		return facts{}, sourceError{err}
	}
	topics, err := s.readTopics(ctx, q.topics)
	if err != nil {
		return facts{}, sourceError{err}
	}
	return facts{overview: *s.overview, topics: topics}, nil
}

func (s *zooKeeperSource) ensureSession(ctx context.Context) error {
	if s.conn != nil {
		select {
		case <-s.conn.Lost():
			s.close()
		default:
			return nil
		}
	}
	conn, err := zkmeta.Dial(ctx, s.config.ZooKeeperConfig())
	if err != nil {
		return err
	}
	*s = zooKeeperSource{
		config: s.config, conn: conn, watcher: conn.Watch(),
		topics: map[string]zkmeta.Topic{}, states: map[kafka.TopicPartition]zkmeta.PartitionState{},
	}
	return nil
}

func (s *zooKeeperSource) forget(changes []zkmeta.Change) {
	for _, change := range changes {
		switch {
		case change.Topic == "":
			s.overview = nil
		case change.Partition < 0:
			delete(s.topics, change.Topic)
		default:
			delete(s.states, kafka.TopicPartition{Topic: change.Topic, Partition: change.Partition})
		}
	}
}

func (s *zooKeeperSource) readOverview(ctx context.Context, list bool) error {
	if s.overview != nil && (s.overview.listed || !list) {
		return nil
	}
	read := overview{listed: list}
	var err error
	if read.brokers, err = s.readBrokers(ctx); err != nil {
		return err
	}
	if read.controller, err = s.watcher.Controller(ctx); s.fatal(err) {
		return err
	}
	if read.clusterID, err = s.watcher.ClusterID(ctx); s.fatal(err) {
		return err
	}
	if list {
		if read.names, err = s.watcher.TopicNames(ctx); s.fatal(err) {
			return err
		}
	}
	s.overview = &read
	return nil
}

// fatal lets a read go on without a znode that is missing or malformed.
func (s *zooKeeperSource) fatal(err error) bool {
	if errors.Is(err, zkmeta.ErrMalformed) {
		s.config.Log().WithError(err).Warn("Skipping a znode")
		return false
	}
	return err != nil && !errors.Is(err, zkmeta.ErrNoNode)
}

func (s *zooKeeperSource) readBrokers(ctx context.Context) ([]Broker, error) {
	registered, err := s.watcher.Brokers(ctx)
	if errors.Is(err, zkmeta.ErrNoNode) {
		return nil, fmt.Errorf("no Kafka cluster is at %s; if it has a chroot, add that: %w", s.config.ZooKeeper, err)
	}
	if s.fatal(err) {
		return nil, err
	}
	var brokers []Broker
	var unfit error
	for _, broker := range registered {
		listener, err := chooseListener(broker, s.config)
		if err != nil {
			s.config.Log().WithError(err).Warn("Skipping a broker")
			unfit = err
			continue
		}
		brokers = append(brokers, Broker{ID: broker.ID, Addr: listener.Addr(), Rack: broker.Rack})
	}
	if len(brokers) == 0 {
		return nil, unfit
	}
	return brokers, nil
}

// chooseListener takes the named listener, or else one that speaks our protocol, preferring the
// one that old clients use.
func chooseListener(broker zkmeta.Broker, config Config) (zkmeta.Listener, error) {
	preferred, err := broker.Listener(config.ListenerName)
	protocol := string(config.Security.Protocol)
	if err != nil || preferred.Protocol == protocol {
		return preferred, err
	}
	i := slices.IndexFunc(broker.Listeners, func(l zkmeta.Listener) bool { return l.Protocol == protocol })
	if i < 0 || config.ListenerName != "" {
		return zkmeta.Listener{}, fmt.Errorf("listener %s of broker %d speaks %s, but security.protocol is %s",
			preferred.Name, broker.ID, preferred.Protocol, protocol)
	}
	return broker.Listeners[i], nil
}

func (s *zooKeeperSource) readTopics(ctx context.Context, names []string) (map[string]topicState, error) {
	unread := slices.DeleteFunc(slices.Clone(names), func(name string) bool { _, read := s.topics[name]; return read })
	topics, err := s.watcher.Topics(ctx, unread)
	if s.fatal(err) {
		return nil, err
	}
	for _, name := range unread {
		s.topics[name] = zkmeta.Topic{} // Stays empty if the topic is missing.
	}
	for _, topic := range topics {
		s.topics[topic.Name] = topic
	}
	if err := s.readStates(ctx, names); err != nil {
		return nil, err
	}
	states := make(map[string]topicState, len(names))
	for _, name := range names {
		states[name] = s.assemble(name)
	}
	return states, nil
}

func (s *zooKeeperSource) readStates(ctx context.Context, topics []string) error {
	var unread []kafka.TopicPartition
	for _, name := range topics {
		for _, tp := range s.topics[name].Partitions() {
			if _, read := s.states[tp]; !read {
				unread = append(unread, tp)
			}
		}
	}
	states, err := s.watcher.PartitionStates(ctx, unread)
	if s.fatal(err) {
		return err
	}
	for _, tp := range unread {
		state, exists := states[tp]
		if !exists {
			state = zkmeta.PartitionState{Leader: NoBroker}
		}
		s.states[tp] = state
	}
	return nil
}

func (s *zooKeeperSource) assemble(name string) topicState {
	assignment := s.topics[name].Replicas
	if len(assignment) == 0 {
		return topicState{err: noSuchTopic(name)}
	}
	partitions := make([]Partition, len(assignment))
	for id, replicas := range assignment {
		state := s.states[kafka.TopicPartition{Topic: name, Partition: int32(id)}]
		partitions[id] = Partition{Leader: state.Leader, Replicas: replicas, ISR: state.ISR}
	}
	return topicState{partitions: partitions}
}
