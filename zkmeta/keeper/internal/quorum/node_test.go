package quorum

import (
	"context"
	"errors"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/gregor/gregor/test/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// picky applies any entry but "unreadable".
type picky struct{ Machine }

func (picky) Apply(entry []byte) error {
	if string(entry) == "unreadable" {
		return errors.New("a later format")
	}
	return nil
}

func TestVoterStopsRatherThanSkipOrLoseAnEntry(t *testing.T) {
	for want, breakIt := range map[string]func(*Node) (entry string){
		"a later format": func(*Node) string { return "unreadable" },
		"write to raft.db": func(n *Node) string {
			testenv.Must(t, n.store.close())
			return "fine"
		},
	} {
		t.Run(want, func(t *testing.T) {
			n, err := Open(Config{
				Voters: map[int32]string{0: ""}, Dir: t.TempDir(), ElectionTimeout: testenv.Patience, SnapshotEvery: 100, Logger: testenv.Logger(t),
			}, picky{})
			testenv.Must(t, err)
			n.Serve(func(net.Conn) {})
			testenv.Cleanup(t, n.Close)
			testenv.Must(t, n.Commit(testenv.Context(t), []byte("fine")))

			ctx, cancel := context.WithCancel(t.Context())
			cancel() // One attempt is made all the same.
			if err := n.Commit(ctx, []byte(breakIt(n))); err == nil {
				t.Error("the entry was acknowledged")
			}
			select {
			case err := <-n.Failed():
				if !strings.Contains(err.Error(), want) {
					t.Errorf("it failed with %v", err)
				}
			case <-time.After(testenv.Patience):
				t.Error("it did not fail")
			}
		})
	}
}
