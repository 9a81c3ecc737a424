//go:build interop

package main

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/gregor/gregor/test/peers"
	"github.com/gregor/gregor/test/testcluster"
	"github.com/gregor/gregor/test/testenv"
)

func TestInteropDemoOnZooKeeper(t *testing.T) {
	checkDemo(t, exec.Command(testenv.Binary(t), "demo", "--zookeeper", peers.StartZooKeeper(t).Addr))
}

func TestInteropZooKeeperClientsReadACommittedOffset(t *testing.T) {
	const path = "/consumers/jd-group/offsets/haha/0"
	const kazoo = "import sys, kazoo.client as k; c = k.KazooClient(sys.argv[1]); c.start(60); print(c.get(sys.argv[2])[0].decode())"
	for name, connect := range map[string]string{"keeper": "", "zookeeper": peers.StartZooKeeper(t).Addr} {
		t.Run(name, func(t *testing.T) {
			settings := map[string]string{}
			if connect != "" {
				settings["zookeeper.connect"] = connect
			}
			connect := testcluster.Start(t, 1, settings).ZooKeeper
			mustProduce(t, "a\nb\nc\n", "--zookeeper", connect, "--topic", "haha")
			mustGregor(t, "consume", "--zookeeper", connect, "--topic", "haha", "--group", "jd-group", "--from-beginning", "--max-messages", "2")
			for _, client := range []*exec.Cmd{peers.ZkCli(t, connect, "get", path), peers.Python(t, "-c", kazoo, connect, path)} {
				if output := "\n" + peers.Output(t, client); !strings.Contains(output, "\n2\n") {
					t.Errorf("%s printed %s", client.Path, output)
				}
			}
		})
	}
}

func TestInteropZooKeeperShellDoesWhatZooKeepersDoes(t *testing.T) {
	zooKeeper := peers.StartZooKeeper(t).Addr
	mustGregor(t, "zookeeper-shell", zooKeeper, "create", "/ours")
	testenv.WantEqual(t, "ours", gregor(t, shellScript, "zookeeper-shell", zooKeeper+"/ours").stdout, shellScriptPrints)

	theirs := peers.ZkCli(t, zooKeeper)
	theirs.Stdin, theirs.Env = strings.NewReader(shellScript), append(os.Environ(), "LC_ALL=C.UTF-8")
	printed, err := theirs.CombinedOutput()
	testenv.Must(t, err)
	testenv.WantPhrases(t, string(printed), strings.Split(shellScriptPrints, "\n")...)
}
