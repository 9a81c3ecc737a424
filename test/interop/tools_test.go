//go:build interop

package interop

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/test/peers"
	"github.com/gregor/gregor/test/testcluster"
	"github.com/gregor/gregor/test/testenv"
)

func TestInteropConsumerGroupCommand(t *testing.T) { checkConsumerGroupCommand(t, peers.Kafka39) }

func checkConsumerGroupCommand(t *testing.T, release peers.Release) {
	cluster, ctx := testcluster.Start(t, 3, nil), testenv.Context(t)
	cluster.CreateTopic("haha", 2, 3, nil)
	writer := cluster.Client(kgo.RecordPartitioner(kgo.ManualPartitioner()))
	for i := range int32(20) {
		testenv.Must(t, writer.ProduceSync(ctx, &kgo.Record{Topic: "haha", Partition: i % 2}).FirstErr())
	}
	haha0, haha1 := kafka.TopicPartition{Topic: "haha"}, kafka.TopicPartition{Topic: "haha", Partition: 1}
	for _, group := range []string{"live", "idle", "doomed"} {
		commit(t, cluster, group, map[kafka.TopicPartition]int64{haha0: 3, haha1: 7})
	}
	member := cluster.Client(kgo.ConsumerGroup("live"), kgo.ConsumeTopics("haha"), kgo.DisableAutoCommit(), kgo.ClientID("jd-client"))
	testenv.Must(t, member.PollFetches(ctx).Err())
	memberID, _ := member.GroupMetadata()

	steps := []struct{ args, want string }{
		{"--list --state Stable", "live Stable"},
		{"--describe --group live", "live haha 0 3 10 7 " + memberID + " /127.0.0.1 jd-client"},
		{"--describe --group live --members --verbose", memberID + " /127.0.0.1 jd-client 2"},
		{"--describe --group live --state", "cooperative-sticky Stable 1"},
		{"--describe --group idle", "idle haha 1 7 10 3 - - -"},
		{"--reset-offsets --group idle --topic haha --shift-by -2 --execute", "idle haha 1 5"},
		{"--delete-offsets --group idle --topic haha:0", "haha 0 Successful"},
		{"--delete --group live", "GroupNotEmptyException"},
		{"--delete --group doomed", "was successful"},
		{"--describe --group doomed", "does not exist"},
	}
	var commands strings.Builder
	for _, step := range steps {
		fmt.Fprintln(&commands, "--bootstrap-server", bootstrap(addressOf(cluster)), step.args)
	}
	cmd := release.Compile(t, "testdata/GroupCommands.java").Command(t, "GroupCommands")
	cmd.Stdin = strings.NewReader(commands.String())
	outputs := strings.Split(peers.Output(t, cmd), "\f")
	if len(outputs) != len(steps)+1 {
		t.Fatalf("the tool stopped early: %q", outputs)
	}
	for i, step := range steps {
		if !strings.Contains(strings.Join(strings.Fields(outputs[i]), " "), step.want) {
			t.Errorf("%s printed no %q:\n%s", step.args, step.want, outputs[i])
		}
	}
	if got := committed(t, cluster, "idle"); !maps.Equal(got, map[kafka.TopicPartition]int64{haha1: 5}) {
		t.Errorf("the idle group is left with %v", got)
	}
}

// TestInteropStreamsWordCount counts half the text, and then the rest in a process with no local
// state, which has to rebuild the counts from the changelog topic and resume from the offsets.
func TestInteropStreamsWordCount(t *testing.T) {
	cluster := testcluster.Start(t, 3, nil)
	cluster.CreateTopic("text", partitions, 3, nil)
	cluster.CreateTopic("counts", partitions, 3, nil)
	wordCount := peers.Kafka39.Compile(t, "testdata/WordCount.java")
	client := cluster.Client(kgo.ConsumeTopics("counts"), kgo.RecordPartitioner(kgo.RoundRobinPartitioner()))

	const lines, wordsPerLine = 200, 5
	vocabulary := strings.Fields("one morning gregor samsa woke from troubled dreams and found himself 变形")
	random, want, got := rand.New(rand.NewPCG(1, 2)), map[string]string{}, map[string]string{}
	counts := map[string]int{}
	for range 2 {
		var text []*kgo.Record
		for range lines {
			words := make([]string, wordsPerLine)
			for i := range words {
				words[i] = vocabulary[random.IntN(len(vocabulary))]
				counts[words[i]]++
				want[words[i]] = strconv.Itoa(counts[words[i]])
			}
			text = append(text, &kgo.Record{Topic: "text", Value: []byte(strings.Join(words, " "))})
		}
		testenv.Must(t, client.ProduceSync(testenv.Context(t), text...).FirstErr())
		peers.Output(t, wordCount.Command(t, "WordCount", bootstrap(addressOf(cluster)), t.TempDir(), strconv.Itoa(lines*wordsPerLine)))

		// With no cache, each word read gives one update.
		for ctx, updates := testenv.Context(t), 0; updates < lines*wordsPerLine; {
			fetches := client.PollFetches(ctx)
			testenv.Must(t, fetches.Err())
			fetches.EachRecord(func(r *kgo.Record) { got[string(r.Key)], updates = string(r.Value), updates+1 })
		}
		if !maps.Equal(got, want) {
			t.Fatalf("counted %v, want %v", got, want)
		}
	}
}
