package console

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gregor/gregor/internal/base/wait"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/tools/internal/groups"
)

const (
	groupsInterval = 2 * time.Second
	maxGroups      = 200
	groupsAtOnce   = 8
)

// storeView is the groups of one store, by name.
type storeView map[string]groups.Group

func watchGroups(ctx context.Context, link *link, board *board) {
	var inZooKeeper, inKafka storeView
	// Lag needs the high watermarks.
	for board.latestPicture() == nil && ctx.Err() == nil {
		wait.Sleep(ctx, lookInterval/10)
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
		store := groups.NewKafkaStore(cluster, patience)
		store.ListedOnly = true // Reading all of __consumer_offsets is too much for every look.
		inKafka, kafkaErr = readStore(ctx, store, inKafka)
		if errors.Is(kafkaErr, groups.ErrCannotList) {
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
	}
	slices.Sort(names)
	names = slices.Compact(names)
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
