package broker_test

import (
	"strings"
	"testing"

	"github.com/gregor/gregor/internal/base/settings"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/test/testenv/zktest"
)

// The keys and values that each release's config/server.properties leaves uncommented.
const (
	stockOfBoth = `broker.id=0 num.network.threads=3 num.io.threads=8 socket.send.buffer.bytes=102400
		socket.receive.buffer.bytes=102400 socket.request.max.bytes=104857600 log.dirs=/tmp/kafka-logs num.partitions=1
		num.recovery.threads.per.data.dir=1 log.retention.hours=168 log.retention.check.interval.ms=300000 zookeeper.connect=localhost:2181 `
	stockOf08 = stockOfBoth + `port=9092 log.segment.bytes=1073741824 log.cleaner.enable=false zookeeper.connection.timeout.ms=6000`
	stockOf39 = stockOfBoth + `offsets.topic.replication.factor=1 transaction.state.log.replication.factor=1 transaction.state.log.min.isr=1
		zookeeper.connection.timeout.ms=18000 group.initial.rebalance.delay.ms=0`
)

func TestKafkasStockSettingsStartABrokerWithoutAWarning(t *testing.T) {
	for _, stock := range []string{stockOf08, stockOf39} {
		given, err := settings.ParsePairs(strings.Fields(stock))
		testenv.Must(t, err)
		b, err := tryStart(t, with(given, values{"port": "0", "log.dirs": t.TempDir(), "zookeeper.connect": zktest.Connect(t)}))
		testenv.Must(t, err)
		r := dialRaw(t, b.Addr()).create("t")
		r.produce("t", 0, "x")
		r.expectContents("t", "x")
		if log := b.log.String(); strings.Contains(log, "level=warn") || !strings.Contains(log, "level=info") {
			t.Errorf("want a log without warnings, got:\n%s", log)
		}
	}
}
