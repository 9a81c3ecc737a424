package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gregor/gregor/test/testcluster"
	"github.com/gregor/gregor/test/testenv"
)

func TestConsoleProducerSendsLinesUpToTheFirstBadOne(t *testing.T) {
	c := testcluster.Start(t, 1, nil)
	c.CreateTopic("t", 1, 1, map[string]string{"max.message.bytes": "1000"})
	keyed := []string{"produce", "--topic", "t", "--property", "parse.key=true", "--property", "key.separator=,"}
	produce := func(input string, flags ...string) outcome { return gregor(t, input, append(keyed, flags...)...) }

	got := produce("\ufeffa,1\r\nb,\nc,3", "--zookeeper", c.ZooKeeper, "--request-required-acks", "all", "--compression-codec", "gzip")
	if got != (outcome{code: exitDone}) {
		t.Errorf("got %+v", got)
	}
	produce("d,4\nno key\nx,never", "--broker-list", c.Addr(1), "--producer-property", "linger.msec=5").
		wantFailure(t, exitFailed, `line 2: it lacks the key.separator "," (1 delivered)`, "did you mean linger.ms?")
	produce("e,5\nx,"+strings.Repeat("x", 2000)+"\nx,never", "--zookeeper", c.ZooKeeper, "--sync").
		wantFailure(t, exitFailed, "line 2: send to t-0: the record is too large", "(1 delivered, 1 failed)")
	produce("f,6\n"+strings.Repeat("x", 2<<20), "--zookeeper", c.ZooKeeper).
		wantFailure(t, exitFailed, "line 2 is longer than max.request.size")

	reader, stored := c.Client(kgo.ConsumeTopics("t")), []string{}
	for len(stored) < 6 {
		fetches := reader.PollFetches(testenv.Context(t))
		testenv.Must(t, fetches.Err())
		fetches.EachRecord(func(r *kgo.Record) { stored = append(stored, fmt.Sprintf("%s=%s", r.Key, r.Value)) })
	}
	if got := strings.Join(stored, " "); got != "a=1 b= c=3 d=4 e=5 f=6" {
		t.Errorf("stored %s", got)
	}
}

func TestConsoleProducerRefusesWrongUsageBeforeItConnects(t *testing.T) {
	nowhere := testenv.FreeAddr(t)
	for flags, phrase := range map[string]string{
		"":                                     "--topic is required",
		"--topic a/b":                          "topic name",
		"--topic t --property parse.key":       "key=value",
		"--topic t --property print.key=true":  "unknown setting",
		"--topic t --request-required-acks 2":  "0, 1, or all",
		"--topic t --compression-codec brotli": "gzip",
	} {
		gregor(t, "", strings.Fields("produce --broker-list "+nowhere+" "+flags)...).wantFailure(t, exitUsage, phrase)
	}
	gregor(t, "", "produce", "--topic", "t", "--broker-list", nowhere).wantFailure(t, exitFailed, nowhere)
}
