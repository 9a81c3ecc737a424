package api

import (
	"errors"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/kafka"
)

// Era chooses which Kafka a broker behaves like. The rest of the differences follow from the
// formats that a cluster is held to when it begins in era 0.8.
type Era string

// The values of gregor.era.
const (
	EraCurrent Era = "current"
	Era08      Era = "0.8"
)

// Defaults are the era's own, where they differ from Gregor's.
func (e Era) Defaults() map[string]string {
	if e != Era08 {
		return nil
	}
	return map[string]string{
		"default.replication.factor":              "1",
		"delete.topic.enable":                     "false",
		"leader.imbalance.check.interval.seconds": "300",
		"log.cleaner.enable":                      "false",
		"message.max.bytes":                       "1000012",
		"min.insync.replicas":                     "1",
		"offsets.retention.minutes":               "1440",
		"replica.lag.max.messages":                "4000",
		"replica.lag.time.max.ms":                 "10000",
		"unclean.leader.election.enable":          "true",
		"zookeeper.session.timeout.ms":            "6000",
	}
}

// HasSecurity reports whether the era's clients can use TLS and SASL.
func (e Era) HasSecurity() bool { return e != Era08 }

// Warning is what a broker of this era must say when it starts, if anything.
func (e Era) Warning() string {
	if e != Era08 {
		return ""
	}
	return "gregor.era=0.8 can lose acknowledged records, as Kafka 0.8 could: followers truncate to the high watermark, " +
		"and replicas outside the ISR may be elected. Use it for study only"
}

// redirects reports whether a broker without a replica of a known partition answers "not the
// leader". Kafka 0.8 answered "unknown partition".
func (e Era) redirects() bool { return e != Era08 }

// countsAcks reports whether acks may be any number of replicas.
func (e Era) countsAcks() bool { return e == Era08 }

// namesUnacknowledgedOffsets reports whether an append that failed in replication is told where it lies.
func (e Era) namesUnacknowledgedOffsets() bool { return e == Era08 }

// checkStorable refuses an offset of a partition that does not exist. Kafka 0.8 looked only for the
// topic, and only before it went to ZooKeeper.
func (h *Handler) checkStorable(tp kafka.TopicPartition, inZooKeeper bool) error {
	switch {
	case h.Config.Era != Era08:
		return h.checkExists(tp)
	case inZooKeeper:
		return h.checkExists(kafka.TopicPartition{Topic: tp.Topic})
	}
	return nil
}

// wordCommitFailure tells a broker that has no replica of the group's offsets from one that follows, as Kafka 0.8 did.
func (h *Handler) wordCommitFailure(group string, err error) error {
	if h.Config.Era != Era08 || !errors.Is(err, kerr.NotCoordinator) {
		return err
	}
	if topic, known := h.Metadata.View().Topic(kafka.OffsetsTopic); known {
		partition := kafka.PartitionByHashCode(group, int32(len(topic.Partitions)))
		if _, held := h.Logs.Log(kafka.TopicPartition{Topic: kafka.OffsetsTopic, Partition: partition}); held {
			return err
		}
	}
	return kerr.CoordinatorNotAvailable
}

// namesUnknownPartitions reports whether OffsetFetch v1 fails for a partition that does not exist.
func (e Era) namesUnknownPartitions() bool { return e == Era08 }

// permit refuses a request that the era did not have.
func (e Era) permit(c *call) error {
	if e != Era08 || c.policy.InterBroker && strings.HasPrefix(c.clientID, kafka.BrokerClientID) {
		return nil
	}
	if most, known := kafka.Versions08[c.key]; known && c.version <= most {
		return nil
	}
	return fmt.Errorf("it sent %s v%d, which gregor.era=0.8 does not serve", c.key.Name(), c.version)
}
