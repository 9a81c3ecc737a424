package lab

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"time"

	_ "github.com/go-sql-driver/mysql" // The driver for Options.MySQL.

	"github.com/gregor/gregor/consumer"
	"github.com/gregor/gregor/consumer/sqloffsets"
)

// sqlLedger is a table in MySQL, beside the offsets that sqloffsets keeps there.
type sqlLedger struct {
	x       *experiment
	db      *sql.DB
	offsets *sqloffsets.Store
	// table is new with each run, and also names the group whose offsets are in the database.
	table string
}

func openSQLLedger(x *experiment) ledger {
	db, err := sql.Open("mysql", x.options.MySQL)
	x.must(err)
	x.atClose(db.Close)
	reach, cancel := context.WithTimeout(x.ctx, 9*time.Second)
	defer cancel()
	if err := db.PingContext(reach); err != nil {
		x.must(fmt.Errorf("reach mysql: %w", err))
	}
	l := sqlLedger{x: x, db: db, table: "gregor_lab_" + strings.ToLower(rand.Text()[:8])}
	l.offsets, err = sqloffsets.Open(x.ctx, db, l.table)
	x.must(err)
	_, err = db.ExecContext(x.ctx, "CREATE TABLE "+l.table+" (method VARCHAR(20), order_number INT)")
	x.must(err)
	x.atClose(l.remove)
	x.Say("The bills go to the table %s in MySQL.", l.table)
	return l
}

// remove takes the lab's own rows and table out of the user's database.
func (l sqlLedger) remove() error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	_, dropErr := l.db.ExecContext(ctx, "DROP TABLE "+l.table)
	_, deleteErr := l.db.ExecContext(ctx, "DELETE FROM gregor_offsets_v1 WHERE group_id = ?", l.table)
	return errors.Join(dropErr, deleteErr)
}

func (l sqlLedger) insert() string { return "INSERT INTO " + l.table + " VALUES (?, ?)" }

func (l sqlLedger) enter(method string, order int64) error {
	_, err := l.db.ExecContext(l.x.ctx, l.insert(), method, order)
	return err
}

func (l sqlLedger) resume(reader *consumer.Consumer) error {
	return l.offsets.Claim(l.x.ctx, reader, reader.Assignment())
}

func (l sqlLedger) transact(method string, reader *consumer.Consumer, records []consumer.Record, bill billing) error {
	return l.offsets.Process(l.x.ctx, reader, records, func(tx *sql.Tx) error {
		return bill(func(order int64) error {
			_, err := tx.ExecContext(l.x.ctx, l.insert(), method, order)
			return err
		})
	})
}

func (l sqlLedger) billed(method string) (billed []int64, err error) {
	rows, err := l.db.QueryContext(l.x.ctx, "SELECT order_number FROM "+l.table+" WHERE method = ?", method)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, rows.Close()) }()
	for rows.Next() {
		var order int64
		if err := rows.Scan(&order); err != nil {
			return nil, err
		}
		billed = append(billed, order)
	}
	return billed, rows.Err()
}
