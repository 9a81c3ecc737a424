//go:build interop && full

package main

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/internal/kafka/record"
	"github.com/gregor/gregor/test/peers"
	"github.com/gregor/gregor/test/testcluster"
	"github.com/gregor/gregor/test/testenv"
)

func TestFullTransactionsCommandOnKafka39(t *testing.T) {
	settings := loneCoordinator()
	settings["zookeeper.connect"], settings["transaction.partition.verification.enable"] = peers.StartZooKeeper(t).Addr, "false"
	addr := peers.StartKafka(t, peers.Kafka39, settings).Addr
	l := newLedger(t, addr, func(batch record.Batch) {
		request := &kmsg.ProduceRequest{TransactionID: new("careless"), Acks: -1, TimeoutMillis: 30_000, Topics: []kmsg.ProduceRequestTopic{{
			Topic: "t", Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: 1, Records: batch}},
		}}}
		response, err := request.RequestWith(testenv.Context(t), testenv.NewClient(t, []string{addr}).SeedBrokers()[0])
		testenv.Must(t, err)
		testenv.Must(t, kerr.ErrorForCode(response.Topics[0].Partitions[0].ErrorCode))
	})
	l.wantKafkasTables()
	l.findAndAbort()
	l.sendInTransactions()
}

func TestFullKafkasTransactionsCommandAgreesWithOurs(t *testing.T) {
	l := gregorsLedger(t, testcluster.Start(t, 1, loneCoordinator()))
	l.wantKafkasTables()
	l.kafkasTool("abort --topic t --partition 1 --start-offset 0")
	l.wantRead(1, "", "behind-hanging")
	testenv.WantEqual(t, "hanging after the abort", len(l.hanging("--topic t")), 0)
}

func (l ledger) kafkasTool(line string) string {
	printed, err := peers.Kafka39.Java(l.t, "org.apache.kafka.tools.TransactionsCommand", slices.Concat(l.address, strings.Fields(line))...).Output()
	testenv.Must(l.t, err)
	return string(printed)
}

// wantKafkasTables gives both tools the same words, and compares all but the order of rows and the times since a start.
func (l ledger) wantKafkasTables() {
	sinceStart := regexp.MustCompile(`( \d{13}) \d+( t-0| -)?\n`)
	rowsOf := func(line, table string) string {
		table = strings.ReplaceAll(squeezed(table), " -\n", "\n")
		if !strings.HasPrefix(line, "describe-producers") {
			table = sinceStart.ReplaceAllString(table, "$1$2\n")
		}
		rows := slices.Sorted(strings.Lines(table))
		if len(rows) < 2 {
			l.t.Errorf("%s has no rows: %s", line, table)
		}
		return strings.Join(rows, "")
	}
	for _, line := range []string{
		"list", "describe --transactional-id live", "describe --transactional-id ended", "describe --transactional-id careless",
		"describe-producers --topic t --partition 0", "find-hanging --broker-id 1 --max-transaction-timeout 0",
	} {
		ours := mustGregor(l.t, slices.Concat([]string{"transactions"}, l.address, strings.Fields(line))...)
		testenv.WantEqual(l.t, line, rowsOf(line, ours), rowsOf(line, l.kafkasTool(line)))
	}
}
