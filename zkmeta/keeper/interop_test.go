//go:build interop

package keeper_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/test/peers"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/zkmeta/keeper"
)

func TestInteropKazoo(t *testing.T) {
	c := startCluster(t, keeper.Config{InMemory: true})
	got := peers.Output(t, peers.Python(t, "testdata/recipes.py", strings.Join([]string{c.addr(0), c.addr(1), c.addr(2)}, ",")))
	const want = `create2 /kazoo/n-0000000000 3
watch CHANGED two
multi RolledBackError BadVersionError None
acl refused
lock True False True
`
	if got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}

func TestInteropZkCli(t *testing.T) {
	addr := start(t, keeper.Config{}).Addr()
	conn := connect(t, addr)
	create(t, conn, "/offset", "12345", 0)
	create(t, conn, "/doomed", "", 0)
	create(t, conn, "/doomed/child", "", 0)

	cli := peers.ZkCli(t, addr)
	cli.Stdin = strings.NewReader(`get -s /offset
addauth digest ann:secret
create /secret hush auth::cdrwa
getAcl /secret
create -e /passing
deleteall /doomed
set /offset 6
ls /
quit
`)
	output := peers.Output(t, cli)
	for _, want := range []string{"12345\n", "dataLength = 5", "'digest,'ann:", "[offset, passing, secret, zookeeper]"} {
		if !strings.Contains(output, want) {
			t.Errorf("%q is missing from:\n%s", want, output)
		}
	}
	wantData(t, conn, "/offset", "6")
	if children, _, err := conn.Children("/"); err != nil || slices.Contains(children, "passing") {
		t.Errorf("after quit the root has %v, %v", children, err)
	}
}

func TestInteropZooKeeperReapsTheSameNodes(t *testing.T) {
	wantReaping(t, peers.StartReapingZooKeeper(t, reapEvery).Addr)
}

func TestInteropKafka08RunsOnTheKeeper(t *testing.T) {
	wantKafkaToRun(t, peers.Kafka08, kversion.V0_8_2())
}

// wantKafkaToRun has a real broker register, elect itself and create a topic, all in the keeper.
func wantKafkaToRun(t *testing.T, release peers.Release, versions *kversion.Versions) {
	// A voter may leave its own directory among the logs, which must not keep Kafka from starting.
	logDir := t.TempDir()
	addr := start(t, keeper.Config{Dir: filepath.Join(logDir, kafka.MetadataDir)}).Addr()
	broker := peers.StartKafka(t, release, map[string]string{"zookeeper.connect": addr + "/kafka", "broker.id": "5", "log.dirs": logDir})
	client, err := kgo.NewClient(kgo.SeedBrokers(broker.Addr), kgo.MaxVersions(versions), kgo.AllowAutoTopicCreation(), kgo.DisableIdempotentWrite())
	testenv.Must(t, err)
	defer client.Close()
	testenv.Eventually(t, "a record to be taken", func() error {
		return client.ProduceSync(testenv.Context(t), &kgo.Record{Topic: "haha", Value: []byte("x")}).FirstErr()
	})

	conn := connect(t, addr)
	if state, _, err := conn.Get("/kafka/brokers/topics/haha/partitions/0/state"); err != nil || !strings.Contains(string(state), `"leader":5`) {
		t.Errorf("state = %s, %v", state, err)
	}
	broker.Stop()
	testenv.Eventually(t, "the broker's node to go", func() error {
		ids, _, err := conn.Children("/kafka/brokers/ids")
		if len(ids) > 0 {
			return fmt.Errorf("there is still %v", ids)
		}
		return err
	})
}
