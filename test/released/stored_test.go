package released

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	_ "modernc.org/sqlite"

	"github.com/gregor/gregor/consumer"
	"github.com/gregor/gregor/consumer/sqloffsets"
	"github.com/gregor/gregor/internal/localcluster"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/test/testenv/zktest"
	"github.com/gregor/gregor/zkmeta"
)

// sample is a running copy of testdata/a640f29/stored.tar.gz, which holds:
//
//   - gregor-data, of `gregor up --brokers 2`. The topic orders has 100 records, from idempotent
//     producers in every codec. /counter was written 8,500 times, so the keeper has a snapshot and a
//     log after it. Broker 2 was then killed, the topic gone was deleted, and broker 1 stopped cleanly.
//   - migrated.journal, of the `migrate apply` that raised the group migrated from 25 to 60.
//   - offsets.json, an export of that group and of the group old, which is at 40 in ZooKeeper only.
//   - offsets.db, in which sqloffsets has the group billing at 7.
type sample struct {
	*localcluster.Cluster
	t   *testing.T
	dir string
}

const orders = 100

func order(number int) string { return fmt.Sprintf(`{"order":%d,"item":"tea"}`, number) }

func openSample(t *testing.T) sample {
	s := sample{t: t, dir: t.TempDir()}
	if output, err := exec.Command("tar", "-xzf", "testdata/a640f29/stored.tar.gz", "-C", s.dir).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	var err error
	s.Cluster, err = localcluster.Start(testenv.Context(t), localcluster.Config{Brokers: 2, Binary: testenv.Binary(t), Dir: filepath.Join(s.dir, "gregor-data")})
	testenv.Must(t, err)
	testenv.Cleanup(t, s.Close)
	return s
}

func (s sample) migrate(args ...string) {
	s.t.Helper()
	cmd := exec.CommandContext(testenv.Context(s.t), s.Binary(), append(append([]string{"migrate"}, args...), "--zookeeper", s.ZooKeeper)...)
	cmd.Dir = s.dir
	if output, err := cmd.CombinedOutput(); err != nil {
		s.t.Fatalf("%v: %v\n%s", args, err, output)
	}
}

func (s sample) wantCommitted(group string, want int64) {
	s.t.Helper()
	offsets, err := kadm.NewClient(testenv.NewClient(s.t, s.Bootstrap())).FetchOffsets(testenv.Context(s.t), group)
	testenv.Must(s.t, err)
	testenv.WantEqual(s.t, "the offset of "+group, offsets["orders"][0].At, want)
}

func TestWhatTheReleaseStoredOpensWhole(t *testing.T) {
	s := openSample(t)
	for _, format := range []struct {
		name  string
		check func(sample)
	}{
		{"keeper", sample.checkKeeper}, {"logs", sample.checkLogs}, {"deleted topic", sample.checkDeletedTopic},
		{"journal", sample.checkJournal}, {"export", sample.checkExport}, {"SQL table", sample.checkTable},
	} {
		t.Run(format.name, func(t *testing.T) { format.check(sample{s.Cluster, t, s.dir}) })
	}
}

func (s sample) checkKeeper() {
	conn := zktest.Dial(s.t, zkmeta.Config{Connect: s.ZooKeeper})
	testenv.WantEqual(s.t, "a znode of the snapshot", zktest.Get(s.t, conn, "/consumers/old/offsets/orders/0"), "40")
	testenv.WantEqual(s.t, "a znode of the log", zktest.Get(s.t, conn, "/counter"), "8500")
	testenv.WantPhrases(s.t, zktest.Get(s.t, conn, "/config/topics/orders"), `"segment.bytes":"1024"`)
}

// checkLogs also appends a record, which both replicas must then hold after the old ones.
func (s sample) checkLogs() {
	ctx := testenv.Context(s.t)
	client := testenv.NewClient(s.t, s.Bootstrap(), kgo.ConsumeTopics("orders"))
	testenv.Must(s.t, client.ProduceSync(ctx, &kgo.Record{Topic: "orders", Value: []byte(order(orders))}).FirstErr())
	for next := 0; next <= orders; {
		fetches := client.PollFetches(ctx)
		testenv.Must(s.t, fetches.Err())
		for _, record := range fetches.Records() {
			if record.Offset != int64(next) || string(record.Value) != order(next) {
				s.t.Fatalf("got %s at offset %d; want order %d", record.Value, record.Offset, next)
			}
			next++
		}
	}
	conn := zktest.Dial(s.t, zkmeta.Config{Connect: s.ZooKeeper})
	testenv.Eventually(s.t, "the killed broker to be in sync", func() error {
		state, err := conn.PartitionState(ctx, zkmeta.TopicPartition{Topic: "orders"})
		if err == nil && len(state.ISR) != 2 {
			return fmt.Errorf("the ISR is %v", state.ISR)
		}
		return err
	})
	s.wantCommitted("migrated", 60)
}

// checkDeletedTopic relies on /admin/gregor_deleted_topics. Without it the log would be set aside.
func (s sample) checkDeletedTopic() {
	testenv.Eventually(s.t, "broker 2 to delete the log", func() error {
		dir := os.DirFS(s.Broker(2).LogDir)
		left, err := fs.Glob(dir, "gone*")
		setAside, nestedErr := fs.Glob(dir, "*/gone*")
		if left = append(left, setAside...); len(left) > 0 {
			return errors.New("it has " + strings.Join(left, " and "))
		}
		return errors.Join(err, nestedErr)
	})
}

func (s sample) checkJournal() {
	s.migrate("rollback", "--journal", "migrated.journal")
	s.wantCommitted("migrated", 25)
}

func (s sample) checkExport() {
	s.migrate("import", "--file", "offsets.json", "--quiet-period", "0s")
	s.wantCommitted("migrated", 60)
	s.wantCommitted("old", 40)
}

func (s sample) checkTable() {
	ctx := testenv.Context(s.t)
	db, err := sql.Open("sqlite", filepath.Join(s.dir, "offsets.db"))
	testenv.Must(s.t, err)
	testenv.Cleanup(s.t, db.Close)
	store, err := sqloffsets.Open(ctx, db, "billing")
	testenv.Must(s.t, err)

	config := consumer.DefaultConfig()
	config.ZooKeeper, config.Group, config.AutoCommit, config.MaxPollRecords = s.ZooKeeper, "billing", false, 1
	member, err := consumer.New(ctx, config)
	testenv.Must(s.t, err)
	testenv.Cleanup(s.t, func() error { return member.Close(context.WithoutCancel(ctx)) })
	testenv.Must(s.t, member.Subscribe(consumer.Subscription{Topics: []string{"orders"}, Listener: store.Listener()}))
	records, err := member.Poll(ctx)
	testenv.Must(s.t, err)
	testenv.WantEqual(s.t, "the next record", string(records[0].Value), order(7))
	testenv.Must(s.t, store.Process(ctx, member, records, func(*sql.Tx) error { return nil }))
	saved, err := store.Offsets(ctx)
	testenv.Must(s.t, err)
	testenv.WantEqual(s.t, "the saved offsets", saved, consumer.Offsets{{Topic: "orders"}: 8})
}
