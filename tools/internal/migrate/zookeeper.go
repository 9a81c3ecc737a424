package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"time"

	"github.com/gregor/gregor/internal/base/errs"
	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/znode"
	"github.com/gregor/gregor/tools/internal/groups"
	"github.com/gregor/gregor/zkmeta"
)

// zooKeeperSource is the groups under one znode: /consumers, or Storm's root.
type zooKeeperSource struct {
	conn *zkmeta.Conn
	Layout
}

func (s zooKeeperSource) name() string {
	if s.StormRoot != "" {
		return "storm"
	}
	return string(groups.InZooKeeper)
}

func (s zooKeeperSource) root() string { return path.Clean(cmp.Or(s.StormRoot, znode.ConsumersPath)) }

var errNoConsumers = CodeNotFound.Errorf("ZooKeeper has no /consumers; if the cluster lives under a chroot, name it, as in --zookeeper host:2181/kafka")

func (s zooKeeperSource) groups(ctx context.Context) ([]string, error) {
	names, err := s.conn.Children(ctx, s.root())
	if errors.Is(err, zkmeta.ErrNoNode) && s.StormRoot == "" {
		return nil, errNoConsumers
	}
	return names, err
}

// mayBeZnode is false of names that only Kafka allows.
func mayBeZnode(group string) bool { return znode.ValidateName("group", group) == nil }

// tree gives nil for a group that has no znode.
func (s zooKeeperSource) tree(ctx context.Context, group string) (tree, error) {
	if err := znode.ValidateName("group", group); err != nil {
		return nil, CodeNotFound.wrap(err)
	}
	t, err := readTree(ctx, s.conn, path.Join(s.root(), group))
	return t, errs.Unless(err, zkmeta.ErrNoNode)
}

func (s zooKeeperSource) read(ctx context.Context, group string) (reading, error) {
	t, err := s.tree(ctx, group)
	if err != nil || t != nil {
		return s.readingOf(group, t), err
	}
	if _, err := s.conn.Stat(ctx, s.root()); errors.Is(err, zkmeta.ErrNoNode) && s.StormRoot == "" {
		return reading{Absent: errNoConsumers.Error()}, nil
	}
	return reading{Absent: fmt.Sprintf("%v in %s: %q; check the name and the chroot", groups.ErrNotFound, s.name(), group)}, nil
}

func (s zooKeeperSource) readingOf(group string, t tree) reading {
	layouts := consumerLayouts
	if s.StormRoot != "" {
		layouts = stormLayouts
	}
	r, members := s.interpret(t, layouts), t.members(group)
	described := groups.Group{Summary: groups.Summary{Name: group, Store: groups.InZooKeeper}}
	for _, m := range members {
		described.Members = append(described.Members, groups.Member{ID: m.ID})
	}
	r.Members, r.Topics = describeMembers(described), t.topics(members)
	return r
}

func (s zooKeeperSource) reread(ctx context.Context, group string, earlier reading) (reading, error) {
	if surelyUnchanged(ctx, s.conn, earlier.Versions) {
		return earlier, nil
	}
	if err := s.conn.Sync(ctx); err != nil {
		return reading{}, err
	}
	return s.read(ctx, group)
}

// zooKeeperTarget is the znodes that Kafka's old consumers read.
type zooKeeperTarget struct {
	groups.ZooKeeperStore
	storedLastRead bool
}

func (zooKeeperTarget) name() string { return string(groups.InZooKeeper) }

func (z zooKeeperTarget) readSome(ctx context.Context, group string, partitions []kafka.TopicPartition) (reading, error) {
	if err := z.Conn.Sync(ctx); err != nil {
		return reading{}, err
	}
	from := zooKeeperSource{conn: z.Conn}
	t, err := from.tree(ctx, group)
	r := reading{Members: from.readingOf(group, t).Members, Offsets: positions{}}
	asked := map[kafka.TopicPartition]bool{}
	for _, tp := range partitions {
		asked[tp] = true
	}
	for _, node := range t {
		held, kind := readByAny(consumerLayouts, node, t)
		for _, h := range held {
			switch {
			case !node.under("offsets") || !asked[h.TopicPartition]:
			case h.err != nil: // What cannot be read could not be journalled, and so not be put back.
				r.Faults = append(r.Faults, fault{h.TopicPartition, ProblemOf(h.err)})
			case kind != (kafkaLayout{}).name():
				r.Faults = append(r.Faults, fault{h.TopicPartition, Problem{CodeConflict, node.Path + " is in Spark's layout, which is only read"}})
			case z.storedLastRead: // There, -1 is also how offset 0 is written.
				r.Offsets[h.TopicPartition] = route.Committed{Offset: Layout{StoredLastRead: true}.next(h.offset)}
			case h.offset != znode.NoOffset:
				r.Offsets[h.TopicPartition] = route.Committed{Offset: h.offset}
			}
		}
	}
	for _, faulty := range r.Faults {
		delete(r.Offsets, faulty.TopicPartition)
	}
	return r, err
}

func (z zooKeeperTarget) write(ctx context.Context, group string, _ reading, offsets positions) error {
	stored := make(groups.Offsets, len(offsets))
	for tp, position := range offsets {
		if stored[tp] = position.Offset; z.storedLastRead {
			stored[tp]--
		}
	}
	return z.Commit(ctx, group, stored)
}

func (z zooKeeperTarget) remove(ctx context.Context, group string, partitions []kafka.TopicPartition) error {
	return z.DeleteOffsets(ctx, group, partitions)
}

// checkMulti refuses ZooKeeper 3.3, which drops a multi without a word. Any answer will do.
func checkMulti(ctx context.Context, conn *zkmeta.Conn) error {
	const patience = 5 * time.Second
	probe, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if err := conn.Multi(probe, zkmeta.CheckOp("/", zkmeta.AnyVersion)); ctx.Err() == nil && errs.IsAny(err, context.DeadlineExceeded, zkmeta.ErrUnknownOutcome) {
		return CodeZooKeeperTooOld.Errorf("ZooKeeper did not answer a multi within %v, as none before 3.4 does; upgrade it, or use `migrate export`, and `migrate import` with --bootstrap-server alone", patience)
	}
	return ctx.Err()
}
