package main

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gregor/gregor/test/testcluster"
	"github.com/gregor/gregor/test/testenv"
)

// clusterWithLetters has the values a to j in the topic "letters".
func clusterWithLetters(t *testing.T) *testcluster.Cluster {
	cluster := testcluster.Start(t, 1, map[string]string{"offsets.topic.num.partitions": "1"})
	cluster.CreateTopic("letters", 1, 1, nil)
	var records []*kgo.Record
	for _, letter := range []byte("abcdefghij") {
		records = append(records, &kgo.Record{Topic: "letters", Value: []byte{letter}, Timestamp: time.UnixMilli(1000)})
	}
	records[0].Key, records[0].Headers = []byte("k"), []kgo.RecordHeader{{Key: "h", Value: []byte("1")}, {Key: "i"}}
	testenv.Must(t, cluster.Client().ProduceSync(testenv.Context(t), records...).FirstErr())
	return cluster
}

func wantConsumed(t *testing.T, want string, args ...string) {
	t.Helper()
	if got := mustGregor(t, append([]string{"consume"}, args...)...); got != want {
		t.Errorf("consume %s printed %q, want %q", args, got, want)
	}
}

// shortPipe takes so many bytes, and then fails.
type shortPipe struct{ room int }

func (p *shortPipe) Write(data []byte) (int, error) {
	if len(data) > p.room {
		return p.room, errors.New("broken pipe")
	}
	p.room -= len(data)
	return len(data), nil
}

func TestConsoleConsumerCommitsExactlyWhatItPrinted(t *testing.T) {
	cluster := clusterWithLetters(t)
	for _, address := range [][]string{{"--zookeeper", cluster.ZooKeeper}, {"--bootstrap-server", cluster.Addr(1)}} {
		member := func(more ...string) []string {
			return slices.Concat(address, []string{"--topic", "letters", "--group", "g", "--from-beginning"}, more)
		}
		wantConsumed(t, "a\nb\nc\n", member("--max-messages", "3")...)
		if code := run(testenv.Context(t), append([]string{"consume"}, member()...), nil, &shortPipe{room: len("d\ne\nf")}, io.Discard); code != exitFailed {
			t.Errorf("exit %d with a broken pipe", code)
		}
		wantConsumed(t, "f\ng\n", member("--max-messages", "2")...)

		ctx, interrupt := context.WithCancel(testenv.Context(t))
		var out testenv.Buffer
		exited := make(chan int, 1)
		go func() { exited <- run(ctx, append([]string{"consume"}, member()...), nil, &out, io.Discard) }()
		testenv.Eventually(t, "the rest", func() error {
			if out.String() != "h\ni\nj\n" {
				return errors.New(out.String())
			}
			return nil
		})
		if interrupt(); <-exited != exitDone {
			t.Error("an interrupt counted as a failure")
		}
		wantConsumed(t, "", member("--timeout-ms", "200")...)
	}
	if offset, _, err := cluster.ZK.Get(t.Context(), "/consumers/g/offsets/letters/0"); string(offset) != "10" {
		t.Errorf("the znode holds %q, %v", offset, err)
	}
}

func TestConsoleConsumerWithoutAGroupLeavesNoTrace(t *testing.T) {
	cluster := clusterWithLetters(t)
	for _, address := range [][]string{{"--zookeeper", cluster.ZooKeeper}, {"--bootstrap-server", cluster.Addr(1)}} {
		with := func(args string) []string { return append(strings.Fields(args), address...) }
		wantConsumed(t, "a\n", with("--whitelist let.* --from-beginning --max-messages 1")...)
		wantConsumed(t, "a\n", with("--blacklist other --from-beginning --max-messages 1")...)
		wantConsumed(t, "i\nj\n", with("--topic letters --partition 0 --offset 8 --max-messages 2")...)
		wantConsumed(t, "", with("--topic letters --timeout-ms 50")...)
		wantConsumed(t,
			"CreateTime:1000 Partition:0 Offset:0 h:1,i:null k a\nCreateTime:1000 Partition:0 Offset:1 NO_HEADERS null b\n",
			append(with("--topic letters --partition 0 --offset earliest --max-messages 2 --property print.key=true --property print.offset=true "+
				"--property print.partition=true --property print.timestamp=true --property print.headers=true"), "--property", "key.separator= ")...)

		gregor(t, "", with("consume --topic missing --timeout-ms 50")...).wantFailure(t, exitDone, "missing does not exist")
		gregor(t, "", with("consume --topic missing --partition 0")...).wantFailure(t, exitFailed, "missing does not exist")
		gregor(t, "", with("consume --topic letters --partition 1")...).wantFailure(t, exitFailed, "no partition 1")
		gregor(t, "", with("consume --topic letters --partition 0 --offset 11")...).wantFailure(t, exitFailed, "offset 11", "outside the log")
	}
	topics, err := cluster.ZK.TopicNames(t.Context())
	groups, groupsErr := cluster.ZK.Groups(t.Context())
	if err = errors.Join(err, groupsErr); err != nil || len(topics) != 1 || len(groups) != 0 {
		t.Errorf("topics %v, groups %v: %v", topics, groups, err)
	}
}

func TestConsoleConsumerRefusesWrongUsage(t *testing.T) {
	address := testenv.FreeAddr(t)
	for args, want := range map[string]string{
		"":                                    "exactly one of --topic",
		"--topic a/b":                         "a/b",
		"--whitelist (":                       "topic pattern",
		"--topic t --offset 3":                "--offset needs --partition",
		"--whitelist t --partition 0":         "--partition needs --topic",
		"--topic t --partition 0 --offset -3": "a number from 0",
		"--topic t --max-messages 0":          "1 or more",
		"--topic t --property print.kye=true": "did you mean print.key",
		"--topic t --consumer-property fetch.min.bytes=ab": "fetch.min.bytes",
	} {
		gregor(t, "", append([]string{"consume", "--zookeeper", address}, strings.Fields(args)...)...).wantFailure(t, exitUsage, want)
	}
}
