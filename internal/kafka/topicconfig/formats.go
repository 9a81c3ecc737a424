package topicconfig

import (
	"fmt"
	"strings"

	"github.com/gregor/gregor/internal/base/settings"
	"github.com/gregor/gregor/internal/kafka"
)

// The names of Config.Format and Config.Protocol.
const (
	FormatSetting   = formatVersion
	ProtocolSetting = "inter.broker.protocol.version"
)

// Version is a release, with the name that a setting gave it.
type Version struct {
	kafka.Release
	Name string
}

func (v *Version) setting(name, doc string) settings.Setting {
	setting := settings.String(name, &v.Name, doc)
	setting.Accepts = "a Kafka release, such as 0.10.2 or 3.0-IV1"
	setting.Set = func(value string) error {
		release, valid := kafka.ParseRelease(value)
		if !valid {
			return settings.ErrInvalid
		}
		*v = Version{release, strings.ToUpper(value)}
		return nil
	}
	return setting
}

// ProtocolSettings binds Protocol, which neither a topic nor a running broker can change.
func (c *Config) ProtocolSettings() settings.Table {
	return settings.Table{c.Protocol.setting(ProtocolSetting,
		"The oldest Kafka that must be able to read new records and __consumer_offsets. Brokers speak Gregor's own protocol to each other, whatever it is.")}
}

// Magic is the format that new records are stored in.
func (c *Config) Magic() int8 { return min(c.Format.Magic(), c.Protocol.Magic()) }

// HeldAt returns a broker's defaults for as long as its cluster keeps an old release's formats.
func (c Config) HeldAt(release kafka.Release) Config {
	if !release.Before(kafka.LatestRelease) {
		return c
	}
	for _, version := range []*Version{&c.Protocol, &c.Format} {
		if release.Before(version.Release) {
			*version = Version{release, release.String()}
		}
	}
	// On its defaults, an old Kafka that recovers a log cuts it at a larger message.
	const oldMaxMessageBytes = 1_000_012
	if c.MaxMessageBytes == Default().MaxMessageBytes {
		c.MaxMessageBytes = oldMaxMessageBytes
	}
	return c
}

// Ignored has a warning for each of a topic's or a broker's settings that would change something in Kafka, and does not here.
func Ignored(values map[string]string) (warnings []string) {
	config := Default()
	for _, setting := range config.Settings() {
		byDefault := setting.Get()
		for _, name := range []string{setting.Name, BrokerName(setting.Name)} {
			if value, given := values[name]; given && setting.Doc == noEffect && setting.Apply(value) == nil && setting.Get() != byDefault {
				warnings = append(warnings, fmt.Sprintf("%s=%s has no effect in Gregor", name, setting.Get()))
				break
			}
		}
	}
	return warnings
}
