// Package hold keeps a cluster that was taken over from a Kafka before 0.11 in that release's
// formats, until the operator raises them. The old release empties a log that it cannot read.
package hold

import (
	"context"
	"errors"

	"github.com/gregor/gregor/internal/base/errs"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/znode"
	"github.com/gregor/gregor/zkmeta"
)

// The releases that a cluster can be held to. Each wrote something that the one before cannot read.
var (
	Kafka08   = kafka.Release{0, 8, 2}
	Kafka09   = kafka.Release{0, 9}
	Kafka0100 = kafka.Release{0, 10}
	Kafka0101 = kafka.Release{0, 10, 1}
)

// Read gives the cluster's hold, or znode.NoHold. Pass the Reader of a Watcher to hear of a change.
func Read(ctx context.Context, r zkmeta.Reader) (znode.Hold, error) {
	hold, _, err := read(ctx, r)
	return hold, err
}

func read(ctx context.Context, r zkmeta.Reader) (znode.Hold, zkmeta.Node, error) {
	nodes, err := r.GetAll(ctx, []string{znode.HoldPath})
	if err != nil || !nodes[0].Exists {
		return znode.NoHold, zkmeta.Node{Path: znode.HoldPath}, err
	}
	hold, err := znode.DecodeHold(nodes[0].Data)
	if err != nil {
		return hold, nodes[0], &zkmeta.MalformedError{Path: znode.HoldPath, Data: nodes[0].Data, Err: err}
	}
	return hold, nodes[0], nil
}

// Arrival is what a starting broker knows of the cluster's past.
type Arrival struct {
	// Its log directories were left by a release from Least to Most. Both are zero if they show nothing.
	Least, Most kafka.Release
	// NewestMagic gives the newest format that one of its logs ends in. It is asked only under a hold.
	NewestMagic func() (int8, error)
	// AsKafka08 is set in era 0.8, and ClusterID is then the id for a cluster that has none.
	AsKafka08 bool
	ClusterID string
	// DropDeleteRequests is for a broker that would delete the topics which an old Kafka has left marked.
	DropDeleteRequests bool
}

// Arrive comes before a broker writes anything. It places a hold on a cluster that only an old Kafka has run.
func Arrive(ctx context.Context, conn *zkmeta.Conn, arrival Arrival) (znode.Hold, error) {
	for {
		hold, err := arrival.place(ctx, conn)
		if err == nil {
			err = arrival.followKafka(ctx, conn, hold)
		}
		if !errs.IsAny(err, zkmeta.ErrNodeExists, zkmeta.ErrBadVersion, zkmeta.ErrUnknownOutcome) {
			return hold, err
		}
	}
}

// place stores the first hold, or moves one on, if the logs show that Kafka was upgraded while it had the cluster.
func (a Arrival) place(ctx context.Context, conn *zkmeta.Conn) (znode.Hold, error) {
	hold, node, err := read(ctx, conn.Reader)
	if err != nil {
		return hold, err
	}
	if !node.Exists {
		if hold, err = a.firstHold(ctx, conn); err != nil || !hold.Active() {
			return hold, err
		}
		return hold, conn.Create(ctx, znode.HoldPath, hold.Encode())
	}
	if !hold.Active() || a.AsKafka08 {
		return hold, nil
	}
	switch magic, err := a.NewestMagic(); {
	case err != nil || magic <= hold.Release.Magic():
		return hold, err
	case magic == 1:
		hold.Release = Kafka0100
		return hold, conn.Multi(ctx, node.ReplaceOp(hold.Encode()))
	}
	conn.Logger().Warnf("The logs have records that Kafka %s cannot read, so its formats are no longer kept", hold.Release)
	return znode.NoHold, end(ctx, conn, hold)
}

// firstHold goes by the znodes that each release adds, and by the logs, since a release that was
// tried and given up leaves its znodes behind.
func (a Arrival) firstHold(ctx context.Context, conn *zkmeta.Conn) (znode.Hold, error) {
	// In this order: a cluster has all its znodes before it elects its first controller.
	has := map[string]bool{}
	for _, path := range []string{znode.ControllerEpochPath, znode.ProducerIDBlockPath, znode.ClusterIDPath, znode.ISRChangesPath, znode.WitnessesPath} {
		_, err := conn.Stat(ctx, path)
		if errs.Unless(err, zkmeta.ErrNoNode) != nil {
			return znode.NoHold, err
		}
		has[path] = !errors.Is(err, zkmeta.ErrNoNode)
	}
	hold := znode.NoHold
	switch {
	case has[znode.ProducerIDBlockPath], !has[znode.ControllerEpochPath] && !a.AsKafka08:
	case has[znode.ClusterIDPath]:
		hold.Release = Kafka0101
	case has[znode.ISRChangesPath]:
		hold.Release = Kafka09
	default:
		hold.Release = Kafka08
	}
	if a.Most != (kafka.Release{}) && !has[znode.WitnessesPath] {
		hold.Release = hold.Release.OrOlder(a.Most)
	}
	if hold.Release.Before(a.Least) {
		hold.Release = a.Least
	}
	if a.AsKafka08 && hold.Release == Kafka08 && !has[znode.ClusterIDPath] {
		hold.ClusterID = a.ClusterID
	}
	return hold, nil
}
