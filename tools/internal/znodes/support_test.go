package znodes_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/test/testenv/zktest"
	"github.com/gregor/gregor/tools/internal/znodes"
	"github.com/gregor/gregor/zkmeta"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// place is a ZooKeeper, or a chroot of one.
type place struct {
	*zkmeta.Conn
	t      *testing.T
	config zkmeta.Config
}

func placeAt(t *testing.T, config zkmeta.Config) place {
	config.CreateChroot = true
	return place{zktest.Dial(t, config), t, config}
}

func newPlace(t *testing.T) place { return placeAt(t, zkmeta.Config{Connect: zktest.Connect(t)}) }

func (p place) to(target place) znodes.Move {
	return znodes.Move{Source: p.Conn, Target: target.Conn, HasDigest: p.config.Digest != ""}
}

func (p place) do(ops ...zkmeta.Op) {
	p.t.Helper()
	testenv.Must(p.t, p.Multi(testenv.Context(p.t), ops...))
}

func (p place) put(path, data string) {
	p.t.Helper()
	zktest.Put(p.t, p.Conn, path, data)
}

func (p place) rewrite(path, data string, times int) {
	p.t.Helper()
	p.do(slices.Repeat([]zkmeta.Op{zkmeta.SetOp(path, []byte(data), zkmeta.AnyVersion)}, times)...)
}

func (p place) stat(path string) zkmeta.Stat {
	p.t.Helper()
	stat, err := p.Stat(testenv.Context(p.t), path)
	testenv.Must(p.t, err)
	return stat
}

// contents reads the tree by other means than a copy does.
func (p place) contents() map[string]string {
	p.t.Helper()
	ctx, found := testenv.Context(p.t), map[string]string{}
	testenv.Must(p.t, p.Walk(ctx, "/", func(node zkmeta.Node) {
		acl, err := p.ACLs(ctx, node.Path)
		testenv.Must(p.t, err)
		found[node.Path] = fmt.Sprint(node.Data == nil, acl, string(node.Data))
	}))
	for _, serversOwn := range []string{"/", "/zookeeper", "/zookeeper/config", "/zookeeper/quota"} {
		delete(found, serversOwn)
	}
	return found
}

const (
	topicJSON = `{"version":1,"partitions":{"0":[1]}}`
	statePath = "/brokers/topics/early/partitions/0/state"
	changes   = "/config/changes/config_change_"
)

// fill makes a cluster with a history, in an order that neither the paths' nor the creations' is.
func (p place) fill() place {
	_, err := p.InitCluster(testenv.Context(p.t), "")
	testenv.Must(p.t, err)
	p.put("/consumers/g/offsets/early/0", "1")
	p.put("/consumers/g/offsets/remade/0", "5000")
	p.put("/brokers/topics/early", topicJSON)
	p.put(statePath, "{}")
	p.put("/admin/gregor_brokers/1", `{"version":1}`)
	p.put("/brokers/topics/remade", topicJSON)
	p.put("/consumers/g/offset/early/0", "39")
	p.rewrite("/consumers/g/offsets/early/0", "40", 300)
	p.rewrite("/brokers/topics/early", topicJSON, 1)
	p.rewrite(statePath, `{"leader":1}`, 7)
	p.rewrite("/brokers/seqid", "", 600)
	p.put("/controller_epoch", "1")
	p.rewrite("/controller_epoch", "4", 3)
	for range 12 {
		p.do(zkmeta.SequentialOp(changes, []byte(`"early"`)))
	}
	p.do(zkmeta.DeleteOp(changes+"0000000000", 0), zkmeta.DeleteOp(changes+"0000000011", 0))
	p.do(zkmeta.SequentialOp("/ids/n", nil), zkmeta.DeleteOp("/ids/n0000000000", 0))
	p.do(zkmeta.CreateOp("/null", nil), zkmeta.CreateOp("/empty", []byte{}), zkmeta.CreateOp("/é x", []byte("\xac\xed\x00")))
	p.put("/consumers/app-1700000000/ids", "")
	return p
}

// wantCopy checks a copy of what fill made. It ends by adding to it.
func wantCopy(t *testing.T, source, target place) {
	t.Helper()
	testenv.WantEqual(t, "the znodes", target.contents(), source.contents())
	for path, want := range map[string]int32{"/brokers/seqid": 600, "/controller_epoch": 3, statePath: 7, "/consumers/g/offsets/early/0": 1} {
		testenv.WantEqual(t, "the version of "+path, target.stat(path).Version, want)
	}
	order := []int64{
		target.stat("/consumers/g/offsets/remade/0").Mzxid, target.stat("/brokers/topics/early").Czxid,
		target.stat("/admin/gregor_brokers/1").Czxid, target.stat("/brokers/topics/remade").Czxid,
		target.stat("/consumers/g/offset/early/0").Mzxid, target.stat("/consumers/g/offsets/early/0").Mzxid,
	}
	if !slices.IsSorted(order) || len(slices.Compact(slices.Clone(order))) != len(order) {
		t.Errorf("the zxids %v do not rise", order)
	}
	target.do(zkmeta.SequentialOp(changes, nil), zkmeta.SequentialOp("/ids/n", nil))
	target.stat(changes + "0000000012")
	target.stat("/ids/n0000000001")
}

func mustCopy(t *testing.T, move znodes.Move) znodes.Report {
	t.Helper()
	report, err := move.Copy(testenv.Context(t))
	if err != nil {
		t.Fatalf("%v: %+v", err, report)
	}
	return report
}

func wantRefusal(t *testing.T, move znodes.Move, phrases ...string) {
	t.Helper()
	_, err := move.Copy(testenv.Context(t))
	testenv.WantError(t, err, phrases...)
}

// wantSecuredRoundTrip moves a cluster with zookeeper.set.acl over three places.
func wantSecuredRoundTrip(t *testing.T, first, second, third string) {
	const digest = "kafka:secret"
	source := placeAt(t, zkmeta.Config{Connect: first, Digest: digest, SetACL: true}).fill()
	source.put("/config/users/ann", "hush")
	middle, last := placeAt(t, zkmeta.Config{Connect: second, Digest: digest}), placeAt(t, zkmeta.Config{Connect: third, Digest: digest})
	stranger := placeAt(t, zkmeta.Config{Connect: second})
	wantRefusal(t, placeAt(t, zkmeta.Config{Connect: first}).to(stranger), "digest")

	move := source.to(middle)
	move.Progress = func(int64, int64) {
		if data, _, err := stranger.Get(t.Context(), "/config/users/ann"); err == nil {
			t.Errorf("a stranger read %q during the copy", data)
		}
	}
	mustCopy(t, move)
	testenv.WantErrorIs(t, stranger.Put(t.Context(), "/controller_epoch", nil), zkmeta.ErrNoAuth)
	mustCopy(t, middle.to(last))
	wantCopy(t, source, last)
}
