package migrate

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/test/testenv/zktest"
	"github.com/gregor/gregor/tools/internal/groups"
	"github.com/gregor/gregor/zkmeta"
)

func cleanup(path string, which Removal) operation {
	return func(m *Migration, ctx context.Context) (Report, error) {
		return m.Cleanup(ctx, path, FormatZnodes, which)
	}
}

func restore(path string) operation {
	return func(m *Migration, ctx context.Context) (Report, error) { return m.Restore(ctx, path) }
}

// znodes gives the data of each znode under /consumers, and tells null from empty.
func (s *site) znodes() map[string]string {
	s.t.Helper()
	found := map[string]string{}
	testenv.Must(s.t, s.conn.Walk(s.ctx, "/consumers", func(node zkmeta.Node) { found[node.Path] = fmt.Sprintf("%#v", node.Data) }))
	return found
}

func TestCleanupSavesTheWholeTreeAndRestoreBringsItBack(t *testing.T) {
	s := newSite(t)
	s.put("g/offsets/t", "0:40,1:41", "g/owners/t/0", "", "g/odd/\u8ba2\u5355", "\xff\x00<&>", "g/ids/t/Receiver-0", "x")
	before, saved := s.znodes(), filepath.Join(t.TempDir(), "saved")
	wantComplete(t, s.run(cleanup(saved, Unmigrated), Options{}, "g t-0 export", "g t-1 export"))
	testenv.WantEqual(t, "znodes left", len(s.znodes()), 1)
	wantComplete(t, s.run(restore(saved), Options{}))
	testenv.WantEqual(t, "znodes", s.znodes(), before)

	s.put("g/offsets/t", "0:50,1:51")
	wantCode(t, s.run(restore(saved), Options{}), CodeTargetMoved)
	testenv.WantEqual(t, "the newer offsets", zktest.Get(t, s.conn, "/consumers/g/offsets/t"), "0:50,1:51")
}

func TestCleanupDeletesNothingThatChangedAfterItWasSaved(t *testing.T) {
	s := newSite(t).committedOnly()
	s.put("changed/offsets/t/0", "1", "grown/offsets/t/0", "1", "noted/offsets/t/0", "1", "noted/note", "a")
	var want map[string]string
	report, err := s.try(cleanup(filepath.Join(t.TempDir(), "saved"), Unmigrated), Options{Progress: before("deleting", func() {
		s.put("changed/offsets/t/0", "2", "grown/offsets/t/1", "1", "noted/note", "b")
		want = s.znodes()
	})})
	testenv.Must(t, err)
	testenv.WantEqual(t, "groups refused", report.Summary.Codes[CodeLive], 3)
	testenv.WantEqual(t, "znodes", s.znodes(), want)
}

func TestLastReadOffsetsAreSavedAsStoredAndGoBack(t *testing.T) {
	s := newSite(t).committedOnly()
	s.put("g/offsets/t/0", "41")
	lastRead, saved := Options{Layout: Layout{StoredLastRead: true}}, filepath.Join(t.TempDir(), "saved")
	s.run(apply, lastRead, "g t-0 copy")
	wantComplete(t, s.run(cleanup(saved, Verified), lastRead, "g t-0 equal"))
	content, err := os.ReadFile(saved)
	testenv.Must(t, err)
	testenv.WantEqual(t, "the file", string(content), "/consumers/g/offsets/t/0:41\n")

	lastRead.To, lastRead.Journal = groups.InZooKeeper, s.journal+"-back"
	wantComplete(t, s.run(apply, lastRead, "g t-0 copy"))
	s.wantZooKeeper("g", map[string]int64{"t-0": 41})
}

func TestOnlyLitterIsRemovedAsLitter(t *testing.T) {
	s := newSite(t)
	s.put("console-consumer-7/offsets/t/0", "1", "hollow/ids", "", "orphan/offsets/gone/0", "1", "real/offsets/t/0", "1", "strange/state", "1")
	s.joinInZooKeeper("console-consumer-8", "c")
	litter := cleanup(filepath.Join(t.TempDir(), "saved"), OnlyLitter)
	wantComplete(t, s.run(litter, Options{})) // All were written just now.
	muchLater := func(m *Migration, ctx context.Context) (Report, error) {
		m.liveWithin = 0
		return litter(m, ctx)
	}
	wantComplete(t, s.run(muchLater, Options{}, "console-consumer-7 t-0 export", "orphan gone-0 export"))
	left, err := s.conn.Groups(s.ctx)
	testenv.Must(t, err)
	testenv.WantEqual(t, "groups left", left, []string{"console-consumer-8", "real", "strange"})
}

// archiveV1 is the format as first written. It must open for ever.
const archiveV1 = `{"format":"gregor-znode-archive","version":1,"cluster":"","groups":1}
{"group":"g","znodes":[{"path":"/consumers/g","null":true,"modified":"2026-12-29T12:00:00Z"},{"path":"/consumers/g/a","base64":"/w==","modified":"2026-12-29T12:00:00Z"}]}
`

func TestArchives(t *testing.T) {
	s := newSite(t)
	for phrase, content := range map[string]string{
		"group 1":        archiveV1[:len(archiveV1)-20],
		"cut short":      archiveV1[:strings.Index(archiveV1, "\n")+1],
		"version 2":      strings.Replace(archiveV1, `"version":1`, `"version":2`, 1),
		"is not a znode": strings.Replace(archiveV1, "/consumers/g/a", "/brokers/ids/9", 1),
		"migrate import": "/consumers/g/offsets/t/0:1\n",
	} {
		_, err := s.try(restore(testenv.WriteFile(t, "saved.znodes", content)), Options{})
		testenv.WantError(t, err, phrase)
	}
	wantComplete(t, s.run(restore(testenv.WriteFile(t, "saved.znodes", archiveV1)), Options{}))
	testenv.WantEqual(t, "the znode", zktest.Get(t, s.conn, "/consumers/g/a"), "\xff")
}

func TestCleanupUnderStormsRootLeavesOtherApplicationsAlone(t *testing.T) {
	s := newSite(t).committedOnly()
	s.put("held/partition_0", `{"offset":1,"partition":0,"topic":"t"}`, "other/queue", "")
	s.joinInZooKeeper("held", "lock")
	before := s.znodes()
	options := Options{Layout: Layout{StormRoot: "/consumers", IgnoreUnknownZnodes: true}}
	wantCode(t, s.run(cleanup(filepath.Join(t.TempDir(), "saved"), Unmigrated), options, "held t-0 export"), CodeLive, "no spout's")
	testenv.WantEqual(t, "znodes", s.znodes(), before)
}
