//go:build interop

package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/gregor/gregor/internal/localcluster"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/test/testenv/zktest"
	"github.com/gregor/gregor/zkmeta"
)

// smallDisk mounts a file system of its own. That takes root.
func smallDisk(t *testing.T, dir string) {
	testenv.Must(t, os.MkdirAll(dir, 0o700))
	if err := syscall.Mount("tmpfs", dir, "tmpfs", 0, "size=48m"); errors.Is(err, syscall.EPERM) {
		t.Skip("only root can mount a small disk")
	} else {
		testenv.Must(t, err)
	}
	testenv.Cleanup(t, func() error { return syscall.Unmount(dir, syscall.MNT_DETACH) })
}

func TestInteropDeletingATopicFreesTheFullDisksOfAQuorum(t *testing.T) {
	dir := t.TempDir()
	for id := 1; id <= 3; id++ {
		smallDisk(t, filepath.Join(dir, fmt.Sprint("disk-", id)))
	}
	ctx := testenv.Context(t)
	cluster, err := localcluster.Start(ctx, localcluster.Config{
		Brokers: 3, Quorum: 3, Binary: testenv.Binary(t),
		BrokerSettings: func(id int32, _ string) map[string]string {
			disk := filepath.Join(dir, fmt.Sprint("disk-", id))
			return map[string]string{"log.dirs": filepath.Join(disk, "logs"), "metadata.log.dir": filepath.Join(disk, "metadata")}
		},
	})
	testenv.Must(t, err)
	testenv.Cleanup(t, cluster.Close)
	o := operator{t, []string{"--zookeeper", cluster.ZooKeeper}}
	o.do("topics --create --topic hog --partitions 3")
	o.do("topics --create --topic haha")
	mustProduce(t, "before\n", "--zookeeper", cluster.ZooKeeper, "--topic", "haha")

	flood := strings.Repeat(strings.Repeat("x", 9999)+"\n", 6000)
	gregor(t, flood, "console-producer", "--zookeeper", cluster.ZooKeeper, "--topic", "hog", "--producer-property", "delivery.timeout.ms=3000").wantFailure(t, exitFailed)
	// Whatever room is left goes too, and then the quorum is given work.
	for id := 1; id <= 3; id++ {
		testenv.WantErrorIs(t, os.WriteFile(filepath.Join(dir, fmt.Sprint("disk-", id), "litter"), []byte(flood), 0o600), syscall.ENOSPC)
	}
	zk := zktest.Dial(t, zkmeta.Config{Connect: cluster.ZooKeeper})
	for range 20 {
		testenv.Must(t, zk.Put(ctx, "/scratch", make([]byte, 50_000)))
	}
	first := cluster.Broker(1)
	testenv.Must(t, errors.Join(first.Kill(), first.Start(ctx)))

	o.do("topics --delete --topic hog")
	mustProduce(t, "after\n", "--zookeeper", cluster.ZooKeeper, "--topic", "haha")
	testenv.WantEqual(t, "the records", o.do("console-consumer --topic haha --from-beginning --max-messages 2"), "before\nafter\n")
	for _, broker := range cluster.Brokers() {
		testenv.WantEqual(t, fmt.Sprint("broker ", broker.ID, " runs"), broker.Running(), true)
	}
}
