package coordinator

import (
	"math"
	"strconv"
	"time"

	"github.com/gregor/gregor/internal/base/settings"
	"github.com/gregor/gregor/internal/cluster/topics"
	"github.com/gregor/gregor/internal/kafka"
)

const (
	transactionsFactorSetting = "transaction.state.log.replication.factor"
	maxIDsSetting             = "gregor.max.transactional.ids"
)

// TransactionConfig holds the transaction coordinator's settings.
type TransactionConfig struct {
	TopicPartitions        int32
	TopicReplicationFactor int16 // 0: unset
	TopicMinISR            int32 // 0: unset
	TopicSegmentBytes      int32

	MaxTimeout   time.Duration
	IDExpiration time.Duration
	MaxIDs       int
}

// DefaultTransactionConfig has Kafka's defaults, except that the number of ids has a limit, and that
// the topic's replication factor and least ISR are unset.
func DefaultTransactionConfig() TransactionConfig {
	return TransactionConfig{
		TopicPartitions:   50,
		TopicSegmentBytes: 100 << 20,
		MaxTimeout:        15 * time.Minute,
		IDExpiration:      7 * 24 * time.Hour,
		MaxIDs:            500_000,
	}
}

// Settings binds Kafka's keys to the config.
func (c *TransactionConfig) Settings() settings.Table {
	return settings.Table{
		settings.Int("transaction.state.log.num.partitions", &c.TopicPartitions, 1, 10_000,
			"Partitions of __transaction_state, when it is created."),
		settings.Int(transactionsFactorSetting, &c.TopicReplicationFactor, 1, math.MaxInt16,
			"Replicas of __transaction_state. Transactions wait until that many brokers are up. Unset: it starts on the brokers there are, and grows to three.").ZeroIsUnset(),
		settings.Int("transaction.state.log.min.isr", &c.TopicMinISR, 1, math.MaxInt32,
			"min.insync.replicas of __transaction_state, when it is created. Unset: as for other topics.").ZeroIsUnset(),
		settings.Int("transaction.state.log.segment.bytes", &c.TopicSegmentBytes, 14, math.MaxInt32,
			"Segment size of __transaction_state, when it is created."),
		settings.Millis("transaction.max.timeout.ms", &c.MaxTimeout, 1,
			"Longest transaction.timeout.ms that a producer may ask for."),
		settings.Millis("transactional.id.expiration.ms", &c.IDExpiration, 1,
			"How long a transactional id is kept after its last transaction."),
		settings.Int(maxIDsSetting, &c.MaxIDs, 1, math.MaxInt32,
			"Most transactional ids in the cluster. Each partition of __transaction_state takes an equal part, and then refuses new ones."),
	}
}

func (c TransactionConfig) topic() internalTopic {
	config := map[string]string{
		"cleanup.policy":                 "compact",
		"compression.type":               "uncompressed",
		"segment.bytes":                  strconv.Itoa(int(c.TopicSegmentBytes)),
		"unclean.leader.election.enable": "false",
	}
	if c.TopicMinISR > 0 {
		config["min.insync.replicas"] = strconv.Itoa(int(c.TopicMinISR))
	}
	return internalTopic{
		Spec:   topics.Spec{Name: kafka.TransactionsTopic, Partitions: c.TopicPartitions, ReplicationFactor: c.TopicReplicationFactor, Config: config},
		serves: "transactions", factorSetting: transactionsFactorSetting,
	}
}
