package console

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gregor/gregor/internal/base/errs"
	"github.com/gregor/gregor/internal/base/wait"
	"github.com/gregor/gregor/internal/client/offsets"
	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/tools/internal/groups"
)

const (
	groupsInterval = 2 * time.Second
	maxGroups      = 200
	groupsAtOnce   = 8
)

// storeView is the groups of one store, by name.
type storeView map[string]storedGroup

func watchGroups(ctx context.Context, conns *connections, board *board) {
	var inZooKeeper, inKafka storeView
	// Brokers that do not list a group are asked about the partitions in the picture.
	for board.latestPicture() == nil && ctx.Err() == nil {
		wait.Sleep(ctx, lookInterval/10)
	}
	repeat(ctx, groupsInterval, func() <-chan struct{} {
		cluster, err := conns.cluster()
		if err != nil {
			return nil
		}
		var zooKeeperErr, kafkaErr error
		if conns.usesZooKeeper() {
			inZooKeeper, zooKeeperErr = readZooKeeper(ctx, conns, inZooKeeper)
		}
		inKafka, kafkaErr = readKafka(ctx, cluster, board.latestPicture(), inZooKeeper, inKafka)
		stored := slices.AppendSeq(slices.Collect(maps.Values(inZooKeeper)), maps.Values(inKafka))
		logs, logsErr := readLogEnds(ctx, cluster, stored)
		board.setProblem(partGroups, errors.Join(zooKeeperErr, kafkaErr, logsErr))
		board.setGroups(joinGroups(stored, logs, board.latestPicture()))
		return nil
	})
}

func joinGroups(stored []storedGroup, logs logEnds, p *picture) []group {
	byName := map[string][]storedGroup{}
	for _, g := range stored {
		byName[g.Name] = append(byName[g.Name], g)
	}
	joined := []group{}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		joined = append(joined, joinGroup(name, byName[name], logs, p))
	}
	return joined
}

// readZooKeeper, like readKafka, gives an error only for what concerns no one group.
func readZooKeeper(ctx context.Context, conns *connections, known storeView) (storeView, error) {
	conn, err := conns.zooKeeper()
	if err != nil {
		fail := func(context.Context, string) (groups.Group, error) { return groups.Group{}, err }
		return known.refresh(ctx, groups.InZooKeeper, nil, fail), err
	}
	store := groups.ZooKeeperStore{Conn: conn, Timeout: patience}
	listed, listErr := store.List(ctx)
	added, roomErr := known.admit(listed)
	return known.refresh(ctx, groups.InZooKeeper, added, store.Describe), errors.Join(listErr, roomErr)
}

// readKafka also asks about the groups in ZooKeeper: brokers before 0.10.1 do not list a group that
// has only offsets, and Kafka 0.8 lists none.
func readKafka(ctx context.Context, cluster *route.Cluster, p *picture, inZooKeeper, known storeView) (storeView, error) {
	store := groups.NewKafkaStore(cluster, patience)
	store.ListedOnly = true // Reading all of __consumer_offsets is too much for every look.
	listed, listErr := store.List(ctx)
	listErr = errs.Unless(listErr, groups.ErrCannotList)
	added, roomErr := known.admit(listed)
	if listErr != nil {
		return known.refresh(ctx, groups.InKafka, added, store.Describe), errors.Join(listErr, roomErr)
	}
	describe := func(ctx context.Context, name string) (groups.Group, error) {
		if slices.ContainsFunc(listed, func(s groups.Summary) bool { return s.Name == name }) {
			return store.Describe(ctx, name)
		}
		return store.DescribeOffsets(ctx, name, partitionsRead(p.sizeOf, inZooKeeper[name], known[name]))
	}
	if p.sizeOf(kafka.OffsetsTopic) > 0 { // Otherwise asking might create it.
		added = slices.AppendSeq(added, maps.Keys(inZooKeeper))
	}
	return known.refresh(ctx, groups.InKafka, added, describe), roomErr
}

// admit picks the new groups that there is room for. None is pushed out, so one that leaves the view is truly gone.
func (v storeView) admit(listed []groups.Summary) (added []string, err error) {
	for _, summary := range listed {
		if _, known := v[summary.Name]; known {
			continue
		}
		if len(v)+len(added) >= maxGroups {
			return added, fmt.Errorf("only %d of the %d groups in %s are shown", len(v)+len(added), len(listed), summary.Store)
		}
		added = append(added, summary.Name)
	}
	return added, nil
}

// refresh describes the groups of the view, and some more. It keeps what was known of one that
// cannot be read, lest its members seem to have left.
func (v storeView) refresh(ctx context.Context, store groups.StoreName, more []string, describe func(context.Context, string) (groups.Group, error)) storeView {
	names := slices.AppendSeq(slices.Clone(more), maps.Keys(v))
	slices.Sort(names)
	names = slices.Compact(names)
	ctx, cancel := context.WithTimeout(ctx, readPatience)
	defer cancel()
	described := make([]storedGroup, len(names))
	var asking errgroup.Group
	asking.SetLimit(groupsAtOnce)
	for i, name := range names {
		asking.Go(func() error {
			described[i].Group, described[i].failure = describe(ctx, name)
			return nil
		})
	}
	_ = asking.Wait() // Each failure is its group's.
	view := storeView{}
	for i, name := range names {
		g := described[i]
		if g.failure != nil {
			g.Group = v[name].Group
			g.Name, g.Store = name, store
			if _, known := v[name]; !known && v != nil { // The look before found that it had none.
				g.Results = offsets.Results{}
			}
		}
		if !errors.Is(g.failure, groups.ErrNotFound) {
			view[name] = g
		}
	}
	return view
}
