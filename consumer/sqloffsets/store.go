// Package sqloffsets gives exactly-once delivery into a SQL database, by saving offsets in the
// same transaction as the application's own writes: either both are kept or neither is.
//
// It works with PostgreSQL, MySQL, MariaDB and SQLite, and imports no driver. In MySQL every table
// that the transaction touches must be InnoDB, the default.
//
// Each partition has a row with its next offset and a token that names its owner. A consumer
// that is assigned the partition writes a new token and seeks to the offset. A save must match
// both, so a former owner, however long it was paused, can write nothing more.
package sqloffsets

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"

	"github.com/gregor/gregor/consumer"
	"github.com/gregor/gregor/internal/base/errs"
	"github.com/gregor/gregor/internal/kafka"
)

// ErrFenced means that another consumer has taken over, and that nothing was written. Keep
// polling: the group decides who goes on.
var ErrFenced = errors.New("another consumer has taken over the partition")

// Store keeps one consumer's offsets. Use it from the goroutine that polls.
type Store struct {
	table  table
	claims map[consumer.TopicPartition]row // as this store last wrote or read them
}

// Open creates the table gregor_offsets_v1 if it is missing. The consumer needs no automatic
// commits; with them on, tools can show its lag, but they do not decide where it resumes.
func Open(ctx context.Context, db *sql.DB, group string) (*Store, error) {
	if group == "" || len(group) > longestGroup {
		return nil, fmt.Errorf("the group's name is %d bytes long; want 1 to %d", len(group), longestGroup)
	}
	if err := db.PingContext(ctx); err != nil { // A server that cannot be reached would pass for SQLite.
		return nil, fmt.Errorf("reach the database: %w", err)
	}
	s := &Store{table: table{dialect: dialectOf(ctx, db), db: db, group: group}, claims: map[consumer.TopicPartition]row{}}
	if err := s.table.create(ctx); err != nil {
		return nil, fmt.Errorf("create the table of offsets: %w", err)
	}
	return s, nil
}

// Listener is for the consumer's Subscription. It calls Claim for the partitions assigned.
func (s *Store) Listener() consumer.Listener {
	forget := func(_ context.Context, _ *consumer.Consumer, partitions []consumer.TopicPartition) error {
		for _, tp := range partitions {
			delete(s.claims, tp)
		}
		return nil
	}
	claim := func(ctx context.Context, c *consumer.Consumer, partitions []consumer.TopicPartition) error {
		// Partitions can be lost at any moment, and then the member simply joins again.
		return errs.Unless(s.Claim(ctx, c, partitions), consumer.ErrNotAssigned)
	}
	return consumer.Listener{Assigned: claim, Revoked: forget, Lost: forget}
}

// Claim fences out the former owners of partitions that c holds, and seeks to the saved offsets.
// A partition without one starts where c would start it. Call it after Assign; after Subscribe,
// the Listener does.
func (s *Store) Claim(ctx context.Context, c *consumer.Consumer, partitions []consumer.TopicPartition) error {
	held := c.Assignment()
	for _, tp := range partitions {
		if _, found := slices.BinarySearchFunc(held, tp, consumer.TopicPartition.Compare); !found {
			return fmt.Errorf("claim %s: %w", tp, consumer.ErrNotAssigned)
		}
		claim, err := s.table.takeOver(ctx, tp, func() (int64, error) { return c.Position(ctx, tp) })
		if err == nil {
			s.claims[tp] = claim
			err = c.Seek(tp, claim.next)
		}
		if err != nil {
			return fmt.Errorf("claim %s: %w", tp, err)
		}
	}
	return nil
}

// Process runs work in a transaction that also saves the offsets after records, which must be
// the next that c handed out. On an error, drop whatever else was polled and poll again: c is
// moved back, and hands out exactly the records that the database does not have.
func (s *Store) Process(ctx context.Context, c *consumer.Consumer, records []consumer.Record, work func(*sql.Tx) error) error {
	next := consumer.After(records)
	err := s.checkUnsaved(records)
	if err == nil {
		err = s.transact(ctx, next, work)
	}
	if err != nil {
		return errors.Join(err, s.rewind(ctx, c, errors.Is(err, ErrFenced)))
	}
	for tp, offset := range next {
		s.claims[tp] = row{owner: s.claims[tp].owner, next: offset}
	}
	return nil
}

// checkUnsaved requires each partition's records to go on from the saved offset, with none left out or repeated.
func (s *Store) checkUnsaved(records []consumer.Record) error {
	expected := consumer.Offsets{}
	for _, record := range records {
		tp := record.TopicPartition()
		claim, claimed := s.claims[tp]
		next := max(claim.next, expected[tp])
		switch follows := record.Offset - record.Gap; {
		case !claimed:
			return fmt.Errorf("%s is not claimed: subscribe with the store's Listener, or call Claim", tp)
		case record.Offset < claim.next:
			return fmt.Errorf("offset %d of %s was processed before; to read it again, lower next_offset in %s", record.Offset, tp, tableName)
		case record.Offset < next:
			return fmt.Errorf("offset %d of %s is given twice: a rebalance or an error hands out again what was not saved, so drop what was polled before it", record.Offset, tp)
		case follows > next:
			return fmt.Errorf("offsets %d to %d of %s were left out: give Process every record that Poll hands out, in order", next, follows-1, tp)
		}
		expected[tp] = record.Offset + 1
	}
	return nil
}

func (s *Store) transact(ctx context.Context, next consumer.Offsets, work func(*sql.Tx) error) error {
	partitions := kafka.Sorted(next) // Rows are locked in order, so that two owners cannot deadlock.
	return s.table.inTransaction(ctx, func(tx *sql.Tx) error {
		// The check comes first, so that a former owner does no work.
		for _, tp := range partitions {
			if err := s.table.lock(ctx, tx, tp, s.claims[tp]); err != nil {
				return fmt.Errorf("lock the offset of %s: %w", tp, err)
			}
		}
		if err := work(tx); err != nil {
			return err
		}
		// The offsets come last, since a statement such as CREATE TABLE makes MySQL commit what precedes it.
		for _, tp := range partitions {
			if err := s.table.advance(ctx, tx, tp, s.claims[tp], next[tp]); err != nil {
				return fmt.Errorf("save the offset of %s: %w", tp, err)
			}
		}
		return nil
	})
}

// rewind needs no database unless the save was fenced, so it works while that is down. If a
// commit that seemed to fail went through, the next save is fenced, and that mends it.
func (s *Store) rewind(ctx context.Context, c *consumer.Consumer, fenced bool) (err error) {
	for tp := range s.claims {
		if fenced && err == nil {
			err = s.reconcile(ctx, c, tp)
		}
		err = errors.Join(err, errs.Unless(c.Seek(tp, s.claims[tp].next), consumer.ErrNotAssigned))
	}
	return err
}

// reconcile catches up with a row that is not as it was left.
func (s *Store) reconcile(ctx context.Context, c *consumer.Consumer, tp consumer.TopicPartition) error {
	stored, err := s.table.read(ctx, tp)
	switch {
	case errors.Is(err, sql.ErrNoRows):
		return fmt.Errorf("the row of %s was deleted from %s; start the consumer again", tp, tableName)
	case err != nil:
		return fmt.Errorf("read the offset of %s: %w", tp, err)
	case stored.owner == s.claims[tp].owner:
		s.claims[tp] = stored
		return nil
	case c.MemberID() == "":
		return nil
	}
	// The other may be the former owner, whose claim came late. The group knows: it takes a
	// commit only from a member in good standing.
	if err := c.CommitSync(ctx, consumer.Offsets{tp: stored.next}); err != nil {
		return errs.Unless(err, consumer.ErrFenced, consumer.ErrNotAssigned)
	}
	return s.Claim(ctx, c, []consumer.TopicPartition{tp})
}

// Offsets reads the group's saved offsets, whoever owns them.
func (s *Store) Offsets(ctx context.Context) (consumer.Offsets, error) {
	offsets, err := s.table.all(ctx)
	if err != nil {
		return nil, fmt.Errorf("read the saved offsets: %w", err)
	}
	return offsets, nil
}
