package keeper_test

import (
	"crypto/tls"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"
	logtest "github.com/sirupsen/logrus/hooks/test"

	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/test/testenv/testcert"
	"github.com/gregor/gregor/zkmeta/keeper"
	"github.com/gregor/gregor/zkmeta/keeper/internal/protocol"
)

func TestConnectionSessionAndWatchOutliveTheLeader(t *testing.T) {
	t.Parallel()
	c := startCluster(t, keeper.Config{})
	leader, second, third := c.awaitSettled()
	moved := openRaw(t, c.addr(leader), longSession)
	moved.must(t, createRequest("/moved", protocol.FlagEphemeral))
	_, _, deleted, err := connect(t, c.addr(third)).GetW("/moved")
	testenv.Must(t, err)

	// The versions show that no write was lost or applied twice.
	wantPipelineInOrder(t, openRaw(t, c.addr(second), longSession), func() { c.kill(leader) })

	moved = openRaw(t, c.addr(second), moved.Connect)
	moved.must(t, protocol.Request{Op: protocol.OpGetData, Path: "/moved"})
	moved.must(t, protocol.Request{Op: protocol.OpCloseSession})
	wantEvent(t, deleted, zk.EventNodeDeleted)
}

func TestLeaderExpiresOnlyTheSilentSessionsOfAFollower(t *testing.T) {
	t.Parallel()
	c := startCluster(t, keeper.Config{InMemory: true})
	leader, follower, _ := c.awaitSettled()
	const timeout = 3 * time.Second
	pinging, _, err := zk.Connect([]string{c.addr(follower)}, timeout, zk.WithLogger(quiet{}))
	testenv.Must(t, err)
	defer pinging.Close()
	awaitSession(t, pinging)
	create(t, pinging, "/pinging", "", zk.FlagEphemeral)
	// Opened later and for longer, so the other would expire first if its pings did not count.
	silent := openRaw(t, c.addr(follower), protocol.Connect{TimeoutMillis: int32(timeout.Milliseconds()) + 300})
	silent.must(t, createRequest("/silent", protocol.FlagEphemeral))

	wantHangUp(t, silent)
	_, silentCode := c.read(leader, "/silent")
	if _, code := c.read(leader, "/pinging"); code != protocol.OK || silentCode != protocol.NoNode {
		t.Errorf("the pinging session's node has code %d, and the silent one's %d", code, silentCode)
	}
}

func TestMinorityTakesNoWritesAndExpiresNoSession(t *testing.T) {
	t.Parallel()
	c := startCluster(t, keeper.Config{InMemory: true})
	leader, second, _ := c.awaitSettled()
	stranded := openRaw(t, c.addr(leader), longSession)
	stranded.must(t, createRequest("/a", 0))
	short := openRaw(t, c.addr(leader), protocol.Connect{TimeoutMillis: 2000})

	c.eachLink(leader, (*testenv.Proxy).Stall)
	testenv.Must(t, stranded.send(setRequest("/a", "minority")))
	pingUntilHungUp(t, short)
	c.wantNoQuorum(leader)
	if got := c.voters[leader].Sessions(); len(got) != 2 {
		t.Errorf("the minority has sessions %+v, want both still", got)
	}
	openRaw(t, c.addr(second), stranded.Connect).must(t, setRequest("/a", "majority"))

	// The write from the session's old connection must not land on top of its later one.
	c.eachLink(leader, (*testenv.Proxy).Heal)
	wantHangUp(t, stranded)
	c.awaitSettled()
	c.wantEverywhere("/a", "majority")
}

// pingUntilHungUp returns when the last ping that got an answer was sent.
func pingUntilHungUp(t *testing.T, client *rawClient) (lastAnswered time.Time) {
	testenv.Eventually(t, "the voter to hang up", func() error {
		sent := time.Now()
		if _, err := client.call(protocol.Request{Op: protocol.OpPing}); err == nil {
			lastAnswered = sent
			return errors.New("it still answers")
		}
		return nil
	})
	wantHangUp(t, client)
	return lastAnswered
}

// A client counts on its session for a timeout after each answer, while the leader counts from the cut.
func TestFollowerThatIsCutOffStopsAnsweringLongBeforeSessionsExpire(t *testing.T) {
	t.Parallel()
	c := startCluster(t, keeper.Config{InMemory: true})
	_, follower, _ := c.awaitSettled()
	const timeout = 1600 * time.Millisecond
	client := openRaw(t, c.addr(follower), protocol.Connect{TimeoutMillis: int32(timeout.Milliseconds())})
	c.eachLink(follower, (*testenv.Proxy).Stall)
	cut := time.Now()
	if late := pingUntilHungUp(t, client).Sub(cut); late > timeout/8 {
		t.Errorf("it answered a ping sent %v after the cut", late)
	}
}

func TestCloseDoesNotWaitForAClientThatWaitsForTheQuorum(t *testing.T) {
	t.Parallel()
	c := startCluster(t, keeper.Config{InMemory: true, MaxSessionTimeout: time.Hour})
	_, follower, _ := c.awaitSettled()
	client := openRaw(t, c.addr(follower), protocol.Connect{TimeoutMillis: int32(time.Hour.Milliseconds())})
	c.eachLink(follower, (*testenv.Proxy).Cut)
	// Writes pile up until the voter stops reading them.
	for client.send(setRequest("/", strings.Repeat("x", 500_000))) == nil {
		testenv.Must(t, client.SetWriteDeadline(time.Now().Add(300*time.Millisecond)))
	}
	closed := make(chan error, 1)
	go func() { closed <- c.voters[follower].Close() }()
	select {
	case err := <-closed:
		testenv.Must(t, err)
	case <-time.After(testenv.Patience):
		t.Fatal("Close is still waiting")
	}
}

func TestVoterThatWasLongDownCatchesUpFromASnapshot(t *testing.T) {
	t.Parallel()
	c := startCluster(t, keeper.Config{SnapshotEvery: 16})
	leader, _, absent := c.awaitSettled()
	c.kill(absent)
	last := fillUntilSnapshots(t, openRaw(t, c.addr(leader), longSession), c.configs[leader].Dir)
	if status := c.status(); status.Voters[absent].Role != "unreachable" || status.Voters[absent].Error == "" {
		t.Errorf("status = %+v", status)
	}
	c.start(absent)
	c.wantEverywhere("/counter", last)
	if len(snapshotFiles(t, c.configs[absent].Dir)) == 0 {
		t.Error("it has no snapshot")
	}
}

func TestStatusShowsTheLagOfAVoterThatGetsNoEntries(t *testing.T) {
	t.Parallel()
	c := startCluster(t, keeper.Config{InMemory: true})
	_, _, behind := c.awaitSettled()
	for from := range c.links {
		c.links[from][behind].Cut()
	}
	client := openRaw(t, c.addr((behind+1)%3), longSession)
	for i := range 5 {
		client.must(t, createRequest(fmt.Sprint("/", i), 0))
	}
	testenv.Eventually(t, "the lag", func() error {
		status, err := keeper.QueryStatus(t.Context(), c.addr(behind), nil)
		if err == nil && (status.Leader < 0 || status.Voters[behind].Lag < 5 || status.Voters[status.Leader].Lag != 0) {
			return fmt.Errorf("%+v", status)
		}
		return err
	})
}

// A write is on two voters. One loses its disk and the other is down. If the first voted under its
// old name it would elect the third, which never had the write.
func TestVoterThatLostItsDiskDoesNotVote(t *testing.T) {
	t.Parallel()
	c := startCluster(t, keeper.Config{})
	const amnesiac, keepsIt, missedIt = 0, 1, 2 // Voter 0 is also the one that founds quorums.
	c.kill(missedIt)
	client := openRaw(t, c.addr(keepsIt), longSession)
	client.must(t, createRequest("/a", 0))
	client.must(t, setRequest("/a", "acknowledged"))
	c.kill(keepsIt)
	c.kill(amnesiac)
	c.wipe(amnesiac)

	c.start(amnesiac, missedIt)
	c.wantNoQuorum(missedIt)
	if status := c.status(); status.Leader != -1 || status.Voters[amnesiac].Role != "joining" {
		t.Errorf("status = %+v", status)
	}

	c.start(keepsIt)
	c.awaitSettled()
	c.wantEverywhere("/a", "acknowledged")
	// It is a full voter again.
	c.kill(keepsIt)
	openRaw(t, c.addr(amnesiac), longSession).must(t, setRequest("/a", "again"))
}

func TestNewQuorumWaitsForEveryVoter(t *testing.T) {
	t.Parallel()
	c := newCluster(t, keeper.Config{InMemory: true})
	c.start(0, 1)
	c.wantNoQuorum(0)
	if got := sendWord(t, c.addr(0), "srvr"); !strings.Contains(got, "not currently serving") {
		t.Errorf("srvr = %q", got)
	}
	c.start(2)
	c.awaitSettled()
}

func TestDirectoryOfAnotherQuorumIsKeptOut(t *testing.T) {
	t.Parallel()
	ours, theirs := startCluster(t, keeper.Config{}), startCluster(t, keeper.Config{})
	theirs.kill(2)
	ours.kill(2)
	ours.configs[2].Dir = theirs.configs[2].Dir
	ours.start(2)
	testenv.Eventually(t, "the refusal", func() error {
		if status := ours.status(); !strings.Contains(status.Voters[2].Error, "another quorum") {
			return fmt.Errorf("%+v", status)
		}
		return nil
	})
	ours.wantNoQuorum(2)
	testenv.Must(t, ours.voters[2].Close())
}

func TestQuorumPortServesClientsToo(t *testing.T) {
	t.Parallel()
	c := startCluster(t, keeper.Config{InMemory: true})
	create(t, connect(t, c.configs[1].QuorumListen), "/a", "x", 0)
	c.wantEverywhere("/a", "x")
}

func TestQuorumPortTakesOnlyTrustedCertificates(t *testing.T) {
	t.Parallel()
	trusted := newTLS(t)
	c := startCluster(t, keeper.Config{InMemory: true, TLS: trusted})
	create(t, connect(t, c.addr(1)), "/a", "x", 0)
	c.wantEverywhere("/a", "x")

	port := c.configs[0].QuorumListen
	if status, err := keeper.QueryStatus(t.Context(), port, trusted); err != nil || len(status.Voters) != 3 {
		t.Errorf("status = %+v, %v", status, err)
	}
	for name, security := range map[string]*tls.Config{
		"plaintext":             nil,
		"no certificate":        {RootCAs: trusted.RootCAs},
		"untrusted certificate": {RootCAs: trusted.RootCAs, Certificates: newTLS(t).Certificates},
	} {
		if _, err := keeper.QueryStatus(t.Context(), port, security); err == nil {
			t.Errorf("%s was served", name)
		}
	}
}

func TestBothSidesLogWhyAVoterWithAForeignCertificateIsLeftOut(t *testing.T) {
	t.Parallel()
	c := newCluster(t, keeper.Config{TLS: newTLS(t)})
	logger, logged := logtest.NewNullLogger()
	for id := range c.configs {
		c.configs[id].Logger = logger
	}
	awaitWarning := func(message, reason string) {
		t.Helper()
		testenv.Eventually(t, "a warning", func() error {
			for _, entry := range logged.AllEntries() {
				if strings.Contains(entry.Message, message) && strings.Contains(fmt.Sprint(entry.Data["error"]), reason) {
					return nil
				}
			}
			return fmt.Errorf("none says %q with %q", message, reason)
		})
	}
	c.start(0, 1, 2)
	c.awaitSettled()
	c.kill(2)
	awaitWarning("Voter 2 is not taking part", "")

	c.configs[2].TLS = c.configs[2].TLS.Clone()
	c.configs[2].TLS.Certificates = newTLS(t).Certificates
	c.start(2)
	awaitWarning("Voter 2 is not taking part", "unknown authority")
	awaitWarning("failed on the quorum's port", "certificate")
}

// newTLS has a certificate from a new authority, and trusts that alone.
func newTLS(t *testing.T) *tls.Config {
	authority := testcert.NewAuthority(t)
	own := authority.Issue(t, "127.0.0.1").TLS()
	return &tls.Config{Certificates: []tls.Certificate{own}, RootCAs: authority.Pool(), ClientCAs: authority.Pool()}
}
