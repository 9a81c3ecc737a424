//go:build interop

package console

import (
	"encoding/json"
	"os/exec"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gregor/gregor/test/peers"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/zkmeta"
)

// markup has no slash, so that it can be a znode's name.
const markup = `"'><img src=x onerror=alert(1)><b id=injected>&amp;`

// scene is what the scenarios in testdata are told.
type scene struct {
	URL       string `json:"url"`
	Gregor    string `json:"gregor"`
	ZooKeeper string `json:"zookeeper"`
	Dir       string `json:"dir"`
	Markup    string `json:"markup"`
}

// browse runs scenarios of a file in testdata, in order, in one headless Chromium.
func (v viewer) browse(file string, told scene, scenarios ...string) {
	v.t.Helper()
	chromium, err := exec.LookPath("chromium")
	if err != nil {
		v.t.Fatalf("%v; run .ci/install", err)
	}
	told.URL, told.Dir = v.url, v.t.TempDir()
	encoded, err := json.Marshal(told)
	testenv.Must(v.t, err)
	output := peers.Output(v.t, peers.Node(v.t, append([]string{"testdata/browser.cjs", chromium, string(encoded), file}, scenarios...)...))
	for _, scenario := range scenarios {
		testenv.WantPhrases(v.t, output, scenario+" passed")
	}
	v.t.Log(output)
}

func TestInteropCrashingALeaderFromThePage(t *testing.T) {
	v, _ := serveLocal(t, 0)
	v.browse("basics.cjs", scene{}, "crash")
}

func TestInteropMarkupStaysText(t *testing.T) {
	ctx := testenv.Context(t)
	v, cluster := serveLocal(t, 0)
	v.act(action{Do: "create-topic", Topic: "haha", Count: 1, Replicas: 3})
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
	v.browse("basics.cjs", scene{Markup: markup}, "markup")
}
