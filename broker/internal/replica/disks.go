package replica

import (
	"fmt"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/broker/internal/control"
	"github.com/gregor/gregor/broker/internal/replica/role"
	"github.com/gregor/gregor/internal/commitlog"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/topicconfig"
)

// open returns the partition that the controller names, with a log that can be trusted.
func (m *Manager) open(assigned control.Partition, configOf func(string) topicconfig.Config, failures map[string]error) (*partition, error) {
	tp := assigned.TopicPartition
	if err := kafka.ValidateTopic(tp.Topic); err != nil || tp.Partition < 0 {
		return nil, kerr.InvalidTopicException
	}
	log, exists := m.parts.Logs.Log(tp)
	if exists && differ(log.TopicID(), assigned.TopicID) {
		if err := m.setLogAside(tp, fmt.Sprintf("it belongs to topic id %s, and the topic is now %s", log.TopicID(), assigned.TopicID)); err != nil {
			return nil, err
		}
		exists = false
	}
	replacedIn := assigned.State.LossOf(m.parts.BrokerID).ReplacedIn
	if p := m.partitions[tp]; p != nil {
		if !p.log.LostData() && p.log.ReplacementEpoch() >= replacedIn {
			return p, nil
		}
		m.remove(p) // It was read again after its disk failed, and found shorter.
	}
	// ZooKeeper may count on this replica for records that it no longer has. It takes no role
	// until the controller has put it out of the ISR, and says so by calling it new.
	if !assigned.IsNew && (!exists || log.LostData() || log.ReplacementEpoch() < replacedIn) {
		return nil, fmt.Errorf("the log of %s is missing or has lost records: %w", tp, kerr.LogDirNotFound)
	}
	config := configOf(tp.Topic)
	log, err := m.acceptLog(assigned, config, replacedIn)
	if err != nil {
		m.parts.Log.WithError(err).Errorf("Cannot open the log of %s", tp)
		return nil, err
	}
	delete(m.setAside, tp)
	p := m.newPartition(log, config)
	p.diskFailed = failures[log.Dir()] != nil
	m.mu.Lock()
	defer m.mu.Unlock()
	m.partitions[tp] = p
	return p, nil
}

// acceptLog takes the log as it is, or makes one, now that the controller knows of any loss.
func (m *Manager) acceptLog(assigned control.Partition, config topicconfig.Config, replacedIn int32) (*commitlog.Log, error) {
	found, exists := m.parts.Logs.Log(assigned.TopicPartition)
	leads, lostData := assigned.State.Leader == m.parts.BrokerID, exists && found.LostData()
	log, err := m.parts.Logs.Create(assigned.TopicPartition, assigned.TopicID, config)
	if err != nil {
		return nil, err
	}
	// Tombstones waited for the disk that stood in for this one, and may since have gone from every replica.
	if exists && !leads && config.Compact && log.ReplacementEpoch() < replacedIn && time.Since(log.WrittenAt()) >= config.DeleteRetention {
		if err := log.SetAsideFrom(log.StartOffset(), "this disk was away for longer than delete.retention.ms, and may hold keys that were deleted"); err != nil {
			return nil, err
		}
	}
	if err := log.SetReplacementEpoch(replacedIn); err != nil {
		return nil, err
	}
	if leads && lostData {
		return log, log.SkipLostOffsets(assigned.State.LeaderEpoch)
	}
	return log, nil
}

// describeLoss says what is left of a log that cannot be trusted, and whether more may be on another disk.
func (m *Manager) describeLoss(assigned control.Partition, err error) control.Result {
	result := control.Result{TopicPartition: assigned.TopicPartition, Err: err, LastEpoch: role.NoEpoch}
	log, exists := m.parts.Logs.Log(assigned.TopicPartition)
	if exists {
		result.LastEpoch, result.EndOffset = role.LastEpoch(log), log.EndOffset()
	}
	switch {
	case m.setAside[assigned.TopicPartition], exists && log.ReplacementEpoch() < assigned.State.LossOf(m.parts.BrokerID).ReplacedIn:
		result.ElsewhereBefore = math.MaxInt64
	case !exists && m.parts.DisksSince != nil:
		result.ElsewhereBefore = m.parts.DisksSince()
	}
	return result
}

// differ reports whether two topic ids are both known, and not the same.
func differ(a, b kafka.ID) bool { return a != b && !a.IsZero() && !b.IsZero() }

// setAsideAllBut sets aside the logs that the controller does not know this broker to hold.
func (m *Manager) setAsideAllBut(assigned []control.Partition) {
	known := make(map[kafka.TopicPartition]bool, len(assigned))
	for i := range assigned {
		known[assigned[i].TopicPartition] = true
	}
	for _, log := range m.parts.Logs.Logs() {
		if tp := log.TopicPartition(); !known[tp] {
			if err := m.setLogAside(tp, "ZooKeeper does not assign it to this broker"); err != nil {
				m.parts.Log.WithError(err).Errorf("Cannot set aside the stray log of %s; it is not served", tp)
			}
		}
	}
}

func (m *Manager) setLogAside(tp kafka.TopicPartition, why string) error {
	if p := m.partitions[tp]; p != nil {
		m.remove(p)
	}
	if log, exists := m.parts.Logs.Log(tp); exists && log.Size() > 0 {
		m.setAside[tp] = true
	}
	return m.parts.Logs.SetAside(tp, why)
}

// DirChanged hears that a log directory has failed, or works again. The controller is asked to
// send every role anew; the answers tell it which replicas must not lead.
func (m *Manager) DirChanged() {
	m.control.Lock()
	defer m.control.Unlock()
	if m.ctx.Err() != nil {
		return
	}
	failures := m.diskFailures()
	for _, p := range m.all() {
		failed := failures[p.log.Dir()] != nil
		p.mu.Lock()
		changed := p.diskFailed != failed
		p.diskFailed = failed
		if changed {
			p.setback = setback{}
		}
		p.mu.Unlock()
		if changed {
			m.fetchers.refresh(p.TopicPartition)
		}
	}
	m.fetchers.commit()
	m.outbox.addDiskNotice()
}

func (m *Manager) diskFailures() map[string]error {
	failures := map[string]error{}
	for _, dir := range m.parts.Logs.Dirs() {
		failures[dir.Path] = dir.Failure
	}
	return failures
}
