package broker

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gregor/gregor/internal/wait"
	"github.com/gregor/gregor/zkmeta"
)

// link is the ZooKeeper session in which the broker is registered, whichever that is now.
type link struct {
	epoch atomic.Int64

	mu      sync.Mutex
	conn    *zkmeta.Conn
	renewed chan struct{} // closed when conn is replaced; nil if nobody waits
}

func (l *link) set(conn *zkmeta.Conn, epoch int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.conn = conn
	l.epoch.Store(epoch)
	if l.renewed != nil {
		close(l.renewed)
		l.renewed = nil
	}
}

// watch returns the last session, which may be lost, and a sign of the next.
func (l *link) watch() (*zkmeta.Conn, <-chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.renewed == nil {
		l.renewed = make(chan struct{})
	}
	return l.conn, l.renewed
}

func isLive(conn *zkmeta.Conn) bool {
	if conn == nil {
		return false
	}
	select {
	case <-conn.Lost():
		return false
	default:
		return true
	}
}

// live returns the session, or nil between sessions.
func (l *link) live() *zkmeta.Conn {
	if conn, _ := l.watch(); isLive(conn) {
		return conn
	}
	return nil
}

func (l *link) sure() bool {
	conn := l.live()
	return conn != nil && conn.Sure()
}

func (l *link) await(ctx context.Context) (*zkmeta.Conn, error) {
	for {
		conn, renewed := l.watch()
		if isLive(conn) {
			return conn, nil
		}
		select {
		case <-renewed:
		case <-ctx.Done():
			return nil, fmt.Errorf("this broker has no ZooKeeper session: %w", ctx.Err())
		}
	}
}

// connect opens a session with the ZooKeeper that the broker's logs belong to.
func (b *Broker) connect(ctx context.Context) (*zkmeta.Conn, error) {
	config := b.config.zooKeeper
	config.Logger, config.CreateChroot = b.log, b.isNew()
	conn, err := zkmeta.Dial(ctx, config)
	if errors.Is(err, zkmeta.ErrNoNode) {
		return nil, b.emptyZooKeeper()
	} else if err != nil {
		return nil, err
	}
	if err := b.checkCluster(ctx, conn); err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

func (b *Broker) isNew() bool { return b.logs.ClusterID() == "" && len(b.logs.Logs()) == 0 }

// checkCluster writes nothing to a ZooKeeper that has lost the cluster, so that it can be restored.
func (b *Broker) checkCluster(ctx context.Context, conn *zkmeta.Conn) error {
	own := b.logs.ClusterID()
	found, err := conn.ClusterID(ctx)
	switch {
	case err == nil && own != "" && own != found:
		return fmt.Errorf("the logs in %s belong to cluster %s, but ZooKeeper at %s holds cluster %s. Nothing was changed. %s",
			b.logDirs(), own, b.config.zooKeeper.Connect, found, recoveryAdvice)
	case errors.Is(err, zkmeta.ErrNoNode) && !b.isNew():
		// Kafka before 0.10.1 has topics and no cluster id.
		if topics, err := conn.TopicNames(ctx); err != nil && !errors.Is(err, zkmeta.ErrNoNode) {
			return err
		} else if len(topics) == 0 {
			return b.emptyZooKeeper()
		}
	case err != nil && !errors.Is(err, zkmeta.ErrNoNode):
		return err
	}
	_, err = conn.InitCluster(ctx, own)
	return err
}

const recoveryAdvice = "Check zookeeper.connect and its chroot. If ZooKeeper lost its data, restore it from a backup or " +
	"rebuild it from the log directories (docs/operations.md); to start a new cluster, move the log directories away"

func (b *Broker) emptyZooKeeper() error {
	return fmt.Errorf("ZooKeeper at %s is empty, but %s belongs to a cluster and holds %d partitions. No log was deleted. %s",
		b.config.zooKeeper.Connect, b.logDirs(), len(b.logs.Logs()), recoveryAdvice)
}

func (b *Broker) logDirs() string {
	var paths []string
	for _, dir := range b.logs.Dirs() {
		paths = append(paths, dir.Path)
	}
	return strings.Join(paths, ", ")
}

// join registers the broker in a new session, which it closes if that fails.
func (b *Broker) join(ctx context.Context, conn *zkmeta.Conn) (err error) {
	defer func() {
		if err != nil {
			conn.Close()
		}
	}()
	clusterID, err := conn.ClusterID(ctx)
	if err != nil {
		return err
	}
	if err := b.logs.BindCluster(clusterID); err != nil {
		return err
	}
	if b.clusterID == "" {
		b.clusterID = clusterID
	}
	// The cluster's overrides of the topic defaults must be known before the first log is opened.
	if err := b.configs.Load(ctx, conn, b.id, b.replicas); err != nil {
		return err
	}
	epoch, err := conn.RegisterBroker(ctx, zkmeta.Broker{ID: b.id, Rack: b.config.rack, Listeners: b.listeners.Advertised})
	if err != nil {
		return err
	}
	b.zooKeeper.set(conn, epoch)
	return nil
}

// keepRegistered does the session's work, and joins again whenever the session is lost. Leaders
// go on serving meanwhile.
func (b *Broker) keepRegistered() {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	b.onClose(func() {
		cancel()
		running.Wait()
	})
	running.Go(func() {
		for {
			conn, _ := b.zooKeeper.watch()
			b.work(ctx, conn)
			conn.Close()
			if ctx.Err() != nil {
				return
			}
			b.log.Warn("the ZooKeeper session was lost; serving as before, and registering again")
			if !b.rejoin(ctx) {
				return
			}
		}
	})
}

// work returns when the session or the context ends.
func (b *Broker) work(ctx context.Context, conn *zkmeta.Conn) {
	ctx, cancel := context.WithCancel(ctx)
	var tasks sync.WaitGroup
	repeat := func(what string, task func() error) {
		tasks.Go(func() {
			for err := task(); ctx.Err() == nil && isLive(conn); err = task() {
				b.log.WithError(err).Errorf("cannot %s; trying again", what)
				wait.Sleep(ctx, time.Second)
			}
		})
	}
	if b.config.quorum.mayControl() {
		repeat("take part in the controller's election", func() error { return b.controller.Run(ctx, conn) })
	}
	repeat("follow changes of settings", func() error { return b.configs.Follow(ctx, conn, b.id, b.replicas) })
	tasks.Go(func() { b.replicas.Run(ctx, conn) })
	select {
	case <-conn.Lost():
	case <-ctx.Done():
	}
	cancel()
	tasks.Wait()
}

// rejoin tries until it has registered, and reports false if the broker stops first.
func (b *Broker) rejoin(ctx context.Context) bool {
	const shortestPause, longestPause = 50 * time.Millisecond, 2 * time.Second
	var reported string
	for backoff := shortestPause; ; backoff = min(2*backoff, longestPause) {
		conn, err := b.connect(ctx)
		if err == nil {
			err = b.join(ctx, conn)
		}
		switch {
		case err == nil:
			b.log.Info("registered again")
			return true
		case ctx.Err() != nil:
			return false
		case errors.Is(err, zkmeta.ErrNodeExists): // Two brokers with one id would both take its roles.
			b.fail(err)
			return false
		case err.Error() != reported:
			reported = err.Error()
			b.log.WithError(err).Error("cannot register; still serving, and trying again")
		}
		wait.Sleep(ctx, backoff)
	}
}
