package migrate

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/test/testenv/zktest"
)

func TestSparksOneZnodeForATopic(t *testing.T) {
	s := newSite(t)
	s.put("g/offsets/t", "0:40,1:41")
	wantComplete(t, s.run(apply, Options{}, "g t-0 copy", "g t-1 copy"))
	s.wantFirstRecords("g", "0/40", "1/41")
}

func TestAZnodeThatIsNotUnderstoodIsNamedAndNotTakenForAbsent(t *testing.T) {
	s := newSite(t)
	s.put("g/offsets/t", `{"0":40}`, "h/checkpoint", "17", "h/offsets/t/0", "1", "h/offsets/t/1", "2")
	report := s.run(apply, Options{}, "g t skip", "h a znode skip", "h t-0 copy", "h t-1 copy")
	wantCode(t, report, CodeUnknownZnode, "/consumers/g/offsets/t", "/consumers/h/checkpoint")
	s.wantKafka("g", nil)
	wantCode(t, s.run(cleanup(filepath.Join(t.TempDir(), "saved"), Verified), only("g"), "g t skip"), CodeUnknownZnode)
	testenv.WantEqual(t, "the znode", zktest.Get(t, s.conn, "/consumers/g/offsets/t"), `{"0":40}`)

	ignoring := only("h")
	ignoring.IgnoreUnknownZnodes = true
	wantComplete(t, s.run(verify, ignoring, "h t-0 equal", "h t-1 equal"))
}

func TestZkclientsSerializedStrings(t *testing.T) {
	s := newSite(t)
	s.put("g/offsets/t/0", "\xac\xed\x00\x05\x74\x00\x0240", "g/offsets/t/1", "7", "spark/offsets/t", "\xac\xed\x00\x05\x74\x00\x070:1,1:2")
	wantComplete(t, s.run(apply, Options{}, "g t-0 copy", "g t-1 copy", "spark t-0 copy", "spark t-1 copy"))
	s.wantKafka("g", held{"t-0": "40", "t-1": "7"})
	s.wantKafka("spark", held{"t-0": "1", "t-1": "2"})
}

func TestOnlyAnEphemeralZnodeIsAMember(t *testing.T) {
	s := newSite(t)
	s.put("g/offsets/t/0", "40", "g/offsets/t/1", "40", "g/ids/t/Receiver-0", "")
	wantComplete(t, s.run(apply, Options{}, "g t-0 copy", "g t-1 copy"))
}

func TestWildcardSpoutsAndTrident(t *testing.T) {
	s := newSite(t)
	batch := func(partition, offset, next int) string {
		return fmt.Sprintf(`{"offset":%d,"nextOffset":%d,"partition":%d,"topic":"t"}`, offset, next, partition)
	}
	s.put("storm/wild/t/partition_0", `{"offset":41,"partition":0,"topic":"t"}`, "storm/wild/t/partition_1", `{"offset":42,"partition":1,"topic":"t"}`,
		"storm/trident/coordinator/currtx", "10",
		"storm/trident/user/partition_0/8", batch(0, 10, 20), "storm/trident/user/partition_0/9", batch(0, 20, 30),
		"storm/trident/user/partition_0/10", batch(0, 30, 40), // This batch may not have been committed.
		"storm/trident/user/partition_1/10", batch(1, 5, 9))
	wantComplete(t, s.run(apply, Options{Layout: Layout{StormRoot: "/consumers/storm"}}, "trident t-0 copy", "trident t-1 copy", "wild t-0 copy", "wild t-1 copy"))
	s.wantKafka("wild", held{"t-0": "41", "t-1": "42"})
	s.wantKafka("trident", held{"t-0": "30", "t-1": "5"})
}
