package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/test/testenv/zktest"
	"github.com/gregor/gregor/tools/internal/study/trace"
)

// tracedCluster is a run of `gregor up --trace`.
type tracedCluster struct {
	operator
	zooKeeper, brokers, console, path string
	stop                              func()
}

func startTraced(t *testing.T, flags ...string) tracedCluster {
	t.Helper()
	c := tracedCluster{path: filepath.Join(t.TempDir(), "trace.jsonl")}
	args := []string{"up", "--http", "127.0.0.1:0", "--dir", t.TempDir(), "--port", "0", "--zookeeper-port", "0", "--trace", c.path}
	server, stop := startServer(t, exec.Command(testenv.Binary(t), append(args, flags...)...))
	c.zooKeeper, c.brokers, c.stop = awaitMatch(t, server, `ZooKeeper +(\S+)\n`), awaitMatch(t, server, `Brokers +(\S+)\n`), stop
	c.console = awaitMatch(t, server, `Console +(\S+)\n`)
	c.operator = operator{t, []string{"--zookeeper", c.zooKeeper}}
	return c
}

// traffic is what the console's Traffic view is given to draw.
func (c tracedCluster) traffic(query string) string {
	request, err := http.NewRequestWithContext(testenv.Context(c.t), http.MethodGet, c.console+"/api/traffic?"+query, nil)
	testenv.Must(c.t, err)
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	testenv.Must(c.t, err)
	body, err := io.ReadAll(response.Body)
	testenv.Must(c.t, errors.Join(err, response.Body.Close()))
	return string(body)
}

// story is a trace, in the order of the requests.
type story []trace.Exchange

// finish stops the cluster, and reads its trace.
func (c tracedCluster) finish() (text string, all story) {
	c.t.Helper()
	c.stop()
	content, err := os.ReadFile(c.path)
	testenv.Must(c.t, err)
	for line := range strings.Lines(string(content)) {
		var e trace.Exchange
		testenv.Must(c.t, json.Unmarshal([]byte(line), &e))
		all = append(all, e)
		testenv.WantEqual(c.t, "seq", e.Seq, int64(len(all)))
	}
	slices.SortStableFunc(all, func(a, b trace.Exchange) int { return a.Time.Compare(b.Time) })
	return string(content), all
}

// of keeps what a party has sent or been sent.
func (s story) of(party string) story {
	return slices.DeleteFunc(slices.Clone(s), func(e trace.Exchange) bool { return e.From != party && e.To != party })
}

func (s story) index(name, summary string) int {
	return slices.IndexFunc(s, func(e trace.Exchange) bool { return e.Name == name && strings.Contains(e.Summary, summary) })
}

// next returns the first exchange of a name whose summary has the phrase, and all that come after it.
func (s story) next(t *testing.T, name, summary string) (trace.Exchange, story) {
	t.Helper()
	i := s.index(name, summary)
	if i < 0 {
		t.Fatalf("no %s %s in:\n%s", name, summary, trace.Diagram(s))
	}
	return s[i], s[i+1:]
}

// partyOf names a process as the trace does.
func partyOf(t *testing.T, cmd *exec.Cmd) string {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux tells which process has a connection")
	}
	return fmt.Sprintf("%s %d", filepath.Base(cmd.Path), cmd.Process.Pid)
}

func TestTheTraceShowsAProducerReadTheLeaderBeforeItDials(t *testing.T) {
	t.Parallel()
	// With GREGOR_TEST_ZOOKEEPER, the first is Apache ZooKeeper.
	for name, flags := range map[string][]string{"under a chroot": {"--zookeeper", zktest.Connect(t)}, "on a quorum": {"--quorum", "1"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const secret = "hunter2"
			c := startTraced(t, append(flags, "--brokers", "2")...)
			c.do("topics --create --topic haha --replica-assignment 2:1")
			producer := exec.Command(testenv.Binary(t), "produce", "--zookeeper", c.zooKeeper, "--topic", "haha", "--property", "parse.key=true")
			producer.Stdin = strings.NewReader(secret + "\t" + secret + "\n")
			testenv.Must(t, producer.Run())
			c.do("consume --topic haha --from-beginning --max-messages 1", secret)
			c.do("configs --alter --entity-type users --entity-name bob --add-config SCRAM-SHA-512=[password=" + secret + "]")
			c.do("zk get /config/users/bob", "stored_key")
			testenv.WantPhrases(t, c.traffic("topic=haha"), "haha-0: 1 record, acks=all")
			text, all := c.finish()
			if strings.Contains(text, secret) || strings.Contains(text, "stored_key") || all.index("getData", "/config/users/bob") < 0 {
				t.Errorf("want the read of bob's znode, and neither its data nor the record:\n%s", text)
			}

			own := all.of(partyOf(t, producer))
			state, _ := own.next(t, "getData", "/brokers/topics/haha/partitions/0/state, and watch")
			address, _ := own.next(t, "getData", "/brokers/ids/2, and watch")
			dial, afterDial := own.next(t, trace.Dial, "")
			produce, _ := afterDial.next(t, "Produce", "haha-0: 1 record, acks=all")
			testenv.WantPhrases(t, state.Outcome, `"leader":2`)
			if !state.Answered.Before(dial.Time) || !address.Answered.Before(dial.Time) || dial.To != "broker 2" || produce.To != dial.To || own.index("Metadata", "") >= 0 {
				t.Errorf("want both reads answered before the leader is dialed, and no Metadata:\n%s", trace.Diagram(own))
			}
			// The brokers' own traffic is there too.
			_, rest := all.of("broker 1").next(t, "multi", "create /brokers/ids/1")
			_, rest = rest.next(t, "LeaderAndIsr", "haha-0: leader 2")
			fetch, _ := rest.next(t, "Fetch", "haha-0 from 1")
			testenv.WantEqual(t, "the follower's fetch", []string{fetch.From, fetch.To}, []string{"broker 1", "broker 2"})
		})
	}
}

func TestUpRefusesAFileThatIsNoTrace(t *testing.T) {
	up := []string{"up", "--http", "127.0.0.1:0", "--dir", t.TempDir(), "--port", "0", "--zookeeper-port", "0", "--trace"}
	gregor(t, "", append(up, testenv.WriteFile(t, "notes.txt", "my notes\n"))...).wantFailure(t, exitFailed, "notes.txt exists, and is not a trace")
	gregor(t, "", append(up, "")...).wantFailure(t, exitUsage, "--trace needs a file")
}
