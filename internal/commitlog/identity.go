package commitlog

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/gregor/gregor/internal/commitlog/disk"
	"github.com/gregor/gregor/internal/commitlog/format"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/topicconfig"
)

// checkOwner refuses a directory of another broker or cluster, and learns what was not yet known.
func (s *Store) checkOwner(d *logDir) error {
	if d.meta == nil {
		return nil
	}
	if s.identity.BrokerID < 0 {
		s.identity.BrokerID = d.meta.BrokerID
	}
	if s.identity.ClusterID == "" {
		s.identity.ClusterID = d.meta.ClusterID
	}
	path := filepath.Join(d.path, format.MetaFile)
	if d.meta.BrokerID != s.identity.BrokerID {
		return fmt.Errorf("%s belongs to broker %d, and this is broker %d; correct broker.id or log.dirs", path, d.meta.BrokerID, s.identity.BrokerID)
	}
	if d.meta.ClusterID != "" && d.meta.ClusterID != s.identity.ClusterID {
		return fmt.Errorf("%s belongs to cluster %s, and another of log.dirs to %s; correct log.dirs", path, d.meta.ClusterID, s.identity.ClusterID)
	}
	return nil
}

// BrokerID is the id that Open was given or found, or -1.
func (s *Store) BrokerID() int32 { return s.identity.BrokerID }

// ClusterID is the cluster that the directories belong to, or "" if they are new.
func (s *Store) ClusterID() string {
	s.creating.Lock()
	defer s.creating.Unlock()
	return s.identity.ClusterID
}

// LeftBy bounds the release of the Kafka that left directories which are not yet bound to a cluster.
// Both are zero if they have no records, or if that Kafka may be 0.11 or later.
func (s *Store) LeftBy() (least, most kafka.Release, err error) {
	if s.ClusterID() != "" || slices.ContainsFunc(s.dirs, func(d *logDir) bool { return d.hasStartOffsets }) {
		return least, most, nil
	}
	switch magic, err := s.NewestMagic(); {
	case err != nil || magic < 0 || magic > 1:
		return least, most, err
	case magic == 1:
		return kafka.Release{0, 10}, kafka.Release{0, 10, 1}, nil
	case slices.ContainsFunc(s.dirs, func(d *logDir) bool { return d.meta != nil }): // That file came with 0.9.
		return kafka.Release{0, 8, 2}, kafka.Release{0, 10, 1}, nil
	}
	return kafka.Release{0, 8, 2}, kafka.Release{0, 8, 2}, nil
}

// NewestMagic gives the newest format that a log ends in, or -1 if none has records.
func (s *Store) NewestMagic() (int8, error) {
	newest := int8(-1)
	for _, l := range s.Logs() {
		last, err := l.Read(max(l.EndOffset()-1, l.StartOffset()), l.EndOffset(), 1, true)
		if err != nil && !isDamage(err) {
			return newest, err
		}
		for last.Magics != 0 && (newest < 0 || !last.Magics.AtMost(newest)) {
			newest++
		}
		last.Release()
	}
	return newest, nil
}

// BindCluster ties the directories to a cluster for good. It refuses if they belong to another.
func (s *Store) BindCluster(id string) error {
	s.creating.Lock()
	defer s.creating.Unlock()
	if s.identity.BrokerID < 0 {
		return errors.New("broker.id is not set, and no meta.properties in log.dirs has it")
	}
	if known := s.identity.ClusterID; known != "" && known != id {
		return fmt.Errorf("the logs in %s belong to cluster %s, but ZooKeeper holds cluster %s. No log was changed. "+
			"Check zookeeper.connect and its chroot; if ZooKeeper lost its data, restore it", s.dirs[0].path, known, id)
	}
	s.identity.ClusterID = id
	for _, d := range s.dirs {
		if meta := s.identity; d.meta == nil || *d.meta != meta {
			if err := disk.Replace(s.disk, filepath.Join(d.path, format.MetaFile), meta.Encode()); err != nil {
				return err
			}
			d.meta = &meta
		}
	}
	return nil
}

// fileState is how far partition.metadata has come.
type fileState int8

const (
	fileMissing fileState = iota
	fileUnsynced
	fileSynced
)

// TopicID is the id of the topic that the records belong to, or zero if that is not known.
func (l *Log) TopicID() kafka.ID {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.topicID
}

// adopt ties the log to a topic's id, unless it has another.
func (l *Log) adopt(id kafka.ID, config *topicconfig.Config) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if id.IsZero() {
		return nil
	}
	if !l.topicID.IsZero() && id != l.topicID {
		return fmt.Errorf("%s has topic id %s, not %s: %w", l.path, l.topicID, id, ErrTopicIDMismatch)
	}
	name, former := format.PartitionFile, l.idFile
	switch {
	case former == format.PartitionFile:
	case config.AsKafka08:
		name = former
	case config.Protocol.Magic() < 2:
		name = format.LegacyPartitionFile
	}
	if l.active().exists && name != "" && (name != former || id != l.topicID) {
		err := disk.Replace(l.store.disk, filepath.Join(l.path, name), format.EncodeTopicID(id))
		if err == nil && former != "" && former != name {
			err = l.store.disk.Remove(filepath.Join(l.path, former))
		}
		if err != nil {
			return l.dir.writeFailed(err)
		}
		l.idState = fileSynced
	}
	l.topicID, l.idFile = id, name
	return nil
}

// topicIDFile names the file that has the topic's id, if any does.
func topicIDFile(files listing) string {
	for _, name := range format.TopicIDFiles {
		if _, exists := files[name]; exists {
			return name
		}
	}
	return ""
}

func (l *Log) loadTopicID(files listing) error {
	l.idState = fileMissing
	name := topicIDFile(files)
	if name == "" {
		return nil
	}
	l.idFile = name
	path := filepath.Join(l.path, name)
	data, err := disk.ReadFile(l.store.disk, path)
	if err != nil {
		return err
	}
	id, err := format.DecodeTopicID(data)
	switch {
	case err == nil && l.recoveryPoint.Load() == 0:
		l.topicID, l.idState = id, fileUnsynced
	case err == nil:
		l.topicID, l.idState = id, fileSynced
	case l.recoveryPoint.Load() == 0: // torn before the log's first flush
		return l.store.disk.Remove(path)
	default: // As in a log from before topic ids, the controller's id is adopted.
		l.logger().WithError(err).Errorf("%s is damaged, and will be written anew", path)
		return l.store.disk.Remove(path)
	}
	return nil
}

// ReplacementEpoch is the leader epoch in which the log took the place of a lost one, or 0.
func (l *Log) ReplacementEpoch() int32 { return l.replacementEpoch.Load() }

// SetReplacementEpoch is durable when it returns.
func (l *Log) SetReplacementEpoch(epoch int32) error {
	if epoch <= l.ReplacementEpoch() {
		return nil
	}
	if err := l.writeNumber(format.ReplacementFile, int64(epoch)); err != nil {
		return err
	}
	l.replacementEpoch.Store(epoch)
	return nil
}

// loadReplacementEpoch takes a damaged file for none, which makes the replica earn its place again.
func (l *Log) loadReplacementEpoch(files listing) error {
	epoch, err := l.readNumber(files, format.ReplacementFile, 32)
	l.replacementEpoch.Store(int32(epoch))
	return err
}

// writeNumber makes a durable file of one number and its checksum.
func (l *Log) writeNumber(name string, number int64) error {
	data := format.EncodeCopy(strconv.AppendInt(nil, number, 10))
	return l.dir.writeFailed(errors.Join(disk.Replace(l.store.disk, filepath.Join(l.path, name), data), l.dir.syncNames()))
}

// readNumber undoes writeNumber. It gives 0 for a file that is missing or damaged.
func (l *Log) readNumber(files listing, name string, bitSize int) (int64, error) {
	data, err := l.readSealed(files, name)
	if data == nil {
		return 0, err
	}
	return strconv.ParseInt(string(data), 10, bitSize)
}

// readSealed gives the content of one of our own small files, or nil if it is missing or fails its checksum.
func (l *Log) readSealed(files listing, name string) ([]byte, error) {
	if _, exists := files[name]; !exists {
		return nil, nil
	}
	stored, err := disk.ReadFile(l.store.disk, filepath.Join(l.path, name))
	if data, sound := format.DecodeCopy(stored); sound {
		return data, nil
	}
	return nil, err
}

// MissesLogs reports whether the checkpoints, at the start, spoke of a log that was in no directory.
func (s *Store) MissesLogs() bool { return s.missesLogs }
