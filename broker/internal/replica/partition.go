package replica

import (
	"encoding/binary"
	"math"
	"sync"
	"sync/atomic"

	"github.com/sirupsen/logrus"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/broker/internal/control"
	"github.com/gregor/gregor/broker/internal/replica/role"
	"github.com/gregor/gregor/internal/commitlog"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/topicconfig"
)

// plenty is a count of bytes that satisfies any fetch.
const plenty int64 = math.MaxInt32

// partition joins a replica's log and role to the requests that wait on them.
type partition struct {
	kafka.TopicPartition
	manager *Manager
	log     *commitlog.Log
	// topicMark is part of the topic's id, and fetchTags carry it. Neither changes.
	topicMark int64
	fetchTags kmsg.Tags
	// term changes with every change of role. Reads go to the log unlocked, and check it after.
	term    atomic.Uint64
	removed atomic.Bool

	// mu guards the rest, and is held for every write to the log, so none can outlive its role.
	mu                                 sync.Mutex
	role                               *role.Replica
	minInSyncReplicas                  int32 // the setting; see minISR
	replicationFactor                  int   // without the replicas that a reassignment is still adding
	leaderThrottled, followerThrottled bool
	diskFailed                         bool
	compacted                          bool
	replicas                           []int32
	// noGoodCopy is set while the last try to mend damage has found none. giveUpDamage lasts for one try.
	noGoodCopy, giveUpDamage bool
	setback                  setback

	syncer               syncer
	acks                 ackQueue
	consumers, followers watchers
	// watermark is the high watermark that watchers last heard of, and hiddenBytes is at least
	// the size of the log above it.
	watermark, hiddenBytes int64
	// changed, if someone made it, is closed by the next update.
	changed chan struct{}
}

func (m *Manager) newPartition(log *commitlog.Log, config topicconfig.Config) *partition {
	p := &partition{TopicPartition: log.TopicPartition(), manager: m, log: log}
	id := log.TopicID()
	p.topicMark = int64(binary.BigEndian.Uint64(id[:]))
	control.SetTag(&p.fetchTags, control.TagTopicMark, p.topicMark)
	p.role = role.New(role.Options{
		BrokerID:                m.parts.BrokerID,
		MaxLag:                  m.config.LagTimeMax,
		MaxLagMessages:          m.config.LagMessagesMax,
		TruncateToHighWatermark: m.config.TruncateToHighWatermark,
	}, log)
	p.configure(config)
	log.SetReplicatedTo(0) // The log may have had another role.
	return p
}

func (p *partition) configure(config topicconfig.Config) {
	self := p.manager.parts.BrokerID
	p.minInSyncReplicas, p.compacted = config.MinInSyncReplicas, config.Compact
	p.leaderThrottled = config.LeaderThrottled.Contains(p.Partition, self)
	p.followerThrottled = config.FollowerThrottled.Contains(p.Partition, self)
}

// minISR is the smallest ISR that accepts a write with acks=all.
func (p *partition) minISR() int32 {
	return topicconfig.MinISR(p.minInSyncReplicas, p.replicationFactor)
}

func (p *partition) logger() logrus.FieldLogger {
	return p.manager.parts.Log.WithField("partition", p.String())
}

// update runs change with the partition locked, and then tells whoever waited for its effects.
func (p *partition) update(change func()) {
	p.mu.Lock()
	change()
	p.syncIfDue()
	p.showWatermark()
	if p.compacted && p.role.Leads() {
		p.log.SetReplicatedTo(p.role.ReplicatedTo())
	}
	if p.role.NeedsWrite() {
		p.manager.outbox.addISRChange(p)
	}
	if p.changed != nil {
		close(p.changed)
		p.changed = nil
	}
	synced := p.syncer.takeSettled(p.role)
	settled := p.acks.takeSettled(p.role, p.minISR())
	p.mu.Unlock()
	answer(synced)
	answer(settled)
}

func (p *partition) showWatermark() {
	watermark := p.log.HighWatermark()
	if watermark == p.watermark {
		return
	}
	p.watermark = watermark
	if p.log.Transactional() { // A marker reveals the records of its transaction too.
		p.hiddenBytes = plenty
	}
	p.consumers.notify(p.hiddenBytes)
	// Followers hear of it with their next answer. Waking them would double the rounds.
	p.followers.notify(0)
	if watermark == p.log.EndOffset() {
		p.hiddenBytes = 0
	}
}

// beginTerm makes every fetch look again. Call it inside update, after a change of role.
func (p *partition) beginTerm() {
	p.term.Add(1)
	p.setback = setback{}
	p.watermark, p.hiddenBytes = -1, plenty
	p.consumers.notify(plenty)
	p.followers.notify(plenty)
}
