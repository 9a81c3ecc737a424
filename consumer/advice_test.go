package consumer

import (
	"strings"
	"testing"
	"time"

	"github.com/gregor/gregor/test/testenv"
)

func TestKafkasStockFilesDrawNoWarning(t *testing.T) {
	const stockOf08 = "zookeeper.connect=127.0.0.1:2181 zookeeper.connection.timeout.ms=6000 group.id=test-consumer-group"
	for _, pairs := range []string{"bootstrap.servers=localhost:9092 group.id=test-consumer-group", stockOf08} {
		config, err := configOf(pairs)
		testenv.Must(t, err)
		testenv.WantEqual(t, "the warnings for "+pairs, config.warnings(), nil)
		if pairs == stockOf08 {
			testenv.WantEqual(t, "the wait for ZooKeeper", config.route().ZooKeeperConfig().ConnectTimeout, 6*time.Second)
		}
	}
}

func TestASettingWithoutEffectDrawsAWarning(t *testing.T) {
	for pairs, want := range map[string]string{
		"consumer.timeout.ms=5000":  `"consumer.timeout.ms" has no effect: give Poll a context`,
		"socket.timeout.ms=1":       "use request.timeout.ms",
		"group.protocol=consumer":   "only the classic protocol",
		"rebalance.max.retries=10":  "never gives up",
		"rebalance.backoff.ms=8000": "never gives up",
		"auto.ofset.reset=earliest": "did you mean auto.offset.reset?",
	} {
		config, err := configOf("zookeeper.connect=z:1 " + pairs)
		testenv.Must(t, err)
		testenv.WantPhrases(t, strings.Join(config.warnings(), "\n"), want)
	}
	config, err := configOf("zookeeper.connect=z:1 rebalance.protocol=kafka-0.8 rebalance.max.retries=10")
	testenv.Must(t, err)
	testenv.WantEqual(t, "warnings", config.warnings(), nil)
}
