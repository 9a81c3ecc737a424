package console

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/gregor/gregor/internal/base/errs"
	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/kafka/znode"
	"github.com/gregor/gregor/tools/internal/quorum"
	"github.com/gregor/gregor/zkmeta"
	"github.com/gregor/gregor/zkmeta/keeper"
)

const (
	lookInterval  = time.Second
	maxPartitions = 20_000
)

func watchPartitions(ctx context.Context, conns *connections, board *board) {
	report := func(part string, err error) {
		if ctx.Err() == nil {
			board.setProblem(part, err)
		}
	}
	var sessions map[int32]string
	told := map[string][]znode.SetAside{}
	repeat(ctx, lookInterval, func() <-chan struct{} {
		if conns.usesZooKeeper() {
			read, err := readSessions(ctx, conns)
			if err == nil {
				sessions = read
				err = noteSetAsides(ctx, conns, board, told)
			}
			report(partZooKeeper, err)
		}
		cluster, err := conns.connectCluster(ctx)
		if err != nil {
			report(partCluster, err)
			return nil
		}
		changed := cluster.Changed()
		next, err := readPicture(ctx, cluster, sessions)
		if report(partCluster, err); next != nil {
			if before := board.latestPicture(); before != nil {
				next.inherit(before)
			}
			readEnds(ctx, cluster, next)
			board.setPicture(next)
		}
		return changed
	})
}

// readSessions tells a broker that came back between two looks from one that never left.
func readSessions(ctx context.Context, conns *connections) (map[int32]string, error) {
	conn, err := conns.connectZooKeeper(ctx)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	nodes, err := conn.ChildNodes(ctx, "/brokers/ids")
	if errors.Is(err, zkmeta.ErrNoNode) {
		return nil, nil // Opening the cluster explains that.
	}
	sessions := map[int32]string{}
	for _, node := range nodes {
		if id, err := strconv.ParseInt(path.Base(node.Path), 10, 32); err == nil {
			sessions[int32(id)] = sessionName(node.Stat.EphemeralOwner)
		}
	}
	return sessions, err
}

// noteSetAsides puts on the timeline what brokers have set aside, and is not in told yet.
func noteSetAsides(ctx context.Context, conns *connections, board *board, told map[string][]znode.SetAside) error {
	conn, err := conns.connectZooKeeper(ctx)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	nodes, err := conn.ChildNodes(ctx, znode.WitnessesPath)
	for _, node := range nodes {
		id := path.Base(node.Path)
		if witness, err := znode.DecodeObject[znode.Witness](node.Data); err == nil {
			for _, s := range without(witness.SetAside, told[id]) {
				board.note(eventf(toneBad, "broker %s set records of %s aside, because %s", id, s.Partition, s.Reason))
			}
			told[id] = witness.SetAside
		}
	}
	return errs.Unless(err, zkmeta.ErrNoNode, zkmeta.ErrNoAuth)
}

// sessionName is as ZooKeeper prints it. JavaScript's numbers would be too short.
func sessionName(id int64) string {
	if id == 0 {
		return ""
	}
	return fmt.Sprintf("%#x", uint64(id))
}

// readPicture gives the last known routes beside an error, if there are any.
func readPicture(ctx context.Context, cluster *route.Cluster, sessions map[int32]string) (*picture, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	stale := cluster.Refresh(ctx)
	names, err := cluster.Topics(ctx)
	if err == nil {
		err = cluster.Track(ctx, names[:min(len(names), maxPartitions)])
	}
	if err != nil {
		return nil, cmp.Or(stale, err)
	}
	next := &picture{Controller: route.NoBroker, Topics: []topic{}}
	if controller, err := cluster.Controller(); err == nil {
		next.Controller = controller.ID
	}
	next.addTopics(ctx, cluster, names)
	next.addBrokers(cluster.Brokers(), sessions)
	return next, stale
}

func (p *picture) addTopics(ctx context.Context, cluster *route.Cluster, names []string) {
	room := maxPartitions
	var internal []topic
	for i, name := range names {
		if i >= maxPartitions {
			p.Omitted += len(names) - i
			break
		}
		routes, _ := cluster.Partitions(ctx, name) // One that is being created or deleted has none.
		if len(routes) > room {
			p.Omitted++
		}
		if len(routes) == 0 || len(routes) > room {
			continue
		}
		room -= len(routes)
		t := topic{Name: name}
		for _, r := range routes {
			t.Partitions = append(t.Partitions, partition{
				Leader: r.Leader, Replicas: append([]int32{}, r.Replicas...), ISR: append([]int32{}, r.ISR...),
				Ends: slices.Repeat([]int64{unknownOffset}, len(r.Replicas)), HighWatermark: unknownOffset,
			})
		}
		if strings.HasPrefix(name, "__") {
			internal = append(internal, t)
		} else {
			p.Topics = append(p.Topics, t)
		}
	}
	p.Topics = append(p.Topics, internal...)
}

func (p *picture) addBrokers(live []route.Broker, sessions map[int32]string) {
	brokers := map[int32]broker{}
	for _, state := range p.partitions() {
		for _, id := range state.Replicas {
			brokers[id] = broker{ID: id}
		}
	}
	for _, b := range live {
		brokers[b.ID] = broker{ID: b.ID, Addr: b.Addr, Live: true, Session: sessions[b.ID]}
	}
	p.Brokers = slices.AppendSeq([]broker{}, maps.Values(brokers))
	slices.SortFunc(p.Brokers, func(a, b broker) int { return cmp.Compare(a.ID, b.ID) })
}

// readEnds asks each live broker where its replicas end. No two write to the same field.
func readEnds(ctx context.Context, cluster *route.Cluster, p *picture) {
	limited, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var asking sync.WaitGroup
	for i, shown := range p.Brokers {
		if live, running := cluster.Broker(shown.ID); running && shown.Live {
			asking.Go(func() {
				err := cluster.OnBroker(limited, live, func(conn *route.Conn) error { return askEnds(limited, conn, live.ID, p) })
				p.Brokers[i].Silent = err != nil && ctx.Err() == nil
			})
		}
	}
	asking.Wait()
}

// watchQuorum stops once it finds Apache ZooKeeper, or a keeper that runs alone.
func watchQuorum(ctx context.Context, conns *connections, board *board) {
	if !conns.usesZooKeeper() {
		return
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var voters []keeper.VoterStatus
	repeat(ctx, lookInterval, func() <-chan struct{} {
		status, err := quorum.Describe(ctx, conns.config.ZooKeeper, conns.config.ZooKeeperConfig().TLS)
		switch {
		case voters == nil && errors.Is(err, keeper.ErrNotKeeper), len(status.Voters) == 1 && status.Voters[0].Addr == "":
			stop()
		case err == nil:
			voters = status.Voters
			board.setQuorum(&status)
		case voters != nil && ctx.Err() == nil:
			status = keeper.Status{Leader: -1}
			for _, voter := range voters {
				status.Voters = append(status.Voters, keeper.VoterStatus{ID: voter.ID, Addr: voter.Addr, Role: "unreachable", Error: "no answer"})
			}
			board.setQuorum(&status)
		}
		return nil
	})
}
