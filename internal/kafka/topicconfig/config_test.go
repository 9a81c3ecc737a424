package topicconfig

import (
	"errors"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/kafka"
)

func TestDefaultsAreKafkas(t *testing.T) {
	config := Default()
	for name, want := range map[string]string{
		"cleanup.policy": "delete", "retention.ms": "604800000", "retention.bytes": "-1", "segment.bytes": "1073741824",
		"max.message.bytes": "1048588", "flush.ms": "9223372036854775807", "message.timestamp.type": "CreateTime",
		"compression.type": "producer", "unclean.leader.election.enable": "false", "min.cleanable.dirty.ratio": "0.5",
	} {
		if setting, _ := config.Settings().Lookup(name); setting.Get() != want {
			t.Errorf("%s is %s, want %s", name, setting.Get(), want)
		}
	}
}

func TestEverySettingReadsWhatItPrintsAndHasABrokerName(t *testing.T) {
	config := Default()
	for _, setting := range config.Settings() {
		if err := setting.Set(setting.Get()); err != nil && setting.Get() != "" || config != Default() {
			t.Errorf("%s does not read back %q: %v", setting.Name, setting.Get(), err)
		}
		if _, found := config.BrokerSettings().Lookup(BrokerName(setting.Name)); found == (strings.Contains(setting.Name, "throttled") || strings.HasPrefix(setting.Name, "remote.") || setting.Name == MirroredSetting) {
			t.Errorf("%s has the broker name %q", setting.Name, BrokerName(setting.Name))
		}
	}
}

func TestFinerUnitWins(t *testing.T) {
	config := Default()
	_, err := config.BrokerSettings().Apply(map[string]string{"log.retention.hours": "1", "log.retention.minutes": "2", "log.roll.hours": "3"})
	if err != nil || config.Retention != 2*time.Minute || config.SegmentAge != 3*time.Hour {
		t.Errorf("retention %v, segment age %v, error %v", config.Retention, config.SegmentAge, err)
	}
}

func TestBadOverrideIsSkippedAndDeletesNothing(t *testing.T) {
	config, err := Default().With(map[string]string{"cleanup.policy": "compacted", "min.insync.replicas": "2", "of.a.later.kafka": "x"})
	if err == nil || !strings.Contains(err.Error(), `cleanup.policy="compacted"`) {
		t.Errorf("got error %v", err)
	}
	if config.MinInSyncReplicas != 2 || config.Retention >= 0 {
		t.Errorf("min.insync.replicas %d, retention %v", config.MinInSyncReplicas, config.Retention)
	}
}

func TestOffsetsTopicIsCompacted(t *testing.T) {
	if config, err := Default().ForTopic(kafka.OffsetsTopic, nil); err != nil || !config.Compact || config.Delete {
		t.Errorf("compact %v, delete %v, error %v", config.Compact, config.Delete, err)
	}
}

func TestValidate(t *testing.T) {
	streams := map[string]string{"cleanup.policy": "compact, delete", "retention.ms": "-1", "segment.bytes": "52428800", "message.timestamp.type": "CreateTime"}
	if _, err := Normalize(streams); err != nil {
		t.Error(err)
	}
	for want, overrides := range map[string]map[string]string{
		"did you mean retention.ms":  {"retention.m": "1"},
		"want 1 to":                  {"min.insync.replicas": "0"},
		"partition:broker":           {leaderThrottled: "0:1,*"},
		"above max.compaction.lag.m": {"min.compaction.lag.ms": "5", "max.compaction.lag.ms": "4"},
	} {
		if _, err := Normalize(overrides); !errors.Is(err, kerr.InvalidConfig) || !strings.Contains(err.Error(), want) {
			t.Errorf("%v: got %v", overrides, err)
		}
	}
}

func TestThrottledReplicas(t *testing.T) {
	config, err := Default().With(map[string]string{leaderThrottled: "10:21, 01:2", followerThrottled: "*"})
	if err != nil {
		t.Fatal(err)
	}
	if picked := config.LeaderThrottled; !picked.Contains(10, 21) || !picked.Contains(1, 2) || picked.Contains(0, 2) {
		t.Errorf("%q picks the wrong replicas", picked)
	}
	if !config.FollowerThrottled.Contains(5, 5) || Default().FollowerThrottled.Contains(5, 5) {
		t.Error("* must pick all, and nothing none")
	}
}

func TestKafkasSpellingIsStored(t *testing.T) {
	typed := map[string]string{
		"cleanup.policy": "Delete, Compact", "compression.type": " ZSTD", "message.timestamp.type": "logappendtime", "preallocate": "TRUE",
		"retention.ms": "9223372036854775807 ", "leader.replication.throttled.replicas": "0:1, 1:2", "message.format.version": "2.8-iv1",
		"local.retention.ms": "-2", "remote.storage.enable": "False", "compression.gzip.level": "-1",
	}
	want := map[string]string{
		"cleanup.policy": "delete,compact", "compression.type": "zstd", "message.timestamp.type": "LogAppendTime", "preallocate": "true",
		"retention.ms": "9223372036854775807", "leader.replication.throttled.replicas": "0:1,1:2", "message.format.version": "2.8-IV1",
		"local.retention.ms": "-2", "remote.storage.enable": "false", "compression.gzip.level": "-1",
	}
	if got, err := Normalize(typed); err != nil || !maps.Equal(got, want) {
		t.Errorf("got %v, %v", got, err)
	}
	for name, value := range map[string]string{"remote.storage.enable": "true", "compression.gzip.level": "0", "message.format.version": "0.10"} {
		if _, err := Normalize(map[string]string{name: value}); !errors.Is(err, kerr.InvalidConfig) {
			t.Errorf("%s=%s gave %v", name, value, err)
		}
	}
}

func TestWhatAReleaseIsTooOldFor(t *testing.T) {
	for pair, releases := range map[string][2]kafka.Release{
		"cleanup.policy=compact,delete": {{0, 10}, {0, 10, 1}}, "compression.type=zstd": {{2, 0}, {2, 1}}, "retention.ms=-1": {{0, 8, 2}, {0, 9}},
		"message.format.version=0.11.0-IV2": {{0, 10, 2}, {0, 11}}, "message.format.version=0.9.0": {{0, 9}, {0, 10}},
	} {
		name, value, _ := strings.Cut(pair, "=")
		overrides := map[string]string{name: value}
		if old, enough := CheckRelease(overrides, releases[0]), CheckRelease(overrides, releases[1]); !errors.Is(old, kerr.InvalidConfig) || enough != nil {
			t.Errorf("%s: %s gave %v, and %s gave %v", pair, releases[0], old, releases[1], enough)
		}
	}
}
