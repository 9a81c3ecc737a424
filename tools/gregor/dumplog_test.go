package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gregor/gregor/internal/commitlog"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/record"
	"github.com/gregor/gregor/internal/kafka/topicconfig"
	"github.com/gregor/gregor/test/testenv"
)

// writePartition returns the directory of a closed log of three batches, 76 bytes each.
func writePartition(t *testing.T) string {
	config, topic := commitlog.DefaultConfig(), topicconfig.Default()
	config.Dirs, topic.IndexIntervalBytes = []string{t.TempDir()}, 0
	store, err := commitlog.Open(config, commitlog.Options{})
	testenv.Must(t, err)
	log, err := store.Create(kafka.TopicPartition{Topic: "haha"}, kafka.NewID(), topic)
	testenv.Must(t, err)
	for i := range int32(3) {
		var builder record.Builder
		builder.Add(1000+int64(i), []byte("key"), []byte("hello"), nil)
		batch, err := builder.Finish(record.None)
		testenv.Must(t, err)
		batch.SetProducer(8, 0, i)
		_, err = log.Append(record.Admitted{Batches: batch}, 4, commitlog.Origin{})
		testenv.Must(t, err)
	}
	testenv.Must(t, store.Close())
	return filepath.Join(config.Dirs[0], "haha-0")
}

func TestDumpLogPrintsEachKindOfFile(t *testing.T) {
	dir := writePartition(t)
	testenv.WantPhrases(t, mustGregor(t, "dump-log", dir, "--print-data-log"),
		"baseOffset: 2 lastOffset: 2 count: 1", "partitionLeaderEpoch: 4", "key: key payload: hello",
		"offset: 2 position: 152", "timestamp: 1002 offset: 2", "producerId: 8 producerEpoch: 0 coordinatorEpoch: -1")
	stem := filepath.Join(dir, "00000000000000000000")
	testenv.WantPhrases(t, mustGregor(t, "dump-log", "--index-sanity-check", "--files", stem+".index,"+stem+".timeindex"),
		".index passed sanity check.", ".timeindex passed sanity check.")
}

func TestDumpLogFailsOnDamage(t *testing.T) {
	for suffix, c := range map[string]struct {
		at   int
		want string
	}{".log": {150, "position 76: the stored CRC"}, ".index": {15, "offset 2 matches no batch"}, ".timeindex": {19, "matches no batch"}} {
		path := filepath.Join(writePartition(t), "00000000000000000000"+suffix)
		data, err := os.ReadFile(path)
		testenv.Must(t, err)
		data[c.at]++
		testenv.Must(t, os.WriteFile(path, data, 0o644))
		got := gregor(t, "", "dump-log", "--files", path)
		got.wantFailure(t, exitFailed, path, c.want)
		if strings.Contains(got.stderr, "CORRUPT_MESSAGE") {
			t.Errorf("it speaks of the protocol: %s", got.stderr)
		}
	}
	gregor(t, "", "dump-log").wantFailure(t, exitUsage, "--files")
	gregor(t, "", "dump-log", t.TempDir()).wantFailure(t, exitFailed, "holds no segment")
	gregor(t, "", "dump-log", "--offsets-decoder", writePartition(t)).wantFailure(t, exitFailed, "not a record of the offsets topic")
}

func TestDumpLogExplainsATornSegmentOnce(t *testing.T) {
	dir := writePartition(t)
	testenv.Must(t, os.Truncate(filepath.Join(dir, "00000000000000000000.log"), 200))
	got := gregor(t, "", "dump-log", dir)
	got.wantFailure(t, exitFailed, ".index: its segment is damaged")
	if strings.Count(got.stderr, "from position 152") != 1 {
		t.Errorf("want the place named once: %s", got.stderr)
	}
}
