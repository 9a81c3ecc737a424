package topicadmin

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/topicconfig"
	"github.com/gregor/gregor/zkmeta"
)

// The settings of a broker that can change while it runs, in bytes per second. Kafka's
// reassignment tool sets the first two, and clears all three.
const (
	LeaderThrottle   = "leader.replication.throttled.rate"
	FollowerThrottle = "follower.replication.throttled.rate"
	logDirThrottle   = "replica.alter.log.dirs.io.max.bytes.per.second"
)

// DynamicBrokerSettings lists the settings of a broker that can change while it runs.
func DynamicBrokerSettings() []string {
	return []string{LeaderThrottle, FollowerThrottle, logDirThrottle}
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
	validate := validateBrokerConfig
	if entity.Type == zkmeta.EntityTopics {
		validate = topicconfig.Validate
		if _, err := readTopic(ctx, conn, entity.Name); err != nil {
			return err
		}
	}
	errValid := errors.New("valid")
	err := conn.UpdateConfig(ctx, entity, func(config map[string]string) error {
		before := maps.Clone(config)
		if err := edit(config); err != nil {
			return err
		}
		changed := maps.Clone(config)
		maps.DeleteFunc(changed, func(name, value string) bool {
			old, had := before[name]
			return had && old == value
		})
		if err := validate(changed); err != nil || !validateOnly {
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
		return Refuse(kerr.InvalidConfig, "the settings of %s would not fit in a znode", entity.Name)
	}
	return err
}

func validateBrokerConfig(config map[string]string) error {
	for _, name := range slices.Sorted(maps.Keys(config)) {
		if !slices.Contains(DynamicBrokerSettings(), name) {
			// The value is not echoed: it may be a secret.
			return Refuse(kerr.InvalidConfig, "%.100q cannot be changed on a running broker; only %s can",
				name, strings.Join(DynamicBrokerSettings(), ", "))
		}
		if rate, err := strconv.ParseInt(strings.TrimSpace(config[name]), 10, 64); err != nil || rate < 0 {
			return Refuse(kerr.InvalidConfig, "%s=%.100q: want bytes per second, 0 or more", name, config[name])
		}
	}
	return nil
}
