package coordinator

import (
	"fmt"
	"time"

	"github.com/sirupsen/logrus"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/commitlog"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/offsetlog"
	"github.com/gregor/gregor/internal/kafka/record"
	"github.com/gregor/gregor/internal/kafka/topicconfig"
)

// groupShard runs the groups of one partition of the offsets topic. The shard's lock guards its maps.
type groupShard struct {
	*shard[*hostedGroup]
	config *Config
	open   openTransactions
	// deletedWhileLoading holds topics whose offsets must go once they have been read.
	deletedWhileLoading map[string]bool
}

// hostedGroup is a group with what the shard needs to drive it.
type hostedGroup struct {
	*group
	alarm
	// offsetsEnd is where the log ended after the last record that changed the group's offsets.
	offsetsEnd int64
}

func (g *hostedGroup) name() string { return g.id }

func newGroupShard(partition int32, config *Config, journal journal, log logrus.FieldLogger) *groupShard {
	s := &groupShard{config: config, deletedWhileLoading: map[string]bool{}}
	s.shard = newShard(kafka.TopicPartition{Topic: kafka.OffsetsTopic, Partition: partition}, journal, s, config.CommitTimeout, log)
	return s
}

// run loads the shard and then removes what expires, until the leadership ends.
func (s *groupShard) run() {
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
		case now := <-ticker.C:
			s.removeEverywhere("expired", (*group).expired)
			s.each(func(g *hostedGroup) { g.forgetCommitters(now) })
		}
	}
}

func (s *groupShard) blank(id string) *hostedGroup {
	return &hostedGroup{group: newGroup(id, s.config, randomUUID)}
}

func (s *groupShard) tick(g *hostedGroup, now time.Time) { g.tick(now) }

func (s *groupShard) serve(g *hostedGroup) {
	out := g.takeOutput()
	for _, note := range out.notes {
		s.log.WithField("group", g.id).Info(note)
	}
	for _, store := range out.stores {
		s.store(g, store)
	}
}

func (s *groupShard) store(g *hostedGroup, store store) {
	written, err := s.append([]offsetlog.Entry{offsetlog.GroupEntry(g.id, store.value)}, nil)
	s.tasks.Go(func() {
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
func (s *groupShard) write(g *hostedGroup, entries []offsetlog.Entry) (appended, error) {
	written, err := s.append(entries, nil)
	if err != nil {
		return appended{}, forClient(err, kerr.InvalidCommitOffsetSize)
	}
	for _, entry := range entries {
		g.apply(entry)
	}
	g.offsetsEnd = max(g.offsetsEnd, written.end)
	return written, nil
}

// remove writes any number of tombstones, in batches that the topic will accept, and returns the last.
func (s *groupShard) remove(g *hostedGroup, tombstones []offsetlog.Entry) (last appended, err error) {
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
func (s *groupShard) removeEverywhere(why string, pick func(g *group, now time.Time) []offsetlog.Entry) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() != nil {
		return
	}
	now := time.Now()
	for _, g := range s.machines {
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

func (s *groupShard) topicDeleted(topic string) {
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

// append writes the entries as one batch, in a transaction unless that is nil.
func (s *groupShard) append(entries []offsetlog.Entry, within *PendingCommit) (appended, error) {
	config, err := s.journal.config(s.partition)
	if err != nil {
		return appended{}, err
	}
	var builder record.Builder
	if err := encodeEntries(&builder, entries, config, within != nil && within.Synced); err != nil {
		return appended{}, err
	}
	if builder.Count() == 0 { // The members of such a group join again when its coordinator changes.
		return appended{}, nil
	}
	batch, err := builder.Finish(record.None)
	if err != nil {
		return appended{}, err
	}
	options := s.fenced()
	if within != nil {
		batch.SetTransactionalProducer(within.Sender.Producer.ID, within.Sender.Producer.Epoch, 0)
		options.FromCoordinator, options.Verified = true, within.Verified
	}
	return s.journal.append(s.partition, batch, options)
}

// maxBatchBytes stops a small request, whose long group name is repeated in every record, from
// taking much memory before the log refuses it.
const maxBatchBytes = 16 << 20

// encodeEntries leaves out the entries that the log's format has no record for.
func encodeEntries(builder *record.Builder, entries []offsetlog.Entry, config topicconfig.Config, synced bool) error {
	hasHeaders := config.Magic() == 2
	format := offsetlog.Format{Release: config.Protocol.Release, TrailingID: !hasHeaders && !config.AsKafka08}
	now := time.Now().UnixMilli()
	for _, entry := range entries {
		if !format.Holds(entry) {
			continue
		}
		key, value, err := format.Encode(entry)
		if err != nil {
			return err
		}
		var headers []record.Header
		if hasHeaders && entry.Offset != nil && !entry.Offset.TopicID.IsZero() {
			headers = []record.Header{{Key: []byte(offsetlog.TopicIDHeader), Value: entry.Offset.TopicID[:]}}
		}
		if synced {
			headers = append(headers, commitlog.SyncHeader)
		}
		builder.Add(now, key, value, headers)
		if builder.Size() > maxBatchBytes {
			return kerr.MessageTooLarge
		}
	}
	return nil
}
