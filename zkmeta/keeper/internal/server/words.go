package server

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/gregor/gregor/zkmeta/keeper/internal/quorum"
)

// StatusWord is our own four-letter word, which is answered with a quorum.Status in JSON.
const StatusWord = "quor"

// notServing is matched by ZooKeeper's own scripts.
const notServing = "This ZooKeeper instance is not currently serving requests\n"

// answerWord answers one of ZooKeeper's four-letter words, which come in place of a first packet.
func (s *Server) answerWord(ctx context.Context, word string) (answer string, isWord bool) {
	switch word {
	case "ruok":
		return "imok", true
	case "isro":
		return "rw", true
	case "srvr", "stat":
		return s.describe("Zookeeper version: 3.4.6-gregor-keeper\nConnections: %[2]d\nZxid: %#[3]x\nMode: %[1]s\nNode count: %[4]d\n"), true
	case "mntr":
		return s.describe("zk_server_state\t%[1]s\nzk_num_alive_connections\t%[2]d\nzk_znode_count\t%[4]d\nzk_global_sessions\t%[5]d\n"), true
	case StatusWord:
		status, err := json.Marshal(s.node.Status(ctx))
		if err != nil {
			return err.Error(), true
		}
		return string(status) + "\n", true
	default:
		return "", false
	}
}

// describe fills a layout with the mode, connections, zxid, nodes and sessions, in that order.
func (s *Server) describe(layout string) string {
	mode := s.node.Role()
	if !s.node.HasLeader() || mode == quorum.Joining {
		return notServing
	}
	if s.node.IsAlone() {
		mode = "standalone"
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return fmt.Sprintf(layout, mode, s.open.Load(), s.tree.Zxid(), s.tree.NodeCount(), len(s.tree.Timeouts()))
}
