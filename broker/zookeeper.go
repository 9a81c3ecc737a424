package broker

import (
	"context"
	"time"

	"golang.org/x/time/rate"

	"github.com/gregor/gregor/zkmeta"
)

// dial opens a session. A starting broker waits for ZooKeeper, which is often started at the same
// moment, for as long as it takes, unless zookeeper.connection.timeout.ms is set.
func (b *Broker) dial(ctx context.Context, config zkmeta.Config) (*zkmeta.Conn, error) {
	if config.ConnectTimeout > 0 || b.clusterID != "" {
		return zkmeta.Dial(ctx, config)
	}
	const longestTry = 16 * time.Second
	config.ConnectTimeout = 2 * longestTry // A try that runs out is then told apart from a refusal by its own deadline.
	notices := rate.Sometimes{Interval: 30 * time.Second}
	for patience := time.Second; ; patience = min(2*patience, longestTry) {
		try, cancel := context.WithTimeout(ctx, patience)
		conn, err := zkmeta.Dial(try, config)
		ranOut := try.Err() != nil
		cancel()
		if err == nil || !ranOut || ctx.Err() != nil {
			return conn, err
		}
		notices.Do(func() { b.log.WithError(err).Warn("waiting for ZooKeeper") })
	}
}

// reportReconnections logs each time that a session outlives its connection. Nothing writes
// to the root znode, so a watch on it fires only then.
func (b *Broker) reportReconnections(ctx context.Context, conn *zkmeta.Conn) error {
	watcher := conn.Watch()
	defer watcher.Close()
	for again := false; ; again = true {
		if _, err := watcher.Stat(ctx, "/"); err != nil {
			return err
		}
		if again {
			b.log.Info("the connection to ZooKeeper is back")
		}
		select {
		case <-watcher.Changed():
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
