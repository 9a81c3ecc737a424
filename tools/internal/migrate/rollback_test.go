package migrate

import (
	"bytes"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/test/testenv"
)

func TestRollbackRestoresTheFirstValues(t *testing.T) {
	s := newSite(t).committedOnly()
	s.commit("g", 0, 10, "note")
	s.put("g/offsets/t/0", "40", "g/offsets/t/1", "40", "busy/offsets/t/0", "40", "busy/offsets/t/1", "40")
	s.run(apply, Options{}, "busy t-0 copy", "busy t-1 copy", "g t-0 copy", "g t-1 copy")
	s.put("g/offsets/t/0", "50")
	s.run(apply, only("g"), "g t-0 copy", "g t-1 equal")
	s.commit("busy", 0, 77, "")

	wantIncomplete(t, s.run(rollback, Options{}, "busy t-0 moved", "busy t-1 failed", "g t-0 restore", "g t-1 remove"), "left alone")
	s.wantKafka("g", held{"t-0": "10 note"})
	s.wantKafka("busy", held{"t-0": "77", "t-1": "40"})
	wantComplete(t, s.run(rollback, only("g"), "g t-0 equal", "g t-1 equal"))
}

func TestRollbackKeepsACommitMadeBetweenTwoRuns(t *testing.T) {
	s := newSite(t).committedOnly()
	s.put("g/offsets/t/0", "40")
	s.run(apply, Options{}, "g t-0 copy")
	s.commit("g", 0, 60, "mine")
	s.put("g/offsets/t/0", "90")
	s.run(apply, Options{}, "g t-0 copy")
	wantComplete(t, s.run(rollback, Options{}, "g t-0 restore"))
	s.wantKafka("g", held{"t-0": "60 mine"})
}

func TestRollbackRefusals(t *testing.T) {
	s := newSite(t).committedOnly()
	_, err := s.try(rollback, Options{})
	testenv.WantError(t, err, "no such file")

	s.put("g/offsets/t/0", "40")
	s.run(apply, Options{}, "g t-0 copy")
	_, err = s.try(rollback, only("typo"))
	testenv.WantError(t, err, `no writes for group "typo"`)

	_, err = s.try(rollback, Options{Selection: Selection{GroupPattern: regexp.MustCompile("typo")}})
	testenv.WantError(t, err, "matches the pattern")
	_, err = s.try(rollback, Options{Selection: Selection{Topics: []string{"t", "typo"}}})
	testenv.WantError(t, err, "topic typo")

	content, err := os.ReadFile(s.journal)
	testenv.Must(t, err)
	foreign := testenv.WriteFile(t, "journal", strings.Replace(string(content), `"cluster":"`, `"cluster":"other-`, 1))
	_, err = s.try(rollback, Options{Journal: foreign})
	testenv.WantError(t, err, "journal of cluster other-")

	old := testenv.WriteFile(t, "journal", regexp.MustCompile(`"cluster":"[^"]*"`).ReplaceAllString(string(content), `"cluster":""`))
	_, err = s.try(rollback, Options{Journal: old})
	testenv.WantError(t, err, "a cluster with no id")

	s.joinInKafka("g")
	wantIncomplete(t, s.run(rollback, Options{}, "g t-0 refused"), "newcomer")
}

func TestNothingIsWrittenWithoutAJournal(t *testing.T) {
	s := newSite(t).committedOnly()
	s.put("g/offsets/t/0", "40")
	notes := testenv.WriteFile(t, "notes.txt", "my notes")
	for _, journal := range []string{notes, notes + "/below-a-file"} {
		_, err := s.try(apply, Options{Journal: journal})
		testenv.WantError(t, err, journal)
	}
	if content, err := os.ReadFile(notes); err != nil || string(content) != "my notes" {
		t.Errorf("the file now holds %q, %v", content, err)
	}

	held, err := loadJournal(s.journal, os.O_CREATE)
	testenv.Must(t, err)
	testenv.Cleanup(t, held.close)
	_, err = s.try(apply, Options{})
	testenv.WantError(t, err, "another migration")
	s.wantKafka("g", nil)
}

// journalV1 is the format as released. It must open for ever.
const journalV1 = `{"format":"gregor-migration-journal","version":1,"target":"kafka","cluster":"c"}
{"group":"g","changes":[{"topic":"t","partition":0,"old":10,"oldMetadata":"m","new":40}]}
{"group":"g","changes":[{"topic":"t","partition":0,"old":40,"new":50}]}
`

func TestJournalCutAtAnyByteKeepsItsWholeLines(t *testing.T) {
	want := []history{{}, {}, {10, "m", 40, None, false}, {10, "m", 50, 40, false}}
	for length := range len(journalV1) + 1 {
		path := testenv.WriteFile(t, "journal", journalV1[:length])
		if strings.HasPrefix(journalV1[length:], "\n") { // A line that lacks only this is whole.
			length++
		}
		j, err := loadJournal(path, 0)
		testenv.Must(t, err)
		testenv.Must(t, j.close())
		histories, err := j.of("g")
		testenv.Must(t, err)
		if got := histories[kafka.TopicPartition{Topic: "t"}]; got != want[strings.Count(journalV1[:length], "\n")] {
			t.Fatalf("cut to %d bytes, the history is %+v", length, got)
		}
		if content, err := os.ReadFile(path); err != nil || len(content) != strings.LastIndex(journalV1[:length], "\n")+1 {
			t.Fatalf("cut to %d bytes, it was left as %q, %v", length, content, err)
		}
	}
}

func TestDamagedJournalIsRefused(t *testing.T) {
	for phrase, content := range map[string]string{
		"line 2":          strings.Replace(journalV1, `"old":10`, `"old":`, 1),
		"carriage return": strings.ReplaceAll(journalV1, "\n", "\r"),
		"line 3":          strings.Replace(journalV1, `"new":50`, `"new":-5`, 1),
		"version 3":       strings.Replace(journalV1, `"version":1`, `"version":3`, 1),
	} {
		_, err := loadJournal(testenv.WriteFile(t, "journal", content), 0)
		testenv.WantError(t, err, phrase)
	}
}

func FuzzJournal(f *testing.F) {
	f.Add([]byte(journalV1))
	f.Add([]byte(journalV1[:100]))
	f.Fuzz(func(t *testing.T, content []byte) {
		j := &journal{histories: newShelf[histories]()}
		whole, err := j.replay(bytes.NewReader(content))
		if err == nil && !j.unended && whole != int64(bytes.LastIndexByte(content, '\n')+1) {
			t.Errorf("it would keep %d bytes", whole)
		}
	})
}

func TestRollbackLeavesAConsumersCommitOfTheSameOffset(t *testing.T) {
	s := newSite(t).committedOnly()
	s.put("g/offsets/t/0", "40")
	s.run(apply, Options{}, "g t-0 copy")
	s.commit("g", 0, 40, "")
	wantCode(t, s.run(rollback, Options{}, "g t-0 moved"), CodeTargetMoved)
	s.wantKafka("g", held{"t-0": "40"})

	_, err := s.try(rollback, Options{Journal: testenv.WriteFile(t, "journal", "")})
	testenv.WantError(t, err, "holds no writes")
}
