package sqloffsets

import (
	"cmp"
	"context"
	"crypto/rand"
	"database/sql"
	"database/sql/driver"
	"errors"

	"github.com/gregor/gregor/consumer"
)

const (
	tableName    = "gregor_offsets_v1"
	longestGroup = 255
	longestTopic = 249
	whereKey     = " WHERE group_id = ? AND topic = ? AND partition_id = ?"
)

// table is one group's rows.
type table struct {
	dialect
	db    *sql.DB
	group string
}

type row struct {
	owner string
	next  int64
}

func (t table) create(ctx context.Context) error {
	// Looking first lets an account without the right to create tables use one made for it.
	if _, err := t.all(ctx); err == nil {
		return nil
	}
	_, err := t.db.ExecContext(ctx, `CREATE TABLE IF NOT EXISTS `+tableName+` (
		group_id     `+t.nameType(longestGroup)+` NOT NULL,
		topic        `+t.nameType(longestTopic)+` NOT NULL,
		partition_id INT NOT NULL,
		next_offset  BIGINT NOT NULL,
		owner        CHAR(26) NOT NULL,
		PRIMARY KEY (group_id, topic, partition_id))`)
	// In PostgreSQL that fails if another consumer is making the table at the same moment.
	if _, readErr := t.all(ctx); readErr != nil {
		return cmp.Or(err, readErr)
	}
	return nil
}

// takeOver puts a new token in the partition's row, which it makes at start() if need be. The
// write waits for any transaction of the former owner's, so the offset read after it is final.
func (t table) takeOver(ctx context.Context, tp consumer.TopicPartition, start func() (int64, error)) (row, error) {
	owner := rand.Text()[:26]
	stamp := func() (bool, error) {
		return changedOne(t.db.ExecContext(ctx, t.spell("UPDATE "+tableName+" SET owner = ?"+whereKey),
			owner, t.name(t.group), t.name(tp.Topic), tp.Partition))
	}
	existed, err := stamp()
	if err != nil {
		return row{}, err
	}
	if !existed {
		next, err := start()
		if err != nil {
			return row{}, err
		}
		_, err = t.db.ExecContext(ctx, t.spell("INSERT INTO "+tableName+" (group_id, topic, partition_id, next_offset, owner) VALUES (?, ?, ?, ?, ?)"),
			t.name(t.group), t.name(tp.Topic), tp.Partition, next, owner)
		// Drivers spell "duplicate key" each in its own way, so just see whether the row is there now.
		if err != nil {
			if raced, stampErr := stamp(); !raced {
				return row{}, errors.Join(err, stampErr)
			}
		}
	}
	stored, err := t.read(ctx, tp)
	return row{owner: owner, next: stored.next}, err
}

// inTransaction commits unless do fails. In MySQL, a statement such as CREATE TABLE ends the
// transaction; with autocommit off, what follows it is in a new one and can still be rolled back.
func (t table) inTransaction(ctx context.Context, do func(*sql.Tx) error) error {
	conn, err := t.db.Conn(ctx)
	if err != nil {
		return err
	}
	defer conn.Close() //nolint:errcheck // It only goes back to the pool.
	if t.autocommits {
		defer restoreAutocommit(ctx, conn)
		if _, err := conn.ExecContext(ctx, "SET autocommit = 0"); err != nil {
			return err
		}
	}
	tx, err := conn.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // A transaction that is not committed ends with its connection.
	if err := do(tx); err != nil {
		return err
	}
	return tx.Commit()
}

// restoreAutocommit keeps a connection that it cannot restore out of the application's pool.
// Turning autocommit on would commit whatever a failed rollback left, so that is tried again first.
func restoreAutocommit(ctx context.Context, conn *sql.Conn) {
	for _, statement := range []string{"ROLLBACK", "SET autocommit = 1"} {
		if _, err := conn.ExecContext(ctx, statement); err != nil {
			_ = conn.Raw(func(any) error { return driver.ErrBadConn }) // It returns that error.
			return
		}
	}
}

// lock holds the row, if it is still as it was left. MySQL counts a row only if an update changes
// it, so the offset is moved and moved back.
func (t table) lock(ctx context.Context, tx *sql.Tx, tp consumer.TopicPartition, left row) error {
	if err := t.advance(ctx, tx, tp, left, left.next+1); err != nil {
		return err
	}
	return t.advance(ctx, tx, tp, row{owner: left.owner, next: left.next + 1}, left.next)
}

// advance moves the offset, if the row is still as it was left.
func (t table) advance(ctx context.Context, tx *sql.Tx, tp consumer.TopicPartition, left row, next int64) error {
	moved, err := changedOne(tx.ExecContext(ctx, t.spell("UPDATE "+tableName+" SET next_offset = ?"+whereKey+" AND owner = ? AND next_offset = ?"),
		next, t.name(t.group), t.name(tp.Topic), tp.Partition, left.owner, left.next))
	if err == nil && !moved {
		return ErrFenced
	}
	return err
}

func changedOne(result sql.Result, err error) (bool, error) {
	if err != nil {
		return false, err
	}
	count, err := result.RowsAffected()
	return count == 1, err
}

func (t table) read(ctx context.Context, tp consumer.TopicPartition) (stored row, err error) {
	err = t.db.QueryRowContext(ctx, t.spell("SELECT owner, next_offset FROM "+tableName+whereKey), t.name(t.group), t.name(tp.Topic), tp.Partition).
		Scan(&stored.owner, &stored.next)
	return stored, err
}

func (t table) all(ctx context.Context) (consumer.Offsets, error) {
	rows, err := t.db.QueryContext(ctx, t.spell("SELECT topic, partition_id, next_offset FROM "+tableName+" WHERE group_id = ?"), t.name(t.group))
	if err != nil {
		return nil, err
	}
	offsets := consumer.Offsets{}
	for rows.Next() {
		var tp consumer.TopicPartition
		var next int64
		if err := rows.Scan(&tp.Topic, &tp.Partition, &next); err != nil {
			return nil, errors.Join(err, rows.Close())
		}
		offsets[tp] = next
	}
	return offsets, rows.Err()
}
