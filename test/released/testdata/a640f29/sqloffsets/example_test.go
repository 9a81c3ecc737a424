package sqloffsets_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log"

	_ "modernc.org/sqlite"

	"github.com/gregor/gregor/consumer"
	"github.com/gregor/gregor/consumer/sqloffsets"
	"github.com/gregor/gregor/test/testcluster"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// A failure after the insert undoes the insert and the offset together, so the record comes again
// and is billed once.
func Example_exactlyOnce() {
	zooKeeper, stop := testcluster.ForExample("orders", "tea", "rice", "salt")
	defer stop()

	ctx := context.Background()
	db, err := sql.Open("sqlite", ":memory:") // Or "mysql".
	check(err)
	db.SetMaxOpenConns(1) // Each connection to :memory: would have a database of its own.
	_, err = db.Exec("CREATE TABLE bills (item TEXT)")
	check(err)
	store, err := sqloffsets.Open(ctx, db, "billing")
	check(err)

	config := consumer.DefaultConfig()
	config.ZooKeeper, config.Group = zooKeeper, "billing"
	config.Reset, config.AutoCommit, config.MaxPollRecords = consumer.Earliest, false, 1
	c, err := consumer.New(ctx, config)
	check(err)
	check(c.Subscribe(consumer.Subscription{Topics: []string{"orders"}, Listener: store.Listener()}))

	for _, trouble := range []error{nil, errors.New("the printer jammed"), nil, nil} {
		records, err := c.Poll(ctx)
		check(err)
		err = store.Process(ctx, c, records, func(tx *sql.Tx) error {
			for _, record := range records {
				if _, err := tx.Exec("INSERT INTO bills VALUES (?)", string(record.Value)); err != nil {
					return err
				}
			}
			return trouble
		})
		if err != nil {
			fmt.Printf("%s: %v\n", records[0].Value, err)
		}
	}

	var billed string
	check(db.QueryRow("SELECT group_concat(item, ' ') FROM bills").Scan(&billed))
	fmt.Println("billed", billed)
	check(errors.Join(c.Close(ctx), db.Close()))
	// Output:
	// rice: the printer jammed
	// billed tea rice salt
}
