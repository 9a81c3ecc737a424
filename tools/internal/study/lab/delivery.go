package lab

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	_ "github.com/go-sql-driver/mysql" // The driver for Options.MySQL.
	_ "modernc.org/sqlite"             // The driver otherwise.

	"github.com/gregor/gregor/consumer"
	"github.com/gregor/gregor/consumer/sqloffsets"
)

const orders, ordersPerPoll, fatalOrder = 20, 5, 12

var errCrash = errors.New("the consumer crashed")

// ledger is a table with a row for each time that an order was billed.
type ledger struct {
	db *sql.DB
	// table is new with each run, and also names the group whose offsets are in the database.
	table string
}

// biller handles one poll's records, by calling bill and committing in some order.
type biller func(reader *consumer.Consumer, records []consumer.Record, bill func(executor) error) error

type executor interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
}

func delivery(x *experiment) {
	x.step("At most once: commit, then work")
	x.start(setup{brokers: 1})
	x.create(topic, 1, nil, 1)
	x.fill(numbered(0, orders))
	bills := openLedger(x)
	x.Say("A consumer takes %d orders, %d at a time, and inserts a bill for each. It crashes just before billing order %d, and another takes over.", orders, ordersPerPoll, fatalOrder)
	gaps, repeats := bills.run(x, "commit-first", nil, func(reader *consumer.Consumer, _ []consumer.Record, bill func(executor) error) error {
		x.must(reader.CommitSync(x.ctx, nil))
		return bill(bills.db)
	})
	x.check(len(gaps) > 0 && len(repeats) == 0, "The commit was ahead of the work: orders %v were never billed.", gaps)

	x.step("At least once: work, then commit")
	gaps, repeats = bills.run(x, "work-first", nil, func(reader *consumer.Consumer, _ []consumer.Record, bill func(executor) error) error {
		if err := bill(bills.db); err != nil {
			return err
		}
		return reader.CommitSync(x.ctx, nil)
	})
	x.check(len(gaps) == 0 && len(repeats) > 0, "The work was ahead of the commit: orders %v were billed twice.", repeats)
	x.Say("Both groups look perfect from the outside:")
	x.gregor("consumer-groups --zookeeper $ZK --describe --all-groups")

	x.step("Exactly once: keep the offset in the work's own transaction")
	var store *sqloffsets.Store
	claim := func(reader *consumer.Consumer) {
		var err error
		store, err = sqloffsets.Open(x.ctx, bills.db, bills.table)
		x.must(err)
		x.must(store.Claim(x.ctx, reader, reader.Assignment()))
	}
	gaps, repeats = bills.run(x, "together", claim, func(reader *consumer.Consumer, records []consumer.Record, bill func(executor) error) error {
		return store.Process(x.ctx, reader, records, func(tx *sql.Tx) error { return bill(tx) })
	})
	x.conclude(len(gaps)+len(repeats) == 0, "With the work and the offset in two places, a crash between them leaves gaps or repeats, whichever comes first. "+
		"In one transaction, the crash undid both: %d gaps, %d repeats.", len(gaps), len(repeats))
}

func openLedger(x *experiment) ledger {
	driver, source := "sqlite", filepath.Join(x.cluster.Dir, "bills.db")
	if x.options.MySQL != "" {
		driver, source = "mysql", x.options.MySQL
	}
	db, err := sql.Open(driver, source)
	x.must(err)
	x.atClose(db.Close)
	reach, cancel := context.WithTimeout(x.ctx, 9*time.Second)
	defer cancel()
	if err := db.PingContext(reach); err != nil {
		x.must(fmt.Errorf("reach %s: %w", driver, err))
	}
	l := ledger{db: db, table: "gregor_lab_" + strings.ToLower(rand.Text()[:8])}
	_, err = sqloffsets.Open(x.ctx, db, l.table) // Creates the table that remove deletes from.
	x.must(err)
	_, err = db.ExecContext(x.ctx, "CREATE TABLE "+l.table+" (method VARCHAR(20), order_number INT)")
	x.must(err)
	x.atClose(l.remove)
	if driver == "sqlite" {
		x.Say("The bills go to the table %s of the SQLite database %s.", l.table, x.typed(source))
	} else {
		x.Say("The bills go to the table %s in MySQL.", l.table)
	}
	return l
}

// remove takes the lab's own rows and table out of what may be the user's database.
func (l ledger) remove() error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	_, dropErr := l.db.ExecContext(ctx, "DROP TABLE "+l.table)
	_, deleteErr := l.db.ExecContext(ctx, "DELETE FROM gregor_offsets_v1 WHERE group_id = ?", l.table)
	return errors.Join(dropErr, deleteErr)
}

// run lets one consumer crash and a second finish, and returns the orders billed never and twice.
func (l ledger) run(x *experiment, method string, prepare func(*consumer.Consumer), handle biller) (gaps, repeats []int) {
	for _, doomed := range []bool{true, false} {
		reader := x.reader(x.oldConsumer(method), first)
		if prepare != nil {
			prepare(reader)
		}
		for done := false; !done; {
			records := x.take(reader, ordersPerPoll)
			err := handle(reader, records, func(to executor) error { return l.bill(x.ctx, to, method, records, doomed) })
			if errors.Is(err, errCrash) {
				break
			}
			x.must(err)
			done = consumer.After(records)[first] == orders
		}
		x.must(reader.Close(x.ctx)) // It commits nothing, so this is as good as a crash.
	}
	return l.audit(x, method)
}

func (l ledger) bill(ctx context.Context, to executor, method string, records []consumer.Record, doomed bool) error {
	for _, record := range records {
		if doomed && record.Offset == fatalOrder {
			return errCrash
		}
		if _, err := to.ExecContext(ctx, "INSERT INTO "+l.table+" VALUES (?, ?)", method, record.Offset); err != nil {
			return err
		}
	}
	return nil
}

func (l ledger) audit(x *experiment, method string) (gaps, repeats []int) {
	numbers, counts := "ORDER", "BILLS"
	for order := range orders {
		var count int
		x.must(l.db.QueryRowContext(x.ctx, "SELECT COUNT(*) FROM "+l.table+" WHERE method = ? AND order_number = ?", method, order).Scan(&count))
		numbers, counts = row(numbers, order), row(counts, count)
		if count == 0 {
			gaps = append(gaps, order)
		} else if count > 1 {
			repeats = append(repeats, order)
		}
	}
	x.table(numbers, counts)
	return gaps, repeats
}
