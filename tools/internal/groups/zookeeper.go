package groups

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/gregor/gregor/internal/base/wait"
	"github.com/gregor/gregor/internal/client/offsets"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/znode"
	"github.com/gregor/gregor/zkmeta"
)

// ZooKeeperStore is the groups under /consumers. Each call may take up to Timeout.
type ZooKeeperStore struct {
	Conn    *zkmeta.Conn
	Timeout time.Duration
}

// Name implements Store.
func (ZooKeeperStore) Name() StoreName { return InZooKeeper }

// List implements Store.
func (s ZooKeeperStore) List(ctx context.Context) ([]Summary, error) {
	ctx, cancel := context.WithTimeout(ctx, s.Timeout)
	defer cancel()
	names, err := s.Conn.Groups(ctx)
	if errors.Is(err, zkmeta.ErrNoNode) {
		return nil, s.checkIsKafka(ctx)
	}
	if err != nil {
		return nil, err
	}
	var summaries []Summary
	var idsPaths []string
	for _, name := range names {
		path, err := znode.GroupPath(name)
		if err != nil {
			return nil, err
		}
		summaries, idsPaths = append(summaries, Summary{Name: name, Store: InZooKeeper}), append(idsPaths, path+"/ids")
	}
	ids, err := s.Conn.GetAll(ctx, idsPaths)
	if err != nil {
		return summaries, err
	}
	return summaries, wait.Pipeline(ctx, len(ids), znode.PipelineDepth, func(ctx context.Context, i int) (err error) {
		var members []string
		if ids[i].Stat.NumChildren > 0 {
			members, err = s.Conn.MemberIDs(ctx, names[i])
		}
		summaries[i].State = stateWith(len(members))
		return err
	})
}

// checkIsKafka keeps the wrong chroot from passing for a cluster with no groups. Kafka 0.8
// makes /consumers only when the first consumer comes.
func (s ZooKeeperStore) checkIsKafka(ctx context.Context) error {
	_, err := s.Conn.Stat(ctx, "/brokers/ids")
	if errors.Is(err, zkmeta.ErrNoNode) {
		return errors.New("this ZooKeeper has neither /consumers nor /brokers; if the cluster uses a chroot, give it, as in host:2181/kafka")
	}
	return err
}

func stateWith(members int) string {
	if members == 0 {
		return Empty
	}
	return Stable
}

// Describe implements Store.
func (s ZooKeeperStore) Describe(ctx context.Context, name string) (Group, error) {
	ctx, cancel := context.WithTimeout(ctx, s.Timeout)
	defer cancel()
	if err := s.checkExists(ctx, name); errors.Is(err, ErrNotFound) {
		return notFound(name, InZooKeeper)
	} else if err != nil {
		return Group{}, err
	}
	group := Group{Summary: Summary{Name: name, Store: InZooKeeper}, Offsets: Offsets{}}
	ids, err := s.Conn.MemberIDs(ctx, name)
	if err != nil {
		return Group{}, err
	}
	owners, err := s.Conn.Owners(ctx, name)
	if errors.Is(err, zkmeta.ErrMalformed) {
		group.Unreadable = append(group.Unreadable, err)
	} else if err != nil {
		return Group{}, err
	}
	group.Members = membersOwning(ids, owners)
	group.State = stateWith(len(group.Members))

	results, err := offsets.ZooKeeper{Conn: s.Conn}.ReadAll(ctx, name)
	group.take(results)
	return group, err
}

func (s ZooKeeperStore) checkExists(ctx context.Context, group string) error {
	path, err := znode.GroupPath(group)
	if err == nil {
		_, err = s.Conn.Stat(ctx, path)
	}
	if path != "" && !errors.Is(err, zkmeta.ErrNoNode) {
		return err
	}
	if _, err := s.Conn.Stat(ctx, "/consumers"); errors.Is(err, zkmeta.ErrNoNode) {
		if err := s.checkIsKafka(ctx); err != nil {
			return err
		}
	}
	_, err = notFound(group, InZooKeeper) // Also for a name that no znode can have.
	return err
}

// membersOwning gives each member its partitions. An owner is a member's id, usually followed
// by the number of one of its streams; one that matches no id is listed as a member of its own.
func membersOwning(ids []string, owners map[kafka.TopicPartition]string) []Member {
	claims := map[string][]Claim{}
	for _, id := range ids {
		claims[id] = []Claim{}
	}
	for _, tp := range kafka.Sorted(owners) {
		id := owners[tp]
		if dash := strings.LastIndex(id, "-"); dash >= 0 && claims[id[:dash]] != nil {
			id = id[:dash]
		}
		claims[id] = append(claims[id], Claim{TopicPartition: tp, Stream: owners[tp]})
	}
	members := []Member{}
	for _, id := range slices.Sorted(maps.Keys(claims)) {
		members = append(members, Member{ID: id, Partitions: claims[id]})
	}
	return members
}

// CheckInactive implements Store.
func (s ZooKeeperStore) CheckInactive(ctx context.Context, group string) error {
	if canBeInZooKeeper := znode.ValidateName("group", group) == nil; !canBeInZooKeeper {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, s.Timeout)
	defer cancel()
	ids, err := s.Conn.MemberIDs(ctx, group)
	if err != nil {
		return err
	}
	return checkNoMembers(group, InZooKeeper, ids)
}

// Commit implements Store.
func (s ZooKeeperStore) Commit(ctx context.Context, group string, positions Offsets) error {
	ctx, cancel := context.WithTimeout(ctx, s.Timeout)
	defer cancel()
	if err := s.CheckInactive(ctx, group); err != nil {
		return err
	}
	if err := (offsets.ZooKeeper{Conn: s.Conn}).Write(ctx, group, offsets.At(positions)); err != nil {
		return err
	}
	// ZooKeeper has no coordinator to refuse the write if a member came in between.
	if err := s.CheckInactive(ctx, group); err != nil {
		return fmt.Errorf("the offsets were written, but a consumer that started meanwhile may overwrite them: %w", err)
	}
	return nil
}

// DeleteOffsets implements Store.
func (s ZooKeeperStore) DeleteOffsets(ctx context.Context, group string, partitions []kafka.TopicPartition) error {
	ctx, cancel := context.WithTimeout(ctx, s.Timeout)
	defer cancel()
	if err := s.CheckInactive(ctx, group); err != nil {
		return err
	}
	return offsets.ZooKeeper{Conn: s.Conn}.Delete(ctx, group, partitions)
}

// Delete implements Store.
func (s ZooKeeperStore) Delete(ctx context.Context, group string) error {
	ctx, cancel := context.WithTimeout(ctx, s.Timeout)
	defer cancel()
	if err := s.checkExists(ctx, group); err != nil {
		return err
	}
	if err := s.CheckInactive(ctx, group); err != nil {
		return err
	}
	return s.Conn.DeleteGroup(ctx, group)
}
