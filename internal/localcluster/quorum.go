package localcluster

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/gregor/gregor/zkmeta/keeper"
)

// quorum holds the addresses of the brokers that are also the keeper's voters, by id from 1.
type quorum struct {
	voters, clientAddrs []string
	// binds are where the voters listen, if relays have the addresses in voters.
	binds []string
}

// checkSameMode refuses a directory whose znodes are kept another way, since they would seem lost.
func (c *Cluster) checkSameMode() error {
	dir := os.DirFS(c.Dir)
	voters, err := fs.Glob(dir, "broker-*/metadata")
	if err != nil {
		return err
	}
	if len(voters) > 0 && len(voters) != c.config.Quorum {
		return fmt.Errorf("%s holds a cluster with a quorum of %d: start it so again, or choose another directory", c.Dir, len(voters))
	}
	if _, err := fs.Stat(dir, "keeper"); err == nil && c.config.Quorum != 0 {
		return fmt.Errorf("%s holds a cluster without a quorum: start it so again, or choose another directory", c.Dir)
	}
	return nil
}

// planQuorum picks the voters' addresses. Those for Raft are always free ones, since a voter's
// address may change from one run to the next.
func (c *Cluster) planQuorum() error {
	if c.config.ZooKeeper != "" {
		return errors.New("a cluster runs on a quorum or on a ZooKeeper, not both")
	}
	if c.config.Quorum < 0 || c.config.Quorum > c.config.Brokers {
		return fmt.Errorf("%d brokers cannot make a quorum of %d", c.config.Brokers, c.config.Quorum)
	}
	for i := range c.config.Quorum {
		raftAddr, err := c.nthAddr(0, i)
		if err != nil {
			return err
		}
		if err := c.relayVoter(raftAddr); err != nil {
			return err
		}
		clientAddr, err := c.nthAddr(c.keeperPort(), i)
		if err != nil {
			return err
		}
		c.quorum.voters = append(c.quorum.voters, keeper.Voter{ID: int32(i + 1), Addr: raftAddr}.String())
		c.quorum.clientAddrs = append(c.quorum.clientAddrs, clientAddr)
	}
	c.DirectZooKeeper = strings.Join(c.quorum.clientAddrs, ",")
	return nil
}

// MetadataDir is where the broker keeps the quorum's log, if it is a voter.
func (b *Broker) MetadataDir() string { return filepath.Join(b.dir, "metadata") }

// useQuorum rewrites a broker's settings for a cluster without ZooKeeper.
func (b *Broker) useQuorum(values map[string]string) {
	q := b.cluster.quorum
	delete(values, "zookeeper.connect")
	delete(values, "broker.id")
	values["node.id"] = strconv.Itoa(int(b.ID))
	values["controller.quorum.voters"] = strings.Join(q.voters, ",")
	values["process.roles"] = "broker"
	if int(b.ID) <= len(q.voters) {
		values["process.roles"] = "broker,controller"
		values["keeper.listen"] = q.clientAddrs[b.ID-1]
		values["metadata.log.dir"] = b.MetadataDir()
	}
	if int(b.ID) <= len(q.binds) {
		values["controller.listener.names"] = "CONTROLLER"
		values["listeners"] += ",CONTROLLER://" + q.binds[b.ID-1]
	}
}
