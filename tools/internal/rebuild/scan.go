// Package rebuild writes a cluster's znodes anew from its brokers' log directories, for when
// ZooKeeper has lost its data and there is no backup.
package rebuild

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/gregor/gregor/internal/commitlog/format"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/zkmeta"
)

// Cluster is what log directories tell of the cluster that wrote them.
type Cluster struct {
	ID      string
	Brokers []int32
	Topics  []zkmeta.Topic
	// Held is set if the logs are kept in an old release's formats.
	Held bool
}

type scanner struct {
	clusterID string
	held      bool
	brokers   map[int32]bool
	topicIDs  map[string]kafka.ID
	// holders has, by topic and partition, the brokers with a directory for it.
	holders map[string]map[int32][]int32
}

// Scan reads the log directories of every broker. It needs only the names of the partitions'
// directories, meta.properties and partition.metadata, so copies without segments will do.
func Scan(dirs []string) (Cluster, error) {
	s := scanner{brokers: map[int32]bool{}, topicIDs: map[string]kafka.ID{}, holders: map[string]map[int32][]int32{}}
	for _, dir := range dirs {
		if err := s.scanLogDir(dir); err != nil {
			return Cluster{}, fmt.Errorf("%s: %w", dir, err)
		}
	}
	cluster := Cluster{ID: s.clusterID, Held: s.held, Brokers: slices.Sorted(maps.Keys(s.brokers))}
	for _, name := range slices.Sorted(maps.Keys(s.holders)) {
		topic, err := s.topic(name)
		if err != nil {
			return Cluster{}, err
		}
		cluster.Topics = append(cluster.Topics, topic)
	}
	return cluster, nil
}

func (s *scanner) scanLogDir(dir string) error {
	content, err := os.ReadFile(filepath.Join(dir, format.MetaFile))
	if err != nil {
		return fmt.Errorf("it is not one of a broker's log.dirs: %w", err)
	}
	meta, err := format.DecodeMeta(content)
	if err != nil {
		return err
	}
	if s.clusterID = cmp.Or(s.clusterID, meta.ClusterID); meta.ClusterID != "" && meta.ClusterID != s.clusterID {
		return fmt.Errorf("it is of cluster %s, and an earlier directory of cluster %s", meta.ClusterID, s.clusterID)
	}
	s.brokers[meta.BrokerID] = true
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		// The name of a deleted or stray log, and of the keeper's directory, is no partition's.
		if tp, isLog := format.ParseDirName(entry.Name()); isLog && kafka.ValidateTopic(tp.Topic) == nil {
			err = errors.Join(err, s.scanPartition(filepath.Join(dir, entry.Name()), tp, meta.BrokerID))
		}
	}
	return err
}

func (s *scanner) scanPartition(dir string, tp kafka.TopicPartition, broker int32) error {
	if s.holders[tp.Topic] == nil {
		s.holders[tp.Topic] = map[int32][]int32{}
	}
	s.holders[tp.Topic][tp.Partition] = append(s.holders[tp.Topic][tp.Partition], broker)

	content, err := os.ReadFile(filepath.Join(dir, format.PartitionFile))
	if errors.Is(err, fs.ErrNotExist) {
		content, err = os.ReadFile(filepath.Join(dir, format.LegacyPartitionFile))
		s.held = s.held || err == nil
	}
	if errors.Is(err, fs.ErrNotExist) { // The log is empty, or older than topic ids.
		return nil
	} else if err != nil {
		return err
	}
	id, err := format.DecodeTopicID(content)
	if err != nil {
		return fmt.Errorf("%s: %w", tp, err)
	}
	if known, seen := s.topicIDs[tp.Topic]; seen && known != id {
		return fmt.Errorf("%s has topic id %s and another log has %s; move away the logs of the one that was deleted", tp, id, known)
	}
	s.topicIDs[tp.Topic] = id
	return nil
}

func (s *scanner) topic(name string) (zkmeta.Topic, error) {
	topic := zkmeta.Topic{Name: name, ID: cmp.Or(s.topicIDs[name], kafka.NewID())}
	for partition := range len(s.holders[name]) {
		replicas := slices.Compact(slices.Sorted(slices.Values(s.holders[name][int32(partition)])))
		if len(replicas) == 0 {
			return topic, fmt.Errorf("no directory has %s-%d; give those of every broker", name, partition)
		}
		// The old order is lost. Rotating spreads the preferred leaders.
		first := partition % len(replicas)
		topic.Replicas = append(topic.Replicas, slices.Concat(replicas[first:], replicas[:first]))
	}
	return topic, nil
}
