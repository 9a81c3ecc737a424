package producer_test

import (
	"strings"
	"testing"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/gregor/gregor/producer"
	"github.com/gregor/gregor/test/testenv"
)

// warningsFor takes settings without an address, so that New stops once it has warned.
func warningsFor(t *testing.T, pairs string) string {
	t.Helper()
	var log testenv.Buffer
	config := configOf(t, strings.Fields(pairs)...)
	config.Bootstrap = nil
	config.Logger = &logrus.Logger{Out: &log, Formatter: new(logrus.TextFormatter), Level: logrus.WarnLevel}
	_, err := producer.New(t.Context(), config)
	testenv.WantError(t, err, "no cluster is named")
	return log.String()
}

func TestKafkasStockFilesDrawNoWarning(t *testing.T) {
	for _, pairs := range []string{
		"metadata.broker.list=localhost:9092 producer.type=sync compression.codec=none serializer.class=kafka.serializer.DefaultEncoder",
		"bootstrap.servers=localhost:9092 compression.type=none",
	} {
		testenv.WantEqual(t, "the warnings for "+pairs, warningsFor(t, pairs), "")
	}
}

func TestASettingWithoutEffectDrawsAWarning(t *testing.T) {
	for pairs, want := range map[string]string{
		"serializer.class=com.example.AvroEncoder": "give NewTopic a serializer",
		"queue.buffering.max.ms=5000":              "use linger.ms",
		"compressed.topics=a":                      "covers every topic",
		"send.buffer.bytes=1":                      "the operating system",
	} {
		testenv.WantPhrases(t, warningsFor(t, pairs), "has no effect", want)
	}
}

func TestKafka08sValuesAreObeyed(t *testing.T) {
	for number, want := range map[string]producer.Compression{"0": producer.NoCompression, "1": producer.Gzip, "2": producer.Snappy, "3": producer.LZ4} {
		testenv.WantEqual(t, "codec "+number, configOf(t, "compression.codec="+number).Compression, want)
	}
	for kind, want := range map[string]time.Duration{"sync": 0, "async": time.Second} {
		config := configOf(t, "linger.ms=1000")
		testenv.Must(t, config.Apply(map[string]string{"producer.type": kind}))
		testenv.WantEqual(t, "the linger of "+kind, config.Linger, want)
	}
}
