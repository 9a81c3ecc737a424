package sqloffsets_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	_ "modernc.org/sqlite"

	"github.com/gregor/gregor/consumer"
	"github.com/gregor/gregor/consumer/sqloffsets"
	"github.com/gregor/gregor/test/testcluster"
	"github.com/gregor/gregor/test/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func openDB(t *testing.T, driver, source string) *sql.DB {
	db, err := sql.Open(driver, source)
	testenv.Must(t, err)
	testenv.Cleanup(t, db.Close)
	return db
}

func TestOnSQLite(t *testing.T) {
	storeSuite(t, openDB(t, "sqlite", filepath.Join(t.TempDir(), "db")+"?_pragma=synchronous(off)"))
}

var tp = consumer.TopicPartition{Topic: "007"}

// app copies offsets 0 to 29 of tp into the table seen, ten at a time.
type app struct {
	t     *testing.T
	db    *sql.DB
	group string
	c     *consumer.Consumer
	store *sqloffsets.Store
}

func storeSuite(t *testing.T, db *sql.DB) {
	cluster := testcluster.Start(t, 1, nil)
	cluster.CreateTopic(tp.Topic, 1, 1, nil)
	records := make([]*kgo.Record, 30)
	for i := range records {
		records[i] = &kgo.Record{Topic: tp.Topic}
	}
	testenv.Must(t, cluster.Client().ProduceSync(testenv.Context(t), records...).FirstErr())
	_, err := db.Exec("CREATE TABLE seen (who VARCHAR(100), record BIGINT)")
	testenv.Must(t, err)

	for group, test := range map[string]func(start func(member bool) app){
		"resumes": resumesFromTheDatabase, "RESUMES": resumesFromTheDatabase, // Case makes another group.
		"rollback": failedWorkIsHandedOutAgain, "fence": aFormerOwnerWritesNothing,
		"late claim": theMemberOutlastsALateClaim, "lost answer": anUnknownOutcomeIsNotRepeated,
		"ddl": workThatCreatesATable, "dropped": aDroppedPollIsAnError, "repeated": aBatchThatRepeatsRecordsIsAnError,
		`o'Brien\? $1 é`: resumesFromTheDatabase,
	} {
		t.Run(group, func(t *testing.T) {
			test(func(member bool) app { return startApp(t, db, cluster.ZooKeeper, group, member) })
			var rows, distinct int
			testenv.Must(t, db.QueryRow(fmt.Sprintf("SELECT COUNT(*), COUNT(DISTINCT record) FROM seen WHERE who = '%x'", group)).Scan(&rows, &distinct))
			if rows != len(records) || distinct != len(records) {
				t.Errorf("%d rows for %d distinct records, want %d of each", rows, distinct, len(records))
			}
		})
	}
}

func startApp(t *testing.T, db *sql.DB, zooKeeper, group string, member bool) app {
	ctx, config := testenv.Context(t), consumer.DefaultConfig()
	config.ZooKeeper, config.Group, config.Logger, config.ZooKeeperSessionTimeout = zooKeeper, group, testenv.Logger(t), testenv.Patience
	config.AutoCommit, config.Reset, config.MaxPollRecords = false, consumer.Earliest, 1
	store, err := sqloffsets.Open(ctx, db, group)
	testenv.Must(t, err)
	c, err := consumer.New(ctx, config)
	testenv.Must(t, err)
	testenv.Cleanup(t, func() error { return c.Close(context.Background()) })
	if member {
		testenv.Must(t, c.Subscribe(consumer.Subscription{Topics: []string{tp.Topic}, Listener: store.Listener()}))
	} else {
		testenv.Must(t, c.Assign(tp))
		testenv.Must(t, store.Claim(ctx, c, c.Assignment()))
	}
	return app{t: t, db: db, group: group, c: c, store: store}
}

func (a app) poll() (records []consumer.Record) {
	for len(records) < 10 {
		more, err := a.c.Poll(testenv.Context(a.t))
		testenv.Must(a.t, err)
		records = append(records, more...)
	}
	return records
}

// process inserts the records, and then has the work end with the given error.
func (a app) process(records []consumer.Record, end error) error {
	return a.store.Process(testenv.Context(a.t), a.c, records, func(tx *sql.Tx) error {
		return errors.Join(a.insert(tx, records), end)
	})
}

// insert has no placeholders, which each database spells its own way, and gives the group in hex, which keeps its case in all.
func (a app) insert(tx *sql.Tx, records []consumer.Record) error {
	for _, record := range records {
		if _, err := tx.Exec(fmt.Sprintf("INSERT INTO seen VALUES ('%x', %d)", a.group, record.Offset)); err != nil {
			return err
		}
	}
	return nil
}

func (a app) copyTens(count int) {
	a.t.Helper()
	for range count {
		testenv.Must(a.t, a.process(a.poll(), nil))
	}
}

func (a app) wantError(got, want error) {
	a.t.Helper()
	if !errors.Is(got, want) {
		a.t.Fatalf("got %v, want %v", got, want)
	}
}

func resumesFromTheDatabase(start func(bool) app) {
	first := start(true)
	first.copyTens(1)
	first.poll()
	testenv.Must(first.t, first.c.CommitSync(first.t.Context(), nil)) // The group's own offset has no say.
	testenv.Must(first.t, first.c.Close(first.t.Context()))
	start(true).copyTens(2)
	if saved, err := first.store.Offsets(first.t.Context()); err != nil || !maps.Equal(saved, consumer.Offsets{tp: 30}) {
		first.t.Errorf("saved %v, %v", saved, err)
	}
}

func failedWorkIsHandedOutAgain(start func(bool) app) {
	a, errWork := start(true), errors.New("out of stock")
	a.wantError(a.process(a.poll(), errWork), errWork)
	records := a.poll()
	testenv.Must(a.t, a.process(records, nil))
	if err := a.process(records, nil); err == nil || !strings.Contains(err.Error(), "processed before") {
		a.t.Fatalf("the same records again gave %v", err)
	}
	a.copyTens(2)
}

func aFormerOwnerWritesNothing(start func(bool) app) {
	former := start(false)
	former.copyTens(1)
	inHand := former.poll()
	successor := start(false)
	former.wantError(former.process(inHand, nil), sqloffsets.ErrFenced)
	successor.copyTens(1)
	former.wantError(former.process(former.poll(), nil), sqloffsets.ErrFenced)
	successor.copyTens(1)
}

func theMemberOutlastsALateClaim(start func(bool) app) {
	member := start(true)
	member.copyTens(1)
	late := start(false)
	late.copyTens(1)
	member.wantError(member.process(member.poll(), nil), sqloffsets.ErrFenced)
	late.wantError(late.process(late.poll(), nil), sqloffsets.ErrFenced)
	member.copyTens(1)
}

// anUnknownOutcomeIsNotRepeated has a transaction commit although Process sees it fail.
func anUnknownOutcomeIsNotRepeated(start func(bool) app) {
	a := start(false)
	records := a.poll()
	a.wantError(a.store.Process(a.t.Context(), a.c, records, func(tx *sql.Tx) error {
		testenv.Must(a.t, a.insert(tx, records))
		_, err := tx.Exec("UPDATE gregor_offsets_v1 SET next_offset = 10 WHERE next_offset = 0") // The other groups have finished.
		return errors.Join(err, tx.Commit())
	}), sql.ErrTxDone)
	a.wantError(a.process(a.poll(), nil), sqloffsets.ErrFenced)
	a.copyTens(2)
}

// workThatCreatesATable matters in MySQL, where that statement commits the transaction so far.
func workThatCreatesATable(start func(bool) app) {
	a, errWork := start(true), errors.New("out of stock")
	for _, end := range []error{nil, errWork, nil, nil} {
		records := a.poll()
		a.wantError(a.store.Process(a.t.Context(), a.c, records, func(tx *sql.Tx) error {
			_, err := tx.Exec("CREATE TABLE IF NOT EXISTS extra (n INT)")
			testenv.Must(a.t, err)
			testenv.Must(a.t, a.insert(tx, records[:5]))
			if end != nil {
				return end
			}
			return a.insert(tx, records[5:])
		}), end)
	}
}

func aDroppedPollIsAnError(start func(bool) app) {
	a := start(true)
	a.copyTens(1)
	a.poll()
	testenv.WantError(a.t, a.process(a.poll(), nil), "offsets 10 to 19 of 007-0")
	records := a.poll()
	testenv.WantError(a.t, a.process(slices.Concat(records[:3], records[5:]), nil), "offsets 13 to 14 of 007-0")
	records = a.poll()
	testenv.Must(a.t, errors.Join(a.process(records[:4], nil), a.process(records[4:], nil)))
	a.copyTens(1)
}

// aBatchThatRepeatsRecordsIsAnError gathers polls across a rebalance, which claims the partition anew.
func aBatchThatRepeatsRecordsIsAnError(start func(bool) app) {
	a := start(true)
	before := a.poll()
	testenv.Must(a.t, a.store.Claim(a.t.Context(), a.c, a.c.Assignment()))
	testenv.WantError(a.t, a.process(slices.Concat(before, a.poll()), nil), "offset 0 of 007-0 is given twice")
	a.copyTens(3)
}
