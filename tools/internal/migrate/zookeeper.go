package migrate

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/znode"
	"github.com/gregor/gregor/tools/internal/groups"
	"github.com/gregor/gregor/zkmeta"
)

// Preference picks between /consumers/<group>/offsets and the /offset that Kafka 1.1.0 wrote by mistake.
type Preference string

// The values of Preference. Without one, a partition whose two znodes differ is skipped.
const (
	PreferPlural   Preference = "offsets"
	PreferSingular Preference = "offset"
	PreferNewer    Preference = "newer"
)

// Layout says how a client kept its offsets in ZooKeeper. Its zero value is Kafka's own way.
type Layout struct {
	// StoredLastRead is for clients that stored the last offset read, and not the next.
	StoredLastRead bool
	Prefer         Preference
	// StormRoot is where Storm's spouts keep theirs. A spout's id stands for a group.
	StormRoot string
}

// zooKeeperStore is /consumers.
type zooKeeperStore struct {
	groups.ZooKeeperStore
	layout     Layout
	pluralOnly bool
}

// asTarget sees only the znodes that are written, and that consumers read.
func (s zooKeeperStore) asTarget() zooKeeperStore {
	s.pluralOnly = true
	return s
}

func (zooKeeperStore) name() string { return string(groups.InZooKeeper) }

var errNoConsumers = errors.New("ZooKeeper has no /consumers; if the cluster lives under a chroot, name it, as in --zookeeper host:2181/kafka")

func (s zooKeeperStore) groups(ctx context.Context) ([]string, error) {
	names, err := s.Conn.Groups(ctx)
	if errors.Is(err, zkmeta.ErrNoNode) {
		return nil, errNoConsumers
	}
	return names, err
}

func (s zooKeeperStore) read(ctx context.Context, group string) (r reading, err error) {
	root, err := znode.GroupPath(group)
	if err != nil {
		return r, err
	}
	if r.members, err = membersOf(ctx, s.ZooKeeperStore, group); err != nil {
		return r, err
	}
	plural, err := s.Conn.OffsetsUnder(ctx, root+"/offsets")
	if err != nil {
		return r, err
	}
	singular, err := s.Conn.OffsetsUnder(ctx, root+"/offset")
	if err != nil {
		return r, err
	}
	if s.pluralOnly {
		singular = nil
	}
	if len(plural)+len(singular) == 0 {
		r.absent, err = s.absence(ctx, group, root)
		return r, err
	}
	if len(singular) == 0 {
		r.versions = versionsOf(plural)
	}
	r.offsets, r.faults = s.layout.interpret(plural, singular)
	return r, nil
}

func (s zooKeeperStore) absence(ctx context.Context, group, root string) (absent, err error) {
	if _, err := s.Conn.Stat(ctx, root); !errors.Is(err, zkmeta.ErrNoNode) {
		return nil, err
	}
	if _, err := s.Conn.Stat(ctx, "/consumers"); errors.Is(err, zkmeta.ErrNoNode) {
		return errNoConsumers, nil
	}
	return fmt.Errorf("%w in zookeeper: %q; check the name and the chroot", groups.ErrNotFound, group), nil
}

// interpret turns znodes into offsets and faults.
func (l Layout) interpret(plural, singular []zkmeta.Offset) (positions, []fault) {
	var faults []fault
	chosen := make(map[kafka.TopicPartition]*zkmeta.Offset, len(plural))
	for _, nodes := range [][]zkmeta.Offset{plural, singular} {
		for i := range nodes {
			node := &nodes[i]
			rival := chosen[node.TopicPartition]
			switch {
			case node.Err != nil:
				faults = append(faults, fault{node.TopicPartition, node.Err.Error()})
			case node.Offset == znode.NoOffset:
			case rival == nil, l.Prefer == PreferSingular, l.Prefer == PreferNewer && node.Stat.Mzxid > rival.Stat.Mzxid:
				chosen[node.TopicPartition] = node
			case l.Prefer == "" && rival.Offset != node.Offset:
				faults = append(faults, fault{node.TopicPartition, fmt.Sprintf(
					"%s, but %s; choose --prefer offsets, offset or newer", describeZnode(rival), describeZnode(node))})
			}
		}
	}
	offsets := make(positions, len(chosen))
	for tp, node := range chosen {
		offset := node.Offset
		if l.StoredLastRead && offset < math.MaxInt64 {
			offset++
		}
		offsets[tp] = route.Committed{Offset: offset}
	}
	for _, faulty := range faults { // With one of its two znodes in doubt, so is the other.
		delete(offsets, faulty.TopicPartition)
	}
	return offsets, faults
}

func describeZnode(node *zkmeta.Offset) string {
	return fmt.Sprintf("%s holds %d since %s", node.Path, node.Offset, node.Stat.Modified.UTC().Format(time.RFC3339))
}

func (s zooKeeperStore) reread(ctx context.Context, group string, earlier reading) (reading, error) {
	if !surelyUnchanged(ctx, s.Conn, earlier.versions) {
		return s.read(ctx, group)
	}
	var err error
	earlier.members, err = membersOf(ctx, s.ZooKeeperStore, group)
	return earlier, err
}

func (s zooKeeperStore) write(ctx context.Context, group string, offsets positions) error {
	plain := make(groups.Offsets, len(offsets))
	for tp, position := range offsets {
		plain[tp] = position.Offset
	}
	return s.Commit(ctx, group, plain)
}

func (s zooKeeperStore) remove(ctx context.Context, group string, partitions []kafka.TopicPartition) error {
	return s.DeleteOffsets(ctx, group, partitions)
}
