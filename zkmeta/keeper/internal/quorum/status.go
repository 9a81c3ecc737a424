package quorum

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/hashicorp/raft"
)

// Role is a voter's part in the quorum.
type Role string

// A voter is Joining while it waits for the quorum to be founded, or to admit its new directory.
const (
	Leader      Role = "leader"
	Follower    Role = "follower"
	Candidate   Role = "candidate"
	Joining     Role = "joining"
	Unreachable Role = "unreachable"
)

// Status is the quorum as one voter finds it.
type Status struct {
	Leader int32   `json:"leader"`
	Term   uint64  `json:"term"`
	Commit uint64  `json:"commit"`
	Voters []Voter `json:"voters"`
}

// Voter is one voter's line of a Status.
type Voter struct {
	ID      int32  `json:"id"`
	Addr    string `json:"addr"`
	Role    Role   `json:"role"`
	Term    uint64 `json:"term"`
	Applied uint64 `json:"applied"`
	Lag     uint64 `json:"lag"`
	Error   string `json:"error,omitempty"`
}

// Status asks every voter how it is.
func (n *Node) Status(ctx context.Context) Status {
	status := Status{Leader: -1}
	probes := n.probeAll(ctx)
	for _, p := range probes {
		if p.err == nil {
			status.Term, status.Commit = max(status.Term, p.Term), max(status.Commit, p.Commit, p.Applied)
		}
	}
	for _, p := range probes {
		voter := Voter{ID: p.id, Addr: n.config.Voters[p.id], Role: Unreachable}
		if p.err != nil {
			voter.Error = p.err.Error()
		} else {
			voter.Role, voter.Term, voter.Applied, voter.Lag = p.Role, p.Term, p.Applied, status.Commit-p.Applied
		}
		if voter.Role == Leader && voter.Term == status.Term {
			status.Leader = voter.ID
		}
		status.Voters = append(status.Voters, voter)
	}
	return status
}

// Role is this voter's own role.
func (n *Node) Role() Role {
	switch {
	case !slices.Contains(members(n.raft), n.store.member):
		return Joining
	case n.raft.State() == raft.Leader:
		return Leader
	case n.raft.State() == raft.Candidate:
		return Candidate
	default:
		return Follower
	}
}

func (n *Node) describe() welcome {
	return welcome{
		Member: n.store.member, Quorum: n.store.current().Quorum, Role: n.Role(),
		Term: n.raft.CurrentTerm(), Commit: n.raft.CommitIndex(), Applied: n.raft.AppliedIndex(),
		Format: n.config.Format, Agreed: n.store.agreed.Load(),
	}
}

// probe is what a voter said of itself, or why it did not.
type probe struct {
	id int32
	welcome
	err error
}

// probeAll asks every voter at once, and returns the answers in order of id. It notes their formats.
func (n *Node) probeAll(ctx context.Context) []probe {
	ctx, cancel := context.WithTimeout(ctx, 4*n.config.ElectionTimeout)
	defer cancel()
	ids := n.store.current().Voters
	probes := make([]probe, len(ids))
	var asking sync.WaitGroup
	for i, id := range ids {
		if id == n.config.ID {
			probes[i] = probe{id: id, welcome: n.describe()}
			continue
		}
		asking.Go(func() {
			conn, answer, err := n.dial(ctx, newMember(id, ""), forProbe)
			if err == nil {
				conn.Close()
			} else if ctx.Err() != nil {
				err = fmt.Errorf("%s: no answer", n.config.Voters[id])
			}
			probes[i] = probe{id: id, welcome: answer, err: err}
		})
	}
	asking.Wait()
	n.noteFormats(probes)
	return probes
}
