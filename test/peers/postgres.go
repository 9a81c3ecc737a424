package peers

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/gregor/gregor/test/testenv"
)

// nobody is Debian's user and group of that name. PostgreSQL refuses to run as root.
const nobody = 65534

// StartPostgreSQL runs Debian's server for the length of the test, and returns the URL of an empty database.
func StartPostgreSQL(t testing.TB) string {
	t.Helper()
	releases, err := filepath.Glob("/usr/lib/postgresql/*/bin/postgres")
	if len(releases) == 0 {
		t.Fatalf("PostgreSQL is missing (%v); run .ci/install --full", err)
	}
	dir, err := os.MkdirTemp("", "gregor-postgres-") // Only its owner can enter what t.TempDir gives.
	testenv.Must(t, err)
	testenv.Cleanup(t, func() error { return os.RemoveAll(dir) })
	var prefix []string
	if os.Geteuid() == 0 {
		testenv.Must(t, os.Chown(dir, nobody, nobody))
		id := strconv.Itoa(nobody)
		prefix = []string{"setpriv", "--reuid=" + id, "--regid=" + id, "--clear-groups", "--pdeathsig=keep"}
	}
	command := func(program string, args ...string) *exec.Cmd {
		line := append(append(prefix[:len(prefix):len(prefix)], filepath.Join(filepath.Dir(releases[0]), program)), args...)
		cmd := Command(t, line[0], line[1:]...)
		cmd.Dir = dir
		return cmd
	}
	Output(t, command("initdb", "--pgdata=data", "--username=gregor", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync"))

	addr := testenv.FreeAddr(t)
	url := "postgres://gregor@" + addr + "/postgres?sslmode=disable"
	cmd := command("postgres", "-D", "data", "-h", "127.0.0.1", "-p", port(addr), "-k", "", "--fsync=off")
	server, err := launch(cmd, filepath.Join(t.TempDir(), "output"), func() error { return command("pg_isready", "--dbname="+url).Run() })
	testenv.Must(t, err)
	// Killing it would leave its shared memory behind. It stops once the test's connections have closed.
	testenv.Cleanup(t, func() error { return server.Stop(testenv.Patience) })
	return url
}
