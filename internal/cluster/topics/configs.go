package topics

import (
	"context"
	"errors"
	"maps"
	"math"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/base/settings"
	"github.com/gregor/gregor/internal/cluster/hold"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/topicconfig"
	"github.com/gregor/gregor/internal/kafka/znode"
	"github.com/gregor/gregor/zkmeta"
)

// A broker's limits on replication, in bytes per second, which Kafka's reassignment tool sets.
const (
	LeaderThrottle   = "leader.replication.throttled.rate"
	FollowerThrottle = "follower.replication.throttled.rate"
)

const noEffect = "Accepted for Kafka's tools; has no effect."

// foreignTuning is what scripts set on a running Kafka, and only tunes parts that Gregor does not have, or sizes at its start.
var foreignTuning = []string{
	"num.network.threads", "num.io.threads", "background.threads",
	"log.cleaner.io.buffer.size", "sasl.kerberos.min.time.before.relogin",
}

// DynamicBrokerSettings lists the settings of a broker that can change while it runs: the
// throttles, and the defaults for topics. It is bound to values of its own, for checking.
func DynamicBrokerSettings() settings.Table {
	defaults, unlimited := topicconfig.Default(), int64(math.MaxInt64)
	rate := func(name, doc string) settings.Setting {
		return settings.Int(name, new(unlimited), 0, math.MaxInt64, doc)
	}
	table := append(defaults.BrokerSettings(),
		rate(LeaderThrottle, "Bytes per second that this broker serves to throttled replicas."),
		rate(FollowerThrottle, "Bytes per second that this broker fetches for throttled replicas."),
		rate("replica.alter.log.dirs.io.max.bytes.per.second", noEffect))
	for _, name := range foreignTuning {
		table = append(table, settings.Int(name, new(int32(1)), 1, math.MaxInt32, noEffect))
	}
	return table
}

// AlterConfig sets some settings of a topic or a broker, and removes others.
func AlterConfig(ctx context.Context, conn *zkmeta.Conn, entity zkmeta.Entity, set map[string]string, remove []string) error {
	return EditConfig(ctx, conn, entity, false, func(config map[string]string) error {
		for _, name := range remove {
			delete(config, name)
		}
		maps.Copy(config, set)
		return nil
	})
}

// EditConfig lets edit change an entity's settings, perhaps more than once, and writes the result.
// Only what edit changes is checked, so a setting left by another version of Kafka is no obstacle.
func EditConfig(ctx context.Context, conn *zkmeta.Conn, entity zkmeta.Entity, validateOnly bool, edit func(config map[string]string) error) error {
	held, err := hold.Read(ctx, conn.Reader)
	if err != nil {
		return err
	}
	normalize := normalizeBrokerConfig
	if entity.Type == zkmeta.EntityTopics {
		normalize = func(config map[string]string) (map[string]string, error) {
			return normalizeTopicConfig("", config, held)
		}
		if _, err := readTopic(ctx, conn, entity.Name); err != nil {
			return err
		}
	} else if held.Release.Before(hold.Kafka0101) || held.Active() && entity == zkmeta.BrokerEntity(-1) {
		return kafka.Refuse(kerr.InvalidConfig, "the cluster keeps the formats of Kafka %s, which could not start again with settings for broker %s; %s",
			held.Release, entity.Name, kafka.RaiseAdvice)
	}
	errValid := errors.New("valid")
	err = conn.UpdateConfig(ctx, entity, func(config map[string]string) error {
		before := maps.Clone(config)
		if err := edit(config); err != nil {
			return err
		}
		changed := maps.Clone(config)
		maps.DeleteFunc(changed, func(name, value string) bool {
			old, had := before[name]
			return had && old == value
		})
		changed, err := normalize(changed)
		if err != nil || !validateOnly {
			maps.Copy(config, changed)
			return err
		}
		return errValid
	})
	switch {
	case errors.Is(err, errValid):
		return nil
	case errors.Is(err, zkmeta.ErrNoNode):
		return unknownTopic(entity.Name)
	case errors.Is(err, zkmeta.ErrTooLarge):
		return kafka.Refuse(kerr.InvalidConfig, "the settings of %s would not fit in a znode", entity.Name)
	}
	return err
}

// normalizeTopicConfig also refuses what the release that the cluster may go back to would misread.
func normalizeTopicConfig(newTopic string, config map[string]string, held znode.Hold) (map[string]string, error) {
	config, err := topicconfig.Normalize(config)
	if err != nil || !held.Active() {
		return config, err
	}
	if newTopic == kafka.OffsetsTopic && held.Release == hold.Kafka08 {
		delete(config, "compression.type")
	}
	if setting, needed := topicconfig.TooNew(config, held.Release); setting != "" {
		return nil, kafka.Refuse(kerr.InvalidConfig, "%s needs Kafka %s, and the cluster keeps the formats of %s; %s", setting, needed, held.Release, kafka.RaiseAdvice)
	}
	return config, nil
}

func normalizeBrokerConfig(config map[string]string) (map[string]string, error) {
	table := DynamicBrokerSettings()
	switch unknown, err := table.Apply(config); {
	case err != nil:
		return nil, kafka.Refuse(kerr.InvalidConfig, "%v", err)
	case len(unknown) > 0:
		return nil, kafka.Refuse(kerr.InvalidConfig, "%.100q cannot be changed on a running broker; only the replication throttles and the defaults for topics can", unknown[0].Name)
	}
	return topicconfig.Respell(table, config), nil
}
