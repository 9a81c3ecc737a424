// Package localcluster runs a cluster on loopback. Each broker is a child process of the
// gregor binary, so a crash is a real kill and needs no hook in the broker.
package localcluster

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/sirupsen/logrus"
	"golang.org/x/sync/errgroup"

	"github.com/gregor/gregor/internal/base/loopback"
	"github.com/gregor/gregor/zkmeta/keeper"
)

// Config describes a cluster. Only Brokers is required.
type Config struct {
	// Brokers is how many there are. Their ids count from 1.
	Brokers int
	// Binary is the gregor binary; by default, the running one.
	Binary string
	// Dir holds the data, which outlives the cluster. Without it all is deleted at Close.
	Dir string
	// FirstPort is broker 1's port; the others count up. Without it free ports are used.
	FirstPort int
	// Addrs are the first brokers' addresses, for a caller that must know them beforehand.
	Addrs []string
	// ZooKeeper is a running ZooKeeper. Without it the keeper runs in this process, on
	// KeeperPort or else on a free one.
	ZooKeeper  string
	KeeperPort int
	// Quorum is how many of the first brokers are the keeper's voters, in place of either.
	// Their ports for ZooKeeper's clients count up from KeeperPort.
	Quorum int
	// Bare leaves the brokers' own timeouts in force. Otherwise a dead broker is noticed sooner,
	// and a new group starts without a delay.
	Bare bool
	// Settings go to every broker. They cannot change its id, address or directory, or its ZooKeeper.
	Settings map[string]string
	// BrokerSettings gives further settings to the broker that will listen on addr.
	BrokerSettings func(id int32, addr string) map[string]string
	// Relays, if set, take the addresses and ports above, and the servers listen on free ones behind them.
	Relays Relays
	Logger logrus.FieldLogger
}

// reservedSettings are what the cluster must know of a broker to find it and to tell that it is up.
var reservedSettings = []string{"broker.id", "node.id", "listeners", "log.dirs", "zookeeper.connect"}

// Cluster is a running cluster. It is safe for concurrent use.
type Cluster struct {
	// ZooKeeper is the connect string.
	ZooKeeper string
	// DirectZooKeeper is the same, except that it goes around any relays.
	DirectZooKeeper string
	// Dir holds a directory for each broker, and the keeper's.
	Dir string

	config Config
	keeper *keeper.Keeper // Nil on a quorum, or a ZooKeeper of the user's.
	quorum quorum

	relaying sync.Mutex
	connects map[string]string // What ZooKeeperFor has given out.

	mu       sync.Mutex
	brokers  []*Broker
	cleanups []func() error // Run last to first.
}

// Start returns once every broker knows all the others.
func Start(ctx context.Context, config Config) (*Cluster, error) {
	if config.Brokers < 1 {
		return nil, fmt.Errorf("a cluster needs at least one broker, not %d", config.Brokers)
	}
	for _, name := range reservedSettings {
		if _, given := config.Settings[name]; given {
			return nil, fmt.Errorf("a local cluster sets %s itself; to choose it, run `gregor broker`", name)
		}
	}
	for name := range config.Settings {
		if config.Relays != nil && strings.HasPrefix(name, "advertised.") {
			return nil, fmt.Errorf("%s would lead clients around the trace: leave one of the two out", name)
		}
	}
	c := &Cluster{DirectZooKeeper: config.ZooKeeper, Dir: config.Dir, config: config, connects: map[string]string{}}
	if err := c.start(ctx); err != nil {
		_ = c.Close() // The other brokers would only repeat the cause.
		return nil, err
	}
	return c, nil
}

func (c *Cluster) start(ctx context.Context) error {
	if err := c.prepare(); err != nil {
		return err
	}
	if err := c.checkSameMode(); err != nil {
		return err
	}
	if _, err := os.Stat(c.brokerDir(c.config.Brokers + 1)); err == nil && c.config.Logger != nil {
		c.config.Logger.Warnf("%s holds more than %d brokers; partitions that only the others have will be offline", c.Dir, c.config.Brokers)
	}
	if err := c.findZooKeeper(); err != nil {
		return err
	}
	for range c.config.Brokers {
		if _, err := c.newBroker(); err != nil {
			return err
		}
	}
	starting, ctx := errgroup.WithContext(ctx)
	for _, broker := range c.Brokers() {
		starting.Go(func() error { return broker.start(ctx, c.config.Brokers) })
	}
	return starting.Wait()
}

// findZooKeeper plans a quorum, starts the keeper or takes the user's ZooKeeper.
func (c *Cluster) findZooKeeper() (err error) {
	if c.config.Quorum != 0 {
		err = c.planQuorum()
	} else if c.DirectZooKeeper == "" {
		err = c.startKeeper()
	}
	if err == nil {
		c.ZooKeeper, err = c.relayZooKeeper("", c.config.KeeperPort)
	}
	return err
}

// prepare finds the binary and makes the directory.
func (c *Cluster) prepare() (err error) {
	if c.config.Binary == "" {
		if c.config.Binary, err = os.Executable(); err != nil {
			return err
		}
	}
	if c.Dir != "" {
		if c.Dir, err = filepath.Abs(c.Dir); err != nil {
			return err
		}
		return os.MkdirAll(c.Dir, 0o700)
	}
	if c.Dir, err = os.MkdirTemp("", "gregor-"); err == nil {
		c.cleanups = append(c.cleanups, func() error { return os.RemoveAll(c.Dir) })
	}
	return err
}

func (c *Cluster) throwaway() bool { return c.config.Dir == "" }

func (c *Cluster) startKeeper() (err error) {
	config := keeper.Config{Listen: loopbackAddr(c.keeperPort()), InMemory: c.throwaway(), Logger: c.config.Logger}
	if !c.throwaway() {
		config.Dir = filepath.Join(c.Dir, "keeper")
	}
	if c.keeper, err = keeper.Start(config); err != nil {
		return fmt.Errorf("start the keeper: %w", err)
	}
	c.DirectZooKeeper = c.keeper.Addr()
	c.cleanups = append(c.cleanups, c.keeper.Close)
	return nil
}

func (c *Cluster) brokerDir(id int) string { return filepath.Join(c.Dir, fmt.Sprintf("broker-%d", id)) }

// newBroker adds a broker that is not running yet.
func (c *Cluster) newBroker() (*Broker, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	id := int32(len(c.brokers) + 1)
	addr, err := c.brokerAddr(len(c.brokers))
	if err != nil {
		return nil, err
	}
	dir := c.brokerDir(int(id))
	broker := &Broker{ID: id, Addr: addr, LogDir: filepath.Join(dir, "logs"), dir: dir, cluster: c}
	if err := broker.relay(); err != nil {
		return nil, err
	}
	c.brokers = append(c.brokers, broker)
	if c.throwaway() {
		c.cleanups = append(c.cleanups, broker.Kill)
	} else {
		c.cleanups = append(c.cleanups, broker.Stop)
	}
	return broker, nil
}

func (c *Cluster) brokerAddr(index int) (string, error) {
	if index < len(c.config.Addrs) {
		return c.config.Addrs[index], nil
	}
	return c.nthAddr(c.config.FirstPort, index)
}

// nthAddr counts up from firstPort. Without one, it holds a free address until Close.
func (c *Cluster) nthAddr(firstPort, n int) (string, error) {
	if firstPort != 0 {
		return loopbackAddr(firstPort + n), nil
	}
	addr, release, err := loopback.FreeAddr()
	if err == nil {
		c.cleanups = append(c.cleanups, release)
	}
	return addr, err
}

// AddBroker starts one more broker, with the next id.
func (c *Cluster) AddBroker(ctx context.Context) (*Broker, error) {
	broker, err := c.newBroker()
	if err != nil {
		return nil, err
	}
	return broker, broker.Start(ctx)
}

// Brokers lists the brokers by id, running or not.
func (c *Cluster) Brokers() []*Broker {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.brokers)
}

// Broker returns the broker with that id, or nil.
func (c *Cluster) Broker(id int32) *Broker {
	if brokers := c.Brokers(); id >= 1 && int(id) <= len(brokers) {
		return brokers[id-1]
	}
	return nil
}

// Binary is the gregor binary that the brokers run.
func (c *Cluster) Binary() string { return c.config.Binary }

// Bootstrap lists every broker's address.
func (c *Cluster) Bootstrap() []string {
	var addrs []string
	for _, broker := range c.Brokers() {
		addrs = append(addrs, broker.Addr)
	}
	return addrs
}

// Close stops the brokers, one after another, and then the keeper.
func (c *Cluster) Close() (err error) {
	c.mu.Lock()
	cleanups := c.cleanups
	c.cleanups = nil
	c.mu.Unlock()
	for _, cleanup := range slices.Backward(cleanups) {
		err = errors.Join(err, cleanup())
	}
	return err
}

func loopbackAddr(port int) string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(port)) }
