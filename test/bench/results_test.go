package bench

import (
	"encoding/xml"
	"strings"
	"testing"
)

func TestTableJudgesTheRatioOfMedians(t *testing.T) {
	var results Results
	for _, figure := range []Figure{{"Fast", "MB/s", Goal{AtLeast: 3}}, {"Cheap", "s", Goal{AtMost: 0.5}}} {
		for _, sample := range []float64{9000, 1.2345, 30} {
			results.Add(figure, Gregor, sample)
		}
		results.Add(figure, Peer, 10)
	}
	results.Add(Figure{"Alone", "ms", Goal{AtMost: 1}}, Peer, 2)

	var got strings.Builder
	results.PrintTable(&got)
	const want = `| Fast | MB/s | 30 (1.23–9000) | 10 | 3 | ≥ 3, met |
| Cheap | s | 30 (1.23–9000) | 10 | 3 | ≤ 0.5, **missed** |
| Alone | ms |  | 2 |  |  |
`
	if !strings.HasSuffix(got.String(), want) {
		t.Errorf("got\n%swant\n%s", &got, want)
	}
}

func TestOnlyChangedRowsArePrintedAgain(t *testing.T) {
	var results Results
	var got strings.Builder
	for _, workload := range []string{"First", "Second", "First"} {
		results.Add(Figure{Workload: workload, Unit: "s"}, Gregor, 1)
		results.PrintChanged(&got)
	}
	if want := "| First | s | 1 |  |  |  |\n| Second | s | 1 |  |  |  |\n| First | s | 1 (1–1) |  |  |  |\n"; got.String() != want {
		t.Errorf("got\n%swant\n%s", &got, want)
	}
}

func TestChartPlacesValuesOnLogarithmicAxes(t *testing.T) {
	svg := Chart("x", []float64{1, 10, 100}, Panel{Title: "y", Values: [2][]float64{{10, 100, 1000}, {1000, 1000, 1000}}})
	var parsed struct {
		Lines []struct {
			Points string `xml:"points,attr"`
		} `xml:"g>polyline"`
	}
	if err := xml.Unmarshal([]byte(svg), &parsed); err != nil {
		t.Fatal(err)
	}
	if lines := parsed.Lines; len(lines) != 2 || lines[0].Points != "84,250 222,150 360,50" || lines[1].Points != "84,50 222,50 360,50" {
		t.Errorf("drew %+v", lines)
	}
}
