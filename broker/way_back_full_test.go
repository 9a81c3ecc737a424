//go:build interop && full

package broker_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/cluster/hold"
	"github.com/gregor/gregor/test/peers"
	"github.com/gregor/gregor/test/testenv"
)

func (s *site) startKafkaOn(release peers.Release, id int32) *peers.Kafka {
	return peers.StartKafka(s.t, release, values{
		"broker.id": fmt.Sprint(id), "log.dirs": s.dirs[id], "zookeeper.connect": s.config.Listen, "controlled.shutdown.enable": "false",
	})
}

func (s *site) produceToKafka(k *peers.Kafka, version int16, content string) {
	testenv.Eventually(s.t, "Kafka to take a record", func() error {
		r := dialRaw(s.t, k.Addr)
		defer r.Close()
		return kerr.ErrorForCode(r.tryProduce(produceRequest("t", 0, 1, recordsFor(version, content)), version).ErrorCode)
	})
}

// awaitRoles returns once the broker has heard from the controller.
func (s *site) awaitRoles(id int32) {
	s.createAsOldKafka("probe", id)
	s.produceMessages(part("probe", 0), "x")
}

func TestFullGregorTakesOverFromKafka39AfterRaising(t *testing.T) {
	s := heldSite(t, nil, 1)
	s.createAsOldKafka("t", 1)
	s.produceMessages(part("t", 0), "a")
	s.stopCleanly(1)
	testenv.Must(t, hold.Raise(t.Context(), s.zk))

	k := s.startKafkaOn(peers.Kafka39, 1)
	s.produceToKafka(k, 7, "b")
	k.Stop()

	s.start(1)
	s.awaitRoles(1)
	s.expectNoStrays()
	testenv.WantEqual(t, "the log", contentsOf(t, []byte(s.bytesOf(1, "t-0"))), []string{"a", "b"})
}

func TestFullAnOldKafkaStartsAfterALogWasSetAside(t *testing.T) {
	s := heldSite(t, nil, 1)
	s.createAsOldKafka("t", 1)
	s.stopCleanly(1)
	// Kafka keeps the directory of a topic that was removed from ZooKeeper by hand, or moved while it was down.
	testenv.Must(t, os.Mkdir(filepath.Join(s.dirs[1], "gone-0"), 0o700))
	testenv.Must(t, os.WriteFile(filepath.Join(s.dirs[1], "gone-0", "00000000000000000000.log"), recordsFor(0, "x"), 0o600))
	s.start(1)
	s.awaitRoles(1)
	s.stopCleanly(1)
	for _, release := range []peers.Release{peers.Kafka08, peers.Kafka0102, peers.Kafka39} {
		k := s.startKafkaOn(release, 1)
		s.produceToKafka(k, 0, "a")
		k.Stop()
	}
	s.start(1)
	testenv.WantEqual(t, "what is set aside", contentsOf(t, []byte(s.setAside(1))), []string{"x"})
}

func TestFullKafkaStartsBesideWhatWasSetAsideWithNoHold(t *testing.T) {
	s := startSite(t, 1)
	s.create("t", []int32{1})
	s.produce(part("t", 0), "a")
	s.stopCleanly(1)
	// The first is set aside now, and the second is where the last release left it.
	for _, dir := range []string{"gone-0", "old-0." + strings.Repeat("0", 32) + "-stray"} {
		testenv.Must(t, os.Mkdir(filepath.Join(s.dirs[1], dir), 0o700))
		testenv.Must(t, os.WriteFile(filepath.Join(s.dirs[1], dir, "00000000000000000000.log"), recordsFor(9, "x"), 0o600))
	}
	s.start(1)
	s.produce(part("t", 0), "b")
	s.awaitLog("Set records aside")
	s.stopCleanly(1)
	for _, release := range []peers.Release{peers.Kafka28, peers.Kafka39} {
		k := s.startKafkaOn(release, 1)
		s.produceToKafka(k, 7, "c")
		k.Stop()
	}
	s.start(1)
	s.awaitContents(part("t", 0), "a", "b", "c", "c")
	testenv.WantEqual(t, "what is set aside", contentsOf(t, []byte(s.setAside(1))), []string{"x", "x"})
}
