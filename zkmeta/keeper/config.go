package keeper

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"math"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/gregor/gregor/internal/base/logging"
	"github.com/gregor/gregor/zkmeta/keeper/internal/quorum"
	"github.com/gregor/gregor/zkmeta/keeper/internal/server"
	"github.com/gregor/gregor/zkmeta/keeper/internal/tree"
)

// Config describes one voter. A zero value takes the default given beside it.
type Config struct {
	// Listen is the address for ZooKeeper's clients. It may be empty if Voters is set, because
	// the quorum's port serves them too.
	Listen string
	// Dir holds the log and the snapshots, and is locked while the keeper runs.
	Dir string
	// InMemory, in place of Dir, keeps nothing when the keeper stops.
	InMemory bool
	// ReserveBytes is how much room a file in Dir holds for the log, should others fill the disk.
	ReserveBytes int64

	// Voters lists the whole quorum, the same on every voter. Without it the keeper is alone.
	// The addresses may change over a directory's life, but the ids may not.
	Voters []Voter
	// ID picks this voter among the Voters.
	ID int32
	// QuorumListen is where to bind the quorum's port. The default is this voter's address.
	QuorumListen string
	// TLS secures the quorum's port in both directions. It needs Certificates, RootCAs and
	// ClientCAs; whoever connects to that port must show a certificate.
	TLS *tls.Config
	// ElectionTimeout is how long voters wait for a silent leader: 500 ms.
	ElectionTimeout time.Duration
	// SnapshotEvery is the number of log entries between snapshots: 8192.
	SnapshotEvery int

	// ReapEvery is how often the leader deletes the container and TTL nodes that are due: 1 minute.
	ReapEvery time.Duration
	// MaxSessionTimeout is the most that a client is granted: 60 s. The least is 200 ms.
	MaxSessionTimeout time.Duration
	// MaxConnections bounds this voter's clients: 4096.
	MaxConnections int

	// Logger may be nil, for silence.
	Logger logrus.FieldLogger
}

// Voter is a member of the quorum, with the host:port where the others reach it.
type Voter struct {
	ID   int32
	Addr string
}

// ParseVoters reads a list in the form of controller.quorum.voters: "1@host:9093,2@host:9094".
func ParseVoters(list string) ([]Voter, error) {
	var voters []Voter
	for item := range strings.SplitSeq(list, ",") {
		if item = strings.TrimSpace(item); item == "" {
			continue
		}
		idText, addr, _ := strings.Cut(item, "@")
		id, err := strconv.ParseInt(idText, 10, 32)
		if err != nil {
			return nil, fmt.Errorf("voter %q is not of the form id@host:port", item)
		}
		voters = append(voters, Voter{ID: int32(id), Addr: addr})
	}
	if _, err := addresses(voters); err != nil {
		return nil, err
	}
	return voters, nil
}

// String gives the form that ParseVoters reads.
func (v Voter) String() string { return fmt.Sprintf("%d@%s", v.ID, v.Addr) }

func addresses(voters []Voter) (map[int32]string, error) {
	byID, taken := map[int32]string{}, map[string]bool{}
	for _, voter := range voters {
		host, port, err := net.SplitHostPort(voter.Addr)
		if err == nil {
			_, err = strconv.ParseUint(port, 10, 16)
		}
		if err != nil || host == "" || voter.ID < 0 {
			return nil, fmt.Errorf("voter %q is not of the form id@host:port", voter)
		}
		if byID[voter.ID] != "" || taken[voter.Addr] {
			return nil, fmt.Errorf("voter %q has the id or the address of another", voter)
		}
		byID[voter.ID], taken[voter.Addr] = voter.Addr, true
	}
	return byID, nil
}

func (c Config) withDefaults() Config {
	c.ElectionTimeout = cmp.Or(c.ElectionTimeout, 500*time.Millisecond)
	c.SnapshotEvery = cmp.Or(c.SnapshotEvery, 8192)
	c.MaxSessionTimeout = cmp.Or(c.MaxSessionTimeout, time.Minute)
	c.ReapEvery = cmp.Or(c.ReapEvery, time.Minute)
	c.MaxConnections = cmp.Or(c.MaxConnections, 4096)
	c.Logger = logging.OrSilent(c.Logger)
	return c
}

func (c Config) validate() error {
	const shortestTimeout = 20 * time.Millisecond
	switch {
	case c.InMemory == (c.Dir != ""):
		return errors.New("set either Dir or InMemory")
	case c.Listen == "" && len(c.Voters) == 0:
		return errors.New("set Listen or Voters")
	case len(c.Voters) == 0 && (c.TLS != nil || c.QuorumListen != ""):
		return errors.New("TLS and QuorumListen are for the quorum's port; set Voters too")
	case c.TLS != nil && len(c.TLS.Certificates) == 0 && c.TLS.GetCertificate == nil:
		return errors.New("TLS needs a certificate")
	case c.TLS != nil && (c.TLS.RootCAs == nil || c.TLS.ClientCAs == nil): // Nil would trust every public authority.
		return errors.New("TLS needs RootCAs and ClientCAs, with the authority that signs the nodes' certificates")
	case c.ElectionTimeout < shortestTimeout:
		return fmt.Errorf("ElectionTimeout must be %v or more", shortestTimeout)
	case c.MaxSessionTimeout < server.MinSessionTimeout || c.MaxSessionTimeout.Milliseconds() > math.MaxInt32:
		return fmt.Errorf("MaxSessionTimeout must be from %v to 24 days", server.MinSessionTimeout)
	case c.MaxConnections < 0 || c.SnapshotEvery < 0 || c.ReapEvery < 0:
		return errors.New("MaxConnections, SnapshotEvery and ReapEvery must not be negative")
	}
	return nil
}

func (c Config) forQuorum() (quorum.Config, error) {
	voters, err := addresses(c.Voters)
	switch {
	case err != nil:
		return quorum.Config{}, err
	case len(voters) == 0:
		voters[c.ID] = ""
	case voters[c.ID] == "":
		return quorum.Config{}, fmt.Errorf("id %d is not among the voters %v", c.ID, c.Voters)
	}
	return quorum.Config{
		ID: c.ID, Voters: voters, Listen: cmp.Or(c.QuorumListen, voters[c.ID]), Dir: c.Dir, ReserveBytes: c.ReserveBytes, TLS: c.TLS,
		ElectionTimeout: c.ElectionTimeout, SnapshotEvery: c.SnapshotEvery, MaxConnections: c.MaxConnections, Logger: c.Logger,
		Format: tree.ExtendedFormat,
	}, nil
}
