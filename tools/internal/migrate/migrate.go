// Package migrate copies consumer offsets between ZooKeeper, Kafka and files.
//
// Every operation starts with a survey: what the source and the target hold, who is live in
// each, and where the logs start and end. A pure rule (decide.go) turns that into a plan.
// A write is journalled before it is made and read back after, and a group that fails does
// not stop the others.
package migrate

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/kafka"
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

	// Groups and those that GroupPattern matches are selected; with neither, all are.
	Groups       []string
	GroupPattern *regexp.Regexp
	// Topics, unless empty, narrows the selection.
	Topics []string
	// TargetGroup renames the one selected group.
	TargetGroup string

	Layout
	Policy

	// Journal is the file of old values. By default it is named after the target and the cluster.
	Journal string
	// QuietPeriod is how long a group must show no sign of life.
	QuietPeriod time.Duration
	// DifferentCluster allows brokers that do not belong to the ZooKeeper.
	DifferentCluster bool
	// ReadsPerSecond limits the load on ZooKeeper. 0 is no limit.
	ReadsPerSecond int
	// Progress, if set, is told of each phase. Its step is called, concurrently, as each group finishes.
	Progress func(phase string, total int) (step func())
	// Announce, if set, is told why nothing seems to happen.
	Announce func(message string)
}

// Migration holds the connections that its operations share. It runs one at a time.
type Migration struct {
	options   Options
	conn      *zkmeta.Conn // Nil when only brokers are named.
	cluster   *route.Cluster
	kafka     *kafkaStore
	zooKeeper zooKeeperStore
	source    source
	target    store
	// notices hold for the whole run, and go into each report.
	notices []string
}

// Open connects, and checks that the ZooKeeper and the brokers belong together. The config must
// name a ZooKeeper if that is the source or the target.
func Open(ctx context.Context, config route.Config, options Options) (*Migration, error) {
	m := &Migration{options: options}
	if err := m.open(ctx, config); err != nil {
		m.Close()
		return nil, err
	}
	return m, nil
}

func (m *Migration) open(ctx context.Context, config route.Config) (err error) {
	var file *fileSource
	if m.options.File != "" { // A bad file is refused before anything is reached.
		if file, err = readFileSource(m.options.File, m.options.Groups); err != nil {
			return err
		}
	}
	if config.ZooKeeper != "" {
		zooKeeperConfig := config.ZooKeeperConfig()
		zooKeeperConfig.ReadsPerSecond = m.options.ReadsPerSecond
		if m.conn, err = zkmeta.Dial(ctx, zooKeeperConfig); err != nil {
			return err
		}
	}
	if m.cluster, err = route.Open(ctx, config); err != nil {
		return err
	}
	if m.conn != nil && len(config.Bootstrap) > 0 && !m.options.DifferentCluster {
		if err := m.checkSameCluster(ctx); err != nil {
			return err
		}
	}

	m.kafka = &kafkaStore{KafkaStore: groups.NewKafkaStore(m.cluster, config.RequestTimeout)}
	m.zooKeeper = zooKeeperStore{ZooKeeperStore: groups.ZooKeeperStore{Conn: m.conn, Timeout: config.RequestTimeout}, layout: m.options.Layout}
	m.source, m.target = m.zooKeeper, m.kafka
	switch {
	case m.options.To == groups.InZooKeeper:
		m.source, m.target = m.kafka, m.zooKeeper.asTarget()
	case m.options.StormRoot != "":
		m.source = stormSource{m.conn, m.options.StormRoot}
	}
	if file != nil {
		m.source = file
		if m.conn != nil {
			file.zooKeeper = m.zooKeeper
		}
	}
	return nil
}

// Close ends the connections.
func (m *Migration) Close() {
	if m.cluster != nil {
		m.cluster.Close()
	}
	if m.conn != nil {
		m.conn.Close()
	}
}

// selectGroups returns the names of the selected groups, sorted.
func (m *Migration) selectGroups(ctx context.Context) ([]string, error) {
	o := m.options
	names := slices.Clone(o.Groups)
	if len(names) == 0 || o.GroupPattern != nil {
		all, err := m.source.groups(ctx)
		if err != nil {
			return nil, err
		}
		names = append(names, slices.DeleteFunc(all, func(name string) bool { return !o.selectsGroup(name) })...)
		if len(names) == 0 && o.GroupPattern != nil {
			return nil, fmt.Errorf("no group in %s matches the pattern", m.source.name())
		}
	}
	slices.Sort(names)
	if names = slices.Compact(names); o.TargetGroup != "" && len(names) != 1 {
		return nil, fmt.Errorf("--target-group needs exactly one group, and %d are selected", len(names))
	}
	return names, nil
}

func (o Options) selectsGroup(name string) bool {
	if o.GroupPattern != nil && o.GroupPattern.MatchString(name) {
		return true
	}
	return slices.Contains(o.Groups, name) || o.GroupPattern == nil && len(o.Groups) == 0
}

func (o Options) selectsTopic(tp kafka.TopicPartition) bool {
	return len(o.Topics) == 0 || slices.Contains(o.Topics, tp.Topic)
}

// forEach works on the groups that have not failed yet, several at once. An error fails its
// own group alone, so forEach returns one only when ctx has ended.
func (m *Migration) forEach(ctx context.Context, phase string, all []*Group, work func(*Group) error) error {
	var working errgroup.Group
	step := func() {}
	if m.options.Progress != nil {
		step = m.options.Progress(phase, len(all))
	}
	working.SetLimit(groupsAtOnce)
	for _, group := range all {
		working.Go(func() error {
			if ctx.Err() == nil && group.Error == "" {
				group.fail(work(group))
			}
			step()
			return ctx.Err()
		})
	}
	return working.Wait()
}
