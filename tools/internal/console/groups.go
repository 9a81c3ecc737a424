package console

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/tools/internal/groups"
	"github.com/gregor/gregor/tools/internal/migrate"
)

const (
	groupsInterval = 2 * time.Second
	maxGroups      = 200
	groupsAtOnce   = 8
)

// perStore is a number by ZooKeeper and by Kafka. A store that has none is nil.
type perStore struct {
	ZooKeeper *int64 `json:"zookeeper"`
	Kafka     *int64 `json:"kafka"`
}

func (p *perStore) add(store groups.StoreName, n int64) {
	field := &p.Kafka
	if store == groups.InZooKeeper {
		field = &p.ZooKeeper
	}
	if *field != nil {
		n += **field
	}
	*field = &n
}

type groupSummary struct {
	Name        string   `json:"name"`
	MemberCount int      `json:"memberCount"`
	Lag         perStore `json:"lag"`
}

// group sets what the two stores know under one name side by side.
type group struct {
	groupSummary
	Stores    []groups.Group `json:"stores"`
	Positions []position     `json:"positions"`
}

type position struct {
	kafka.TopicPartition
	Offset        perStore `json:"offset"`
	HighWatermark int64    `json:"highWatermark"`
	// Owners are two if members of both eras read the partition, unaware of each other.
	Owners []string `json:"owners"`
}

// memberID prints without most of the UUID that a coordinator adds to a client's name.
type memberID string

var uuidTail = regexp.MustCompile(`(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)

func (id memberID) String() string { return uuidTail.ReplaceAllString(string(id), "…") }

func (g group) memberIDs() (ids []memberID) {
	for _, store := range g.Stores {
		for _, member := range store.Members {
			ids = append(ids, memberID(member.ID))
		}
	}
	return ids
}

func joinGroup(name string, stores []groups.Group, logs map[kafka.TopicPartition]*partition) group {
	g := group{groupSummary: groupSummary{Name: name}, Stores: stores, Positions: []position{}}
	positions := map[kafka.TopicPartition]*position{}
	at := func(tp kafka.TopicPartition) *position {
		if positions[tp] == nil {
			positions[tp] = &position{TopicPartition: tp, HighWatermark: unknownOffset, Owners: []string{}}
			if log := logs[tp]; log != nil {
				positions[tp].HighWatermark = log.HighWatermark
			}
		}
		return positions[tp]
	}
	for _, store := range stores {
		g.MemberCount += len(store.Members)
		for tp, offset := range store.Offsets {
			p := at(tp)
			if p.Offset.add(store.Store, offset); p.HighWatermark != unknownOffset {
				// The watermark was read a moment before the offset, which may have passed it.
				g.Lag.add(store.Store, max(0, p.HighWatermark-offset))
			}
		}
		for _, member := range store.Members {
			for _, claim := range member.Partitions {
				p := at(claim.TopicPartition)
				p.Owners = append(p.Owners, cmp.Or(claim.Stream, member.ID))
			}
		}
	}
	for _, tp := range slices.SortedFunc(maps.Keys(positions), kafka.TopicPartition.Compare) {
		g.Positions = append(g.Positions, *positions[tp])
	}
	return g
}

// storeView is the groups of one store, by name.
type storeView map[string]groups.Group

func watchGroups(ctx context.Context, link *link, board *board) {
	var inZooKeeper, inKafka storeView
	for board.latestPicture() == nil && ctx.Err() == nil {
		sleep(ctx, lookInterval/10)
	}
	repeat(ctx, groupsInterval, func() <-chan struct{} {
		cluster, err := link.cluster()
		if err != nil {
			return nil
		}
		var zooKeeperErr, kafkaErr error
		if conn, err := link.zooKeeper(); err == nil {
			inZooKeeper, zooKeeperErr = readStore(ctx, groups.ZooKeeperStore{Conn: conn, Timeout: patience}, inZooKeeper)
		}
		store := groups.KafkaStore{Cluster: cluster, Timeout: patience}
		if inKafka, kafkaErr = readStore(ctx, store, inKafka); errors.Is(kafkaErr, groups.ErrCannotList) {
			inKafka, kafkaErr = readOldKafka(ctx, store, inZooKeeper)
		}
		board.setProblem(partGroups, errors.Join(zooKeeperErr, kafkaErr))
		board.setGroups(joinGroups(board.latestPicture().index(), inZooKeeper, inKafka))
		return nil
	})
}

func joinGroups(logs map[kafka.TopicPartition]*partition, views ...storeView) []group {
	byName := map[string][]groups.Group{}
	for _, view := range views {
		for name, g := range view {
			byName[name] = append(byName[name], g)
		}
	}
	joined := []group{}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		joined = append(joined, joinGroup(name, byName[name], logs))
	}
	return joined
}

// readStore keeps what was known of a group that cannot be read, lest its members seem to have left.
func readStore(ctx context.Context, store groups.Store, known storeView) (storeView, error) {
	summaries, err := store.List(ctx)
	names := make([]string, len(summaries))
	for i, summary := range summaries {
		names[i] = summary.Name
	}
	if err != nil {
		names = slices.AppendSeq(names, maps.Keys(known))
		slices.Sort(names)
		names = slices.Compact(names)
	}
	if len(names) > maxGroups {
		err = errors.Join(err, fmt.Errorf("only the first %d of the %d groups in %s are shown", maxGroups, len(names), store.Name()))
		names = names[:maxGroups]
	}
	ctx, cancel := context.WithTimeout(ctx, readPatience)
	defer cancel()
	described, failures := make([]groups.Group, len(names)), make([]error, len(names))
	var asking errgroup.Group
	asking.SetLimit(groupsAtOnce)
	for i, name := range names {
		asking.Go(func() error {
			if described[i], failures[i] = store.Describe(ctx, name); errors.Is(failures[i], groups.ErrNotFound) {
				return nil
			}
			return errors.Join(failures[i], cmp.Or(described[i].Unreadable...))
		})
	}
	err = cmp.Or(err, asking.Wait())
	view := storeView{}
	for i, name := range names {
		if old, wasKnown := known[name]; failures[i] == nil {
			view[name] = described[i]
		} else if wasKnown && !errors.Is(failures[i], groups.ErrNotFound) {
			view[name] = old
		}
	}
	return view, err
}

// readOldKafka is for Kafka 0.8, which cannot list its groups but answers for a named one.
func readOldKafka(ctx context.Context, store groups.KafkaStore, inZooKeeper storeView) (storeView, error) {
	if exists, err := store.Exists(ctx); !exists {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, readPatience)
	defer cancel()
	view := storeView{}
	for name, old := range inZooKeeper {
		var partitions []kafka.TopicPartition
		for _, p := range joinGroup(name, []groups.Group{old}, nil).Positions {
			partitions = append(partitions, p.TopicPartition)
		}
		if len(partitions) == 0 {
			continue
		}
		committed, err := store.Cluster.FetchOffsets(ctx, name, partitions)
		if err != nil {
			return view, err
		}
		g := groups.Group{Summary: groups.Summary{Name: name, Store: groups.InKafka}, Members: []groups.Member{}, Offsets: groups.Offsets{}}
		for tp, commit := range committed {
			g.Offsets[tp] = commit.Offset
			view[name] = g
		}
	}
	return view, nil
}

// planMigration says what `gregor migrate apply` would do with a group, and changes nothing.
func planMigration(ctx context.Context, link *link, name string) (migrate.Report, error) {
	if _, err := link.zooKeeper(); err != nil {
		return migrate.Report{}, err
	}
	migration, err := migrate.Open(ctx, link.config, migrate.Options{To: groups.InKafka, Groups: []string{name}})
	if err != nil {
		return migrate.Report{}, err
	}
	defer migration.Close()
	return migration.Plan(ctx)
}
