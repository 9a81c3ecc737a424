package trace

import (
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"
)

// maxOutcome keeps a znode's JSON to a line.
const maxOutcome = 48

// arrow is one line of a diagram.
type arrow struct {
	at       time.Time
	from, to string
	text     string
	isAnswer bool
}

// Diagram draws exchanges as text: a lane for each party, and time running down. A broker's answer
// has a dotted arrow of its own if other messages came before it. Other answers follow a ⇒.
func Diagram(exchanges []Exchange) string {
	arrows := arrowsOf(exchanges)
	var lanes []string
	width := 0
	for _, a := range arrows {
		for _, name := range []string{a.from, a.to} {
			if !slices.Contains(lanes, name) {
				lanes, width = append(lanes, name), max(width, utf8.RuneCountInString(name)+1)
			}
		}
	}
	slices.SortFunc(lanes, strings.Compare)
	slices.SortStableFunc(lanes, func(a, b string) int { return laneRank(a) - laneRank(b) })
	var page strings.Builder
	for _, name := range lanes {
		fmt.Fprintf(&page, "%-*s", width, name)
	}
	for _, a := range arrows {
		fmt.Fprintf(&page, "\n%s  %s", a.draw(lanes, width), a.text)
	}
	return page.String() + "\n"
}

// laneRank puts clients between ZooKeeper and the brokers, which keeps arrows short.
func laneRank(name string) int {
	switch {
	case name == ZooKeeperName:
		return -1
	case strings.HasPrefix(name, "broker "):
		return 1
	}
	return 0
}

func arrowsOf(exchanges []Exchange) (arrows []arrow) {
	for _, e := range exchanges {
		during := func(at time.Time) bool { return at.After(e.Time) && at.Before(e.Answered) }
		overlaps := func(other Exchange) bool { return during(other.Time) || during(other.Answered) }
		if e.Protocol == Kafka && slices.ContainsFunc(exchanges, overlaps) {
			arrows = append(arrows,
				arrow{at: e.Time, from: e.From, to: e.To, text: e.asked()},
				arrow{at: e.Answered, from: e.To, to: e.From, text: "answer to " + e.Name + ": " + e.Outcome, isAnswer: true})
		} else {
			arrows = append(arrows, arrow{at: e.Time, from: e.From, to: e.To, text: e.Sentence()})
		}
	}
	slices.SortStableFunc(arrows, func(a, b arrow) int { return a.at.Compare(b.at) })
	return arrows
}

func (a arrow) draw(lanes []string, width int) string {
	cells := []rune(strings.Repeat("│"+strings.Repeat(" ", width-1), len(lanes)-1) + "│")
	from, to := slices.Index(lanes, a.from)*width, slices.Index(lanes, a.to)*width
	shaft := '─'
	if a.isAnswer {
		shaft = '┄'
	}
	for i := min(from, to) + 1; i < max(from, to); i++ {
		cells[i] = shaft
	}
	switch {
	case from < to:
		cells[from], cells[to-1] = '├', '>'
	case from > to:
		cells[from], cells[to+1] = '┤', '<'
	default: // The controller tells itself too.
		cells[from] = 'o'
	}
	return string(cells)
}

func (e Exchange) asked() string { return strings.TrimSpace(e.Name + " " + e.Summary) }

// Sentence gives the request and its outcome in a line.
func (e Exchange) Sentence() string {
	outcome := []rune(e.Outcome)
	switch {
	case len(outcome) == 0:
		return e.asked()
	case len(outcome) > maxOutcome:
		outcome = append(outcome[:maxOutcome], '…')
	}
	return e.asked() + " ⇒ " + string(outcome)
}
