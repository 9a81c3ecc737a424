// Package replica runs the partitions that a broker holds: it appends as a leader, fetches as a
// follower, answers fetches when they can be satisfied, and keeps the ISR in ZooKeeper. What is
// safe to do is decided by package role.
//
// Locks are taken in this order: Manager.control, partition.mu, and then any one of the others.
// Callbacks run with no partition locked.
package replica

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"
	"github.com/twmb/franz-go/pkg/kerr"
	"golang.org/x/time/rate"

	"github.com/gregor/gregor/broker/internal/control"
	"github.com/gregor/gregor/broker/internal/replica/role"
	"github.com/gregor/gregor/internal/client/wire"
	"github.com/gregor/gregor/internal/commitlog"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/topicconfig"
	"github.com/gregor/gregor/zkmeta"
)

// AnyEpoch is the leader epoch of a request that does not name one.
const AnyEpoch = role.NoEpoch

// EpochEnd is the offset after the last record of a leader epoch.
type EpochEnd = role.EpochEnd

// Parts is what a Manager works with.
type Parts struct {
	BrokerID int32
	Logs     *commitlog.Store
	// Dialer is how followers reach their leaders.
	Dialer wire.Dialer
	Log    logrus.FieldLogger
	// TopicConfig gives a topic's present settings. It may block.
	TopicConfig func(topic string) topicconfig.Config
	// OnLeadership hears, in order, of each leader epoch in which this broker leads a partition of
	// an internal topic, and of each loss of one. It must not block.
	OnLeadership func(tp kafka.TopicPartition, leaderEpoch int32, leads bool)
	// DisksSince, if set, gives the transaction of ZooKeeper since which the broker has had these log directories.
	DisksSince func() int64
}

// Manager holds a broker's replicas. It is safe for concurrent use.
type Manager struct {
	config  Config
	parts   Parts
	ctx     context.Context // ends at Close
	stop    context.CancelFunc
	running sync.WaitGroup

	// control makes changes of role, settings and disk health happen one at a time.
	control  sync.Mutex
	latest   control.Header // of the controller's latest request
	fetchers fetcherPool
	// setAside are the logs that were set aside since the start.
	setAside map[kafka.TopicPartition]bool
	// brokers are the live ones, as the controller last listed them.
	brokers atomic.Pointer[[]zkmeta.Broker]
	// mender wakes the goroutine that mends damage.
	mender chan struct{}

	mu         sync.RWMutex // Writers hold control too.
	partitions map[kafka.TopicPartition]*partition

	// Followers have sessions of their own, so that consumers cannot crowd them out.
	consumerSessions, followerSessions *sessionCache
	leaderThrottle, followerThrottle   throttle
	outbox                             *outbox

	// formatComplaints thins out the log, since each client meets the same refusal.
	formatComplaints rate.Sometimes

	isrShrinks, isrExpands, truncations, bytesReplicated atomic.Uint64
}

// New returns a Manager with no partitions; they come with the controller's first request.
func New(config Config, parts Parts) *Manager {
	m := &Manager{
		config: config, parts: parts,
		partitions:       map[kafka.TopicPartition]*partition{},
		consumerSessions: newSessionCache(config.SessionSlots, maxConsumerSessionEntries),
		followerSessions: newSessionCache(maxFollowerSessions, maxFollowerSessionEntries),
		outbox:           newOutbox(),
		setAside:         map[kafka.TopicPartition]bool{},
		mender:           make(chan struct{}, 1),
		formatComplaints: rate.Sometimes{Interval: 10 * time.Minute},
	}
	m.fetchers = newFetcherPool(m)
	m.ctx, m.stop = context.WithCancel(context.Background())
	m.running.Go(m.patrol)
	m.running.Go(m.keepMending)
	return m
}

// Close gives up every role and fails whatever waits. The logs stay open.
func (m *Manager) Close() {
	m.control.Lock()
	m.stop()
	for _, p := range m.all() {
		m.remove(p)
	}
	m.control.Unlock()
	m.running.Wait()
}

// Resign gives up every role, as a restart would.
func (m *Manager) Resign() {
	m.control.Lock()
	defer m.control.Unlock()
	for _, p := range m.all() {
		m.remove(p)
	}
	m.fetchers.commit()
}

// Reconfigure applies a topic's changed settings, or with "" those of all topics.
func (m *Manager) Reconfigure(topic string) {
	m.control.Lock()
	defer m.control.Unlock()
	configOf := m.topicConfigs()
	for _, p := range m.all() {
		if topic == "" || p.Topic == topic {
			config := configOf(p.Topic)
			p.log.SetConfig(config)
			p.update(func() { p.configure(config) })
		}
	}
}

// topicConfigs returns a TopicConfig that asks once for each topic.
func (m *Manager) topicConfigs() func(topic string) topicconfig.Config {
	known := map[string]topicconfig.Config{}
	return func(topic string) topicconfig.Config {
		config, found := known[topic]
		if !found {
			config = m.parts.TopicConfig(topic)
			known[topic] = config
		}
		return config
	}
}

// SetThrottles limits the bytes per second that this broker sends to, and fetches for, throttled
// replicas that are out of sync. Zero or less is no limit.
func (m *Manager) SetThrottles(leaderBytesPerSec, followerBytesPerSec int64) {
	m.leaderThrottle.setRate(leaderBytesPerSec)
	m.followerThrottle.setRate(followerBytesPerSec)
}

func (m *Manager) partition(tp kafka.TopicPartition) (*partition, error) {
	m.mu.RLock()
	p := m.partitions[tp]
	m.mu.RUnlock()
	if p == nil {
		return nil, kerr.UnknownTopicOrPartition
	}
	return p, nil
}

func (m *Manager) all() []*partition {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return slices.AppendSeq(make([]*partition, 0, len(m.partitions)), maps.Values(m.partitions))
}

// patrol does what depends on time alone: it finds lagging followers and abandoned sessions.
func (m *Manager) patrol() {
	period := min(max(m.config.LagTimeMax/4, 10*time.Millisecond), 5*time.Second)
	ticker := time.NewTicker(period)
	defer ticker.Stop()
	for last, skipped := time.Now(), false; ; {
		select {
		case <-m.ctx.Done():
			return
		case <-ticker.C:
		}
		now := time.Now()
		// After a pause of this process, followers get one period to be heard again.
		skipped = !skipped && now.Sub(last) > 2*period
		last = now
		if skipped {
			continue
		}
		for _, p := range m.all() {
			p.update(func() { p.role.CheckLag(now) })
		}
		m.consumerSessions.expire(now)
		m.followerSessions.expire(now)
	}
}
