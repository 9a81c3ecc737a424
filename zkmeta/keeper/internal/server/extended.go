package server

import (
	"time"

	"github.com/gregor/gregor/internal/base/wait"
	"github.com/gregor/gregor/zkmeta/keeper/internal/protocol"
	"github.com/gregor/gregor/zkmeta/keeper/internal/tree"
)

// unlessVotersAreOld keeps a request for a container or TTL node out of the log while its entry
// could stop a voter of an earlier release. The client gets the answer that such a voter gives.
func (s *Server) unlessVotersAreOld(c *connection, r protocol.Request) protocol.Request {
	if s.hasExtended.Load() || s.node.AllRead(c.ctx, tree.ExtendedFormat) {
		s.hasExtended.Store(true)
		return r
	}
	s.formatWarnings.Do(func() {
		s.config.Logger.Warn("Refused a container or TTL node: not every voter has been seen to run a release that has them")
	})
	return protocol.Request{Xid: r.Xid, Op: protocol.OpUnimplemented}
}

// reapNodes has the leader propose to delete the container and TTL nodes that are due.
func (s *Server) reapNodes() {
	for wait.Sleep(s.ctx, s.config.ReapEvery) {
		if s.node.Leading() == 0 {
			continue
		}
		s.mu.Lock()
		due := s.tree.Due(time.Now().UnixMilli())
		s.mu.Unlock()
		for _, path := range due {
			if _, err := s.proposals.add(s.ctx, tree.Command{Kind: tree.Reap, Payload: []byte(path)}); err != nil {
				return // The server is closing.
			}
		}
	}
}
