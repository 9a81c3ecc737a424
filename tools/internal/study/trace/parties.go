package trace

import (
	"cmp"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"

	"github.com/prometheus/procfs"

	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/znode"
)

// ZooKeeperName is the party of all its servers.
const ZooKeeperName = "ZooKeeper"

// BrokerName is the name of a broker's party.
func BrokerName(id int32) string { return fmt.Sprintf("broker %d", id) }

func brokerParty(id int32) Party { return Party{Name: BrokerName(id), Kind: BrokerKind} }

func (r *Recorder) declare(clientID string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.declared[clientID] = clientID != ""
}

func (r *Recorder) isDeclared(clientID string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.declared[clientID]
}

// BrokerStarted tells which process a broker is, for its connections that carry no client id.
func (r *Recorder) BrokerStarted(id int32, pid int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.brokerPIDs[id] = pid
}

// processParty names a process, as "kcat 4711". It has no name for this one, which may hold many clients.
func (r *Recorder) processParty(process procfs.Proc) Party {
	program, err := process.Comm()
	if err != nil || process.PID == os.Getpid() {
		return Party{}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for id, pid := range r.brokerPIDs {
		if pid == process.PID {
			return brokerParty(id)
		}
	}
	return Party{Name: fmt.Sprintf("%s %d", clip(program), process.PID), Kind: ClientKind}
}

// caller works out which party has opened a connection.
type caller struct {
	recorder *Recorder
	peer     net.Conn
	clientID string
	// session names a ZooKeeper client of which nothing else is known.
	session string
	// named is set if the client id says all. Otherwise process is, where it can be found.
	named, process Party
	sought         bool
}

// identify takes note of a client id. It must be called before a request is passed on, while the
// process that waits for the answer is still there.
func (c *caller) identify(clientID string) {
	if clientID != c.clientID {
		c.clientID, c.named = clientID, Party{}
		number, isBroker := strings.CutPrefix(clientID, kafka.BrokerClientID)
		if id, valid := znode.ParseIndex(number); isBroker && valid {
			c.named = brokerParty(id)
		} else if c.recorder.isDeclared(clientID) {
			c.named = Party{Name: clientID, Kind: ClientKind}
		}
	}
	if c.named.Name == "" && !c.sought {
		c.sought = true
		if process, found := processAt(c.peer); found {
			c.process = c.recorder.processParty(process)
		}
	}
}

func (c *caller) party() Party {
	c.identify(c.clientID)
	party := cmp.Or(c.named, c.process, Party{Name: cmp.Or(c.clientID, c.session, "unknown client"), Kind: ClientKind})
	if party.Kind == ClientKind {
		party.Client = c.clientID
	}
	return party
}

// processAt finds the process at the other end of a connection, on a system whose /proc tells. Only
// that ties a client's ZooKeeper session to its connections to brokers.
func processAt(conn net.Conn) (process procfs.Proc, found bool) {
	system, err := procfs.NewDefaultFS()
	if err != nil {
		return process, false
	}
	socket, found := socketAt(system, conn)
	processes, err := system.AllProcs()
	if !found || err != nil {
		return process, false
	}
	// A client is most likely among the newest.
	slices.SortFunc(processes, func(a, b procfs.Proc) int { return cmp.Compare(b.PID, a.PID) })
	for _, candidate := range processes {
		// Another user's process, or one that has ended, shows no files.
		if files, _ := candidate.FileDescriptorTargets(); slices.Contains(files, socket) {
			return candidate, true
		}
	}
	return process, false
}

// socketAt gives the name that the other end of a connection has among its process's files.
func socketAt(system procfs.FS, conn net.Conn) (name string, found bool) {
	theirs, ours := conn.RemoteAddr().(*net.TCPAddr), conn.LocalAddr().(*net.TCPAddr)
	// Java reaches IPv4 from IPv6 sockets.
	tables := []func() (procfs.NetTCP, error){system.NetTCP, system.NetTCP6} //nolint:staticcheck // Netlink is quicker, but not worth another library.
	for _, table := range tables {
		sockets, _ := table() // A system may lack either.
		for _, s := range sockets {
			if s.LocalPort == uint64(theirs.Port) && s.RemPort == uint64(ours.Port) && s.LocalAddr.Equal(theirs.IP) && s.Inode != 0 {
				return fmt.Sprintf("socket:[%d]", s.Inode), true
			}
		}
	}
	return "", false
}
