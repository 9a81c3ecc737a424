//go:build interop

package producer_test

import (
	"errors"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/gregor/gregor/producer"
	"github.com/gregor/gregor/test/peers"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/test/testenv/zktest"
)

func TestInteropKeysLandWhereKafkasProducersPutThem(t *testing.T) {
	table, err := os.ReadFile(testenv.Reference(t, "kafka-0.8.2.2/key-partitions.tsv"))
	testenv.Must(t, err)
	rows := strings.Split(strings.TrimRight(string(table), "\n"), "\n")
	if len(rows) < 10 {
		t.Fatalf("only %d rows", len(rows))
	}
	columns := strings.Split(rows[0], "\t")
	for client, place := range map[string]producer.Partitioner{"java_3.8.0": producer.Murmur2, "scala_0.8.2.2": producer.ScalaHashCode} {
		for _, count := range []int{3, 7, 50} {
			column := slices.Index(columns, client+"_p"+strconv.Itoa(count))
			for _, row := range rows[1:] {
				cells := strings.Split(row, "\t")
				if got := place(producer.Record{Key: []byte(cells[0])}, int32(count)); strconv.Itoa(int(got)) != cells[column] {
					t.Errorf("%s puts %q in partition %s of %d; we chose %d", client, cells[0], cells[column], count, got)
				}
			}
		}
	}
}

func TestInteropKafka08(t *testing.T) {
	connect := zktest.Connect(t)
	broker := peers.StartKafka(t, peers.Kafka08, map[string]string{"zookeeper.connect": connect})
	wantOldBroker(t, []string{broker.Addr}, []string{"zookeeper.connect=" + connect}, kgo.MaxVersions(kversion.V0_8_2()))

	// Only 0.8's own consumer reads its kind of lz4.
	sendNumbers(t, open(t, "bootstrap.servers="+broker.Addr, "compression.type=lz4", "linger.ms=60000"), 0, 3, new(receipts))
	shell := peers.Kafka08.Java(t, "kafka.tools.SimpleConsumerShell", "--broker-list", broker.Addr, "--topic", "t", "--partition", "0", "--max-messages", "3")
	if got := peers.Output(t, shell); got != "0\n1\n2\n" {
		t.Errorf("the Scala consumer read %q", got)
	}
}

func TestInteropKafka39(t *testing.T) {
	connect := zktest.Connect(t)
	broker := peers.StartKafka(t, peers.Kafka39, map[string]string{"zookeeper.connect": connect})
	wantModernBroker(t, broker.Addr, "zookeeper.connect="+connect)
}

// wantModernBroker checks every codec, and idempotence across a record that the broker refuses.
func wantModernBroker(t *testing.T, addr, address string) {
	t.Helper()
	for _, codec := range []string{"none", "gzip", "snappy", "lz4", "zstd"} {
		wantRoundTrip(t, open(t, address, "compression.type="+codec), []string{addr}, codec, false)
	}
	p, ctx := open(t, address, "enable.idempotence=true", "batch.size=300", "max.request.size=3000000"), testenv.Context(t)
	var got receipts
	for number := range 2000 {
		if number == 1000 {
			testenv.Must(t, p.Send(ctx, producer.Record{Topic: "t", Value: make([]byte, 2_000_000)}, nil))
		}
		testenv.Must(t, p.Send(ctx, numbered("t", number), got.note))
	}
	wantError(t, p.Close(ctx), producer.ErrTooLarge, "")
	testenv.Must(t, errors.Join(got.errs...))
	wantNumbers(t, read(t, []string{addr}, "t", 2000))
}
