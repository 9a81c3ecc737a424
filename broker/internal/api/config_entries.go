package api

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/internal/base/settings"
	"github.com/gregor/gregor/internal/cluster/topics"
	"github.com/gregor/gregor/internal/kafka/placement"
	"github.com/gregor/gregor/internal/kafka/topicconfig"
	"github.com/gregor/gregor/zkmeta"
)

type configValue = kmsg.DescribeConfigsResponseResourceConfigConfigSynonym

// configEntry is one setting as clients see it.
type configEntry struct {
	name, doc        string
	readOnly, secret bool
	// values are what each layer says, the one in force first. A secret's are null.
	values []configValue
}

func valueOf(entries []configEntry, name string) string {
	if i := slices.IndexFunc(entries, func(e configEntry) bool { return e.name == name }); i >= 0 && !entries[i].secret {
		return *entries[i].values[0].Value
	}
	return ""
}

// brokerLayers are the sources of this broker's settings, from the weakest to the strongest.
type brokerLayers struct {
	defaults, static settings.Table
	// held are the values that the cluster's old formats put in the place of static ones.
	held, allBrokers, own map[string]string
	// replicas is the replication factor of the topic that is described, or else of a new one.
	replicas int
}

func (h *Handler) readBrokerLayers(ctx context.Context, conn *zkmeta.Conn) (brokerLayers, error) {
	all, own := zkmeta.BrokerEntity(-1), zkmeta.BrokerEntity(h.BrokerID)
	configs, err := conn.Configs(ctx, []zkmeta.Entity{all, own})
	if errors.Is(err, zkmeta.ErrMalformed) {
		err = nil // It is not in force either.
	}
	return brokerLayers{h.DefaultSettings, h.Settings, h.Configs.Held(), configs[all], configs[own], placement.DefaultFactor(len(h.Metadata.View().Brokers()))}, err
}

// dynamicValues gives what ZooKeeper says about one of the broker's settings.
func (l brokerLayers) dynamicValues(name string) []configValue {
	var values []configValue
	if value, given := l.own[name]; given {
		values = append(values, configValue{Name: name, Value: &value, Source: kmsg.ConfigSourceDynamicBrokerConfig})
	}
	if value, given := l.allBrokers[name]; given {
		values = append(values, configValue{Name: name, Value: &value, Source: kmsg.ConfigSourceDynamicDefaultBrokerConfig})
	}
	return values
}

// fixedValues gives what server.properties and the defaults say about one of the broker's settings.
func (l brokerLayers) fixedValues(name string) []configValue {
	static, known := l.static.Lookup(name)
	if !known {
		return nil
	}
	values := []configValue{{Name: name, Value: new(static.Get()), Source: kmsg.ConfigSourceStaticBrokerConfig}}
	if fallback, has := l.defaults.Lookup(name); has {
		if fallback.Get() == static.Get() {
			values = nil
		}
		values = append(values, configValue{Name: name, Value: new(l.defaultOf(fallback)), Source: kmsg.ConfigSourceDefaultConfig})
	}
	if value, held := l.held[name]; held {
		return slices.Insert(values, 0, configValue{Name: name, Value: &value, Source: kmsg.ConfigSourceStaticBrokerConfig})
	}
	return values
}

// defaultOf gives a number for the defaults that follow the cluster's size, since tools parse them.
func (l brokerLayers) defaultOf(setting settings.Setting) string {
	switch setting.Name {
	case "default.replication.factor", "offsets.topic.replication.factor":
		return strconv.Itoa(l.replicas)
	case "min.insync.replicas":
		return strconv.Itoa(int(topicconfig.MinISR(0, l.replicas)))
	}
	return setting.Get()
}

func (l brokerLayers) brokerEntries() []configEntry {
	dynamic := topics.DynamicBrokerSettings()
	table := slices.Clone(l.static)
	for _, setting := range dynamic {
		if _, listed := table.Lookup(setting.Name); !listed && len(l.dynamicValues(setting.Name)) > 0 {
			table = append(table, setting)
		}
	}
	entries := make([]configEntry, len(table))
	for i, setting := range table {
		entry := configEntry{name: setting.Name, doc: setting.Doc, readOnly: true, secret: setting.Secret}
		if _, changeable := dynamic.Lookup(setting.Name); changeable {
			entry.readOnly, entry.values = false, l.dynamicValues(setting.Name)
		}
		entry.values = append(entry.values, l.fixedValues(setting.Name)...)
		if entry.secret {
			for j := range entry.values {
				entry.values[j].Value = nil
			}
		}
		entries[i] = entry
	}
	return entries
}

// allBrokersEntries lists only what is set for all brokers, and of that only what Gregor obeys:
// anything else that Kafka left in the znode may be a password.
func (l brokerLayers) allBrokersEntries() []configEntry {
	l.own = nil
	var entries []configEntry
	for _, setting := range topics.DynamicBrokerSettings() {
		if values := l.dynamicValues(setting.Name); len(values) > 0 {
			entries = append(entries, configEntry{name: setting.Name, doc: setting.Doc, values: values})
		}
	}
	return entries
}

func (l brokerLayers) topicEntries(overrides map[string]string, replicas int) []configEntry {
	l.replicas = replicas
	defaults := topicconfig.Default()
	table := defaults.Settings()
	entries := make([]configEntry, 0, len(table))
	overridden := func(name string) []configValue {
		if value, given := overrides[name]; given {
			return []configValue{{Name: name, Value: &value, Source: kmsg.ConfigSourceDynamicTopicConfig}}
		}
		return nil
	}
	for _, setting := range table {
		synonym := topicconfig.BrokerName(setting.Name)
		inherited := slices.Concat(l.dynamicValues(synonym), l.fixedValues(synonym))
		if len(inherited) == 0 {
			inherited = []configValue{{Name: setting.Name, Value: new(setting.Get()), Source: kmsg.ConfigSourceDefaultConfig}}
		}
		entries = append(entries, configEntry{name: setting.Name, doc: setting.Doc, values: append(overridden(setting.Name), inherited...)})
	}
	// Another version of Kafka may have left settings that have no effect here. Showing them lets them be removed.
	for _, name := range slices.Sorted(maps.Keys(overrides)) {
		if _, known := table.Lookup(name); !known {
			entries = append(entries, configEntry{name: name, values: overridden(name)})
		}
	}
	return entries
}
