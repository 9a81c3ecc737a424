// Package witness notices when a broker's log directories and ZooKeeper no longer belong together:
// ZooKeeper was restored from a backup, or the broker was started on other disks.
//
// Before a broker acts on a change in the cluster, it raises a count in its own znode, and then on
// its disks. So the znode is never behind the disks, unless ZooKeeper has gone back in time.
package witness

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"
	"golang.org/x/time/rate"

	"github.com/gregor/gregor/internal/base/errs"
	"github.com/gregor/gregor/internal/cluster/roles"
	"github.com/gregor/gregor/internal/commitlog"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/znode"
	"github.com/gregor/gregor/zkmeta"
)

// Epochs are the highest that a broker has seen.
type Epochs struct {
	Controller int32 `json:"controller_epoch"`
	Leader     int32 `json:"leader_epoch"`
}

var errWentBack = errors.New("ZooKeeper has gone back in time")

// Witness is one broker's. It is safe for concurrent use.
type Witness struct {
	logs  *commitlog.Store
	log   logrus.FieldLogger
	dirs  []string
	path  string
	since atomic.Int64
	// complaints keeps a failed disk from filling the log.
	complaints rate.Sometimes

	// turn is held, as a token, to use the rest.
	turn   chan struct{}
	record record
	// sameDisks is false until Join if a directory, or a log, is not as the last run left it.
	sameDisks bool
	conn      *zkmeta.Conn // nil until Join
	node      zkmeta.Node
	stored    znode.Witness
}

// Open reads what the log directories have witnessed.
func Open(brokerID int32, logs *commitlog.Store, log logrus.FieldLogger) (w *Witness, err error) {
	w = &Witness{logs: logs, log: log, path: znode.Child(znode.WitnessesPath, znode.Decimal(brokerID)), turn: make(chan struct{}, 1)}
	w.complaints.Interval = time.Minute
	for _, dir := range logs.Dirs() {
		w.dirs = append(w.dirs, dir.Path)
	}
	w.record, w.sameDisks, err = read(w.dirs, brokerID)
	w.sameDisks = w.sameDisks && !logs.MissesLogs()
	return w, err
}

// DisksSince gives the transaction since which the broker has had these directories, with all their logs.
func (w *Witness) DisksSince() int64 { return w.since.Load() }

func (w *Witness) take(ctx context.Context) error {
	select {
	case w.turn <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Reconcile comes before the broker registers. If ZooKeeper has gone back in time, it calls
// resign, and takes the broker's partitions offline until their logs have been compared.
func (w *Witness) Reconcile(ctx context.Context, leader roles.Leader, resign func()) error {
	conn := leader.Conn
	if err := w.take(ctx); err != nil {
		return err
	}
	defer func() { <-w.turn }()
	w.conn = nil
	if err := w.load(ctx, conn); err != nil || w.stored.Knows(w.record.Disk) {
		return err
	}
	resign()
	seen := w.record.Seen
	for _, log := range w.logs.Logs() {
		seen.Leader = max(seen.Leader, log.LatestEpoch())
		log.DoubtRetention()
	}
	count, err := leader.DistrustStates(ctx, w.record.Broker, seen.Leader)
	if err == nil {
		err = roles.RaiseControllerEpoch(ctx, conn, seen.Controller)
	}
	if err != nil {
		return fmt.Errorf("%w, and cannot be brought forward: %w", errWentBack, err)
	}
	w.sameDisks = false // ZooKeeper may assign it logs that have since been moved away.
	w.log.Errorf("%v: this broker has seen changes that it does not hold. Each of its %d partitions is offline until all "+
		"replicas are up, and then the longest log leads. See docs/operations.md", errWentBack, count)
	return nil
}

// Join comes after the broker has registered, which shows that no other process has its id.
func (w *Witness) Join(ctx context.Context, conn *zkmeta.Conn) error {
	if err := w.take(ctx); err != nil {
		return err
	}
	defer func() { <-w.turn }()
	if err := conn.Create(ctx, znode.WitnessesPath, nil); errs.Unless(err, zkmeta.ErrNodeExists) != nil {
		return err
	}
	for {
		if err := w.load(ctx, conn); err != nil {
			return err
		}
		next := w.next()
		ops := []zkmeta.Op{w.node.ReplaceOp(znode.Encode(next))}
		if w.node.Exists && (!w.sameDisks || !w.stored.IsLatest(w.record.Disk)) {
			ops = []zkmeta.Op{zkmeta.DeleteOp(w.path, w.node.Stat.Version), zkmeta.CreateOp(w.path, znode.Encode(next))}
		}
		if err := conn.Multi(ctx, ops...); errs.IsAny(err, zkmeta.ErrUnknownOutcome, zkmeta.ErrBadVersion, zkmeta.ErrNodeExists) {
			continue
		} else if err != nil {
			return err
		}
		w.sameDisks = true
		w.save(next, true)
		if err := w.load(ctx, conn); err != nil {
			return err
		}
		w.conn = conn
		w.since.Store(w.node.Stat.Czxid)
		return nil
	}
}

// Advance comes before the broker acts on a change in the cluster, and fails unless it may.
// If ZooKeeper has gone back in time under the session, it ends the session.
func (w *Witness) Advance(ctx context.Context, seen Epochs) error {
	if err := w.take(ctx); err != nil {
		return err
	}
	defer func() { <-w.turn }()
	if w.conn == nil {
		return errors.New("the broker is not registered yet")
	}
	for {
		next := w.next()
		err := w.conn.Multi(ctx, zkmeta.SetOp(w.path, znode.Encode(next), w.node.Stat.Version))
		if err == nil {
			w.node.Stat.Version++
			w.record.Seen = Epochs{max(w.record.Seen.Controller, seen.Controller), max(w.record.Seen.Leader, seen.Leader)}
			w.save(next, false)
			return nil
		}
		if !errs.IsAny(err, zkmeta.ErrUnknownOutcome, zkmeta.ErrBadVersion, zkmeta.ErrNoNode) {
			return err
		}
		if err := w.load(ctx, w.conn); err != nil {
			return err
		}
		if !w.stored.Knows(w.record.Disk) {
			w.conn.Close()
			w.conn = nil
			return errWentBack
		}
	}
}

// load takes a malformed znode for a missing one.
func (w *Witness) load(ctx context.Context, conn *zkmeta.Conn) error {
	nodes, err := conn.GetAll(ctx, []string{w.path})
	if err != nil {
		return err
	}
	w.node = nodes[0]
	if w.stored, err = znode.DecodeObject[znode.Witness](w.node.Data); err != nil {
		w.stored = znode.Witness{}
	}
	return nil
}

func (w *Witness) next() znode.Witness {
	next := znode.Witness{Version: 1, Disks: w.stored.With(znode.DiskCount{ID: w.record.Disk.ID, Count: w.record.Disk.Count + 1})}
	for _, event := range w.logs.Health().LatestSetAsides {
		tp := kafka.TopicPartition{Topic: event.Topic, Partition: event.Partition}
		next.SetAside = append(next.SetAside, znode.SetAside{Partition: tp.String(), Path: event.Path, Reason: event.Reason})
	}
	return next
}

// save goes on without a disk that fails: the broker must still hear that it is to give up its roles.
func (w *Witness) save(written znode.Witness, sync bool) {
	w.stored, w.record.Disk = written, written.Disks[0]
	if err := w.record.write(w.dirs, sync); err != nil {
		w.complaints.Do(func() { w.log.WithError(err).Warn("cannot note on disk how far ZooKeeper has come") })
	}
}

// Leader is a leader's session, whose changes of an ISR are witnessed.
type Leader struct {
	roles.Leader
	Witness *Witness
}

// WriteISRs advances before the write, so that it cannot land on a restored znode of the same
// version, and after it, so that a backup from between the two is not taken for the present.
func (l Leader) WriteISRs(ctx context.Context, states map[kafka.TopicPartition]zkmeta.PartitionState) (map[kafka.TopicPartition]roles.StateResult, error) {
	if err := l.Witness.Advance(ctx, Epochs{}); err != nil {
		return nil, err
	}
	results, err := l.Leader.WriteISRs(ctx, states)
	if err := l.Witness.Advance(ctx, Epochs{}); err != nil {
		return nil, err
	}
	return results, err
}

// NotifyLogDirEvent also publishes what has been set aside.
func (l Leader) NotifyLogDirEvent(ctx context.Context, brokerID int32) error {
	return cmp.Or(l.Witness.Advance(ctx, Epochs{}), l.Leader.NotifyLogDirEvent(ctx, brokerID))
}
