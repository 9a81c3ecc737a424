package consumer

import (
	"github.com/gregor/gregor/internal/base/settings"
	"github.com/gregor/gregor/internal/client/route"
)

// advice covers the settings of Kafka's consumers, from 0.8 on, that this one lacks.
var advice = settings.AdviceOf(route.ConnectionAdvice, map[string][]string{
	"give Poll a context with a deadline, or the command --timeout-ms": {"consumer.timeout.ms"},
	"Poll hands out bytes; use a Decoder":                              {"key.deserializer", "value.deserializer"},
	"use prefetch.max.bytes":                                           {"queued.max.message.chunks"},
	"one fetch at a time goes to each broker":                          {"num.consumer.fetchers"},
	"offsets are read on the session that holds the claim":             {"zookeeper.sync.time.ms"},
	"a commit is retried until request.timeout.ms has passed":          {"offsets.commit.max.retries"},
	"checksums are always checked":                                     {"check.crcs"},
	"the consumer never creates a topic":                               {"allow.auto.create.topics"},
	"records are always read from the leader":                          {"client.rack"},
	"only the classic protocol is spoken":                              {"group.protocol", "group.remote.assignor"},
})

// warnings names every setting that was given and will have no effect.
func (c Config) warnings() (warnings []string) {
	for _, unknown := range c.unknown {
		warnings = append(warnings, advice.Explain(unknown))
	}
	usual := DefaultConfig()
	if c.Rebalance != Kafka08Rebalance && (c.RebalanceMaxRetries != usual.RebalanceMaxRetries || c.RebalanceBackoff != usual.RebalanceBackoff) {
		warnings = append(warnings, "rebalance.max.retries and rebalance.backoff.ms have no effect: a member waits for its partitions and never gives up")
	}
	return warnings
}
