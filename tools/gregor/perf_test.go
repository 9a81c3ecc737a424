package main

import (
	"context"
	"regexp"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gregor/gregor/test/testcluster"
	"github.com/gregor/gregor/test/testenv"
)

func TestPerfTestsCountWhatWasSentAndRead(t *testing.T) {
	c := testcluster.Start(t, 1, map[string]string{"group.initial.rebalance.delay.ms": "0", "offsets.topic.num.partitions": "1"})
	c.CreateTopic("t", 3, 1, map[string]string{"max.message.bytes": "20000"})
	send := "producer-perf-test --topic t --num-records 2048 --throughput -1 --producer-props acks=all bootstrap.servers=" + c.Addr(1)
	testenv.WantPhrases(t, mustGregor(t, strings.Fields(send+" --record-size 512")...), "2048 records sent", "ms 99.9th.")

	read := "consumer-perf-test --topic t --timeout 60000 --messages 2048 "
	total := regexp.MustCompile(`^start.time, .*\n[-\d :]+, [-\d :]+, 1\.0000, [\d.]+, 2048, [\d.]+, \d+, \d+, [\d.]+, [\d.]+\n$`)
	for _, address := range []string{"--zookeeper " + c.ZooKeeper, "--broker-list " + c.Addr(1)} {
		if got := mustGregor(t, strings.Fields(read+address)...); !total.MatchString(got) {
			t.Errorf("%s printed:\n%s", address, got)
		}
	}
	read += "--zookeeper " + c.ZooKeeper
	testenv.WantPhrases(t, mustGregor(t, strings.Fields(read+" --show-detailed-stats")...), "threadId", ", 0, 1.0000, ")
	gregor(t, "", strings.Fields(strings.Replace(read, "60000", "50 --from-latest", 1))...).wantFailure(t, exitFailed, "read 0 of 2048 records")
	gregor(t, "", strings.Fields(strings.Replace(read, "--topic t", "--topic absent", 1))...).wantFailure(t, exitFailed, "absent")
	gregor(t, "", strings.Fields(send+" --record-size 30000")...).wantFailure(t, exitFailed, "too large", "0 delivered")
}

func TestATrickleReachesEveryPartitionAndStopsCleanly(t *testing.T) {
	c := testcluster.Start(t, 1, nil)
	c.CreateTopic("t", 4, 1, nil)
	ctx, interrupt := context.WithCancel(testenv.Context(t))
	defer interrupt()
	var output testenv.Buffer
	exit := make(chan int, 1)
	args := "producer-perf-test --topic t --throughput 20 --num-records 100000000 --record-size 40 --zookeeper " + c.ZooKeeper
	go func() { exit <- run(ctx, strings.Fields(args), nil, &output, &output) }()

	letters := regexp.MustCompile(`^[A-Z]{40}$`)
	reader, reached := c.Client(kgo.ConsumeTopics("t")), map[int32]bool{}
	for len(reached) < 4 {
		fetches := reader.PollFetches(ctx)
		testenv.Must(t, fetches.Err())
		for _, record := range fetches.Records() {
			if reached[record.Partition] = true; !letters.Match(record.Value) {
				t.Fatalf("sent %q", record.Value)
			}
		}
	}
	interrupt()
	if code := <-exit; code != exitDone || !strings.HasSuffix(output.String(), "99.9th.\n") {
		t.Errorf("exit %d:\n%s", code, output.String())
	}
}

func TestPerfTestsRefuseWrongUsageBeforeTheyConnect(t *testing.T) {
	nowhere := " --broker-list " + testenv.FreeAddr(t)
	const send, read = "producer-perf-test --topic t ", "consumer-perf-test --topic t "
	for args, phrase := range map[string]string{
		send:                     "--num-records is required",
		send + "--num-records 0": "want 1 to",
		send + "--num-records 1": "exactly one of --record-size",
		send + "--num-records 1 --record-size 999999999":        "max.request.size",
		send + "--num-records 1 --record-size 1 --throughput 0": "--throughput 0",
		send + "--num-records 1 --record-size 1 acks":           "key=value",
		read:                                  "--messages is required",
		read + "--messages 1 --fetch-size no": "max.partition.fetch.bytes",
	} {
		gregor(t, "", strings.Fields(args+nowhere)...).wantFailure(t, exitUsage, phrase)
	}
}
