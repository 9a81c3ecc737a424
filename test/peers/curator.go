package peers

import (
	"os"
	"slices"
	"testing"
	"time"
)

// Curator is Apache Curator 5.9, with the ZooKeeper 3.9.3 that it depends on. Programs are compiled
// and run against it as against a release of Kafka. Only .ci/install --full provides it.
const Curator Release = "curator"

// StartZooKeeper39 is StartReapingZooKeeper with Curator's release. The libraries that only a
// server needs are Debian's.
func StartZooKeeper39(t testing.TB, reapEvery time.Duration) *ZooKeeper {
	t.Helper()
	classPath := Curator.jars(t) + string(os.PathListSeparator) + zooKeeperClassPath
	return startZooKeeper(t, &ZooKeeper{java: slices.Concat([]string{"java"}, reaping(reapEvery), []string{
		"-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", classPath,
	})})
}
