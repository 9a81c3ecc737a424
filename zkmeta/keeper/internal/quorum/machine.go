package quorum

import (
	"errors"
	"fmt"
	"io"
	"sync/atomic"

	"github.com/hashicorp/raft"

	"github.com/gregor/gregor/internal/base/wait"
)

// snapshotEveryBytes bounds the log when its entries are large.
const snapshotEveryBytes = 64 << 20

// machineAdapter presents a Machine to the library, and decides when a snapshot is due.
type machineAdapter struct {
	Machine
	snapshotEvery  int
	entries, bytes int // since the last snapshot
	snapshotDue    chan struct{}
	broken         atomic.Bool
	failed         chan error
}

var errBroken = errors.New("this voter has failed")

func newMachineAdapter(machine Machine, snapshotEvery int) *machineAdapter {
	return &machineAdapter{
		Machine: machine, snapshotEvery: snapshotEvery,
		snapshotDue: make(chan struct{}, 1), failed: make(chan error, 1),
	}
}

func (m *machineAdapter) fail(err error) {
	if !m.broken.Swap(true) {
		m.failed <- err
	}
}

// Apply returns an error or nil. An empty entry only carries news of a commit.
func (m *machineAdapter) Apply(entry *raft.Log) any {
	if m.broken.Load() {
		return errBroken
	}
	if len(entry.Data) > 0 {
		if err := m.Machine.Apply(entry.Data); err != nil {
			m.fail(fmt.Errorf("apply entry %d: %w", entry.Index, err))
			return errBroken
		}
	}
	m.entries++
	m.bytes += len(entry.Data)
	if m.entries >= m.snapshotEvery || m.bytes >= snapshotEveryBytes {
		m.entries, m.bytes = 0, 0
		wait.Wake(m.snapshotDue)
	}
	return nil
}

func (m *machineAdapter) Snapshot() (raft.FSMSnapshot, error) {
	if m.broken.Load() {
		return nil, errBroken
	}
	return snapshot(m.Machine.Snapshot()), nil
}

func (m *machineAdapter) Restore(source io.ReadCloser) error {
	data, err := io.ReadAll(source)
	if err != nil {
		return err
	}
	return m.Machine.Restore(data)
}

type snapshot []byte

func (s snapshot) Persist(sink raft.SnapshotSink) error {
	_, err := sink.Write(s) // The library closes or cancels the sink.
	return err
}

func (snapshot) Release() {}

func (n *Node) takeSnapshots() {
	for {
		select {
		case <-n.ctx.Done():
			return
		case <-n.machine.snapshotDue:
			if err := n.raft.Snapshot().Error(); err != nil {
				n.config.Logger.WithError(err).Warn("No snapshot was taken; the log keeps growing until the next")
			}
		}
	}
}
