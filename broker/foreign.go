package broker

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// foreignSettings start the names of Kafka's settings that tune what Gregor does not have: thread
// pools, buffers that the system sizes, the JVM's metrics, and sweeps that are timers here. None changes what
// Kafka answers or stores, so nobody is misled if they are passed over in silence.
var foreignSettings = []string{
	"num.network.threads", "num.io.threads", "num.replica.alter.log.dirs.threads",
	"background.threads", "queued.max.requests",
	"socket.send.buffer.bytes", "socket.receive.buffer.bytes", "socket.listen.backlog.size", "replica.socket.receive.buffer.bytes",
	"log.cleaner.io.buffer.", "offsets.load.buffer.size", "offsets.commit.required.acks",
	"fetch.purgatory.", "producer.purgatory.", "delete.records.purgatory.",
	"controller.message.queue.size",
	"zookeeper.sync.time.ms", "zookeeper.max.in.flight.requests",
	"metric.reporters", "metrics.", "kafka.metrics.", "kafka.csv.metrics.", "confluent.",
	"transaction.state.log.load.buffer.size", "transaction.partition.verification.enable",
	"transaction.abort.timed.out.transaction.cleanup.interval.ms", "transaction.remove.expired.transaction.cleanup.interval.ms",
	"share.coordinator.",
	"ssl.keymanager.algorithm", "ssl.trustmanager.algorithm", "ssl.secure.random.implementation", "ssl.provider",
}

func meansNothingHere(name string) bool {
	return slices.ContainsFunc(foreignSettings, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

// harmlessValues are the only values of these foreign settings with which Kafka does as Gregor does.
var harmlessValues = map[string][]string{
	"offsets.commit.required.acks": {"-1"}, "transaction.partition.verification.enable": {"true"},
	"metric.reporters": {""}, "kafka.metrics.reporters": {""}, "kafka.csv.metrics.reporter.enabled": {"false"},
	"ssl.provider": {""}, "ssl.secure.random.implementation": {""},
}

// ignoredValues warns of each foreign setting whose value would change something in Kafka.
func ignoredValues(values map[string]string) (warnings []string) {
	for _, name := range slices.Sorted(maps.Keys(harmlessValues)) {
		if value, given := values[name]; given && !slices.Contains(harmlessValues[name], strings.ToLower(strings.TrimSpace(value))) {
			warnings = append(warnings, fmt.Sprintf("%s=%s has no effect in Gregor", name, value))
		}
	}
	return warnings
}

// unenforcedSettings ask for a protection that Gregor lacks. A warning could be missed, and the
// cluster left open while its operator believes it closed.
var unenforcedSettings = []struct{ name, lack string }{
	{"create.topic.policy.class.name", "Java classes cannot be loaded"},
	{"alter.config.policy.class.name", "Java classes cannot be loaded"},
	{"zookeeper.ssl.client.enable", "traffic with ZooKeeper is not encrypted"},
}

func refuseUnenforced(values map[string]string) error {
	for _, setting := range unenforcedSettings {
		if value := strings.TrimSpace(values[setting.name]); value != "" && !strings.EqualFold(value, "false") {
			return fmt.Errorf("%s cannot be enforced: %s; remove the setting to accept that", setting.name, setting.lack)
		}
	}
	return nil
}
