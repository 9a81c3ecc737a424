package keeper

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/gregor/gregor/zkmeta/keeper/internal/quorum"
	"github.com/gregor/gregor/zkmeta/keeper/internal/server"
)

// Status is the quorum as one voter finds it by asking all the others.
type Status struct {
	// Leader is a voter's id, or -1 if none that answered leads.
	Leader int32  `json:"leader"`
	Term   uint64 `json:"term"`
	// Commit is the index of the last log entry known to be committed.
	Commit uint64 `json:"commit"`
	// Voters are in order of id.
	Voters []VoterStatus `json:"voters"`
}

// VoterStatus is what a voter says of itself. If Error says why it could not be asked, its numbers are 0.
type VoterStatus struct {
	ID int32 `json:"id"`
	// Addr is the quorum's port, which a lone keeper does not have.
	Addr string `json:"addr"`
	// Role is leader, follower, candidate, joining or unreachable. A voter is joining until the
	// quorum has been founded, or has admitted its new directory.
	Role string `json:"role"`
	Term uint64 `json:"term"`
	// Applied is the index of the last entry that it has applied, and Lag how many it is behind Commit.
	Applied uint64 `json:"applied"`
	Lag     uint64 `json:"lag"`
	Error   string `json:"error,omitempty"`
}

// Status asks every voter, and waits up to four election timeouts for those that are silent.
func (k *Keeper) Status(ctx context.Context) Status {
	found := k.node.Status(ctx)
	status := Status{Leader: found.Leader, Term: found.Term, Commit: found.Commit}
	for _, v := range found.Voters {
		status.Voters = append(status.Voters, VoterStatus{
			ID: v.ID, Addr: v.Addr, Role: string(v.Role), Term: v.Term, Applied: v.Applied, Lag: v.Lag, Error: v.Error,
		})
	}
	return status
}

// ErrNotKeeper reports a server that does not know the status query, such as Apache ZooKeeper.
var ErrNotKeeper = errors.New("no status came back: it is not a keeper, or its port wants TLS")

// QueryStatus gets the Status of the keeper at addr, which may be either of its ports.
// It needs no session, so it works without a leader. security may be nil.
func QueryStatus(ctx context.Context, addr string, security *tls.Config) (Status, error) {
	const patience, maxAnswerBytes = 10 * time.Second, 1 << 20
	conn, err := quorum.Dial(ctx, addr, security, time.Now().Add(patience))
	if err != nil {
		return Status{}, err
	}
	defer conn.Close()
	// With a fifth byte, a port that wants TLS has a whole header to refuse and need not wait.
	if _, err := io.WriteString(conn, server.StatusWord+"\n"); err != nil {
		return Status{}, err
	}
	var status Status
	switch err := json.NewDecoder(io.LimitReader(conn, maxAnswerBytes)).Decode(&status); {
	case err != nil && ctx.Err() != nil:
		return Status{}, fmt.Errorf("%s: %w", addr, ctx.Err())
	case err != nil:
		return Status{}, fmt.Errorf("%s: %w (%w)", addr, ErrNotKeeper, err)
	case len(status.Voters) == 0:
		return Status{}, fmt.Errorf("%s: %w", addr, ErrNotKeeper)
	}
	return status, nil
}
