package replica

import (
	"context"
	"errors"
	"maps"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/broker/internal/control"
	"github.com/gregor/gregor/broker/internal/replica/role"
	"github.com/gregor/gregor/internal/base/wait"
	"github.com/gregor/gregor/internal/kafka"
)

// followerFetchVersion is the first in which the leader tells a follower where their logs diverge.
const followerFetchVersion = 12

// followerSession is a follower's side of a fetch session. Each request names only the
// partitions whose position has changed.
type followerSession struct {
	manager *Manager
	leader  int32

	id, epoch int32
	// known is what the leader has been told of each partition.
	known map[kafka.TopicPartition]knownPosition
	// stale partitions get a new plan in the next request, and postponed ones at their time.
	stale     []kafka.TopicPartition
	postponed map[kafka.TopicPartition]time.Time

	request    kmsg.FetchRequest
	partitions []kmsg.FetchRequestTopicPartition // backs those of the request
}

type knownPosition struct {
	partition *partition
	role.Position
}

func newFollowerSession(m *Manager, leader int32) followerSession {
	request := kmsg.NewFetchRequest()
	request.Version, request.ReplicaID = followerFetchVersion, m.parts.BrokerID
	request.MinBytes, request.MaxBytes = m.config.FetchMinBytes, m.config.FetchResponseMaxBytes
	return followerSession{
		manager: m, leader: leader, request: request,
		known: map[kafka.TopicPartition]knownPosition{}, postponed: map[kafka.TopicPartition]time.Time{},
	}
}

func (s *followerSession) replan(tp kafka.TopicPartition) { s.stale = append(s.stale, tp) }

// restart makes the next request a full one, which also ends the old session.
func (s *followerSession) restart() {
	s.epoch = epochNewSession
	s.stale = slices.AppendSeq(s.stale, maps.Keys(s.known))
	clear(s.known)
}

// nextRequest is valid until the next call.
func (s *followerSession) nextRequest(now time.Time) *kmsg.FetchRequest {
	for tp, at := range s.postponed {
		if !at.After(now) {
			s.replan(tp)
		}
	}
	slices.SortFunc(s.stale, kafka.TopicPartition.Compare)
	stale := slices.Compact(s.stale)
	s.stale = s.stale[:0]
	s.sync(stale, now)

	request := &s.request
	request.SessionID, request.SessionEpoch = s.id, s.epoch
	request.Topics, request.ForgottenTopics = request.Topics[:0], nil
	s.partitions = slices.Grow(s.partitions[:0], len(stale))
	for _, tp := range stale {
		s.plan(tp, now)
	}
	wait := s.manager.config.FetchWaitMax
	for _, at := range s.postponed {
		wait = min(wait, at.Sub(now)+time.Millisecond)
	}
	request.MaxWaitMillis = int32(min(wait, time.Hour).Milliseconds())
	return request
}

// sync makes partitions as durable as their topics ask, all at once, before a request says how far they are.
func (s *followerSession) sync(partitions []kafka.TopicPartition, now time.Time) {
	var syncs sync.WaitGroup
	for _, tp := range partitions {
		if p, err := s.manager.partition(tp); err == nil && p.log.SyncDue() {
			syncs.Go(func() { p.syncAsFollower(now) })
		}
	}
	syncs.Wait()
}

func (s *followerSession) plan(tp kafka.TopicPartition, now time.Time) {
	var next plan
	p, err := s.manager.partition(tp)
	if err == nil {
		next = p.planFetch(s.leader, now)
	}
	maxBytes := s.manager.config.FetchMaxBytes
	if next.throttled {
		if delay := s.manager.followerThrottle.delay(0, now); delay > 0 {
			// Asking again each second notices a throttle that was lifted.
			maxBytes, next.retryAt = 0, now.Add(min(delay, time.Second))
		}
	}
	delete(s.postponed, tp)
	if !next.retryAt.IsZero() {
		s.postponed[tp] = next.retryAt
	}
	if next.fetch {
		s.known[tp] = knownPosition{p, next.Position}
		s.ask(p, next.Position, maxBytes)
	} else if _, isKnown := s.known[tp]; isKnown {
		delete(s.known, tp)
		s.forget(tp)
	}
}

func (s *followerSession) ask(p *partition, at role.Position, maxBytes int32) {
	tp, asked := p.TopicPartition, kmsg.NewFetchRequestTopicPartition()
	asked.Partition, asked.PartitionMaxBytes = tp.Partition, maxBytes
	asked.CurrentLeaderEpoch, asked.LastFetchedEpoch = at.LeaderEpoch, at.LastEpoch
	asked.FetchOffset, asked.LogStartOffset = at.Offset, at.LogStart
	if asked.UnknownTags = p.fetchTags; at.LastChecksum.Known {
		asked.UnknownTags = kmsg.Tags{}
		control.SetTag(&asked.UnknownTags, control.TagTopicMark, p.topicMark)
		control.SetTag(&asked.UnknownTags, control.TagLastChecksum, int64(at.LastChecksum.CRC))
	}
	s.partitions = append(s.partitions, asked)

	topics := &s.request.Topics
	if len(*topics) == 0 || (*topics)[len(*topics)-1].Topic != tp.Topic {
		*topics = append(*topics, kmsg.FetchRequestTopic{Topic: tp.Topic})
	}
	topic := &(*topics)[len(*topics)-1]
	topic.Partitions = s.partitions[len(s.partitions)-1-len(topic.Partitions):]
}

func (s *followerSession) forget(tp kafka.TopicPartition) {
	topics := &s.request.ForgottenTopics
	if len(*topics) == 0 || (*topics)[len(*topics)-1].Topic != tp.Topic {
		*topics = append(*topics, kmsg.FetchRequestForgottenTopic{Topic: tp.Topic})
	}
	topic := &(*topics)[len(*topics)-1]
	topic.Partitions = append(topic.Partitions, tp.Partition)
}

// absorb stores the answer to the last request.
func (s *followerSession) absorb(response *kmsg.FetchResponse, now time.Time) error {
	err := kerr.ErrorForCode(response.ErrorCode)
	if s.epoch != epochNewSession && (errors.Is(err, kerr.FetchSessionIDNotFound) || errors.Is(err, kerr.InvalidFetchSessionEpoch)) {
		s.restart()
		return nil
	}
	if err != nil {
		return err
	}
	var bulky []bulkyAnswer
	for i := range response.Topics {
		topic := &response.Topics[i]
		for j := range topic.Partitions {
			answer := &topic.Partitions[j]
			tp := kafka.TopicPartition{Topic: topic.Topic, Partition: answer.Partition}
			switch asked, isKnown := s.known[tp]; {
			case !isKnown:
			case len(answer.RecordBatches) >= bulkyBytes:
				bulky = append(bulky, bulkyAnswer{partition: asked.partition, asked: asked.Position, answer: answer})
			case asked.partition.absorb(asked.Position, answer, now):
				s.replan(tp)
			}
		}
	}
	if len(bulky) > 0 {
		s.absorbAtOnce(bulky, now)
	}
	s.id, s.epoch = response.SessionID, nextSessionEpoch(s.epoch)
	if s.id == 0 {
		s.restart()
	}
	return nil
}

// bulkyBytes of records take long enough to check and write to be worth waking another core.
const bulkyBytes = 256 << 10

type bulkyAnswer struct {
	partition *partition
	asked     role.Position
	answer    *kmsg.FetchResponseTopicPartition
	replan    bool
}

// absorbAtOnce uses every core, since the leader sends nothing more until all is stored.
func (s *followerSession) absorbAtOnce(bulky []bulkyAnswer, now time.Time) {
	_ = wait.Pipeline(context.Background(), len(bulky), runtime.GOMAXPROCS(0), func(_ context.Context, i int) error { // A partition keeps its own setbacks.
		b := &bulky[i]
		b.replan = b.partition.absorb(b.asked, b.answer, now)
		return nil
	})
	for _, b := range bulky {
		if b.replan {
			s.replan(b.partition.TopicPartition)
		}
	}
}
