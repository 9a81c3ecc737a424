package quorum

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/hashicorp/raft"

	"github.com/gregor/gregor/zkmeta/keeper/internal/protocol"
)

// MaxEntryBytes is the largest entry that a leader takes from a follower.
const MaxEntryBytes = 32 << 20

// A follower's call is a packet of one of these and its argument. The answer is a packet with the
// text of an error, or empty.
const (
	callCommit = 1
	callReport = 2
)

// Commit gets an entry committed, through whichever voter leads, and keeps trying until ctx ends.
// The log may get the entry more than once. This voter may apply it only after Commit returns.
func (n *Node) Commit(ctx context.Context, entry []byte) error {
	for {
		if err := n.AwaitLeader(ctx); err != nil {
			return err
		}
		v := n.view.Load()
		var err error
		if v.leader == n.store.member {
			err = n.commitHere(entry)
		} else {
			err = n.call(ctx, v, func(e *protocol.Encoder) { e.Int32(callCommit); e.Buffer(entry) })
		}
		if err == nil {
			return nil
		}
		n.config.Logger.WithError(err).Debug("An entry will be proposed again")
		select {
		case <-time.After(n.retryPause()):
		case <-v.ctx.Done():
		case <-ctx.Done():
		}
		if stopped := errors.Join(ctx.Err(), n.ctx.Err()); stopped != nil {
			return fmt.Errorf("%w, after: %w", stopped, err)
		}
	}
}

// Report tells the leader of sessions that spoke to this voter. It tries once.
func (n *Node) Report(ctx context.Context, sessions []int64) error {
	v := n.view.Load()
	if v.leader == n.store.member {
		return n.hear(sessions)
	}
	return n.call(ctx, v, func(e *protocol.Encoder) {
		e.Int32(callReport)
		protocol.WriteList(e, sessions, (*protocol.Encoder).Int64)
	})
}

func (n *Node) hear(sessions []int64) error {
	if n.raft.State() != raft.Leader {
		return raft.ErrNotLeader
	}
	n.machine.Heard(sessions)
	return nil
}

func (n *Node) call(ctx context.Context, v *view, request func(*protocol.Encoder)) error {
	conn, err := n.connectToLeader(v)
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	refusal, err := exchange(conn, protocol.Packet(request), n.callTimeout())
	if err != nil {
		conn.Close()
		return err
	}
	select {
	case v.idle <- conn:
	default:
		conn.Close()
	}
	if len(refusal) > 0 {
		return fmt.Errorf("voter %d: %s", v.leader.id(), refusal)
	}
	return nil
}

func (n *Node) connectToLeader(v *view) (net.Conn, error) {
	if v.leader == "" {
		return nil, errors.New("the quorum has no leader")
	}
	select {
	case conn := <-v.idle:
		return conn, nil
	default:
		conn, _, err := n.dial(v.ctx, v.leader, forForward)
		return conn, err
	}
}

func exchange(conn net.Conn, request []byte, timeout time.Duration) ([]byte, error) {
	if err := conn.SetDeadline(time.Now().Add(timeout)); err != nil {
		return nil, err
	}
	if _, err := conn.Write(request); err != nil {
		return nil, err
	}
	return protocol.ReadPacket(conn, maxGreetingBytes)
}

func (n *Node) serveFollower(conn net.Conn) error {
	for {
		request, err := protocol.ReadPacket(conn, MaxEntryBytes)
		if err != nil {
			return err
		}
		var answer protocol.Encoder
		if refusal := n.serveCall(protocol.NewDecoder(request)); refusal != nil {
			answer.Text(refusal.Error())
		} else {
			answer.Text("")
		}
		if _, err := conn.Write(answer.Bytes); err != nil {
			return err
		}
	}
}

func (n *Node) serveCall(d *protocol.Decoder) error {
	switch d.Int32() {
	case callCommit:
		entry := d.Buffer()
		if err := errors.Join(d.Err(), n.machine.Validate(entry)); err != nil {
			return err
		}
		return n.commitHere(entry)
	case callReport:
		sessions := protocol.ReadList(d, (*protocol.Decoder).Int64)
		if d.Err() != nil {
			return d.Err()
		}
		return n.hear(sessions)
	default:
		return protocol.ErrMalformed
	}
}
