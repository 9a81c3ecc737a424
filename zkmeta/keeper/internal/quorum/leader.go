package quorum

import (
	"context"
	"errors"
	"net"
	"sync/atomic"

	"github.com/hashicorp/raft"

	"github.com/gregor/gregor/internal/base/wait"
)

// view is who leads, as far as this voter knows. Its context ends when that changes.
type view struct {
	leader member // empty if there is none
	term   uint64
	ctx    context.Context
	end    context.CancelFunc
	// idle holds spare connections to the leader.
	idle chan net.Conn
	// caughtUp is set if this voter is the leader, once it has applied the log of earlier terms.
	caughtUp atomic.Bool
}

func newView(ctx context.Context, leader member, term uint64) *view {
	const spareConnections = 2 // one for entries and one for reports
	v := &view{leader: leader, term: term, idle: make(chan net.Conn, spareConnections)}
	v.ctx, v.end = context.WithCancel(ctx)
	return v
}

func (n *Node) watchLeader() {
	changed := make(chan raft.Observation, 1)
	observer := raft.NewObserver(changed, false, func(o *raft.Observation) bool {
		_, isLeaderChange := o.Data.(raft.LeaderObservation)
		return isLeaderChange
	})
	n.raft.RegisterObserver(observer)
	defer n.raft.DeregisterObserver(observer)
	for {
		_, leader := n.raft.LeaderWithID()
		if old, term := n.view.Load(), n.raft.CurrentTerm(); old.leader != member(leader) || old.term != term {
			v := newView(n.ctx, member(leader), term)
			n.view.Store(v)
			old.end()
			if v.leader != "" && !n.IsAlone() {
				n.config.Logger.Infof("Voter %d leads the quorum in term %d", v.leader.id(), term)
			}
			if v.leader == n.store.member {
				n.running.Go(func() { n.lead(v) })
			}
		}
		select {
		case <-n.ctx.Done():
			return
		case <-changed:
		}
	}
}

func (n *Node) lead(v *view) {
	// The barrier is refused during a handover, which may come to nothing.
	for n.raft.Barrier(0).Error() != nil {
		if !wait.Sleep(v.ctx, n.retryPause()) {
			return
		}
	}
	v.caughtUp.Store(true)
	n.admitStrangers(v.ctx)
}

// Leading returns the term in which this voter leads, once it has applied the log of all earlier
// terms. Otherwise it returns 0.
func (n *Node) Leading() uint64 {
	if v := n.view.Load(); v.caughtUp.Load() && n.raft.State() == raft.Leader && n.raft.CurrentTerm() == v.term {
		return v.term
	}
	return 0
}

// HasLeader tells whether this voter knows of a leader.
func (n *Node) HasLeader() bool { return n.view.Load().leader != "" }

// AwaitLeader waits until this voter knows of a leader.
func (n *Node) AwaitLeader(ctx context.Context) error {
	for v := n.view.Load(); v.leader == ""; v = n.view.Load() {
		select {
		case <-v.ctx.Done():
		case <-ctx.Done():
		}
		if err := errors.Join(ctx.Err(), n.ctx.Err()); err != nil {
			return err
		}
	}
	return nil
}

// CommitAsLeader commits a decision that was made in the given term, unless that term is over.
func (n *Node) CommitAsLeader(term uint64, entry []byte) error {
	if n.Leading() != term {
		return raft.ErrNotLeader
	}
	return n.commitHere(entry)
}

func (n *Node) commitHere(entry []byte) error {
	future := n.raft.Apply(entry, n.callTimeout())
	if err := future.Error(); err != nil {
		return err
	}
	if err, failed := future.Response().(error); failed {
		return err
	}
	// Followers learn of a commit only with the next entry, and their clients are waiting for it.
	// Nothing depends on this one: without it they learn at the library's next idle round.
	if !n.IsAlone() && n.raft.LastIndex() == future.Index() {
		n.raft.Apply(nil, n.retryPause())
	}
	return nil
}
