package console

import (
	"encoding/json"
	"math"
	"testing"

	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/tools/internal/study/trace"
)

func seqsOf(page trafficPage) (seqs []int64) {
	for _, e := range page.Exchanges {
		seqs = append(seqs, e.Seq)
	}
	return seqs
}

func TestTrafficIsFilteredAndFolded(t *testing.T) {
	tail := trace.Tail{Last: 5, Exchanges: []trace.Exchange{
		{Seq: 1, From: "p", To: "broker 1", Topics: []string{"a", "b"}},
		{Seq: 2, From: "c1", To: "broker 1", Group: "g", Routine: true},
		{Seq: 3, From: trace.ZooKeeperName, To: "c1", Group: "g", Topics: []string{"a"}},
		{Seq: 4, From: ClientID, To: trace.ZooKeeperName, Routine: true},
		{Seq: 5, From: "p", To: "broker 2", Topics: []string{"b"}},
	}}
	for name, c := range map[string]struct {
		query  trafficQuery
		want   []int64
		folded int
	}{
		"all":               {trafficQuery{Until: 9}, []int64{1, 3, 5}, 2},
		"paused":            {trafficQuery{Until: 3}, []int64{1, 3}, 1},
		"a topic":           {trafficQuery{Until: 9, Topic: "b"}, []int64{1, 5}, 0},
		"a group":           {trafficQuery{Until: 9, Group: "g"}, []int64{3}, 1},
		"to or from":        {trafficQuery{Until: 9, Party: "c1", Routine: true}, []int64{2, 3}, 0},
		"two filters":       {trafficQuery{Until: 9, Party: "p", Topic: "a"}, []int64{1}, 0},
		"unfolded":          {trafficQuery{Until: 9, Routine: true}, []int64{1, 2, 3, 5}, 1},
		"the console's own": {trafficQuery{Until: 9, Routine: true, Party: ClientID}, []int64{4}, 0},
		"no such topic":     {trafficQuery{Until: 9, Topic: "c"}, nil, 0},
	} {
		page := c.query.pick(tail)
		testenv.WantEqual(t, name, seqsOf(page), c.want)
		testenv.WantEqual(t, name+": folded", page.Folded, c.folded)
		testenv.WantEqual(t, name+": topics", page.Topics, []string{"a", "b"})
	}
}

func TestTrafficComesInPagesWithItsNumbersWhole(t *testing.T) {
	tail := trace.Tail{Last: pageExchanges + 2}
	for seq := range tail.Last {
		tail.Exchanges = append(tail.Exchanges, trace.Exchange{Seq: seq + 1, Request: json.RawMessage(`{"zxid":9007199254740993}`)})
	}
	newest := trafficQuery{Until: math.MaxInt64}.pick(tail)
	if len(newest.Exchanges) != pageExchanges || !newest.Older || newest.Until != tail.Last {
		t.Errorf("%d exchanges until %d; older: %v", len(newest.Exchanges), newest.Until, newest.Older)
	}
	older := trafficQuery{Until: newest.Exchanges[0].Seq - 1}.pick(tail)
	testenv.WantEqual(t, "the page before", seqsOf(older), []int64{1, 2})
	testenv.WantEqual(t, "whether there is another", older.Older, false)
	encoded, err := json.Marshal(older)
	testenv.Must(t, err)
	testenv.WantPhrases(t, string(encoded), `"request":"{\n  \"zxid\": 9007199254740993\n}"`)
}
