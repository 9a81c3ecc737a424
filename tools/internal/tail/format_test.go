package tail

import (
	"testing"

	"github.com/gregor/gregor/consumer"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/offsetlog"
	"github.com/gregor/gregor/test/testenv"
)

func TestKafkasFormattersAndDeserializers(t *testing.T) {
	commit := offsetlog.OffsetEntry("g", kafka.TopicPartition{Topic: "haha"}, &offsetlog.Offset{Offset: 40, LeaderEpoch: offsetlog.NoLeaderEpoch})
	key, value, err := offsetlog.Format{Release: kafka.LatestRelease}.Encode(commit)
	testenv.Must(t, err)
	counts := map[string]string{
		"print.key":          "true",
		"key.deserializer":   "org.apache.kafka.common.serialization.StringDeserializer",
		"value.deserializer": "org.apache.kafka.common.serialization.LongDeserializer",
	}
	for _, test := range []struct {
		formatter  string
		properties map[string]string
		record     consumer.Record
		want       string
	}{
		{"kafka.tools.DefaultMessageFormatter", counts, consumer.Record{Key: []byte("all"), Value: []byte{0, 0, 0, 0, 0, 0, 1, 2}}, "all\t258\n"},
		{"", counts, consumer.Record{Value: []byte{1}}, "null\t<not int64: 01>\n"},
		{"", counts, consumer.Record{}, "null\tnull\n"},
		{"kafka.server.OffsetManager$OffsetsMessageFormatter", nil, consumer.Record{Key: key, Value: value}, "[g,haha,0] offset=40\n"},
		{"org.apache.kafka.tools.consumer.OffsetsMessageFormatter", nil, consumer.Record{Key: key}, "[g,haha,0] deleted\n"},
		{"GroupMetadataMessageFormatter", nil, consumer.Record{Key: key, Value: value}, ""},
	} {
		format, err := ParseFormat(test.formatter, test.properties)
		testenv.Must(t, err)
		if got := string(format.Append(nil, test.record)); got != test.want {
			t.Errorf("%q printed %q, want %q", test.formatter, got, test.want)
		}
	}
}
