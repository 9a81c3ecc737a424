package migrate

import (
	"errors"
	"path/filepath"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gregor/gregor/test/testenv"
)

func TestAnOffsetFromBeforeItsTopicWasMadeAgainIsRefused(t *testing.T) {
	s := newSite(t)
	s.put("g/offsets/again/0", "40", "g/offsets/again/1", "40")
	_, err := s.admin.CreateTopic(s.ctx, 2, 1, nil, "again")
	testenv.Must(t, err)
	s.produce("again", 2, 100)
	s.put("g/offsets/again/1", "50")
	wantCode(t, s.run(apply, Options{}, "g again-0 skip", "g again-1 copy"), CodeTopicRecreated)
	wantIncomplete(t, s.run(verify, Options{}, "g again-0 missing", "g again-1 equal"))
	clamp := Options{Policy: Policy{OutOfRange: ClampOutOfRange}}
	s.run(apply, clamp, "g again-0 copy", "g again-1 equal")
	s.wantKafka("g", held{"again-0": "0", "again-1": "50"})
	wantComplete(t, s.run(verify, clamp, "g again-0 clamped", "g again-1 equal"))
}

func TestAShiftWithinARunOfIdenticalRecordsIsRefused(t *testing.T) {
	old, s := twoClusters(t)
	for at, repeats := range map[*site][]int{old: {30, 30, 30}, s: {30, 35, 30}} {
		_, err := at.admin.CreateTopic(s.ctx, 3, 1, nil, "beats")
		testenv.Must(t, err)
		var records []*kgo.Record
		for partition, count := range repeats {
			for range count {
				records = append(records, &kgo.Record{Topic: "beats", Partition: int32(partition), Value: []byte("beat")})
			}
		}
		testenv.Must(t, at.client.ProduceSync(s.ctx, records...).FirstErr())
		at.produce("beats", 2, 1)
	}
	old.put("g/offsets/beats/0", "10", "g/offsets/beats/1", "10", "g/offsets/beats/2", "10")
	report := s.run(apply, Options{DifferentCluster: true}, "g beats-0 copy", "g beats-1 skip", "g beats-2 skip")
	wantCode(t, report, CodeRecordsDiffer)
	wantCode(t, report, CodeRecordsUnknown, "are identical")
}

func TestImportStartsATopicThatTheGroupReadsAndNeverCommittedIn(t *testing.T) {
	s := newSite(t)
	_, err := s.admin.CreateTopic(s.ctx, 1, 1, nil, "quiet")
	testenv.Must(t, err)
	s.put("g/offsets/t/0", "40", "g/offsets/t/1", "40", "g/owners/quiet", "")
	file := filepath.Join(t.TempDir(), "offsets.csv")
	s.run(export(file), Options{}, "g t-0 export", "g t-1 export")
	s.run(apply, Options{File: file}, "g quiet-0 copy", "g t-0 copy", "g t-1 copy")
}

func TestAGroupSplitBetweenTwoSpellingsIsRefused(t *testing.T) {
	for _, edited := range []string{"Café", "café.", "ｃafé"} {
		_, err := readFileSource(testenv.WriteFile(t, "offsets", "café,t,0,1\n"+edited+",t,1,1\n"), nil)
		testenv.WantError(t, err, "two groups")
	}
	file, err := readFileSource(testenv.WriteFile(t, "offsets", "café,t,0,1\ncafe\u0301,t,1,1\n"), nil)
	testenv.Must(t, err)
	testenv.WantEqual(t, "groups, and partitions of the one", [2]int{len(file.offsets), len(file.offsets["café"])}, [2]int{1, 2})
}

func TestACellStaysTextWhereASpreadsheetSplitsAtSemicolons(t *testing.T) {
	for name, want := range map[string]string{"a;=1+1": "a;'=1+1", "a;'=1": "a;''=1", "=a;\"@b": "'=a;'\"@b", "a;b": "a;b"} {
		testenv.WantEqual(t, name, toCell(name, true), want)
		testenv.WantEqual(t, want, fromCell(want), name)
	}
}

// awaitNextMillisecond puts two writes in an order that their times show.
func awaitNextMillisecond(t *testing.T) {
	last := time.Now().UnixMilli()
	testenv.Eventually(t, "the clock", func() error {
		if time.Now().UnixMilli() == last {
			return errors.New("it stands")
		}
		return nil
	})
}

func TestACommitThatIsNewerThanItsZnodeIsNotRaisedWithNoJournal(t *testing.T) {
	s := newSite(t)
	s.put("g/offsets/t/0", "40")
	awaitNextMillisecond(t)
	s.commit("g", 0, 10, "")
	s.commit("g", 1, 10, "")
	s.put("g/offsets/t/1", "40")
	wantCode(t, s.run(apply, Options{}, "g t-0 skip", "g t-1 copy"), CodeConflict, "after the znode")
	s.wantKafka("g", held{"t-0": "10", "t-1": "40"})
	wantCode(t, s.run(verify, Options{}, "g t-0 skip", "g t-1 equal"), CodeConflict)
	keep := Options{Layout: Layout{Prefer: PreferKafka}}
	wantComplete(t, s.run(apply, keep, "g t-0 keep", "g t-1 equal"))
	wantComplete(t, s.run(verify, keep, "g t-0 past", "g t-1 equal"))
	s.run(apply, Options{Policy: Policy{AllowRewind: true}}, "g t-0 copy", "g t-1 equal")
}
