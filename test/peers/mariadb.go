package peers

import (
	"database/sql"
	"os/user"
	"path/filepath"
	"testing"

	"github.com/go-sql-driver/mysql"

	"github.com/gregor/gregor/test/testenv"
)

// StartMariaDB runs a server for the length of the test, and returns the data source name of
// an empty database for the "mysql" driver.
func StartMariaDB(t testing.TB) string {
	t.Helper()
	account, err := user.Current()
	testenv.Must(t, err)
	dir, addr := t.TempDir(), testenv.FreeAddr(t)
	shared := []string{
		"--no-defaults", "--user=" + account.Username, "--datadir=" + filepath.Join(dir, "data"), "--tmpdir=" + dir,
		"--innodb-log-file-size=16M", "--innodb-flush-log-at-trx-commit=2",
	}
	Output(t, Command(t, "mariadb-install-db", append(shared, "--auth-root-authentication-method=normal", "--skip-test-db")...))

	config := mysql.NewConfig()
	config.User, config.Net, config.Addr, config.Logger = "root", "tcp", addr, &mysql.NopLogger{}
	connector, err := mysql.NewConnector(config)
	testenv.Must(t, err)
	db := sql.OpenDB(connector)
	defer func() { testenv.Must(t, db.Close()) }()

	cmd := Command(t, "/usr/sbin/mariadbd", append(shared, "--bind-address=127.0.0.1", "--port="+port(addr), "--socket=socket")...)
	server, err := launch(cmd, filepath.Join(dir, "output"), db.Ping)
	testenv.Must(t, err)
	testenv.Cleanup(t, server.Kill)

	config.DBName = "gregor"
	_, err = db.Exec("CREATE DATABASE " + config.DBName)
	testenv.Must(t, err)
	return config.FormatDSN()
}
