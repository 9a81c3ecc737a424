//go:build interop

package commitlog_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/gregor/gregor/test/peers"
	"github.com/gregor/gregor/test/testcluster"
	"github.com/gregor/gregor/test/testenv"
)

// produceVariety writes in every codec and every protocol era, with times out of order.
func produceVariety(t *testing.T, addr string) {
	start := time.Now().Add(-time.Hour)
	for i, options := range [][]kgo.Opt{
		{kgo.ProducerBatchCompression(kgo.NoCompression())},
		{kgo.ProducerBatchCompression(kgo.GzipCompression()), kgo.MaxVersions(kversion.V0_8_2()), kgo.DisableIdempotentWrite()},
		{kgo.ProducerBatchCompression(kgo.SnappyCompression()), kgo.MaxVersions(kversion.V0_10_0()), kgo.DisableIdempotentWrite()},
		{kgo.ProducerBatchCompression(kgo.Lz4Compression())},
		{kgo.ProducerBatchCompression(kgo.ZstdCompression())},
	} {
		client := connect(t, addr, append(options, kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0))...)
		for round := range 8 {
			var records []*kgo.Record
			for n := range 6 {
				r := kgo.Record{
					Key: fmt.Append(nil, "key-", (round*6+n)%17), Value: fmt.Appendf(nil, "%060d", i*1000+round*6+n),
					Timestamp: start.Add(time.Duration(i*100+round*6+n*5%6) * time.Second), Headers: []kgo.RecordHeader{{Key: "h"}},
				}
				if n == 5 {
					r.Value = nil
				}
				first, second := r, r
				first.Topic, first.Partition, second.Topic = "haha", int32(n%2), "compacted"
				records = append(records, &first, &second)
			}
			testenv.Must(t, client.ProduceSync(testenv.Context(t), records...).FirstErr())
		}
		client.Close()
	}
}

// offsetsByTime describes where haha-0 reaches some of the records' times. In haha-1, Kafka gives
// up if the first segment's match lies below the start offset, where Gregor looks further.
func offsetsByTime(t *testing.T, addr string, records []stored) (answers []string) {
	admin := kadm.NewClient(connect(t, addr))
	for i := 0; i < len(records); i += 9 {
		listed, err := admin.ListOffsetsAfterMilli(testenv.Context(t), records[i].Timestamp, "haha")
		testenv.Must(t, errors.Join(err, listed.Error()))
		answers = append(answers, fmt.Sprint(records[i].Timestamp, listed["haha"][0].Offset))
	}
	return answers
}

func wantNoFaultInDump(t *testing.T, logDir string) {
	files, err := filepath.Glob(filepath.Join(logDir, "*", "0*"))
	testenv.Must(t, err)
	dump := peers.Kafka39.Java(t, "kafka.tools.DumpLogSegments", "--deep-iteration", "--files", strings.Join(files, ","))
	output, err := dump.CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	// The tool remarks on the gaps that compaction leaves, in Kafka's own logs too.
	output = regexp.MustCompile(`Non-consecutive offsets in .*/compacted-0/.*\n(  \d+ is followed by \d+\n)+`).ReplaceAll(output, nil)
	sound := regexp.MustCompile(`^(Dumping |Log starting offset: |baseOffset: .* isvalid: true$|\| offset: |offset: \d+ position: |timestamp: \d+ offset: |producerId: |.* is empty\.$|SLF4J|log4j)`)
	for line := range strings.Lines(string(output)) {
		if !sound.MatchString(strings.TrimSuffix(line, "\n")) {
			t.Errorf("DumpLogSegments says: %s", line)
		}
	}
	for _, phrase := range []string{"compresscodec: zstd", "compresscodec: gzip", "deleteHorizonMs: OptionalLong[", "\noffset: ", "\ntimestamp: ", "\nproducerId: "} {
		if !strings.Contains(string(output), phrase) {
			t.Errorf("the dump has no %q, so it proves less than it should", phrase)
		}
	}
}

func TestInteropKafkaStartsOnOurDirectory(t *testing.T) {
	zookeeper := peers.StartZooKeeper(t).Addr
	cluster := testcluster.Start(t, 1, map[string]string{
		"zookeeper.connect": zookeeper, "offsets.topic.num.partitions": "3",
		"log.cleaner.backoff.ms": "50", "replica.high.watermark.checkpoint.interval.ms": "50",
	})
	addr, logDir, topics, ctx := cluster.Addr(1), cluster.LogDir(1), []string{"compacted", "haha"}, testenv.Context(t)
	cluster.CreateTopic("haha", 2, 1, map[string]string{"segment.bytes": "2000", "index.interval.bytes": "200"})
	cluster.CreateTopic("compacted", 1, 1, map[string]string{"segment.bytes": "2000", "cleanup.policy": "compact", "min.cleanable.dirty.ratio": "0"})
	cluster.CreateTopic("empty", 1, 1, nil)
	produceVariety(t, addr)
	cluster.Restart(1) // for a second leader epoch
	produceVariety(t, addr)

	admin, offsets := kadm.NewClient(connect(t, addr)), kadm.Offsets{}
	offsets.Add(kadm.Offset{Topic: "haha", Partition: 1, At: 31, LeaderEpoch: 0, Metadata: "note"})
	testenv.Eventually(t, "a commit", func() error { return admin.CommitAllOffsets(ctx, "jd-group", offsets) })
	deleted, err := admin.DeleteRecords(ctx, offsets)
	testenv.Must(t, errors.Join(err, deleted.Error()))
	testenv.Eventually(t, "compaction", func() error {
		segments, err := filepath.Glob(filepath.Join(logDir, "compacted-0", "*.log"))
		testenv.Must(t, err)
		active := strings.TrimLeft(strings.TrimSuffix(filepath.Base(segments[len(segments)-1]), ".log"), "0")
		checkpoint, err := os.ReadFile(filepath.Join(logDir, "cleaner-offset-checkpoint"))
		if !strings.Contains(string(checkpoint), "compacted 0 "+active+"\n") {
			return fmt.Errorf("the active segment is %s, and the checkpoint %q: %w", active, checkpoint, err)
		}
		return nil
	})
	want := consumeAll(t, addr, topics)
	wantTimes := offsetsByTime(t, addr, want)
	cluster.Stop(1)
	wantNoFaultInDump(t, logDir)

	kafka := peers.StartKafka(t, peers.Kafka39, map[string]string{
		"zookeeper.connect": zookeeper, "zookeeper.session.timeout.ms": "6000", "broker.id": "1", "log.dirs": logDir, "log.cleaner.enable": "false",
	})
	sameRecords(t, "from Kafka", consumeAll(t, kafka.Addr, topics), want)
	wantCommitted(t, kafka.Addr, "haha-1:31/0/note")
	if got := offsetsByTime(t, kafka.Addr, want); !slices.Equal(got, wantTimes) {
		t.Errorf("by time, Kafka finds\n%v\nand Gregor found\n%v", got, wantTimes)
	}

	// And back again, after a crash of Kafka's.
	produceVariety(t, kafka.Addr)
	want = consumeAll(t, kafka.Addr, []string{"haha"})
	kafka.Kill()
	cluster.Restart(1)
	sameRecords(t, "from Gregor again", consumeAll(t, addr, []string{"haha"}), want)
}
