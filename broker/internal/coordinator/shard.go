package coordinator

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/offsetlog"
)

// shard runs the groups of one partition of the offsets topic, for one unbroken period as its
// leader. Their offsets in memory are exactly those at the end of that log.
type shard struct {
	partition int32
	config    *Config
	journal   journal
	log       logrus.FieldLogger

	// leaderEpoch rises without a reload while this broker stays the leader.
	leaderEpoch atomic.Int32
	// ctx ends with the leadership.
	ctx    context.Context
	resign context.CancelFunc
	// loaded is closed once groups has been filled.
	loaded chan struct{}
	// stores counts the goroutines that wait for a group's record to be replicated.
	stores sync.WaitGroup

	// mu is held across appends, which keeps memory in the log's order, but never across a wait.
	mu     sync.Mutex
	groups map[string]*hostedGroup
	// deletedWhileLoading holds topics whose offsets must go once they have been read.
	deletedWhileLoading map[string]bool
}

// hostedGroup is a group with what the shard needs to drive it.
type hostedGroup struct {
	*group
	timer *time.Timer
	// offsetsEnd is where the log ended after the group's last offset record.
	offsetsEnd int64
}

// run loads the shard and then removes what expires, until the leadership ends.
func (s *shard) run() {
	defer s.stop()
	if !s.loadUntilDone() {
		return
	}
	ticker := time.NewTicker(s.config.RetentionCheckInterval)
	defer ticker.Stop()
	for {
		select {
		case <-s.ctx.Done():
			return
		case <-ticker.C:
			s.removeEverywhere("expired", (*group).expired)
		}
	}
}

func (s *shard) stop() {
	s.mu.Lock()
	for _, g := range s.groups {
		g.setTimer(time.Time{}, nil)
	}
	s.groups = nil
	s.mu.Unlock()
	s.stores.Wait()
}

// update runs one event on a group, and then does what the group asks for. A group that does
// not exist is presented as a blank one, and kept only if the event gives it something to keep.
func (s *shard) update(id string, event func(g *hostedGroup, now time.Time) error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() != nil {
		return kerr.NotCoordinator
	}
	g := s.groups[id]
	if g == nil {
		g = s.newGroup(id)
	}
	err := event(g, time.Now())
	s.settle(g)
	return err
}

func (s *shard) newGroup(id string) *hostedGroup {
	return &hostedGroup{group: newGroup(id, s.config, randomUUID)}
}

func (s *shard) settle(g *hostedGroup) {
	out := g.takeOutput()
	for _, note := range out.notes {
		s.log.WithField("group", g.id).Info(note)
	}
	for _, store := range out.stores {
		s.store(g, store)
	}
	if g.isBlank() {
		delete(s.groups, g.id)
	} else {
		s.groups[g.id] = g
	}
	g.setTimer(g.nextDeadline(), func() { s.deliver(g, g.tick) })
}

func (g *hostedGroup) setTimer(deadline time.Time, fire func()) {
	switch {
	case deadline.IsZero() && g.timer != nil:
		g.timer.Stop()
	case deadline.IsZero():
	case g.timer == nil:
		g.timer = time.AfterFunc(time.Until(deadline), fire)
	default:
		g.timer.Reset(time.Until(deadline))
	}
}

// deliver runs a late event, unless the group or the leadership is over.
func (s *shard) deliver(g *hostedGroup, event func(now time.Time)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() == nil && s.groups[g.id] == g {
		event(time.Now())
		s.settle(g)
	}
}

func (s *shard) store(g *hostedGroup, store store) {
	written, err := s.journal.append(s.partition, s.leaderEpoch.Load(), []offsetlog.Entry{offsetlog.GroupEntry(g.id, store.value)})
	s.stores.Go(func() {
		if err == nil {
			err = s.await(s.ctx, written.wait)
		} else {
			err = forClient(err, errGroupTooLarge)
		}
		s.deliver(g, func(now time.Time) { store.done(now, err) })
	})
}

var errGroupTooLarge = fmt.Errorf("%w: the group does not fit in a record; raise max.message.bytes of %s",
	kerr.UnknownServerError, kafka.OffsetsTopic)

// write appends the entries as one batch, and applies them.
func (s *shard) write(g *hostedGroup, entries []offsetlog.Entry) (appended, error) {
	written, err := s.journal.append(s.partition, s.leaderEpoch.Load(), entries)
	if err != nil {
		return appended{}, forClient(err, kerr.InvalidCommitOffsetSize)
	}
	for _, entry := range entries {
		g.apply(entry)
	}
	g.offsetsEnd = written.end
	return written, nil
}

// remove writes any number of tombstones, in batches that the topic will accept, and returns the last.
func (s *shard) remove(g *hostedGroup, tombstones []offsetlog.Entry) (last appended, err error) {
	const batchBytes, mostBytesBesideGroup = 256 << 10, 300
	perBatch := batchBytes / (len(g.id) + mostBytesBesideGroup)
	for len(tombstones) > 0 && err == nil {
		count := min(perBatch, len(tombstones))
		last, err = s.write(g, tombstones[:count])
		tombstones = tombstones[count:]
	}
	return last, err
}

// removeEverywhere writes the tombstones that pick chooses in each group. Nobody waits for
// them: if they are lost with this leader, the offsets expire under the next.
func (s *shard) removeEverywhere(why string, pick func(g *group, now time.Time) []offsetlog.Entry) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() != nil {
		return
	}
	now := time.Now()
	for _, g := range s.groups {
		tombstones := pick(g.group, now)
		if len(tombstones) == 0 {
			continue
		}
		before := len(g.offsets)
		if _, err := s.remove(g, tombstones); err != nil {
			s.log.WithField("group", g.id).WithError(err).Warnf("cannot remove offsets (%s)", why)
		} else {
			g.note("removed %d offsets (%s); %d are left", before-len(g.offsets), why, len(g.offsets))
		}
		s.settle(g)
	}
}

func (s *shard) topicDeleted(topic string) {
	s.mu.Lock()
	loading := s.deletedWhileLoading != nil
	if loading {
		s.deletedWhileLoading[topic] = true
	}
	s.mu.Unlock()
	if !loading {
		s.removeEverywhere("their topic was deleted", offsetsOf(map[string]bool{topic: true}))
	}
}

func offsetsOf(topics map[string]bool) func(*group, time.Time) []offsetlog.Entry {
	return func(g *group, _ time.Time) []offsetlog.Entry {
		return g.tombstones(func(partition kafka.TopicPartition, _ offsetlog.Offset) bool { return topics[partition.Topic] })
	}
}

// await gives a wait for replication the time that a commit may take. A nil wait is already over.
func (s *shard) await(ctx context.Context, wait func(context.Context) error) error {
	if wait == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, s.config.CommitTimeout)
	defer cancel()
	return forClient(wait(ctx), kerr.InvalidCommitOffsetSize)
}

// forClient turns a failure of the log into an error that group clients know how to handle.
// The cause stays as text only, since an error must carry a single code.
func forClient(err, tooLarge error) error {
	var code error
	switch {
	case err == nil:
		return nil
	case errors.Is(err, kerr.MessageTooLarge), errors.Is(err, kerr.RecordListTooLarge), errors.Is(err, offsetlog.ErrTooLong):
		code = tooLarge
	case errors.Is(err, kerr.NotLeaderForPartition), errors.Is(err, kerr.KafkaStorageError),
		errors.Is(err, kerr.FencedLeaderEpoch), errors.Is(err, kerr.UnknownTopicOrPartition):
		code = kerr.NotCoordinator
	default:
		code = kerr.CoordinatorNotAvailable
	}
	return fmt.Errorf("%w (%s)", code, err.Error())
}
