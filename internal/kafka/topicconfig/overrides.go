package topicconfig

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/base/settings"
	"github.com/gregor/gregor/internal/kafka"
)

// Normalize refuses overrides with an unknown key or a bad value, and returns them as Respell does.
func Normalize(overrides map[string]string) (map[string]string, error) {
	config := Default()
	table := config.Settings()
	unknown, err := table.Apply(overrides)
	switch {
	case err != nil:
		return nil, fmt.Errorf("%w: %w", err, kerr.InvalidConfig)
	case len(unknown) > 0:
		return nil, fmt.Errorf("%s: %w", unknown[0], kerr.InvalidConfig)
	case config.MinCompactionLag > config.MaxCompactionLag:
		return nil, fmt.Errorf("min.compaction.lag.ms is above max.compaction.lag.ms: %w", kerr.InvalidConfig)
	}
	return Respell(table, overrides), nil
}

// Respell returns overrides, which the table has taken, in Kafka's own spelling. Kafka minds case,
// and a broker that finds "Compact" in a znode does not start.
func Respell(table settings.Table, overrides map[string]string) map[string]string {
	spelt := make(map[string]string, len(overrides))
	for name, value := range overrides {
		value = strings.TrimSpace(value)
		setting, known := table.Lookup(name)
		switch {
		case strings.HasSuffix(name, cleanupPolicy): // The order is kept, for tools that compare it.
			value = strings.Join(slices.Compact(settings.SplitList(strings.ToLower(value))), ",")
		case known && (IsList(name) || strings.EqualFold(value, setting.Get())):
			value = setting.Get()
		}
		spelt[name] = value
	}
	return spelt
}

// introduced has the first release with each setting that Kafka 0.8.2 lacks.
var introduced = map[string]kafka.Release{
	"compression.type": {0, 9}, "preallocate": {0, 9},
	formatVersion: {0, 10}, "message.timestamp.type": {0, 10}, "message.timestamp.difference.max.ms": {0, 10},
	"min.compaction.lag.ms": {0, 10, 1}, leaderThrottled: {0, 10, 1}, followerThrottled: {0, 10, 1},
	"message.downconversion.enable": {2, 0}, "max.compaction.lag.ms": {2, 3},
	"remote.storage.enable": {3, 0}, "local.retention.ms": {3, 0}, "local.retention.bytes": {3, 0},
	"message.timestamp.before.max.ms": {3, 6}, "message.timestamp.after.max.ms": {3, 6},
	"compression.gzip.level": {3, 8}, "compression.lz4.level": {3, 8}, "compression.zstd.level": {3, 8},
	"remote.log.copy.disable": {3, 9}, "remote.log.delete.on.disable": {3, 9},
}

// CheckRelease refuses normalized overrides that a release would ignore, misread or fail to start with.
func CheckRelease(overrides map[string]string, release kafka.Release) error {
	if setting, needed := TooNew(overrides, release); setting != "" {
		return kafka.Refuse(kerr.InvalidConfig, "%s needs Kafka %s, and the cluster has a broker of %s or older", setting, needed, release)
	}
	return nil
}

// TooNew finds the first such override, as name=value, and the release that it needs.
func TooNew(overrides map[string]string, release kafka.Release) (setting string, needed kafka.Release) {
	for _, name := range slices.Sorted(maps.Keys(overrides)) {
		if needed := firstWith(name, overrides[name]); release.Before(needed) {
			return name + "=" + overrides[name], needed
		}
	}
	return "", release
}

func firstWith(name, value string) kafka.Release {
	format, _ := kafka.ParseRelease(value)
	switch {
	case name == cleanupPolicy && value != "compact" && value != "delete":
		return kafka.Release{0, 10, 1}
	case name == "compression.type" && value == "zstd":
		return kafka.Release{2, 1}
	case name == retentionMs && strings.HasPrefix(value, "-"): // Kafka 0.8 would delete everything.
		return kafka.Release{0, 9}
	case name == formatVersion && introduced[name].Before(format):
		return format
	}
	return introduced[name]
}
