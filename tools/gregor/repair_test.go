package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/gregor/gregor/internal/kafka/record"
	"github.com/gregor/gregor/test/testcluster"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/tools/internal/repair"
)

func flipByte(t *testing.T, path string, at int) {
	t.Helper()
	data, err := os.ReadFile(path)
	testenv.Must(t, err)
	data[at] ^= 1
	testenv.Must(t, os.WriteFile(path, data, 0o600))
}

func numberedLines(count int) (lines string) {
	for i := range count {
		lines += fmt.Sprintf("line-%04d\n", i)
	}
	return lines
}

const firstLog = "haha-0/00000000000000000000.log"

func TestRecordsAfterDamageAreSetAsideAndSalvaged(t *testing.T) {
	t.Parallel()
	cluster := testcluster.Start(t, 1, nil)
	cluster.CreateTopic("haha", 1, 1, nil)
	o, dir := operator{t, []string{"--zookeeper", cluster.ZooKeeper}}, cluster.LogDir(1)
	mustProduce(t, numberedLines(1000), "--zookeeper", cluster.ZooKeeper, "--topic", "haha", "--sync")
	testenv.WantPhrases(t, mustGregor(t, "set-aside", dir), "Nothing is set aside")

	// As after kill -9: no mark of a clean stop, and nothing known to be synced.
	cluster.Stop(1)
	for _, name := range []string{".kafka_cleanshutdown", "recovery-point-offset-checkpoint", "replication-offset-checkpoint"} {
		testenv.Must(t, os.Remove(filepath.Join(dir, name)))
	}
	data, err := os.ReadFile(filepath.Join(dir, firstLog))
	testenv.Must(t, err)
	flipByte(t, filepath.Join(dir, firstLog), bytes.Index(data, []byte("line-0010")))
	cluster.Restart(1)

	var found []repair.SetAside
	testenv.Must(t, json.Unmarshal([]byte(mustGregor(t, "set-aside", "--output", "json", dir)), &found))
	testenv.WantEqual(t, "directories", len(found), 1)
	testenv.WantEqual(t, "what it holds", []int64{found[0].FirstOffset, found[0].LastOffset, found[0].Records, int64(found[0].Damaged)}, []int64{11, 999, 989, 1})
	testenv.WantPhrases(t, mustGregor(t, "set-aside", dir), "haha-0", "11-999", "is damaged at position")

	o.do("set-aside --salvage "+found[0].Path, "Sent 989 records")
	o.try("set-aside --salvage "+found[0].Path).wantFailure(t, exitFailed, "salvaged already")
	read := o.do("console-consumer --topic haha --from-beginning --max-messages 999")
	testenv.WantEqual(t, "the records", read, strings.Replace(numberedLines(1000), "line-0010\n", "", 1))

	gregor(t, "", "set-aside", "--discard", filepath.Join(dir, "haha-0")).wantFailure(t, exitFailed, "not a directory that a broker set aside")
	gregor(t, "", "set-aside").wantFailure(t, exitUsage, "give log directories")
	testenv.WantPhrases(t, mustGregor(t, "set-aside", "--discard", found[0].Path), "Discarded 989 records")
	testenv.WantPhrases(t, mustGregor(t, "set-aside", dir), "Nothing is set aside")
}

func TestSalvageSkipsWhatThePartitionStillHolds(t *testing.T) {
	t.Parallel()
	cluster := testcluster.Start(t, 1, nil)
	cluster.CreateTopic("haha", 1, 1, nil)
	cluster.CreateTopic("table", 1, 1, map[string]string{"cleanup.policy": "compact"})
	o := operator{t, []string{"--bootstrap-server", cluster.Addr(1)}}
	mustProduce(t, numberedLines(5), "--zookeeper", cluster.ZooKeeper, "--topic", "haha")
	stray := func(topic string) string {
		path := filepath.Join(t.TempDir(), topic+"-0."+strings.Repeat("0", 32)+"-stray")
		testenv.Must(t, os.CopyFS(path, os.DirFS(filepath.Join(cluster.LogDir(1), "haha-0"))))
		return path
	}
	o.do("set-aside --salvage "+stray("haha"), "Sent 0 records; the partition still held 5")
	cluster.CreateTopic("anew", 1, 1, nil)
	mustProduce(t, "first\n", "--zookeeper", cluster.ZooKeeper, "--topic", "anew")
	o.do("set-aside --salvage "+stray("anew"), "Sent 5 records")
	o.do("set-aside --salvage "+stray("anew"), "Sent 0 records") // Another replica's copy.
	o.try("set-aside --salvage "+stray("table")).wantFailure(t, exitFailed, "compacted", "--topic")
	o.try("set-aside --salvage "+stray("gone")).wantFailure(t, exitFailed, "does not exist")
}

func TestSalvageLeavesOutWhatWasNotCommitted(t *testing.T) {
	t.Parallel()
	cluster := testcluster.Start(t, 1, nil)
	cluster.CreateTopic("haha", 1, 1, nil)
	o := operator{t, []string{"--bootstrap-server", cluster.Addr(1)}}
	var batches [][]byte
	for offset, value := range []string{"aborted", "", "committed", "", "undecided"} {
		batch := record.Marker{ProducerID: 7, Commit: offset == 3}.Batch(0)
		if value != "" {
			var builder record.Builder
			builder.Add(time.Now().UnixMilli(), nil, []byte(value), nil)
			batch, _ = builder.Finish(record.None)
			batch.SetTransactionalProducer(7, 0, int32(offset))
		}
		batch.Stamp(int64(offset), 0)
		batches = append(batches, batch)
	}
	setAside := func(segments fstest.MapFS) string {
		stray := filepath.Join(t.TempDir(), "haha-0."+strings.Repeat("0", 32)+"-stray")
		testenv.Must(t, os.CopyFS(stray, segments))
		return stray
	}
	stray := setAside(fstest.MapFS{filepath.Base(firstLog): {Data: slices.Concat(batches...)}})
	testenv.WantPhrases(t, mustGregor(t, "dump-log", stray, "--print-data-log"), "endTxnMarker: ABORT coordinatorEpoch: 0", "endTxnMarker: COMMIT")
	o.do("set-aside --salvage "+stray, "Sent 1 record;", "Left out 1 record of aborted transactions, and 1 of")
	o.do("set-aside --undecided --salvage "+stray, "Sent 1 record; the partition still held 1")
	testenv.WantEqual(t, "the records", o.do("console-consumer --topic haha --from-beginning --max-messages 2"), "committed\nundecided\n")

	// A power cut has taken the end of a segment, and with it the abort marker.
	cluster.CreateTopic("other", 1, 1, nil)
	stray = setAside(fstest.MapFS{filepath.Base(firstLog): {Data: batches[0]}, "00000000000000000002.log": {Data: slices.Concat(batches[2:]...)}})
	o.do("set-aside --topic other --salvage "+stray, "Sent 1 record;", "and 2 of")
}

func TestReplicaVerificationNamesEachDifference(t *testing.T) {
	t.Parallel()
	cluster := testcluster.Start(t, 3, nil)
	cluster.CreateTopic("haha", 1, 3, nil)
	cluster.CreateTopic("idle", 2, 3, nil)
	o := operator{t, []string{"--broker-list", cluster.Addr(1)}}
	mustProduce(t, numberedLines(6), "--zookeeper", cluster.ZooKeeper, "--topic", "haha", "--sync")
	o.do("replica-verification", "Compared 6 records in 3 partitions.")

	// Another record under a right checksum is what no broker can notice by itself.
	path := filepath.Join(cluster.LogDir(2), firstLog)
	data, err := os.ReadFile(path)
	testenv.Must(t, err)
	for batch := range record.Batches(data) {
		if offset := batch.BaseOffset(); offset == 1 || offset == 2 || offset == 4 {
			batch[bytes.Index(batch, []byte("line"))] = 'L'
			batch.SetProducer(batch.ProducerID(), batch.ProducerEpoch(), batch.BaseSequence())
		}
	}
	testenv.Must(t, os.WriteFile(path, data, 0o600))
	got := o.try("replica-verification --topic-white-list ha.*")
	testenv.WantEqual(t, "the exit code", got.code, exitFailed)
	testenv.WantPhrases(t, got.stdout, "haha-0 on broker 2, offsets 1 to 2: its records differ", "haha-0 on broker 2, offset 4: its records differ")

	cluster.Stop(3)
	testenv.WantPhrases(t, o.try("replica-verification --topic idle --partition 1").stdout, "idle-1 on broker 3, offset 0: it cannot be read")
}

func TestAcceptLossLetsAPartitionGoOnWithoutItsDisk(t *testing.T) {
	t.Parallel()
	cluster := testcluster.Start(t, 1, nil)
	cluster.CreateTopic("haha", 1, 1, nil)
	o := operator{t, []string{"--zookeeper", cluster.ZooKeeper}}
	mustProduce(t, "lost\n", "--zookeeper", cluster.ZooKeeper, "--topic", "haha")
	o.try("accept-loss --topic haha --partition 0").wantFailure(t, exitFailed, "no loss to accept")
	o.try("accept-loss --topic haha --partition 1").wantFailure(t, exitFailed, "no partition 1")
	o.try("accept-loss --topic haha").wantFailure(t, exitUsage, "--partition")
	cluster.Stop(1)
	testenv.Must(t, os.RemoveAll(cluster.LogDir(1)))
	cluster.Restart(1)
	o.await("topics --describe --unavailable-partitions", "haha")
	o.do("accept-loss --topic haha --partition 0", "haha-0 goes on")
	mustProduce(t, "new\n", "--zookeeper", cluster.ZooKeeper, "--topic", "haha")
	testenv.WantEqual(t, "the records", o.do("console-consumer --topic haha --from-beginning --max-messages 1"), "new\n")
}

func TestOnlyAcceptLossGivesUpDamage(t *testing.T) {
	t.Parallel()
	cluster := testcluster.Start(t, 1, map[string]string{"gregor.log.check.interval.ms": "20"})
	cluster.CreateTopic("haha", 1, 1, nil)
	o := operator{t, []string{"--zookeeper", cluster.ZooKeeper}}
	for _, line := range []string{"rotten\n", "sound\n"} {
		mustProduce(t, line, "--zookeeper", cluster.ZooKeeper, "--topic", "haha")
	}
	cluster.Stop(1)
	segment := filepath.Join(cluster.LogDir(1), "haha-0", "00000000000000000000.log")
	stored, err := os.ReadFile(segment)
	testenv.Must(t, err)
	testenv.Must(t, os.WriteFile(segment, []byte(strings.Replace(string(stored), "rotten", "rotted", 1)), 0o600))
	cluster.Restart(1)
	o.await("topics --describe --topic haha", "Leader: 1")
	o.do("leader-election --election-type unclean --topic haha --partition 0", "Every partition has a leader.")
	o.await("accept-loss --topic haha --partition 0", "haha-0 goes on")
	o.await("console-consumer --topic haha --from-beginning --max-messages 1", "sound")
	testenv.WantPhrases(t, mustGregor(t, "set-aside", cluster.LogDir(1)), "gregor-set+aside-0")
}
