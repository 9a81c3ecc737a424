package migrate

import (
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/tools/internal/groups"
)

func sameOffsets(a, b []groups.Row) bool {
	return slices.EqualFunc(a, b, func(x, y groups.Row) bool { x.Line = y.Line; return x == y })
}

func all(rows []groups.Row) rowSource {
	return func(add func([]groups.Row) error) error { return add(rows) }
}

var exported = []groups.Row{
	{Group: "a:b, c", TopicPartition: kafka.TopicPartition{Topic: "t", Partition: 0}, Offset: 0},
	{Group: "订单", TopicPartition: kafka.TopicPartition{Topic: "t.u", Partition: 12}, Offset: 1 << 60},
}

func TestFormatsReadTheSameHoweverSaved(t *testing.T) {
	for _, format := range []Format{FormatZnodes, FormatCSV, FormatJSON} {
		var written strings.Builder
		testenv.Must(t, format.write(&written, exportHeader{}, all(exported)))
		plain := written.String()
		for name, content := range map[string]string{
			"plain":           plain,
			"byte-order mark": "\ufeff" + plain,
			"CRLF":            strings.ReplaceAll(plain, "\n", "\r\n"),
			"blank lines":     "\n" + strings.ReplaceAll(plain, "\n", "\n\n"),
			"spaces":          " " + strings.ReplaceAll(plain, "\n", "  \n "),
		} {
			file, err := readFileSource(testenv.WriteFile(t, "offsets", content), nil)
			testenv.Must(t, err)
			for _, row := range exported {
				if got, found := file.offsets[row.Group][row.TopicPartition]; !found || got.Offset != row.Offset || len(file.offsets) != 2 {
					t.Errorf("%s with %s reads as %v", format, name, file.offsets)
				}
			}
		}
	}
}

func TestBadLineIsNamed(t *testing.T) {
	const good = "/consumers/g/offsets/t/0:1\n"
	for content, phrase := range map[string]string{
		good + "/consumers/g/offsets/t/1:abc":                     "line 2",
		good + "\n/brokers/ids/1:5":                               "line 3",
		good + "/consumers/g/offsets/../1:5":                      "line 2",
		good + "/consumers/g/offsets/t/1:99999999999999999999":    "line 2",
		good + "/consumers/g/offsets/t/0:2":                       "line 2 gives t-0 offset 2",
		"t,0,1\n":                                                 "exactly one --group",
		"g,t,0,1\ng,t,1,-4\n":                                     "line 2",
		"{\"offsets\":[\n{\"group\":\"g\",\"topic\":\"t\"}]}":     "line 2",
		"{\"offsets\":[\n\n{\"topic\":\"t\",\"partition\":0,,}]}": "line 3",
		`{"version":2,"offsets":[]}`:                              "version 2",
		`{"offsets":[]}`:                                          "no offsets",
		"":                                                        "no offsets",
	} {
		_, err := readFileSource(testenv.WriteFile(t, "offsets", content), nil)
		testenv.WantError(t, err, phrase)
	}
}

func FuzzImport(f *testing.F) {
	for _, seed := range []string{"/consumers/g/offsets/t/0:1\r\n", "topic;partition;offset\nt;0;1", `{"offsets":[{"topic":"t","partition":0,"offset":1}]}`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		rows, _, err := parseOffsets(strings.ToValidUTF8(text, "?"))
		if err != nil {
			return
		}
		var written strings.Builder
		testenv.Must(t, FormatJSON.write(&written, exportHeader{}, all(rows)))
		if again, _, err := parseOffsets(written.String()); err != nil || !sameOffsets(rows, again) {
			t.Errorf("%v came back as %v, %v", rows, again, err)
		}
	})
}

func TestImportWritesAllOfAFileOrNothing(t *testing.T) {
	s := newSite(t).committedOnly()
	_, err := s.try(apply, Options{File: testenv.WriteFile(t, "bad.csv", "t,0,40\nt,1,x\n"), Selection: Selection{Groups: []string{"g"}}})
	testenv.WantError(t, err, "bad.csv", "line 2")
	s.wantKafka("g", nil)

	good := Options{File: testenv.WriteFile(t, "good.csv", "Topic;Partition;Offset\r\nt;0;40\r\n"), Selection: Selection{Groups: []string{"g"}}}
	leave := s.joinInZooKeeper("g", "g_c1")
	wantIncomplete(t, s.run(apply, good, "g t-0 refused"), "g_c1")
	leave()
	s.run(apply, good, "g t-0 copy")
	s.wantKafka("g", held{"t-0": "40"})
}

func TestSaveReplacesOnlyRegularFiles(t *testing.T) {
	link := filepath.Join(t.TempDir(), "link")
	testenv.Must(t, os.Symlink(testenv.WriteFile(t, "offsets", ""), link))
	testenv.WantError(t, save(link, func(io.Writer) error { return nil }), "not a regular file")
}

func TestCleanupDeletesOnlyWhatIsVerifiedAndSaved(t *testing.T) {
	s := newSite(t).committedOnly()
	s.put("done/offsets/t/0", "40", "live/offsets/t/0", "40")
	s.run(apply, Options{}, "done t-0 copy", "live t-0 copy")
	s.put("behind/offsets/t/0", "40")
	s.joinInZooKeeper("live", "live_c1")

	saved := filepath.Join(t.TempDir(), "saved.txt")
	_, err := s.try(cleanup(filepath.Join(saved, "in-no-directory"), Verified), Options{})
	testenv.WantError(t, err, "saved.txt")
	s.wantZooKeeper("done", map[string]int64{"t-0": 40})

	wantIncomplete(t, s.run(cleanup(saved, Verified), Options{}, "behind t-0 missing", "done t-0 equal", "live t-0 equal"), "live_c1", "were deleted")
	if names, err := s.conn.Groups(s.ctx); err != nil || !slices.Equal(names, []string{"behind", "live"}) {
		t.Errorf("the groups left are %v, %v", names, err)
	}
	if content, err := os.ReadFile(saved); err != nil || string(content) != "/consumers/done/offsets/t/0:40\n" {
		t.Errorf("saved %q, %v", content, err)
	}
	_, err = s.try(cleanup(saved, Verified), Options{})
	testenv.WantError(t, err, "exists")

	s.run(apply, Options{To: groups.InZooKeeper, File: saved, Journal: saved + ".journal"}, "done t-0 copy")
	s.wantZooKeeper("done", map[string]int64{"t-0": 40})
	_, err = s.conn.Stat(s.ctx, "/consumers/live/ids/live_c1")
	testenv.Must(t, err)
}

func TestImportOfFilesAsOtherProgramsWriteThem(t *testing.T) {
	for _, content := range []string{
		"group,topic,partition,offset,lag\ng,t,1,40,60\n",
		`{"version":"1","offsets":[{"group":"g","topic":"t","partition":"1","offset":"40"}]}`,
	} {
		file, err := readFileSource(testenv.WriteFile(t, "offsets", content), nil)
		testenv.Must(t, err)
		testenv.WantEqual(t, content, file.offsets, map[string]positions{"g": {{Topic: "t", Partition: 1}: {Offset: 40}}})
	}
}

func TestImportNamesTwoSpellingsAndKeepsWhatTheFileLeavesOut(t *testing.T) {
	s := newSite(t)
	s.run(apply, Options{File: testenv.WriteFile(t, "first.csv", "g,t,0,40\ng,t,1,41\n")}, "g t-0 copy", "g t-1 copy")
	var warned string
	edited := Options{File: testenv.WriteFile(t, "edited.csv", "G,t,1,50\ng,t,1,51\n"), Announce: func(message string) { warned += message }}
	s.run(plan, edited, "G t-0 copy", "G t-1 copy", "g t-0 keep", "g t-1 copy")
	testenv.WantPhrases(t, warned, `both "G" and "g"`)
}
