package lab

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gregor/gregor/internal/localcluster"
	"github.com/gregor/gregor/test/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestALabFailsUnlessTheEvidenceBearsItOut(t *testing.T) {
	for want, script := range map[string]func(*experiment){
		"does not bear this out: found 3": func(x *experiment) { x.check(false, "found %d", 3); x.conclude(true, "so") },
		"does not bear this out: so":      func(x *experiment) { x.conclude(false, "so") },
		"no conclusion":                   func(x *experiment) { x.step("Nothing") },
		"not as the lab left it":          func(x *experiment) { x.conclude(true, "%s", span(nil)) },
		"broken":                          func(x *experiment) { x.must(errors.New("broken")); x.conclude(true, "so") },
	} {
		var out strings.Builder
		err := Lab{Name: "trial", script: script}.Run(t.Context(), Options{Out: &out})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
		if strings.Contains(out.String(), "Answer") || strings.Contains(out.String(), "✓") {
			t.Errorf("it claimed something all the same:\n%s", &out)
		}
	}
}

func TestAWaitEndsWithTheContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	script := func(x *experiment) { x.until("pigs fly", func() bool { cancel(); return false }) }
	err := Lab{script: script}.Run(ctx, Options{Out: io.Discard})
	if !errors.Is(err, context.Canceled) || !strings.Contains(err.Error(), "pigs fly") {
		t.Errorf("got %v, want a cancellation that says what was awaited", err)
	}
}

func TestAFailedCommandFailsTheLabAndLeavesNothing(t *testing.T) {
	var cluster *localcluster.Cluster
	var upAtEnd bool
	options := Options{Out: io.Discard, Binary: testenv.Binary(t), AtEnd: func(_ context.Context, failure error) {
		upAtEnd = failure != nil && cluster.Broker(1).Running()
	}}
	err := Lab{script: func(x *experiment) {
		x.start(setup{brokers: 1, cuttable: true})
		cluster = x.cluster
		x.suggest("zk get /missing --zookeeper $ZK")
		x.conclude(true, "so")
	}}.Run(t.Context(), options)
	if err == nil || !strings.Contains(err.Error(), "no such znode") {
		t.Fatalf("got %v, want the command's complaint", err)
	}
	if _, err := os.Stat(cluster.Dir); !upAtEnd || cluster.Broker(1).Running() || !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("up at the end: %t; running now: %t; its directory: %v", upAtEnd, cluster.Broker(1).Running(), err)
	}
}

func TestAcks(t *testing.T) {
	t.Setenv("GREGOR_LISTENER_NAME", "OF_ANOTHER_CLUSTER")
	var out strings.Builder
	pauses := 0
	options := Options{Out: &out, Binary: testenv.Binary(t), Trace: true, BetweenSteps: func(context.Context) error { pauses++; return nil }}
	all := All()
	testenv.Must(t, all[slices.IndexFunc(all, func(l Lab) bool { return l.Name == "acks" })].Run(t.Context(), options))
	testenv.WantPhrases(t, out.String(), "before, acks=0, acks=1, acks=all", "Leader: 2", "Answer",
		"producer → broker 1", "Produce haha-0: 1 record, acks=all ⇒ no answer", "watchEvent NodeChildrenChanged /brokers/ids", "LeaderAndIsr haha-0: leader 2")
	if pauses != 2 {
		t.Errorf("%d pauses in three steps", pauses)
	}
}

func TestTheCourseHasEveryLabInOrder(t *testing.T) {
	course, err := os.ReadFile(filepath.Join(testenv.Root(t), "docs", "study.md"))
	testenv.Must(t, err)
	rest := strings.ReplaceAll(string(course), "`", "")
	for _, l := range All() {
		var found bool
		if _, rest, found = strings.Cut(rest, "| "+l.Name+" | "+l.Question+" |"); !found {
			t.Fatalf("docs/study.md lacks %s, or has it out of order", l.Name)
		}
	}
}
