package controller

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/broker/internal/control"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/zkmeta"
)

// Answered gives a broker's results for the message that Next last gave. An answer from an
// earlier run of the broker is ignored.
func (m *Machine) Answered(id int32, message control.Message, results []control.Result) {
	b := m.brokers[id]
	if b == nil || b.Epoch != message.Addressed().BrokerEpoch {
		return
	}
	b.busy = false
	byPartition := make(map[kafka.TopicPartition]control.Result, len(results))
	for _, result := range results {
		byPartition[result.TopicPartition] = result
	}
	switch message := message.(type) {
	case control.LeaderAndISR:
		for _, told := range message.Partitions {
			result, answered := byPartition[told.TopicPartition]
			if p := m.partition(told.TopicPartition); answered && p != nil && p.topic.id == told.TopicID && p.replicas.has(id) {
				m.roleAnswered(p, id, told, result)
			}
		}
	case control.StopReplica:
		m.stopsAnswered(b, message, byPartition)
	}
}

func (m *Machine) roleAnswered(p *partition, id int32, told control.Partition, result control.Result) {
	lost := errors.Is(result.Err, kerr.LogDirNotFound) && !told.IsNew
	failed := result.Err != nil && !lost
	switch {
	case failed && !p.failed.has(id):
		m.Log.Warnf("Broker %d cannot serve %s: %v", id, p, result.Err)
	case failed:
	case lost && p.mayCreate.has(id): // The answer is to an earlier message.
		return
	case lost:
		if p.isr().has(id) && !p.lost.has(id) {
			m.Log.Warnf("Broker %d has lost its log of %s, or the end of it", id, p)
		}
		p.lost = p.lost.with(id)
		p.elsewhere = p.elsewhere.set(id, p.topic.czxid < result.ElsewhereBefore)
		m.review(p)
	default:
		p.mayCreate = p.mayCreate.without(id)
		p.giveUpDamage = p.giveUpDamage && !told.GiveUpDamage
	}
	if !failed && p.state.Leader == zkmeta.NoLeader && told.State.LeaderEpoch == p.state.LeaderEpoch {
		if p.logEnds == nil {
			p.logEnds = map[int32]logEnd{}
		}
		p.logEnds[id] = logEnd{result.LastEpoch, result.EndOffset}
		m.review(p)
	}
	if failed != p.failed.has(id) || result.Damaged != p.damaged.has(id) {
		p.failed, p.damaged = p.failed.set(id, failed), p.damaged.set(id, result.Damaged)
		m.review(p)
		m.announce(p)
	}
}

func (m *Machine) stopsAnswered(b *broker, message control.StopReplica, results map[kafka.TopicPartition]control.Result) {
	deleted, failed := set[kafka.ID]{}, set[kafka.ID]{}
	for _, stop := range message.Partitions {
		err := results[stop.TopicPartition].Err
		if err != nil {
			m.Log.Warnf("Broker %d could not give up %s: %v", b.ID, stop.TopicPartition, err)
			failed.add(stop.TopicID)
		}
		if stop.LeaderEpoch == control.EpochDeleting {
			deleted.add(stop.TopicID)
		} else if p := m.partition(stop.TopicPartition); p != nil && stop.Delete {
			p.retired = p.retired.without(b.ID) // After an error, the log is set aside as a stray later.
		}
	}
	for id := range deleted {
		if r := m.deletedTopics[id]; failed.has(id) {
			b.cannotDelete.add(id)
		} else if r != nil {
			r.Brokers = brokerSet(r.Brokers).without(b.ID)
		}
	}
}
