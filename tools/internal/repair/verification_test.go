package repair

import (
	"testing"

	"github.com/gregor/gregor/test/testenv"
)

func TestCompactionExcusesAMissingRecordButNotAMovedOne(t *testing.T) {
	for want, other := range [][]mark{
		{{offset: 12, content: 2}},
		{{offset: 11, content: 1}, {offset: 12, content: 2}},
	} {
		c := comparison{compacted: true}
		readers := []*replicaReader{{broker: 1, marks: []mark{{offset: 10, content: 1}, {offset: 12, content: 2}}}, {broker: 2, marks: other}}
		for c.step(readers) {
		}
		testenv.WantEqual(t, "differences", len(c.differences), want)
	}
}
