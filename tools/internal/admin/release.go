package admin

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/internal/base/errs"
	"github.com/gregor/gregor/internal/client/wire"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/topicconfig"
	"github.com/gregor/gregor/zkmeta"
)

// checkRelease refuses topic settings that a live broker is too old for. Through ZooKeeper no
// broker gets to refuse them, and some would keep it from starting again.
func (z viaZooKeeper) checkRelease(ctx context.Context, overrides map[string]string) error {
	overrides, err := topicconfig.Normalize(overrides)
	if err != nil || len(overrides) == 0 {
		return err
	}
	brokers, err := z.conn.Brokers(ctx)
	if errs.Unless(err, zkmeta.ErrMalformed, zkmeta.ErrNoNode) != nil {
		return err
	}
	_, err = z.conn.ClusterID(ctx)
	if errs.Unless(err, zkmeta.ErrMalformed, zkmeta.ErrNoNode) != nil {
		return err
	}
	hasClusterID := !errors.Is(err, zkmeta.ErrNoNode)
	for _, broker := range brokers {
		if err := topicconfig.CheckRelease(overrides, newestPossible(ctx, broker, hasClusterID)); err != nil {
			return err
		}
	}
	return nil
}

// newestPossible bounds a broker's release by its registration. Cluster ids came with 0.10.1, so
// a registration in 0.9's format beside one is Gregor's.
func newestPossible(ctx context.Context, broker zkmeta.Broker, hasClusterID bool) kafka.Release {
	switch {
	case broker.Version == 1:
		return kafka.Release{0, 8, 2}
	case broker.Version == 2 && !hasClusterID:
		return kafka.Release{0, 9}
	case broker.Version == 3 && !hasClusterID:
		return kafka.Release{0, 10}
	case broker.Version == 3:
		return kafka.Release{0, 10, 1}
	case broker.Version == 4:
		return askRelease(ctx, broker)
	}
	return kafka.Release{math.MaxInt}
}

// askRelease narrows down the releases from 0.10.2 to 2.6, if the broker can be asked without TLS.
func askRelease(ctx context.Context, broker zkmeta.Broker) kafka.Release {
	newestByFetchVersion := map[int16]kafka.Release{3: {0, 10, 2}, 5: {0, 11}, 6: {1, 0}, 7: {1, 1}, 8: {2, 0}, 10: {2, 2}}
	if listener, err := broker.Listener(""); err == nil {
		if conn, err := (wire.Dialer{ClientID: "gregor", Timeout: 2 * time.Second}).Dial(ctx, listener.Addr()); err == nil {
			defer conn.Close()
			if release, known := newestByFetchVersion[conn.Versions()[kmsg.Fetch].Most]; known {
				return release
			}
		}
	}
	return kafka.Release{2, 6}
}
