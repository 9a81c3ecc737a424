// Package migrate copies consumer offsets between ZooKeeper, Kafka and files.
//
// Every operation starts with a survey: what the source and the target hold, who is live in
// each, and where the logs start and end. A pure rule (decide.go) turns that into a plan.
// A write is journalled before it is made and read back after, and a group that fails does
// not stop the others. Only the groups being worked on are in memory; the rest are on a shelf.
package migrate

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/tools/internal/groups"
	"github.com/gregor/gregor/zkmeta"
)

// groupsAtOnce bounds the groups being worked on, and with them the connections to each broker.
const groupsAtOnce = 16

// Options say what to move, where to, and how to treat the doubtful cases.
type Options struct {
	// To is the target. The source is the other store, unless File is given.
	To   groups.StoreName
	File string
	// TargetGroup renames the one selected group.
	TargetGroup string

	Selection
	Layout
	Policy

	// Journal is the file of old values. By default it is named after the target and the cluster.
	Journal string
	// QuietPeriod is how long a group must show no sign of life.
	QuietPeriod time.Duration
	// DifferentCluster allows brokers that do not belong to the ZooKeeper.
	DifferentCluster bool
	// OldCluster, if set, says how to reach the ZooKeeper's own brokers then.
	OldCluster *route.Config
	// TrustOffsets spares comparing the records of two clusters, and so reaching the old one's brokers.
	TrustOffsets bool
	// ReadsPerSecond limits the load on ZooKeeper. 0 is no limit.
	ReadsPerSecond int
	// Progress, if set, is told of each phase. Its step is called, concurrently, as each group finishes.
	Progress func(phase string, total int) (step func())
	// Announce, if set, is told what happens before there is a report. It may be called concurrently.
	Announce func(message string)
}

// Migration holds the connections that its operations share. It runs one at a time.
type Migration struct {
	options  Options
	selector selector
	conn     *zkmeta.Conn // Nil when only brokers are named.
	cluster  *route.Cluster
	kafka    *kafkaStore
	// oldKafka is that of the ZooKeeper's own brokers. It is kafka, unless those are others and can be reached.
	oldKafka  *kafkaStore
	zooKeeper zooKeeperSource
	file      *fileSource
	// translator is nil where both clusters have the same offsets.
	translator Translator

	source source
	target target
	// notices hold for the whole run, and go into each report.
	notices    []string
	liveWithin time.Duration
}

func newMigration(options Options) *Migration {
	return &Migration{options: options, selector: newSelector(options.Selection), liveWithin: liveWithin}
}

// Open connects, and checks that the ZooKeeper and the brokers belong together. The config must
// name a ZooKeeper if that is the source or the target.
func Open(ctx context.Context, config route.Config, options Options) (*Migration, error) {
	m := newMigration(options)
	if err := m.open(ctx, config); err != nil {
		m.Close()
		return nil, err
	}
	return m, nil
}

func (m *Migration) open(ctx context.Context, config route.Config) (err error) {
	if m.options.File != "" { // A bad file is refused before anything is reached.
		if m.file, err = readFileSource(m.options.File, m.options.Groups); err != nil {
			return CodeBadFile.wrap(err)
		}
	}
	if err := m.connect(ctx, config, config); err != nil {
		return err
	}
	if m.conn != nil && len(config.Bootstrap) > 0 {
		if err := m.findOldCluster(ctx, config); err != nil {
			return err
		}
	}
	m.source, m.target = m.zooKeeper, m.kafka
	switch {
	case m.options.To == groups.InZooKeeper:
		m.source, m.target = m.kafka, m.zooKeeperTarget(m.options.StoredLastRead)
	case m.oldKafka != m.kafka && m.options.StormRoot == "":
		m.source = bothStores{m.zooKeeper, m.oldKafka}
	}
	if m.file != nil {
		m.useFile()
	}
	return nil
}

// connect reaches the ZooKeeper of one config, if it names one, and the brokers of another.
func (m *Migration) connect(ctx context.Context, zooKeeper, brokers route.Config) (err error) {
	if zooKeeper.ZooKeeper != "" {
		config := zooKeeper.ZooKeeperConfig()
		config.ReadsPerSecond = m.options.ReadsPerSecond
		if m.conn, err = zkmeta.Dial(ctx, config); err != nil {
			return unreachable(ctx, err)
		}
	}
	if m.cluster, err = route.Open(ctx, brokers); err != nil {
		return unreachable(ctx, err)
	}
	m.zooKeeper, m.kafka = zooKeeperSource{m.conn, m.options.Layout}, newKafkaStore(m.cluster, brokers.RequestTimeout)
	m.oldKafka = m.kafka
	return nil
}

func unreachable(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return err
	}
	return CodeUnavailable.wrap(err)
}

func (m *Migration) zooKeeperTarget(storedLastRead bool) target {
	return zooKeeperTarget{groups.ZooKeeperStore{Conn: m.conn, Timeout: m.kafka.Timeout}, storedLastRead}
}

// Close ends the connections.
func (m *Migration) Close() {
	if m.oldKafka != m.kafka {
		m.oldKafka.Cluster.Close()
	}
	if m.cluster != nil {
		m.cluster.Close()
	}
	if m.conn != nil {
		m.conn.Close()
	}
}

func (m *Migration) announce(format string, args ...any) {
	if m.options.Announce != nil {
		m.options.Announce(fmt.Sprintf(format, args...))
	}
}

// prepareToWrite comes first in each operation that changes something.
func (m *Migration) prepareToWrite(ctx context.Context) error {
	if m.conn == nil {
		return nil
	}
	return checkMulti(ctx, m.conn)
}

// forEach works on the groups that have not failed yet, several at once, and shelves each again. An error
// fails its own group alone, so forEach returns one only when ctx has ended, or the shelf fails.
func (m *Migration) forEach(ctx context.Context, phase string, jobs *shelf[job], names []string, work func(*job) error) error {
	step := func() {}
	if m.options.Progress != nil {
		step = m.options.Progress(phase, len(names))
	}
	var working errgroup.Group
	working.SetLimit(groupsAtOnce)
	for _, name := range names {
		working.Go(func() error {
			defer step()
			j, err := jobs.get(name)
			if j == nil {
				j = &job{Group: Group{Name: name, TargetName: cmp.Or(m.options.TargetGroup, name)}}
			}
			if err != nil || j.Error != "" {
				return err
			}
			if err = ctx.Err(); err == nil {
				err = work(j)
			}
			j.fail(err)
			return jobs.put(name, j)
		})
	}
	return cmp.Or(working.Wait(), ctx.Err())
}
