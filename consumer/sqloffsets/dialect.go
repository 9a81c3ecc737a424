package sqloffsets

import (
	"context"
	"database/sql"
	"strconv"
	"strings"
)

// dialect is what differs between the databases. The zero value is SQLite.
type dialect struct {
	postgres bool
	// autocommits is set for MySQL, unless its sessions have autocommit off already.
	autocommits bool
}

// dialectOf asks the server, since a driver's name does not tell. Each question is an error to those that it does not fit.
func dialectOf(ctx context.Context, db *sql.DB) dialect {
	var version string
	if db.QueryRowContext(ctx, "SELECT version()").Scan(&version) == nil && strings.HasPrefix(version, "PostgreSQL") {
		return dialect{postgres: true}
	}
	var on bool
	err := db.QueryRowContext(ctx, "SELECT @@autocommit").Scan(&on)
	return dialect{autocommits: err == nil && on}
}

// nameType keeps "Orders" apart from "orders", which MySQL's text does not.
func (d dialect) nameType(longest int) string {
	if d.postgres {
		return "TEXT"
	}
	return "VARBINARY(" + strconv.Itoa(longest) + ")"
}

// name is the argument for a column of nameType.
func (d dialect) name(name string) any {
	if d.postgres {
		return name
	}
	return []byte(name)
}

// spell numbers a statement's placeholders for PostgreSQL. No value is ever part of the statement.
func (d dialect) spell(statement string) string {
	for number := 1; d.postgres && strings.Contains(statement, "?"); number++ {
		statement = strings.Replace(statement, "?", "$"+strconv.Itoa(number), 1)
	}
	return statement
}
