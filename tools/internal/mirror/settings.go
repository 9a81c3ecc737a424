package mirror

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/base/errs"
	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/kafka/topicconfig"
	"github.com/gregor/gregor/tools/internal/admin"
	"github.com/gregor/gregor/zkmeta"
)

// topicRules are what the copying must know of a topic in the target.
type topicRules struct {
	keepsOffsets bool
	maxBytes     int
	// compacted is about the source.
	compacted bool
	// opened is set if the topic had had its cutover when the partition was found.
	opened bool
}

const timestampType = "message.timestamp.type"

var (
	// carried are the settings that decide which records stay, or are taken. A topic may have them from its brokers'
	// defaults, and its copy then gets them as its own.
	carried = []string{"cleanup.policy", "retention.ms", "retention.bytes", "delete.retention.ms", "min.compaction.lag.ms", "max.message.bytes", timestampType}
	// heldBack would change or refuse the times of copies, so the topic gets them at its cutover.
	heldBack = []string{timestampType, "message.timestamp.difference.max.ms", "message.timestamp.before.max.ms", "message.timestamp.after.max.ms"}
	// local means nothing in another cluster.
	local = regexp.MustCompile(`throttled\.replicas$|^message\.format\.version$|^(remote|local|confluent|gregor)\.`)
)

// topicSettings are a topic's own, and all that are in force. all is nil where the brokers do not tell.
type topicSettings struct{ own, all map[string]string }

// parsed lays them over Kafka's defaults. What it cannot read keeps those.
func (t topicSettings) parsed() topicconfig.Config {
	inForce := t.all
	if inForce == nil {
		inForce = t.own
	}
	config, _ := topicconfig.Default().With(inForce)
	return config
}

// knows reports whether a setting's value is known, and not assumed.
func (t topicSettings) knows(name string) bool { return t.own[name] != "" || t.all != nil }

// outlasts reports whether a topic keeps records that another's retention would delete, by age and by size, or may do.
func (t topicSettings) outlasts(other topicconfig.Config) (byAge, bySize bool) {
	own := t.parsed()
	byAge = other.Retention >= 0 && (!own.Delete || !t.knows("retention.ms") || own.Retention < 0 || own.Retention > other.Retention)
	bySize = other.RetentionBytes >= 0 && (!own.Delete || !t.knows("retention.bytes") || own.RetentionBytes < 0 || own.RetentionBytes > other.RetentionBytes)
	return other.Delete && byAge, other.Delete && bySize
}

func settingsOf(ctx context.Context, cluster *route.Cluster, topic string) (t topicSettings, err error) {
	brokers := admin.ViaBrokers(cluster)
	if t.own, err = brokers.Config(ctx, zkmeta.TopicEntity(topic)); err == nil {
		t.all, err = brokers.AllConfig(ctx, zkmeta.TopicEntity(topic))
	}
	return t, err
}

func (m *Mirror) sourceSettings(ctx context.Context, topic string) (topicSettings, error) {
	t, err := settingsOf(ctx, m.source, topic)
	switch {
	case !errs.IsAny(err, kerr.UnsupportedVersion, kerr.TopicAuthorizationFailed):
		return t, err
	case m.zooKeeper == nil:
		return t, CodeSettings.Errorf("the source's brokers do not tell the topic's settings; give --zookeeper")
	}
	t = topicSettings{}
	err = m.zooKeeper.use(ctx, func(conn *zkmeta.Conn) (err error) {
		t.own, err = admin.ViaZooKeeper(conn).Config(ctx, zkmeta.TopicEntity(topic))
		return err
	})
	return t, err
}

// targetDefaults are those of a new topic. Kafka's stand in where the brokers do not tell this user theirs.
func (m *Mirror) targetDefaults(ctx context.Context) (topicconfig.Config, error) {
	brokers := m.target.Brokers()
	if len(brokers) == 0 {
		return topicconfig.Config{}, kerr.BrokerNotAvailable
	}
	var told map[string]string
	var err error
	for _, broker := range brokers {
		if told, err = admin.ViaBrokers(m.target).AllConfig(ctx, zkmeta.BrokerEntity(broker.ID)); !route.Retriable(err) {
			break
		}
	}
	defaults, _ := topicconfig.Default().WithBroker(told) // What it cannot read keeps Kafka's default.
	return defaults, errs.Unless(err, kerr.ClusterAuthorizationFailed)
}

// wantedSettings are those that a topic's copy should have in the end, given what a new topic has by default.
func (m *Mirror) wantedSettings(source topicSettings, defaults topicconfig.Config) map[string]string {
	wanted := map[string]string{}
	for name, value := range source.own {
		if !local.MatchString(name) {
			wanted[name] = value
		}
	}
	table, inForce := defaults.Settings(), source.parsed()
	for _, name := range carried {
		usual, _ := table.Lookup(name)
		theirs, _ := inForce.Settings().Lookup(name)
		// A source that does not tell is taken not to be compacted: that would lose records if it is wrong.
		known := source.all != nil || name == "cleanup.policy" || name == timestampType
		if known && wanted[name] == "" && theirs.Get() != usual.Get() && (name != "max.message.bytes" || inForce.MaxMessageBytes > defaults.MaxMessageBytes) {
			wanted[name] = theirs.Get()
		}
	}
	maps.Copy(wanted, m.options.TopicConfig)
	return wanted
}

// whileMirrored gives the settings that a copy has until its cutover.
func whileMirrored(wanted map[string]string, defaults topicconfig.Config) map[string]string {
	settings := maps.Clone(wanted)
	maps.DeleteFunc(settings, func(name, _ string) bool { return slices.Contains(heldBack, name) })
	if defaults.LogAppendTime {
		settings[timestampType] = "CreateTime"
	}
	return settings
}

// bothSettings are a topic's in each cluster.
type bothSettings struct{ source, target topicSettings }

func (b bothSettings) compacted() bool { return b.source.parsed().Compact || b.target.parsed().Compact }

// settingsCache reads each topic's once in a command.
type settingsCache struct {
	mirror *Mirror
	mu     sync.Mutex
	topics map[string]bothSettings
}

func (c *settingsCache) of(ctx context.Context, topic string) (both bothSettings, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if both, known := c.topics[topic]; known {
		return both, nil
	}
	if both.source, err = c.mirror.sourceSettings(ctx, topic); err != nil {
		return both, fmt.Errorf("the source: %w", err)
	}
	if both.target, err = settingsOf(ctx, c.mirror.target, topic); err != nil {
		return both, fmt.Errorf("the target: %w", err)
	}
	c.topics[topic] = both
	return both, nil
}
