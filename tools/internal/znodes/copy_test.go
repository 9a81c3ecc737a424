package znodes_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/test/testenv/zktest"
	"github.com/gregor/gregor/tools/internal/znodes"
	"github.com/gregor/gregor/zkmeta"
	"github.com/gregor/gregor/zkmeta/keeper"
)

func startKeeper(t *testing.T) string {
	running, err := keeper.Start(keeper.Config{Listen: "127.0.0.1:0", InMemory: true})
	testenv.Must(t, err)
	testenv.Cleanup(t, running.Close)
	return running.Addr()
}

func TestCopyKeepsMoreThanTheBytes(t *testing.T) {
	source, middle, last := newPlace(t).fill(), placeAt(t, zkmeta.Config{Connect: startKeeper(t)}), newPlace(t)
	var partitions []zkmeta.Op
	for i := range 300 {
		path := fmt.Sprint("/wide/", i)
		partitions = append(partitions, zkmeta.CreateOp(path, nil), zkmeta.CreateOp(path+"/state", []byte(path)))
	}
	source.do(append([]zkmeta.Op{zkmeta.CreateOp("/wide", nil)}, partitions...)...)
	source.put("/large", strings.Repeat("x", 989_000))
	before := source.stat("/")

	report := mustCopy(t, source.to(middle))
	testenv.WantEqual(t, "the report", report, znodes.Report{Znodes: 1 + len(source.contents())})
	testenv.WantEqual(t, "the report of a second run", mustCopy(t, source.to(middle)), report)
	mustCopy(t, middle.to(last))
	wantCopy(t, source, last)
	testenv.WantEqual(t, "the source's root", source.stat("/"), before)
}

func TestCopyKeepsACLs(t *testing.T) {
	wantSecuredRoundTrip(t, zktest.Connect(t), startKeeper(t), zktest.Connect(t))
}

func TestCopyOfANodeThatNobodyMayChange(t *testing.T) {
	source, target := newPlace(t).fill(), newPlace(t)
	testenv.Must(t, source.SetACLs(t.Context(), "/brokers/topics/early", []zkmeta.ACL{{Permissions: 1, Scheme: "world", ID: "anyone"}}))
	mustCopy(t, source.to(target))
	wantCopy(t, source, target)
}

func TestCopyOfAClusterFromBeforeClusterIDs(t *testing.T) {
	source, target := newPlace(t).fill(), newPlace(t)
	testenv.Must(t, source.DeleteTree(t.Context(), "/cluster"))
	mustCopy(t, source.to(target))
	wantCopy(t, source, target)
}

// interrupt stops a copy after one transaction, and tells whether that was its last.
func interrupt(t *testing.T, move znodes.Move) (wasLast bool) {
	t.Helper()
	ctx, cancel := context.WithCancel(testenv.Context(t))
	defer cancel()
	move.Progress = func(done, total int64) {
		wasLast = done == total
		cancel()
	}
	_, err := move.Copy(ctx)
	testenv.WantErrorIs(t, err, context.Canceled)
	return wasLast
}

func TestInterruptedCopyHoldsBrokersOffAndGoesOn(t *testing.T) {
	source, target := newPlace(t).fill(), newPlace(t)
	for wasLast := false; !wasLast; {
		wasLast = interrupt(t, source.to(target))
		_, err := target.ClusterID(t.Context())
		testenv.WantErrorIs(t, err, zkmeta.ErrMalformed, "gregor zk copy")
		_, err = source.to(target).Verify(t.Context())
		testenv.WantErrorIs(t, err, znodes.ErrDiffers)
	}
	wantRefusal(t, target.to(newPlace(t)), "unfinished copy")
	mustCopy(t, source.to(target))
	wantCopy(t, source, target)
}

func TestLostAnswerRepeatsNoWrite(t *testing.T) {
	source, target := newPlace(t).fill(), newPlace(t)
	config, eater := zktest.NewAnswerEater(t, target.config)
	move := source.to(placeAt(t, config))
	interrupt(t, move)
	eater.During(t, func() { mustCopy(t, move) })
	wantCopy(t, source, target)
}

func TestTwoCopiesAtOnceRepeatNoWrite(t *testing.T) {
	source, target := newPlace(t).fill(), newPlace(t)
	move := source.to(target)
	move.Progress = func(int64, int64) { mustCopy(t, source.to(target)) }
	wantRefusal(t, move, "another copy")
	wantCopy(t, source, target)
}

func TestCommitDuringACopyIsFound(t *testing.T) {
	source, target := newPlace(t).fill(), newPlace(t)
	move := source.to(target)
	move.Progress = func(int64, int64) { source.put("/consumers/g/offsets/early/0", "41") }
	report, err := move.Copy(testenv.Context(t))
	testenv.WantErrorIs(t, err, znodes.ErrDiffers, "written to meanwhile")
	testenv.WantEqual(t, "the differences", report.First, []znodes.Difference{{Path: "/consumers/g/offsets/early/0", Problem: "has other data"}})
	_, err = target.ClusterID(t.Context())
	testenv.WantErrorIs(t, err, zkmeta.ErrMalformed)
	wantRefusal(t, source.to(target), "the source or the flags have changed")
}

func TestRefusalsWriteNothing(t *testing.T) {
	for phrase, spoil := range map[string]func(source, target place){
		"/brokers/ids/1 is ephemeral":     func(source, _ place) { source.do(zkmeta.EphemeralOp("/brokers/ids/1", nil)) },
		"/consumers/g/ids/c is ephemeral": func(source, _ place) { source.do(zkmeta.EphemeralOp("/consumers/g/ids/c", nil)) },
		"not empty: it has /other":        func(_, target place) { target.put("/other", "precious") },
		"not empty: it has /admin":        func(_, target place) { target.fill() },
		"check its chroot":                func(source, _ place) { testenv.Must(t, source.DeleteTree(t.Context(), "/brokers")) },
		"/large holds 995000 bytes":       func(source, _ place) { source.put("/large", string(make([]byte, 995_000))) },
		"hides the ACL of /null": func(source, _ place) {
			acl := []zkmeta.ACL{{Permissions: 31, Scheme: "digest", ID: "ann:hash"}, {Permissions: 1, Scheme: "world", ID: "anyone"}}
			testenv.Must(t, source.SetACLs(t.Context(), "/null", acl))
		},
	} {
		t.Run(phrase, func(t *testing.T) {
			source, target := newPlace(t).fill(), newPlace(t)
			spoil(source, target)
			before := target.contents()
			wantRefusal(t, source.to(target), phrase)
			testenv.WantEqual(t, "the target", target.contents(), before)
		})
	}
}

func TestCopyIntoAChrootOfASharedServer(t *testing.T) {
	addr := startKeeper(t)
	source := placeAt(t, zkmeta.Config{Connect: addr}).fill()
	_, err := source.to(placeAt(t, source.config)).Verify(t.Context())
	testenv.WantError(t, err, "the same znodes")

	target := placeAt(t, zkmeta.Config{Connect: addr + "/kafka"})
	move := source.to(target)
	wantRefusal(t, move, "inside the source, at /kafka")
	source.do(zkmeta.EphemeralOp("/hbase/master", nil))
	move.Exclude = []string{"/kafka", "/hbase", "/brokers/ids"}
	wantRefusal(t, move, "/brokers/ids cannot be excluded")
	move.Exclude = move.Exclude[:2]
	mustCopy(t, move)
	names, err := target.Children(t.Context(), "/")
	if err != nil || !slices.Contains(names, "brokers") || slices.Contains(names, "hbase") || slices.Contains(names, "zookeeper") {
		t.Errorf("the target has %v, %v", names, err)
	}
}

func TestResetVersionsSparesWhatKafkaCountsWith(t *testing.T) {
	source, target := newPlace(t).fill(), newPlace(t)
	move := source.to(target)
	move.ResetVersions = []string{"/"}
	mustCopy(t, move)
	testenv.WantEqual(t, "a state's version", target.stat(statePath).Version, 1)
	testenv.WantEqual(t, "the count of broker ids", target.stat("/brokers/seqid").Version, 600)
	target.do(zkmeta.SequentialOp(changes, nil))
	target.stat(changes + "0000000012")
}

func TestVerifyFindsEachKindOfDifference(t *testing.T) {
	remake := func(p place, op zkmeta.Op, path string) { p.do(zkmeta.DeleteOp(path, zkmeta.AnyVersion), op) }
	const stale = "/consumers/g/offsets/remade/0"
	for want, spoil := range map[string]func(source, target place){
		"/null is missing":               func(_, p place) { p.do(zkmeta.DeleteOp("/null", 0)) },
		"/admin/x is only in the target": func(_, p place) { p.put("/admin/x", "") },
		"/empty has other data":          func(_, p place) { remake(p, zkmeta.CreateOp("/empty", []byte("x")), "/empty") },
		"/empty is null on one side":     func(_, p place) { remake(p, zkmeta.CreateOp("/empty", nil), "/empty") },
		"/null is ephemeral":             func(_, p place) { remake(p, zkmeta.EphemeralOp("/null", nil), "/null") },
		"/null has another ACL": func(_, p place) {
			testenv.Must(t, p.SetACLs(t.Context(), "/null", []zkmeta.ACL{{Permissions: 1, Scheme: "world", ID: "anyone"}}))
		},
		"/brokers/seqid has version 600, not 601":              func(p, _ place) { p.rewrite("/brokers/seqid", "", 1) },
		"/ids would number its next sequential child 0, not 1": func(_, p place) { remake(p, zkmeta.CreateOp("/ids", nil), "/ids") },
		stale + " is older than its topic":                     func(_, p place) { remake(p, zkmeta.CreateOp(stale, []byte("5000")), stale) },
		"/brokers/topics/remade is older than a broker's disks": func(_, p place) {
			remake(p, zkmeta.CreateOp("/admin/gregor_brokers/1", []byte(`{"version":1}`)), "/admin/gregor_brokers/1")
		},
	} {
		t.Run(want, func(t *testing.T) {
			source, target := newPlace(t).fill(), newPlace(t)
			mustCopy(t, source.to(target))
			spoil(source, target)
			report, err := source.to(target).Verify(t.Context())
			testenv.WantErrorIs(t, err, znodes.ErrDiffers)
			testenv.WantEqual(t, "the number of differences", report.Differences, 1)
			testenv.WantPhrases(t, fmt.Sprint(report.First), want)
		})
	}
}
