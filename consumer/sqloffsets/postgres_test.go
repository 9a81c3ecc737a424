//go:build interop && full

package sqloffsets_test

import (
	"database/sql"
	"errors"
	"testing"

	_ "github.com/jackc/pgx/v5/stdlib"
	_ "github.com/lib/pq"
	"golang.org/x/sync/errgroup"

	"github.com/gregor/gregor/consumer/sqloffsets"
	"github.com/gregor/gregor/test/peers"
	"github.com/gregor/gregor/test/testenv"
)

func TestFullOnPostgreSQL(t *testing.T) {
	source := peers.StartPostgreSQL(t)
	for _, driver := range []string{"pgx", "postgres"} {
		t.Run(driver, func(t *testing.T) {
			db := openDB(t, driver, source)
			_, err := db.Exec("DROP TABLE IF EXISTS seen")
			testenv.Must(t, err)
			openTogether(t, db)
			storeSuite(t, db)
		})
	}
	allUnderFire(t, "pgx", source, "exactly once")
}

// openTogether is a fleet's first start. In PostgreSQL, CREATE TABLE IF NOT EXISTS fails for those that lose the race.
func openTogether(t *testing.T, db *sql.DB) {
	const fleet = 8
	db.SetMaxIdleConns(fleet)
	for range 10 {
		_, err := db.Exec("DROP TABLE IF EXISTS gregor_offsets_v1")
		var opening errgroup.Group
		for range fleet {
			opening.Go(func() error {
				_, err := sqloffsets.Open(t.Context(), db, "fleet")
				return err
			})
		}
		testenv.Must(t, errors.Join(err, opening.Wait()))
	}
}
