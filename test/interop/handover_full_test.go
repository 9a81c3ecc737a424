//go:build interop && full

package interop

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gregor/gregor/internal/base/errs"
	"github.com/gregor/gregor/internal/localcluster"
	"github.com/gregor/gregor/test/peers"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/test/testenv/zktest"
	"github.com/gregor/gregor/zkmeta"
)

// handover is one broker's directory, ZooKeeper and address, which Kafka 3.9 and Gregor have in turn.
type handover struct {
	t         *testing.T
	zooKeeper string
	zk        *zkmeta.Conn
	dir       string
	logDir    string
	kafka     *peers.Kafka
}

var handoverSettings = map[string]string{
	"zookeeper.session.timeout.ms": "6000", "log.cleaner.backoff.ms": "100",
	"offsets.topic.num.partitions": "1", "offsets.topic.segment.bytes": "2048",
	"transaction.state.log.num.partitions": "1", "transaction.state.log.segment.bytes": "4096",
	"transaction.state.log.replication.factor": "1", "transaction.state.log.min.isr": "1",
	"transaction.abort.timed.out.transaction.cleanup.interval.ms": "200",
}

func TestFullOpenTransactionsGoFromKafkaToGregorAndBack(t *testing.T) {
	h := newHandover(t)
	h.kafka.Start()
	books := openBooks(t, h.kafka.Addr)
	open := books.write("kafka")
	h.kafka.Stop()

	gregor := h.startGregor()
	books.settle(open)
	open = books.write("gregor")
	testenv.Must(t, gregor.Stop())
	h.wantDumped(books, open)

	h.kafka.Start()
	books.settle(open)
}

func TestFullOpenTransactionsGoFromKafkaToGregorAndBackThroughKills(t *testing.T) {
	h := newHandover(t)
	h.kafka.Start()
	books := openBooks(t, h.kafka.Addr)
	open := books.write("kafka")
	h.kafka.Kill()
	h.awaitUnregistered()

	gregor := h.startGregor()
	books.settle(open)
	open = books.write("gregor")
	testenv.Must(t, gregor.Kill())
	h.awaitUnregistered()

	h.kafka.Start()
	books.settle(open)
}

// The broker that decides a commit cannot write all its markers, since no batch fits in a segment of the journal.
func TestFullPreparedTransactionsGoFromKafkaToGregorAndBack(t *testing.T) {
	h := newHandover(t)
	h.kafka.Start()
	books := openBooks(t, h.kafka.Addr)
	h.leavePrepared(books, "kafka")
	h.kafka.Stop()
	h.setSegmentBytes(journal, "1024")

	gregor := h.startGregor()
	books.want()
	h.leavePrepared(books, "gregor")
	testenv.Must(t, gregor.Stop())
	h.setSegmentBytes(journal, "1024")

	h.kafka.Start()
	books.want()
}

func (h *handover) leavePrepared(b *books, key string) {
	e := b.begin(b.producer("one", time.Minute), key)
	_, err := b.admin.CreateTopic(h.t.Context(), 1, 1, nil, key)
	testenv.Must(h.t, err)
	h.setSegmentBytes(journal, "14")
	h.setSegmentBytes(key, "14") // A broker applies them in order, and only this topic may be tried.
	testenv.Eventually(h.t, "the broker to have the settings", func() error {
		err := b.client.ProduceSync(h.t.Context(), &kgo.Record{Topic: key}).FirstErr()
		return errs.Unless(cmp.Or(err, errors.New("it takes a batch")), kerr.RecordListTooLarge)
	})
	b.end(e, kgo.TryCommit)
	described, err := b.admin.DescribeTransactions(h.t.Context(), "one")
	testenv.Must(h.t, err)
	testenv.WantEqual(h.t, "the state", described["one"].State, "PrepareCommit")
}

func (h *handover) setSegmentBytes(topic, bytes string) {
	testenv.Must(h.t, h.zk.UpdateConfig(h.t.Context(), zkmeta.TopicEntity(topic), func(config map[string]string) error {
		config["segment.bytes"] = bytes
		return nil
	}))
}

func newHandover(t *testing.T) *handover {
	h := &handover{t: t, zooKeeper: peers.StartZooKeeper(t).Addr, dir: t.TempDir()}
	h.zk = zktest.Dial(t, zkmeta.Config{Connect: h.zooKeeper})
	h.logDir = filepath.Join(h.dir, "broker-1", "logs")
	settings := map[string]string{"zookeeper.connect": h.zooKeeper, "log.dirs": h.logDir}
	maps.Copy(settings, handoverSettings)
	h.kafka = peers.NewKafka(t, peers.Kafka39, settings)
	return h
}

func (h *handover) startGregor() *localcluster.Broker {
	cluster, err := localcluster.Start(testenv.Context(h.t), localcluster.Config{
		Brokers: 1, Binary: testenv.Binary(h.t), Dir: h.dir, Addrs: []string{h.kafka.Addr}, ZooKeeper: h.zooKeeper, Settings: handoverSettings,
	})
	testenv.Must(h.t, err)
	gregor := cluster.Broker(1)
	testenv.Cleanup(h.t, func() error {
		if said, err := os.ReadFile(gregor.OutputPath()); err == nil && h.t.Failed() {
			h.t.Logf("Gregor said:\n%s", said[max(0, len(said)-8<<10):])
		}
		return cluster.Close()
	})
	return gregor
}

func (h *handover) awaitUnregistered() {
	testenv.Eventually(h.t, "the broker's session to expire", func() error {
		if _, err := h.zk.Broker(h.t.Context(), 1); !errors.Is(err, zkmeta.ErrNoNode) {
			return errors.Join(err, errors.New("it may be registered"))
		}
		return nil
	})
}

// wantDumped has Kafka's own tool read the aborted and the open transactions from Gregor's files.
func (h *handover) wantDumped(b *books, open openTransactions) {
	var files []string
	for _, pattern := range []string{journal + "-0/*.txnindex", journal + "-0/*.snapshot", "__transaction_state-0/*.log"} {
		matches, err := filepath.Glob(filepath.Join(h.logDir, pattern))
		testenv.Must(h.t, err)
		files = append(files, matches...)
	}
	dump := peers.Output(h.t, peers.Kafka39.Java(h.t, "kafka.tools.DumpLogSegments", "--transaction-log-decoder", "--files", strings.Join(files, ",")))
	var patterns []string
	for _, aborted := range b.aborted {
		first := firstOfJournal(aborted.records)
		patterns = append(patterns, fmt.Sprintf(`version: 0 producerId: %d firstOffset: %d lastOffset: \d+ lastStableOffset: \d+`, first.ProducerID, first.Offset))
	}
	for _, e := range []*entry{open.toCommit, open.toAbort, open.toFence} {
		first := firstOfJournal(e.records)
		patterns = append(patterns,
			fmt.Sprintf(`producerId: %d producerEpoch: %d .*currentTxnFirstOffset: OptionalLong\[%d\]`, first.ProducerID, first.ProducerEpoch, first.Offset),
			fmt.Sprintf(`transactionalId=%s .*producerId:%d,producerEpoch:%d,state=Ongoing,partitions=\[.*%s-0`, e.id, first.ProducerID, first.ProducerEpoch, journal))
	}
	patterns = slices.DeleteFunc(patterns, func(pattern string) bool { return regexp.MustCompile(pattern).MatchString(dump) })
	if len(patterns) > 0 {
		h.t.Fatalf("DumpLogSegments printed none of\n%s\nin\n%s", strings.Join(patterns, "\n"), dump)
	}
}

func firstOfJournal(records []*kgo.Record) *kgo.Record {
	return records[slices.IndexFunc(records, func(r *kgo.Record) bool { return r.Topic == journal && r.Partition == 0 })]
}
