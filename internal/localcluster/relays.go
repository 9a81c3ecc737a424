package localcluster

import (
	"fmt"
	"strings"

	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/znode"
)

// anyPort is for a relay, which holds its port from the moment that it is chosen.
const anyPort = "127.0.0.1:0"

// Relays stand in front of a cluster's servers, to see its traffic. Each method listens on an address,
// passes connections to the target, and returns the address. Their owner closes them after the cluster.
type Relays interface {
	RelayBroker(listen, target string, id int32) (string, error)
	// RelayZooKeeper is told the client id of the only party that will use it, if there is one.
	RelayZooKeeper(listen, target, clientID string) (string, error)
	// BrokerStarted is told of each process of a broker.
	BrokerStarted(id int32, pid int)
}

// behindRelay gives the address that a server is to listen on, if it is to be reached at public.
func (c *Cluster) behindRelay(public string) (string, error) {
	if c.config.Relays == nil {
		return public, nil
	}
	return c.nthAddr(0, 0)
}

// ZooKeeperFor gives one client a connect string of its own, so that relays can tell it from the others.
// Without relays it is ZooKeeper.
func (c *Cluster) ZooKeeperFor(clientID string) (string, error) {
	c.relaying.Lock()
	defer c.relaying.Unlock()
	if connect, known := c.connects[clientID]; known {
		return connect, nil
	}
	connect, err := c.relayZooKeeper(clientID, 0)
	if err == nil {
		c.connects[clientID] = connect
	}
	return connect, err
}

// relayZooKeeper puts a relay in front of each server. Their ports count up from firstPort, or are free ones.
func (c *Cluster) relayZooKeeper(clientID string, firstPort int) (string, error) {
	if c.config.Relays == nil {
		return c.DirectZooKeeper, nil
	}
	servers, chroot, err := znode.ParseConnect(c.DirectZooKeeper)
	if err != nil {
		return "", err
	}
	for i, server := range servers {
		listen := anyPort
		if firstPort != 0 {
			listen = loopbackAddr(firstPort + i)
		}
		if servers[i], err = c.config.Relays.RelayZooKeeper(listen, server, clientID); err != nil {
			return "", fmt.Errorf("relay ZooKeeper: %w", err)
		}
	}
	return strings.Join(servers, ",") + chroot, nil
}

// keeperPort is the first that the keeper itself listens on. With relays, KeeperPort is theirs.
func (c *Cluster) keeperPort() int {
	if c.config.Relays != nil {
		return 0
	}
	return c.config.KeeperPort
}

// relay settles where the broker listens, and how it reaches ZooKeeper.
func (b *Broker) relay() (err error) {
	c := b.cluster
	if b.listenAddr, err = c.behindRelay(b.Addr); err != nil {
		return err
	}
	if c.config.Relays != nil {
		if _, err := c.config.Relays.RelayBroker(b.Addr, b.listenAddr, b.ID); err != nil {
			return fmt.Errorf("start broker %d: %w; stop what has the port, or choose another", b.ID, err)
		}
	}
	b.zooKeeper, err = c.ZooKeeperFor(kafka.BrokerClientID + znode.Decimal(b.ID))
	return err
}

// relayVoter takes a voter's port for the quorum, since brokers keep their sessions there.
func (c *Cluster) relayVoter(addr string) error {
	bind, err := c.behindRelay(addr)
	if err != nil || bind == addr {
		return err
	}
	c.quorum.binds = append(c.quorum.binds, bind)
	_, err = c.config.Relays.RelayZooKeeper(addr, bind, "")
	return err
}
