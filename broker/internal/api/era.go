package api

import (
	"fmt"
	"strings"

	"github.com/gregor/gregor/internal/kafka"
)

// Era chooses which Kafka a broker behaves like. Every difference between the eras is in this file.
type Era string

// The values of gregor.era.
const (
	EraCurrent Era = "current"
	Era08      Era = "0.8"
)

// BrokerClientID starts the client id of a broker's connections to the others. In era 0.8 it is
// how they, who still speak today's protocol, are told from clients on the same listener.
const BrokerClientID = "gregor-broker-"

// ElectsUnclean is the era's default for unclean.leader.election.enable.
func (e Era) ElectsUnclean() bool { return e == Era08 }

// DefaultsToOneReplica reports whether default.replication.factor and min.insync.replicas are 1 unless set.
func (e Era) DefaultsToOneReplica() bool { return e == Era08 }

// TruncatesToHighWatermark reports whether followers cut their logs as before leader epochs.
func (e Era) TruncatesToHighWatermark() bool { return e == Era08 }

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

// permit refuses a request that the era did not have.
func (e Era) permit(c *call) error {
	if e != Era08 || c.policy.InterBroker && strings.HasPrefix(c.clientID, BrokerClientID) {
		return nil
	}
	if most, known := kafka.Versions08[c.key]; known && c.version <= most {
		return nil
	}
	return fmt.Errorf("it sent %s v%d, which gregor.era=0.8 does not serve", c.key.Name(), c.version)
}
