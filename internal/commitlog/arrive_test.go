//go:build interop

package commitlog_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/gregor/gregor/internal/cluster/hold"
	"github.com/gregor/gregor/test/peers"
	"github.com/gregor/gregor/test/testcluster"
	"github.com/gregor/gregor/test/testenv"
)

// stored is a record as logdir-expected.jsonl has it.
type stored struct {
	Topic      string
	Partition  int32
	Offset     int64
	Timestamp  int64
	Key, Value []byte
	Headers    []kgo.RecordHeader
}

func connect(t *testing.T, addr string, options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(testenv.ImpatientClient(addr), options...)...)
	testenv.Must(t, err)
	t.Cleanup(client.Close)
	return client
}

// consumeAll reads topics from their starts to their ends, and sorts the records.
func consumeAll(t *testing.T, addr string, topics []string, options ...kgo.Opt) (records []stored) {
	t.Helper()
	ctx, admin := testenv.Context(t), kadm.NewClient(connect(t, addr))
	left := map[string]int64{}
	testenv.Eventually(t, "end offsets", func() error {
		ends, err := admin.ListEndOffsets(ctx, topics...)
		if err != nil {
			return err
		}
		clear(left)
		ends.Each(func(end kadm.ListedOffset) { left[fmt.Sprint(end.Topic, "-", end.Partition)] = end.Offset })
		return ends.Error()
	})
	client := connect(t, addr, append(options, kgo.ConsumeTopics(topics...))...)
	defer client.Close()
	for len(left) > 0 {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			t.Fatalf("with these ends still to reach, %v: %v", left, err)
		}
		for _, r := range fetches.Records() {
			records = append(records, stored{r.Topic, r.Partition, r.Offset, max(0, r.Timestamp.UnixMilli()), r.Key, r.Value, append([]kgo.RecordHeader(nil), r.Headers...)})
			if name := fmt.Sprint(r.Topic, "-", r.Partition); r.Offset+1 >= left[name] {
				delete(left, name)
			}
		}
	}
	slices.SortStableFunc(records, func(a, b stored) int { return 1000*strings.Compare(a.Topic, b.Topic) + int(a.Partition-b.Partition) })
	return records
}

func sameRecords(t *testing.T, what string, got, want []stored) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" || len(want) == 0 {
		t.Fatalf("%s: %d records, want %d (-want +got):\n%.3000s", what, len(got), len(want), diff)
	}
}

func wantCommitted(t *testing.T, addr, want string) {
	t.Helper()
	admin := kadm.NewClient(connect(t, addr))
	testenv.Eventually(t, "committed offsets", func() error {
		offsets, err := admin.FetchOffsets(testenv.Context(t), "jd-group")
		var got []string
		for _, o := range offsets.Sorted() {
			if o.Topic != "dingdan" { // its logs are not in the reference
				got = append(got, fmt.Sprintf("%s-%d:%d/%d/%s", o.Topic, o.Partition, o.At, o.LeaderEpoch, o.Metadata))
			}
		}
		if err != nil || strings.Join(got, " ") != want {
			return fmt.Errorf("got %v, want %s: %w", got, want, err)
		}
		return nil
	})
}

func expectedRecords(t *testing.T, path string) (records []stored) {
	data, err := os.ReadFile(path)
	testenv.Must(t, err)
	for line := range bytes.Lines(data) {
		var r stored
		testenv.Must(t, json.Unmarshal(line, &r))
		r.Headers = append([]kgo.RecordHeader(nil), r.Headers...)
		records = append(records, r)
	}
	return records
}

// asOldClientSees drops what magic 0 cannot carry.
func asOldClientSees(records []stored) []stored {
	records = slices.Clone(records)
	for i := range records {
		records[i].Timestamp, records[i].Headers = 0, nil
	}
	return records
}

func TestInteropBrokerStartsOnKafkasDirectory(t *testing.T) {
	for _, c := range []struct {
		release, brokerID, committed string
		topics                       []string
	}{
		{"kafka-0.8.2.2", "1", "haha-0:126/-1/ haha-1:130/-1/ haha-2:130/-1/", []string{"haha"}},
		{"kafka-2.4.1", "0", "haha-0:147/2/ haha-1:100/1/some-metadata haha-2:42/-1/", []string{"compacted", "haha"}},
	} {
		t.Run(c.release, func(t *testing.T) {
			reference := testenv.Reference(t, c.release)
			// The reference's commits were stamped when it was made, and must not expire with it.
			cluster := testcluster.Start(t, 0, map[string]string{"offsets.retention.minutes": "100000000", "min.insync.replicas": "1"})
			peers.Output(t, peers.Python(t, "testdata/load_znodes.py", cluster.ZooKeeper, filepath.Join(reference, "znodes.json")))
			id := cluster.Add(map[string]string{"broker.id": c.brokerID, "log.dirs": filepath.Join(reference, "logdir")})
			addr, want := cluster.Addr(id), expectedRecords(t, filepath.Join(reference, "logdir-expected.jsonl"))

			sameRecords(t, "as found", consumeAll(t, addr, c.topics), want)
			wantCommitted(t, addr, c.committed)
			// franz-go cannot read 0.8's lz4, so it stands in for a 0.10 client, without the times.
			old := consumeAll(t, addr, c.topics, kgo.MaxVersions(kversion.V0_10_0()))
			sameRecords(t, "for an old client", asOldClientSees(old), asOldClientSees(want))

			added := &kgo.Record{Topic: "haha", Partition: 2, Key: []byte("new"), Value: []byte("written by Gregor")}
			testenv.Must(t, hold.Raise(testenv.Context(t), cluster.ZK))
			cluster.Restart(id)
			producer := connect(t, addr, kgo.RecordPartitioner(kgo.ManualPartitioner()))
			testenv.Must(t, producer.ProduceSync(testenv.Context(t), added).FirstErr())
			want = append(want, stored{"haha", 2, want[len(want)-1].Offset + 1, added.Timestamp.UnixMilli(), added.Key, added.Value, nil})
			cluster.Restart(id)
			sameRecords(t, "after a write and a restart", consumeAll(t, addr, c.topics), want)
			wantCommitted(t, addr, c.committed)
		})
	}
}
