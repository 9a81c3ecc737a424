package broker

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/gregor/gregor/broker/internal/listeners"
	"github.com/gregor/gregor/internal/base/settings"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/zkmeta/keeper"
)

const (
	roleBroker     = "broker"
	roleController = "controller"
)

// quorumConfig describes a cluster whose znodes are kept by its own controller nodes.
// Without roles the cluster runs on ZooKeeper, where every node is a broker and may be the controller.
type quorumConfig struct {
	roles           []string
	nodeID          int32
	voters          []keeper.Voter
	dir, listen     string
	electionTimeout time.Duration

	port listeners.QuorumPort
	// openOutbound is set on a node that is only a controller.
	openOutbound func() (*listeners.Set, error)
}

func defaultQuorumConfig() quorumConfig {
	return quorumConfig{nodeID: -1, electionTimeout: 500 * time.Millisecond}
}

func (q *quorumConfig) table() settings.Table {
	return settings.Table{
		settings.List("process.roles", &q.roles, "broker, controller or both, for a cluster without ZooKeeper. Controllers keep the znodes."),
		settings.Int("node.id", &q.nodeID, -1, math.MaxInt32, "The same as broker.id."),
		{
			Name: "controller.quorum.voters", Accepts: "id@host:port[,id@host:port]", Doc: "Every controller node, and the port that it serves the quorum on.",
			Get: func() string { return joinVoters(q.voters, keeper.Voter.String) },
			Set: func(value string) (err error) { q.voters, err = keeper.ParseVoters(value); return err },
		},
		settings.Millis("controller.quorum.election.timeout.ms", &q.electionTimeout, 20, "How long controller nodes wait for a silent Raft leader."),
		settings.String("metadata.log.dir", &q.dir, "Where a controller node keeps "+kafka.MetadataDir+". Unset: the first of log.dirs."),
		settings.String("keeper.listen", &q.listen, "A host:port on which a controller node serves ZooKeeper's protocol, besides the quorum's port."),
	}
}

func joinVoters(voters []keeper.Voter, text func(keeper.Voter) string) string {
	var texts []string
	for _, voter := range voters {
		texts = append(texts, text(voter))
	}
	return strings.Join(texts, ",")
}

func (q quorumConfig) isVoter() bool { return slices.Contains(q.roles, roleController) }
func (q quorumConfig) isBroker() bool {
	return len(q.roles) == 0 || slices.Contains(q.roles, roleBroker)
}
func (q quorumConfig) mayControl() bool { return len(q.roles) == 0 || q.isVoter() }
func (q quorumConfig) lists(id int32) bool {
	return slices.ContainsFunc(q.voters, func(voter keeper.Voter) bool { return voter.ID == id })
}

// resolveQuorum checks the roles, and makes the voters this node's ZooKeeper.
func (c *Config) resolveQuorum(values map[string]string) (err error) {
	q := &c.quorum
	if q.nodeID >= 0 && c.id >= 0 && q.nodeID != c.id {
		return fmt.Errorf("node.id=%d and broker.id=%d differ: set only one", q.nodeID, c.id)
	}
	c.id = max(c.id, q.nodeID)
	q.nodeID = c.id
	if len(q.roles) == 0 {
		if len(q.voters) > 0 || q.listen != "" || q.dir != "" {
			return errors.New("controller.quorum.voters, keeper.listen and metadata.log.dir need process.roles: set it, or remove them to use ZooKeeper")
		}
		return nil
	}
	if err := c.validateRoles(); err != nil {
		return err
	}
	c.zooKeeper.Connect = joinVoters(q.voters, func(voter keeper.Voter) string { return voter.Addr })
	q.port, err = c.plan.QuorumPort(values)
	q.port.NodesOnly = c.authorizer.Enabled()
	if err == nil && !q.isBroker() {
		q.openOutbound, err = c.plan.Outbound(values)
	}
	return err
}

func (c *Config) validateRoles() error {
	q := c.quorum
	switch {
	case slices.ContainsFunc(q.roles, func(role string) bool { return role != roleBroker && role != roleController }):
		return fmt.Errorf("process.roles=%q: want broker, controller or both", strings.Join(q.roles, ","))
	case c.zooKeeper.Connect != "":
		return errors.New("set process.roles or zookeeper.connect, not both")
	case c.id < 0 || len(q.voters) == 0:
		return errors.New("process.roles needs node.id, and controller.quorum.voters as id@host:port for each controller node")
	case q.isVoter() && !q.lists(c.id):
		return fmt.Errorf("node %d is a controller, so controller.quorum.voters must list it", c.id)
	case !q.isVoter() && q.lists(c.id):
		return fmt.Errorf("node.id=%d is that of a controller in controller.quorum.voters: choose another, or add the role", c.id)
	case !q.isVoter() && q.listen != "":
		return errors.New("keeper.listen needs the role controller: other nodes hold no znodes")
	}
	return nil
}
