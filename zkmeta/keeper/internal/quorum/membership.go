package quorum

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/raft"

	"github.com/gregor/gregor/internal/base/wait"
)

// member is a voter as Raft knows it, both as id and as address: "<voter id>/<directory>".
type member string

func newMember(id int32, directory string) member { return member(fmt.Sprintf("%d/%s", id, directory)) }

// id returns the voter's id, or -1 if there is none.
func (m member) id() int32 {
	text, _, _ := strings.Cut(string(m), "/")
	id, err := strconv.ParseInt(text, 10, 32)
	if err != nil {
		return -1
	}
	return int32(id)
}

func members(r *raft.Raft) []member {
	var all []member
	for _, server := range r.GetConfiguration().Configuration().Servers {
		all = append(all, member(server.ID))
	}
	return all
}

// found starts a new quorum, on the voter with the lowest id, once every voter says that it has
// never been in one. A majority would not do: it could be one voter that lost its disk and one
// that has yet to start, while the third holds the data.
func (n *Node) found() error {
	if self := n.store.current(); self.Quorum == "" && self.ID == self.Voters[0] {
		founders := n.awaitFounders()
		if founders == nil {
			return nil
		}
		err := n.store.join(self.Directory, func() error {
			err := n.raft.BootstrapCluster(raft.Configuration{Servers: founders}).Error()
			if errors.Is(err, raft.ErrCantBootstrap) {
				return nil // We did so before, and crashed before noting it.
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	if !n.IsAlone() {
		return nil
	}
	timeouts := n.raft.ReloadableConfig()
	timeouts.HeartbeatTimeout = n.config.ElectionTimeout
	return n.raft.ReloadConfig(timeouts)
}

// awaitFounders returns nil if a quorum exists already, or the node is closed.
func (n *Node) awaitFounders() []raft.Server {
	for attempt := 1; ; attempt++ {
		var founders []raft.Server
		for _, p := range n.probeAll(n.ctx) {
			const attemptsBetweenNotices = 50
			switch {
			case p.Quorum != "":
				return nil
			case p.err == nil:
				founders = append(founders, raft.Server{ID: raft.ServerID(p.Member), Address: raft.ServerAddress(p.Member)})
			case attempt%attemptsBetweenNotices == 0:
				n.config.Logger.WithError(p.err).Warnf("Waiting for voter %d: a new quorum needs every voter once", p.id)
			}
		}
		if len(founders) == len(n.config.Voters) {
			return founders
		}
		if !wait.Sleep(n.ctx, n.retryPause()) {
			return nil
		}
	}
}

// admitStrangers runs on the leader. It swaps in each voter that has come back with a new directory.
func (n *Node) admitStrangers(ctx context.Context) {
	type warning struct {
		reason string
		at     time.Time
	}
	warned := map[int32]warning{}
	for {
		for _, p := range n.probeAll(ctx) {
			err := p.err
			if err == nil && !slices.Contains(members(n.raft), p.Member) {
				err = n.admit(p.Member)
			}
			if err == nil || ctx.Err() != nil {
				delete(warned, p.id)
				continue
			}
			// A voter that was down may come back with another fault, such as a bad certificate.
			if last := warned[p.id]; last.reason != err.Error() && time.Since(last.at) > n.noticePause() {
				n.config.Logger.WithError(err).Warnf("Voter %d is not taking part in the quorum", p.id)
				warned[p.id] = warning{err.Error(), time.Now()}
			}
			wait.Wake(n.dialFailed)
		}
		select {
		case <-ctx.Done():
			return
		case <-n.dialFailed:
			if !wait.Sleep(ctx, n.config.ElectionTimeout) {
				return
			}
		}
	}
}

// admit takes two steps, since Raft is safe only when the members change one at a time.
func (n *Node) admit(stranger member) error {
	n.config.Logger.Warnf("Voter %d has a new directory; it rejoins as a new member and copies the log", stranger.id())
	for _, old := range members(n.raft) {
		if old.id() == stranger.id() {
			if err := n.raft.RemoveServer(raft.ServerID(old), 0, n.callTimeout()).Error(); err != nil {
				return err
			}
		}
	}
	return n.raft.AddVoter(raft.ServerID(stranger), raft.ServerAddress(stranger), 0, n.callTimeout()).Error()
}
