package localcluster

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/gregor/gregor/test/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestWhatCannotWorkIsRefused(t *testing.T) {
	holding := func(path string) string {
		dir := t.TempDir()
		testenv.Must(t, os.MkdirAll(filepath.Join(dir, path), 0o750))
		return dir
	}
	for want, config := range map[string]Config{
		"at least one broker":       {},
		"sets listeners itself":     {Brokers: 1, Settings: map[string]string{"listeners": "PLAINTEXT://127.0.0.1:0"}},
		"sets log.dirs itself":      {Brokers: 1, Settings: map[string]string{"log.dirs": t.TempDir()}},
		"around the trace":          {Brokers: 1, Relays: struct{ Relays }{}, Settings: map[string]string{"advertised.port": "1"}},
		"cannot make a quorum of 3": {Brokers: 2, Quorum: 3},
		"without a quorum":          {Brokers: 1, Quorum: 1, Dir: holding("keeper")},
		"with a quorum of 1":        {Brokers: 1, Dir: holding("broker-1/metadata")},
	} {
		config.Binary = filepath.Join(t.TempDir(), "absent") // No broker starts, even if a refusal is missing.
		_, err := Start(testenv.Context(t), config)
		testenv.WantError(t, err, want)
	}
}
