//go:build interop

package console

import (
	"os/exec"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gregor/gregor/test/peers"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/zkmeta"
)

// browse runs a scenario of testdata/browser.cjs in headless Chromium.
func (v viewer) browse(scenario string, args ...string) {
	v.t.Helper()
	chromium, err := exec.LookPath("chromium")
	if err != nil {
		v.t.Fatalf("%v; run .ci/install", err)
	}
	output := peers.Output(v.t, peers.Node(v.t, append([]string{"testdata/browser.cjs", chromium, v.url, scenario}, args...)...))
	testenv.WantPhrases(v.t, output, scenario+" passed")
	v.t.Log(output)
}

func TestInteropCrashingALeaderFromThePage(t *testing.T) {
	v, _ := serveLocal(t, 0)
	v.browse("crash")
}

func TestInteropMarkupStaysText(t *testing.T) {
	// It has no slash, so that it can be a znode's name.
	const markup = `"'><img src=x onerror=alert(1)><b id=injected>&amp;`
	ctx := testenv.Context(t)
	v, cluster := serveLocal(t, 0)
	v.act(action{Do: "create-topic", Topic: "haha", Count: 1})
	client := testenv.NewClient(t, cluster.Bootstrap())
	v.awaitEnds(3, 0)
	testenv.Must(t, client.ProduceSync(ctx, &kgo.Record{
		Topic: "haha", Key: []byte("key" + markup), Value: []byte("value" + markup), Headers: []kgo.RecordHeader{{Key: "header" + markup}},
	}).FirstErr())
	conn, err := zkmeta.Dial(ctx, zkmeta.Config{Connect: cluster.ZooKeeper})
	testenv.Must(t, err)
	defer conn.Close()
	testenv.Must(t, conn.Put(ctx, "/name"+markup, []byte("data"+markup)))
	for _, membership := range []string{"zookeeper", "coordinator"} {
		v.act(action{Do: "add-consumer", Topic: "haha", Group: "group" + markup, Membership: membership})
	}
	v.browse("markup", markup)
}
