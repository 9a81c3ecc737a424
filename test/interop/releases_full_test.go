//go:build interop && full

package interop

import (
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/gregor/gregor/test/peers"
	"github.com/gregor/gregor/test/testcluster"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/test/testenv/zktest"
	"github.com/gregor/gregor/zkmeta"
)

// realCluster is a real broker, and the flags by which the clients of each era reach it.
type realCluster struct {
	t              *testing.T
	release        peers.Release
	broker         *peers.Kafka
	zooKeeper      string
	oldEra, newEra []string
}

// TestFullCommandsOnEveryRelease takes the README's way, with default settings, on real Kafka: an
// old consumer reads some records, its offsets are migrated, and a new consumer reads the rest.
func TestFullCommandsOnEveryRelease(t *testing.T) {
	zooKeeper := peers.StartZooKeeper(t)
	for _, release := range peers.Releases {
		t.Run(string(release), func(t *testing.T) {
			c := startRealCluster(t, release, zooKeeper.Addr+"/"+string(release))
			c.gregor("", c.oldEra, "topics", "--create", "--topic", "orders", "--partitions", "1")
			c.gregor(orderLines(0, 50), c.oldEra, "produce", "--topic", "orders")
			c.gregor(orderLines(50, 100), c.newEra, "produce", "--topic", "orders", "--compression-codec", "gzip")

			c.leaveAnOldGroupAt(60)
			both := []string{"--zookeeper", c.zooKeeper, "--group", "billing"}
			if release == peers.Kafka4 {
				both = append(both, c.newEra...)
			}
			c.gregor("", both, "migrate", "apply", "--quiet-period", "0s", "--journal", filepath.Join(t.TempDir(), "journal"))
			c.gregor("", both, "migrate", "verify")

			// The second member starts from the first one's commit.
			c.wantConsumed(c.newGroup(), 60, 75)
			c.wantMirrored(75, 100)
			c.wantConsumed(c.newGroup(), 75, 100)

			if release != peers.Kafka4 {
				c.wantRestartAfterSettings()
			}
		})
	}
}

func startRealCluster(t *testing.T, release peers.Release, zooKeeper string) realCluster {
	zktest.Dial(t, zkmeta.Config{Connect: zooKeeper, CreateChroot: true})
	settings := map[string]string{"offsets.topic.num.partitions": "2", "zookeeper.connect": zooKeeper}
	c := realCluster{t: t, release: release, zooKeeper: zooKeeper, oldEra: []string{"--zookeeper", zooKeeper}}
	if release == peers.Kafka4 {
		delete(settings, "zookeeper.connect")
	}
	c.broker = peers.StartKafka(t, release, settings)
	c.newEra = []string{"--bootstrap-server", c.broker.Addr}
	if release == peers.Kafka4 {
		c.oldEra = c.newEra
	}
	return c
}

// wantMirrored moves the topic and the group to Gregor, and from there the topic to the release, if that is new enough.
func (c realCluster) wantMirrored(from, to int) {
	gregor := testcluster.Start(c.t, 1, map[string]string{"offsets.topic.num.partitions": "1"})
	atGregor := []string{"--bootstrap-server", gregor.Addr(1)}
	both := slices.Concat(c.oldEra, []string{"--target-bootstrap-server", gregor.Addr(1), "--topic", "orders"})
	c.gregor("", both, "mirror", "run", "--until-caught-up")
	c.gregor("", both, "mirror", "cutover", "--group", "billing", "--quiet-period", "0s", "--journal", filepath.Join(c.t.TempDir(), "journal"))
	c.gregor("", both, "mirror", "verify")
	c.wantConsumed(atGregor, from, to)
	if c.release.Before(peers.Kafka011) {
		return
	}
	c.gregor(orderLines(0, 10), atGregor, "produce", "--topic", "returns")
	back := slices.Concat(atGregor, []string{"--target-bootstrap-server", c.broker.Addr, "--topic", "returns"})
	c.gregor("", back, "mirror", "run", "--until-caught-up")
	c.gregor("", back, "mirror", "cutover", "--quiet-period", "0s")
	c.gregor("", back, "mirror", "verify")
}

// wantRestartAfterSettings writes settings through ZooKeeper, where the broker cannot refuse them.
func (c realCluster) wantRestartAfterSettings() {
	alter := []string{"configs", "--alter", "--entity-type", "topics", "--entity-name", "orders", "--add-config"}
	c.gregor("", c.oldEra, append(alter, "cleanup.policy=Delete")...)
	for setting, first := range map[string]peers.Release{"cleanup.policy=[Compact,delete]": peers.Kafka0102, "compression.type=ZSTD": peers.Kafka28} {
		said, err := peers.Command(c.t, testenv.Binary(c.t), slices.Concat(alter, []string{setting}, c.oldEra)...).CombinedOutput()
		tooOld := slices.Index(peers.Releases, c.release) < slices.Index(peers.Releases, first)
		if tooOld != (err != nil) || tooOld != strings.Contains(string(said), "needs Kafka") {
			c.t.Errorf("%s: %v: %s", setting, err, said)
		}
	}
	c.broker.Stop()
	c.broker.Start()
	c.gregor("", c.newEra, "consume", "--topic", "orders", "--from-beginning", "--max-messages", "1")
}

// leaveAnOldGroupAt writes the znode itself for Kafka 4, which has no ZooKeeper for an old consumer to read.
func (c realCluster) leaveAnOldGroupAt(offset int) {
	if c.release == peers.Kafka4 {
		zktest.Put(c.t, zktest.Dial(c.t, zkmeta.Config{Connect: c.zooKeeper}), "/consumers/billing/offsets/orders/0", strconv.Itoa(offset))
		return
	}
	c.wantConsumed(append(slices.Clone(c.oldEra), "--from-beginning"), 0, offset)
}

// newGroup commits to Kafka. In 0.8 its members still meet in ZooKeeper.
func (c realCluster) newGroup() []string {
	if c.release == peers.Kafka08 {
		return append(slices.Clone(c.oldEra), "--consumer-property", "offsets.storage=kafka", "--consumer-property", "dual.commit.enabled=false")
	}
	return c.newEra
}

func (c realCluster) wantConsumed(flags []string, from, to int) {
	c.t.Helper()
	printed := c.gregor("", flags, "consume", "--topic", "orders", "--group", "billing", "--max-messages", strconv.Itoa(to-from))
	testenv.WantEqual(c.t, "the records", printed, orderLines(from, to))
}

func (c realCluster) gregor(input string, flags []string, args ...string) string {
	c.t.Helper()
	cmd := peers.Command(c.t, testenv.Binary(c.t), append(args, flags...)...)
	cmd.Stdin = strings.NewReader(input)
	return peers.Output(c.t, cmd)
}

func orderLines(from, to int) string {
	var lines strings.Builder
	for number := from; number < to; number++ {
		fmt.Fprintf(&lines, `{"order":%d,"item":"tea","status":"paid"}`+"\n", number)
	}
	return lines.String()
}
