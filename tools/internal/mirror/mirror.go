// Package mirror copies topics from any Kafka since 0.8.2 to a cluster of 0.11 or later, and knows where each record went.
//
// The copy goes in rounds (shard.go). A round fetches, claims in the offset map the target's offsets
// that the records are to get, and only then writes them. Every mirror has one producer id, and numbers
// its batches by the log's own offsets (send.go), in the map as in the copies. So a broker refuses any
// write from a mirror that has missed another's, and a mirror can always go on from the target's log end (resume.go).
package mirror

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sirupsen/logrus"
	"github.com/twmb/franz-go/pkg/kerr"
	"golang.org/x/time/rate"

	"github.com/gregor/gregor/internal/base/errs"
	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/tools/internal/migrate"
	"github.com/gregor/gregor/zkmeta"
)

// The causes that stop a topic or a partition, beside those that migrate knows. The manual lists them, and they do not change.
const (
	CodeTargetHasRecords migrate.Code = "target-has-records"
	CodeSettings         migrate.Code = "settings"
	CodeRetention        migrate.Code = "retention"
	CodeRecordRefused    migrate.Code = "record-refused"
	CodeSourceChanged    migrate.Code = "source-changed"
	CodeSourceOvertaken  migrate.Code = "source-overtaken"
	CodeTargetLost       migrate.Code = "target-lost"
	CodeOtherWriter      migrate.Code = "other-writer"
	CodeLeftBehind       migrate.Code = "left-behind"
)

// Options say what to mirror, and how.
type Options struct {
	// Selection picks topics. With none picked, all are but those whose names begin with two underscores.
	migrate.Selection
	// TopicConfig is laid over the settings of each topic that is created.
	TopicConfig map[string]string
	// ReplicationFactor, unless 0, is that of each topic that is created.
	ReplicationFactor int16
	// BytesPerSecond, unless 0, limits what this process reads from the source.
	BytesPerSecond int64
	// AcceptGaps goes on from the source's log start where retention has overtaken the copy.
	AcceptGaps bool
}

// timing is how long things may take. Tests shorten it.
type timing struct {
	// doubt is how long a log may look too short, as it does just after an election, before it counts as such.
	doubt time.Duration
	// retry is the time between tries of a partition that has stopped, and topics that between looks for new topics.
	retry, topics time.Duration
	// unwatched is how long between two fetches a log is taken to stay the same log.
	unwatched time.Duration
}

// Mirror holds the connections to both clusters.
type Mirror struct {
	options        Options
	timing         timing
	log            logrus.FieldLogger
	source, target *route.Cluster
	// zooKeeper is nil if only brokers are named.
	zooKeeper  *sourceZooKeeper
	identities identities
	// targetSettings are those of the target's connections, by Kafka's names.
	targetSettings map[string]string
	// takesZstd is false of a target before Kafka 2.1.
	takesZstd bool
	// limiter is nil if there is no limit.
	limiter *rate.Limiter
}

// Open connects, and checks that the clusters are two, and that the target can take a mirror.
// The target is given as a client's settings.
func Open(ctx context.Context, source route.Config, target map[string]string, options Options) (*Mirror, error) {
	m := &Mirror{
		options: options, log: source.Log(), targetSettings: target, identities: identities{read: map[string]identityAt{}},
		timing: timing{doubt: 10 * time.Second, retry: 15 * time.Second, topics: 2 * time.Second, unwatched: time.Second},
	}
	if limit := options.BytesPerSecond; limit > 0 {
		m.limiter = rate.NewLimiter(rate.Limit(limit), int(max(leastFetchBytes, min(limit/4, usualFetchBytes))))
	}
	if err := m.open(ctx, source); err != nil {
		m.Close()
		return nil, err
	}
	return m, nil
}

// TargetConfig says how to reach the target.
func (m *Mirror) TargetConfig() (route.Config, error) {
	config := route.DefaultConfig()
	config.Logger = m.log
	_, err := config.Settings().Apply(m.targetSettings)
	return config, err
}

// ClusterIDs are the source's, which is empty before Kafka 0.10.1, and the target's.
func (m *Mirror) ClusterIDs() (source, target string) {
	return m.source.ClusterID(), m.target.ClusterID()
}

func (m *Mirror) open(ctx context.Context, source route.Config) error {
	target, err := m.TargetConfig()
	if err != nil {
		return err
	}
	if m.source, err = route.Open(ctx, source); err != nil {
		return migrate.CodeUnavailable.Errorf("the source: %w", err)
	}
	if m.target, err = route.Open(ctx, target); err != nil {
		return migrate.CodeUnavailable.Errorf("the target: %w", err)
	}
	if source.ZooKeeper != "" {
		m.zooKeeper = &sourceZooKeeper{config: source.ZooKeeperConfig()}
		var id string
		err := m.zooKeeper.use(ctx, func(conn *zkmeta.Conn) (err error) {
			id, err = conn.ClusterID(ctx)
			return errs.Unless(err, zkmeta.ErrNoNode)
		})
		if err != nil {
			return fmt.Errorf("the source: %w", err)
		}
		if id != m.source.ClusterID() {
			return migrate.CodeOtherCluster.Errorf("--zookeeper and --bootstrap-server both name the source, and are of two clusters; the target is --target-bootstrap-server")
		}
	}
	err = m.target.OnAnyBroker(ctx, func(conn *route.Conn) error {
		version, err := produceVersion(conn)
		m.takesZstd = version >= firstWithZstd
		return err
	})
	switch {
	case errors.Is(err, kerr.UnsupportedVersion):
		return fmt.Errorf("the target must be Kafka 0.11 or later: %w", err)
	case err == nil && m.source.ClusterID() == m.target.ClusterID():
		return migrate.CodeOtherCluster.Errorf("the source and the target are both cluster %s", m.target.ClusterID())
	}
	return err
}

// Close ends the connections.
func (m *Mirror) Close() {
	for _, cluster := range []*route.Cluster{m.source, m.target} {
		if cluster != nil {
			cluster.Close()
		}
	}
	m.zooKeeper.close()
}

// topics lists the selected ones, with both clusters' routes for them read anew. One that is named need not exist.
func (m *Mirror) topics(ctx context.Context) ([]string, error) {
	if err := errors.Join(m.source.Refresh(ctx), m.target.Refresh(ctx)); err != nil {
		return nil, err
	}
	names := slices.Clone(m.options.Topics)
	if len(names) == 0 || m.options.TopicPattern != nil {
		all, err := m.source.Topics(ctx)
		if err != nil {
			return nil, err
		}
		for _, name := range all {
			if m.options.SelectsTopic(name) && !strings.HasPrefix(name, "__") {
				names = append(names, name)
			}
		}
	}
	slices.Sort(names)
	names = slices.Compact(names)
	if i := slices.IndexFunc(names, isInternal); i >= 0 {
		return nil, fmt.Errorf("%s is its cluster's own, and cannot be mirrored; `mirror cutover` moves groups", names[i])
	}
	return names, errors.Join(m.source.Track(ctx, names), m.target.Track(ctx, names))
}

func isInternal(topic string) bool {
	return kafka.IsInternal(topic) || topic == mapTopic
}

// someTopics is topics for a command that is to do something now, so that a mistyped name does not pass for a job well done.
func (m *Mirror) someTopics(ctx context.Context) ([]string, error) {
	names, err := m.topics(ctx)
	if err == nil && len(names) == 0 {
		return nil, migrate.CodeNotFound.Errorf("the source has no such topic")
	}
	return names, err
}

// atOnce bounds the topics or partitions that are looked at together.
const atOnce = 8
