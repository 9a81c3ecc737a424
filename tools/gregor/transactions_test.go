package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gregor/gregor/internal/kafka/record"
	"github.com/gregor/gregor/producer"
	"github.com/gregor/gregor/test/testcluster"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/tools/internal/admin"
)

// loneCoordinator has the settings for one broker, Gregor's or Kafka's.
func loneCoordinator() map[string]string {
	return map[string]string{
		"offsets.topic.num.partitions":         "1",
		"transaction.state.log.num.partitions": "2", "transaction.state.log.replication.factor": "1", "transaction.state.log.min.isr": "1",
	}
}

// ledger is a topic "t" with transactions of every kind, on one broker:
//
//	t-0: committed, its marker, aborted, its marker, live (offset 4), plain
//	t-1: hanging (offset 0), plain
type ledger struct {
	operator
	bootstrap string
	live      *kgo.Client
	hangingID int64
}

func newLedger(t *testing.T, bootstrap string, hang func(record.Batch)) ledger {
	l, ctx := ledger{operator: operator{t, []string{"--bootstrap-server", bootstrap}}, bootstrap: bootstrap}, testenv.Context(t)
	l.do("topics --create --topic t --partitions 2")
	testenv.WantEqual(t, "before any transaction", len(strings.Fields(l.do("transactions list"))), 4)
	l.try("transactions describe --transactional-id live").wantFailure(t, exitFailed, "no coordinator knows")
	if topics := l.do("topics --list"); strings.Contains(topics, "__") {
		t.Errorf("looking created a topic: %s", topics)
	}
	l.await("transactions describe-producers --topic t --partition 1", "ProducerId")
	hanging := l.unannounced(ctx)
	l.hangingID = hanging.ProducerID()
	hang(hanging)
	ended := l.begin("ended", "committed")
	testenv.Must(t, ended.EndTransaction(ctx, kgo.TryCommit))
	testenv.Must(t, ended.BeginTransaction())
	l.send(ended, 0, "aborted")
	testenv.Must(t, ended.EndTransaction(ctx, kgo.TryAbort))
	l.await("transactions describe --transactional-id ended", "CompleteAbort")
	l.live = l.begin("live", "live")
	plain := l.client(kgo.DisableIdempotentWrite())
	l.send(plain, 0, "behind-live")
	l.send(plain, 1, "behind-hanging")
	return l
}

func (l ledger) client(options ...kgo.Opt) *kgo.Client {
	return testenv.NewClient(l.t, []string{l.bootstrap}, append(options, kgo.RecordPartitioner(kgo.ManualPartitioner()))...)
}

func (l ledger) send(client *kgo.Client, partition int32, value string) {
	l.t.Helper()
	testenv.Must(l.t, client.ProduceSync(testenv.Context(l.t), &kgo.Record{Topic: "t", Partition: partition, Value: []byte(value)}).FirstErr())
}

func (l ledger) begin(id, value string) *kgo.Client {
	client := l.client(kgo.TransactionalID(id), kgo.TransactionTimeout(10*time.Minute))
	testenv.Must(l.t, client.BeginTransaction())
	l.send(client, 0, value)
	return client
}

// unannounced begins a transaction of which its coordinator has heard nothing.
func (l ledger) unannounced(ctx context.Context) record.Batch {
	producerID, epoch, err := l.client(kgo.TransactionalID("careless")).ProducerID(ctx)
	testenv.Must(l.t, err)
	var builder record.Builder
	builder.Add(time.Now().UnixMilli(), nil, []byte("hanging"), nil)
	batch, err := builder.Finish(record.None)
	testenv.Must(l.t, err)
	batch.SetTransactionalProducer(producerID, epoch, 0)
	return batch
}

// gregorsLedger puts the hanging transaction in the log's file, as a Kafka may have left it. Gregor would refuse the write.
func gregorsLedger(t *testing.T, cluster *testcluster.Cluster) ledger {
	return newLedger(t, cluster.Addr(1), func(batch record.Batch) {
		cluster.Stop(1)
		batch.Stamp(0, 0)
		testenv.Must(t, os.WriteFile(filepath.Join(cluster.LogDir(1), "t-1", filepath.Base(firstLog)), batch, 0o600))
		testenv.Must(t, os.Remove(filepath.Join(cluster.LogDir(1), ".kafka_cleanshutdown")))
		cluster.Restart(1)
	})
}

func (l ledger) hanging(flags string) (found []admin.Producer) {
	l.t.Helper()
	testenv.Must(l.t, json.Unmarshal([]byte(l.do("transactions find-hanging --output json --max-transaction-timeout 0 "+flags)), &found))
	return found
}

// wantRead reads a partition with the console consumer, up to the plain record at its end.
func (l ledger) wantRead(partition int, flags string, values ...string) {
	l.t.Helper()
	read := l.do(fmt.Sprintf("consume --topic t --partition %d --offset earliest --max-messages %d %s", partition, len(values), flags))
	testenv.WantEqual(l.t, "what is read", strings.Join(strings.Fields(read), " "), strings.Join(values, " "))
}

func (l ledger) findAndAbort() {
	t := l.t
	testenv.WantPhrases(t, squeezed(l.do("transactions list")), "careless 1 ", " Empty\n", " CompleteAbort\n", " Ongoing\n")
	testenv.WantEqual(t, "older than a day", strings.Contains(l.do("transactions list --duration-filter 86400000"), "live"), false)
	testenv.WantPhrases(t, squeezed(l.do("transactions describe --transactional-id live")), " 0 Ongoing 600000 ", " t-0\n")
	testenv.WantPhrases(t, squeezed(l.do("transactions describe-producers --topic t --partition 0 --broker-id 1")), " None\n", " 4\n")
	l.try("transactions describe-producers --topic t --partition 7").wantFailure(t, exitFailed, "7")
	l.try("transactions find-hanging --broker-id 9").wantFailure(t, exitFailed, "broker 9")
	l.wantRead(0, "--isolation-level read_uncommitted", "committed", "aborted", "live", "behind-live")
	testenv.WantEqual(t, "read behind a hanging transaction", l.do("consume --topic t --partition 1 --offset earliest --timeout-ms 300"), "")

	for _, flags := range []string{"--topic t", "--broker-id 1", "--topic t --partition 1"} {
		if found := l.hanging(flags); len(found) != 1 || found[0].ID != l.hangingID || found[0].Partition != 1 || found[0].StartOffset != 0 {
			t.Errorf("%s finds %+v", flags, found)
		}
	}
	testenv.WantEqual(t, "hanging for 15 minutes", l.do("transactions find-hanging --topic t --output json"), "[]\n")

	l.try("transactions abort --topic t --partition 0 --start-offset 4").wantFailure(t, exitFailed, `"live" has it as Ongoing`, "--even-if-live")
	l.try("transactions abort --topic t --partition 0 --start-offset 2").wantFailure(t, exitFailed, "no open transaction starts at offset 2")
	byID := fmt.Sprintf("transactions abort --topic t --partition 1 --producer-id %d --producer-epoch 0 --coordinator-epoch -1", l.hangingID)
	l.do(byID, "Aborted")
	l.try(byID).wantFailure(t, exitFailed, "has no open transaction")
	l.wantRead(1, "", "behind-hanging")
	testenv.WantEqual(t, "hanging after the abort", len(l.hanging("--topic t")), 0)

	testenv.Must(t, l.live.EndTransaction(testenv.Context(t), kgo.TryCommit))
	l.wantRead(0, "", "committed", "live", "behind-live")
	l.await("transactions describe --transactional-id live", "CompleteCommit")
	l.begin("torn", "torn")
	l.send(l.client(), 0, "behind-torn")
	l.do("transactions abort --topic t --partition 0 --start-offset 7 --even-if-live")
	l.wantRead(0, "", "committed", "live", "behind-live", "behind-torn")
}

// sendInTransactions gives each record a transaction of its own, or nearly.
func (l ledger) sendInTransactions() {
	l.do("topics --create --topic perf")
	l.do("producer-perf-test --topic perf --num-records 20 --throughput 200 --payload-monotonic --transaction-duration-ms 1", "20 records sent")
	l.await("transactions describe --transactional-id "+perfTransactionalID, "CompleteCommit")
	read := strings.Fields(l.do("consume --topic perf --from-beginning --max-messages 20 --property print.offset=true"))
	if last := strings.Join(read[len(read)-2:], " "); !strings.HasSuffix(last, " 19") || last == "Offset:19 19" {
		l.t.Errorf("the last record is %q: want 19, behind some markers", last)
	}
}

// squeezed puts one space between the cells of a table.
func squeezed(table string) string {
	var lines []string
	for line := range strings.Lines(table) {
		lines = append(lines, strings.Join(strings.Fields(line), " ")+"\n")
	}
	return strings.Join(lines, "")
}

func TestAHangingTransactionIsFoundAndAborted(t *testing.T) {
	t.Parallel()
	cluster := testcluster.Start(t, 1, loneCoordinator())
	l := gregorsLedger(t, cluster)
	l.address = []string{"--zookeeper", cluster.ZooKeeper}
	l.findAndAbort()
	l.sendInTransactions()
	testenv.WantEqual(t, "the topics", l.do("topics --list --exclude-internal"), "perf\nt\n")
	l.do("topics --delete --topic .*")
	l.do("topics --list", "__transaction_state")
}

func TestLagAndMigrateSeeOnlyCommittedOffsets(t *testing.T) {
	t.Parallel()
	cluster, ctx := testcluster.Start(t, 1, loneCoordinator()), testenv.Context(t)
	l := gregorsLedger(t, cluster)
	config := producer.DefaultConfig()
	config.ZooKeeper, config.TransactionalID = cluster.ZooKeeper, "offsets"
	p, err := producer.New(ctx, config)
	testenv.Must(t, err)
	defer func() { testenv.WantErrorIs(t, p.Close(ctx), producer.ErrAborted) }()
	leaveOpen := func(context.Context) error { return nil }
	for i, end := range []func(context.Context) error{p.CommitTransaction, p.AbortTransaction, leaveOpen} {
		offsets := map[producer.TopicPartition]int64{{Topic: "t"}: int64(2 + i), {Topic: "t", Partition: 1}: 0}
		testenv.Must(t, p.BeginTransaction(ctx))
		testenv.Must(t, errors.Join(p.SendOffsetsToTransaction(ctx, offsets, producer.GroupMetadata{Group: "g", Generation: -1}), end(ctx)))
	}
	testenv.WantPhrases(t, squeezed(l.do("consumer-groups --describe --group g")), "g t 0 2 6 4 ")
	o := operator{t, []string{"--zookeeper", cluster.ZooKeeper}}
	o.do("migrate apply --to zookeeper --group g --quiet-period 10ms --journal " + filepath.Join(t.TempDir(), "journal"))
	o.do("migrate inventory")
	testenv.WantEqual(t, "the migrated offset", mustGregor(t, "zookeeper-shell", cluster.ZooKeeper, "get", "/consumers/g/offsets/t/0"), "2\n")
}

func TestNothingIsCalledHangingWhileItsOwnerMayBeOutOfSight(t *testing.T) {
	t.Parallel()
	secured, cluster := testenv.FreeAddr(t), testcluster.Start(t, 0, loneCoordinator())
	cluster.Add(map[string]string{
		"listeners": "PLAINTEXT://" + testenv.FreeAddr(t) + ",SASL_PLAINTEXT://" + secured, "sasl.enabled.mechanisms": "SCRAM-SHA-512",
		"authorizer.class.name": "kafka.security.authorizer.AclAuthorizer", "super.users": "User:ANONYMOUS",
		"zookeeper.set.acl": "true", "zookeeper.digest": "gregor:secret",
	})
	l := gregorsLedger(t, cluster)
	l.do("configs --alter --user bob --add-config SCRAM-SHA-512=[password=pw]")
	l.do("acls --add --allow-principal User:bob --operation All --topic t --cluster")
	bob := operator{t, []string{"--bootstrap-server", secured, "--command-config", testenv.WriteFile(t, "bob.properties",
		"security.protocol=SASL_PLAINTEXT\nsasl.mechanism=SCRAM-SHA-512\nsasl.username=bob\nsasl.password=pw")}}
	bob.await("transactions describe-producers --topic t --partition 0", "None")
	bob.try("transactions find-hanging --topic t --max-transaction-timeout 0").wantFailure(t, exitFailed, "hidden from this user")
	bob.try("transactions abort --topic t --partition 0 --start-offset 4").wantFailure(t, exitFailed, "hidden from this user", "--even-if-live")
}

func TestNothingIsCalledHangingWhileACoordinatorIsDown(t *testing.T) {
	t.Parallel()
	cluster := testcluster.Start(t, 1, loneCoordinator())
	l := ledger{operator: operator{t, []string{"--zookeeper", cluster.ZooKeeper}}, bootstrap: cluster.Addr(1)}
	l.do("topics --create --topic first")
	l.do("producer-perf-test --topic first --num-records 1 --record-size 1 --transactional-id first") // The coordinators are all on broker 1.
	cluster.Add(nil)
	l.do("topics --create --topic t --replica-assignment 2")
	l.begin("live", "live")
	cluster.Stop(1)
	l.try("transactions list").wantFailure(t, exitFailed, "has no leader")
	l.try("transactions describe --transactional-id live").wantFailure(t, exitFailed, "has no leader")
	l.try("transactions find-hanging --topic t --max-transaction-timeout 0").wantFailure(t, exitFailed, "cannot tell")
	l.try("transactions abort --topic t --partition 0 --start-offset 0").wantFailure(t, exitFailed, "cannot tell", "--even-if-live")
}

func TestWrongUsageOfTransactions(t *testing.T) {
	o := operator{t, []string{"--bootstrap-server", testenv.FreeAddr(t)}}
	for line, phrase := range map[string]string{
		"describe":                         "--transactional-id is required",
		"describe-producers --topic t":     "--partition is required",
		"find-hanging":                     "give --topic or --broker-id",
		"find-hanging --partition 0":       "--topic is required",
		"--topic t abort --partition 0":    "exactly one of --producer-id, --start-offset",
		"--topic=t abort --start-offset 0": "--partition is required",

		"abort --topic t --partition 0 --start-offset -1":                                            "cannot be negative",
		"abort --topic t --partition 0 --start-offset 0 --producer-epoch 0":                          "does not go with",
		"abort --topic t --partition 0 --producer-id 1 --producer-epoch 0":                           "--coordinator-epoch is required",
		"abort --topic t --partition 0 --producer-id 1 --producer-epoch 65536 --coordinator-epoch 0": "want 0 to 32767",
	} {
		o.try("transactions "+line).wantFailure(t, exitUsage, phrase)
	}
	o.try("produce --topic t --producer-property transactional.id=x").wantFailure(t, exitUsage, "sends no transactions")
}
