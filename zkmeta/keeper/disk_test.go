package keeper_test

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/zkmeta/keeper"
	"github.com/gregor/gregor/zkmeta/keeper/internal/protocol"
)

func snapshotFiles(t *testing.T, dir string) []string {
	files, err := filepath.Glob(filepath.Join(dir, "snapshots", "*[0-9]", "state.bin"))
	testenv.Must(t, err)
	return files
}

// fillUntilSnapshots writes to /counter until the log has been compacted, and returns the last value.
func fillUntilSnapshots(t *testing.T, c *rawClient, dir string) (last string) {
	c.must(t, createRequest("/counter", 0))
	for i := 0; len(snapshotFiles(t, dir)) < 2; i++ {
		last = strconv.Itoa(i)
		c.must(t, setRequest("/counter", last))
	}
	return last
}

func TestRestartKeepsNodesAndSessions(t *testing.T) {
	config := keeper.Config{Dir: t.TempDir(), SnapshotEvery: 10}
	k := start(t, config)
	c := openRaw(t, k.Addr(), longSession)
	c.must(t, createRequest("/in-snapshot", protocol.FlagEphemeral))
	last := fillUntilSnapshots(t, c, config.Dir)
	c.must(t, createRequest("/in-log", protocol.FlagEphemeral))
	before := c.must(t, protocol.Request{Op: protocol.OpExists, Path: "/counter"})
	testenv.Must(t, k.Close())

	c = openRaw(t, start(t, config).Addr(), c.Connect)
	after := c.must(t, protocol.Request{Op: protocol.OpGetData, Path: "/counter"})
	if data, stat := after.body.Text(), after.body.Stat(); data != last || stat != before.body.Stat() || after.zxid != before.zxid {
		t.Errorf("got %q and %+v at zxid %d, want %q at %d", data, stat, after.zxid, last, before.zxid)
	}
	owned := c.must(t, protocol.Request{Op: protocol.OpGetEphemerals, Path: "/"})
	if got := strings.Join(protocol.ReadList(owned.body, (*protocol.Decoder).Text), " "); got != "/in-log /in-snapshot" {
		t.Errorf("the session owns %q", got)
	}
}

func wantStartRefused(t *testing.T, config keeper.Config, want string) {
	t.Helper()
	config.Listen = "127.0.0.1:0"
	k, err := keeper.Start(config)
	if err == nil {
		testenv.Must(t, k.Close())
	}
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want %q", err, want)
	}
}

func TestDirectoryHasOneOwner(t *testing.T) {
	dir := t.TempDir()
	k := start(t, keeper.Config{Dir: dir})
	wantStartRefused(t, keeper.Config{Dir: dir}, "another keeper is using it")
	testenv.Must(t, k.Close())
	wantStartRefused(t, keeper.Config{Dir: dir, ID: 7}, "belongs to voter 0 of [0]")
	voters := []keeper.Voter{{ID: 0, Addr: testenv.FreeAddr(t)}, {ID: 1, Addr: testenv.FreeAddr(t)}}
	wantStartRefused(t, keeper.Config{Dir: dir, Voters: voters}, "the set of voters cannot change")
}

func TestDamagedDirectoryIsRefusedRatherThanServedEmpty(t *testing.T) {
	for want, damage := range map[string]func(dir string) error{
		"raft.db is missing": func(dir string) error { return os.Remove(filepath.Join(dir, "raft.db")) },
		"invalid database":   func(dir string) error { return os.WriteFile(filepath.Join(dir, "raft.db"), make([]byte, 1<<16), 0o600) },
		"the log is damaged": func(dir string) error { return os.RemoveAll(filepath.Join(dir, "snapshots")) },
		"failed to load any existing snapshots": func(dir string) (err error) {
			for _, file := range snapshotFiles(t, dir) {
				err = errors.Join(err, os.Truncate(file, 20))
			}
			return err
		},
	} {
		t.Run(want, func(t *testing.T) {
			config := keeper.Config{Dir: filepath.Join(t.TempDir(), "keeper"), SnapshotEvery: 4}
			k := start(t, config)
			fillUntilSnapshots(t, openRaw(t, k.Addr(), longSession), config.Dir)
			testenv.Must(t, errors.Join(k.Close(), damage(config.Dir)))
			wantStartRefused(t, config, want)
		})
	}
}
