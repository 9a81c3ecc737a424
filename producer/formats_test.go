package producer_test

import (
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/consumer"
	"github.com/gregor/gregor/producer"
	"github.com/gregor/gregor/test/testcluster"
	"github.com/gregor/gregor/test/testenv"
)

func TestTheDefaultsWriteAndReadATopicOfAnOldFormat(t *testing.T) {
	const each, magicAt = 3000, 16
	for version, magic := range map[string]byte{"0.8.2": 0, "0.10.2": 1} {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			c, ctx := testcluster.Start(t, 2, nil), testenv.Context(t)
			c.CreateTopic("t", 1, 2, map[string]string{"message.format.version": version})
			var got receipts
			sent := 0
			for _, setting := range []string{"client.id=defaults", "compression.type=gzip", "compression.type=snappy", "compression.type=lz4"} {
				sendNumbers(t, open(t, viaZooKeeper(c), setting), sent, sent+each, &got)
				sent += each
			}
			for i, result := range got.results {
				if result.Offset != int64(i) {
					t.Fatalf("record %d was reported at offset %d", i, result.Offset)
				}
			}

			p, withHeader := open(t, viaMetadata(c)), numbered("t", sent)
			withHeader.Headers = []producer.Header{{Key: "k"}}
			_, err := p.SendSync(ctx, withHeader)
			wantError(t, err, kerr.UnsupportedForMessageFormat, "message.format.version")
			_, err = open(t, viaMetadata(c), "enable.idempotence=true").SendSync(ctx, numbered("t", sent))
			wantError(t, err, kerr.UnsupportedForMessageFormat, "message.format.version")
			sendNumbers(t, p, sent, sent+1, &got)

			wantConsumed(t, c, sent+1, magic > 0)
			segment, err := os.ReadFile(filepath.Join(c.LogDir(1), "t-0", "00000000000000000000.log"))
			testenv.Must(t, err)
			testenv.WantEqual(t, "the log's magic", segment[magicAt], magic)
		})
	}
}

// wantConsumed requires our consumer to read exactly the records that numbered made.
func wantConsumed(t *testing.T, c *testcluster.Cluster, count int, stamped bool) {
	t.Helper()
	ctx, config := testenv.Context(t), consumer.DefaultConfig()
	config.Bootstrap, config.Reset, config.Logger = c.Bootstrap(), consumer.Earliest, testenv.Logger(t)
	reader, err := consumer.New(ctx, config)
	testenv.Must(t, err)
	defer func() { testenv.Must(t, reader.Close(ctx)) }()
	tp := consumer.TopicPartition{Topic: "t"}
	testenv.Must(t, reader.Assign(tp))
	for next := 0; next < count; {
		records, err := reader.Poll(ctx)
		testenv.Must(t, err)
		for _, record := range records {
			if record.Offset != int64(next) || string(record.Value) != strconv.Itoa(next) || record.Timestamp.IsZero() == stamped {
				t.Fatalf("got %+v, want record %d", record, next)
			}
			next++
		}
	}
	ends, err := reader.HighWatermarks(ctx)
	testenv.Must(t, err)
	testenv.WantEqual(t, "the log's end", ends[tp], int64(count))

	// The middle of a compressed set, which a broker sends whole.
	testenv.Must(t, reader.Seek(tp, int64(count-10)))
	records, err := reader.Poll(ctx)
	testenv.Must(t, err)
	testenv.WantEqual(t, "the record after a seek", string(records[0].Value), strconv.Itoa(count-10))
}
