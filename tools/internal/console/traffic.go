package console

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"math"
	"net/http"
	"slices"
	"strconv"

	"github.com/gregor/gregor/tools/internal/study/trace"
)

const (
	pageExchanges = 150
	// maxChoices bounds the topics, and the groups, that a filter offers. Clients can name any number.
	maxChoices = 200
)

// trafficQuery picks the newest exchanges up to Until that pass the filters. An empty filter passes all.
type trafficQuery struct {
	Topic, Group, Party string
	Routine             bool
	Until               int64
}

type trafficPage struct {
	// Exchanges are in the order of Seq.
	Exchanges []shownExchange `json:"exchanges"`
	// Until is the query's, or the latest Seq if that is less.
	Until int64 `json:"until"`
	// Older is whether more pass the filters. Folded counts the routine ones that are left out of this page.
	Older  bool `json:"older"`
	Folded int  `json:"folded"`
	// Dropped counts the exchanges that are no longer in memory.
	Dropped int64 `json:"dropped"`
	// Parties, Topics and Groups are those of all exchanges in memory.
	Parties []trace.Party `json:"parties"`
	Topics  []string      `json:"topics"`
	Groups  []string      `json:"groups"`
}

type shownExchange struct {
	trace.Exchange
	Purpose string `json:"purpose"`
	// Request and Response are text, since JavaScript would round a 64-bit number.
	Request  string `json:"request"`
	Response string `json:"response"`
}

func (a *api) traffic(r *http.Request) (trafficPage, error) {
	if a.trace == nil {
		return trafficPage{}, badRequest("this needs gregor up --trace FILE")
	}
	query := trafficQuery{Topic: r.FormValue("topic"), Group: r.FormValue("group"), Party: r.FormValue("client"), Routine: r.FormValue("routine") != ""}
	until, err := strconv.ParseUint(cmp.Or(r.FormValue("until"), strconv.Itoa(math.MaxInt64)), 10, 63)
	if err != nil {
		return trafficPage{}, badRequest("until %q is not a whole number from 0 up", r.FormValue("until"))
	}
	query.Until = int64(until)
	return query.pick(a.trace.Since(0)), nil
}

func (q trafficQuery) passes(e trace.Exchange) bool {
	return e.Seq <= q.Until &&
		(q.Topic == "" || slices.Contains(e.Topics, q.Topic)) &&
		(q.Group == "" || e.Group == q.Group) &&
		(q.Party == "" || e.From == q.Party || e.To == q.Party)
}

// folds keeps the console's own reads away unless they are asked for by name: they would drown the heartbeats.
func (q trafficQuery) folds(e trace.Exchange) bool {
	own := e.From == ClientID || e.To == ClientID
	return e.Routine && (!q.Routine || own && q.Party != ClientID)
}

func (q trafficQuery) pick(tail trace.Tail) trafficPage {
	page := trafficPage{Exchanges: []shownExchange{}, Until: min(q.Until, tail.Last), Dropped: tail.Dropped, Parties: append([]trace.Party{}, tail.Parties...)}
	topics, groups := choices{}, choices{}
	for _, e := range slices.Backward(tail.Exchanges) {
		topics.add(e.Topics...)
		groups.add(e.Group)
		switch full := len(page.Exchanges) == pageExchanges; {
		case !q.passes(e):
		case full:
			page.Older = page.Older || !q.folds(e)
		case q.folds(e):
			page.Folded++
		default:
			page.Exchanges = append(page.Exchanges, shownExchange{e, e.Purpose(), indent(e.Request), indent(e.Response)})
		}
	}
	slices.Reverse(page.Exchanges)
	page.Topics, page.Groups = topics.sorted(), groups.sorted()
	return page
}

// choices keeps the first names that it is given.
type choices map[string]bool

func (c choices) add(names ...string) {
	for _, name := range names {
		if name != "" && len(c) < maxChoices {
			c[name] = true
		}
	}
}

func (c choices) sorted() []string { return append([]string{}, slices.Sorted(maps.Keys(c))...) }

func indent(fields json.RawMessage) string {
	var text bytes.Buffer
	if err := json.Indent(&text, fields, "", "  "); err != nil {
		return string(fields) // A message with no fields has no JSON.
	}
	return text.String()
}
