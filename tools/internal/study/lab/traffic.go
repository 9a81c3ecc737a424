package lab

import (
	"fmt"
	"slices"
	"time"

	"github.com/gregor/gregor/tools/internal/study/narrate"
	"github.com/gregor/gregor/tools/internal/study/trace"
)

// labClientID is that of the lab's own instruments, whose reads are no part of any story.
const labClientID = "lab"

// exchanges are in the order in which they began.
type exchanges []trace.Exchange

// mark is the present place in the trace, for a later call of since.
func (x *experiment) mark() int64 { return x.recorder.Last() }

// since returns the exchanges that have ended after a mark.
func (x *experiment) since(mark int64) exchanges {
	found := x.recorder.Since(mark).Exchanges
	slices.SortStableFunc(found, func(a, b trace.Exchange) int { return a.Time.Compare(b.Time) })
	return found
}

func (all exchanges) where(wanted func(trace.Exchange) bool) exchanges {
	return slices.DeleteFunc(slices.Clone(all), func(e trace.Exchange) bool { return !wanted(e) })
}

// by keeps one party's requests of the given names.
func (all exchanges) by(party string, names ...string) exchanges {
	return all.where(func(e trace.Exchange) bool { return e.From == party && slices.Contains(names, e.Name) })
}

// at keeps the exchanges about the given znodes.
func (all exchanges) at(paths ...string) exchanges {
	return all.where(func(e trace.Exchange) bool { return slices.Contains(paths, e.Path) })
}

func (all exchanges) withRecords() exchanges {
	return all.where(func(e trace.Exchange) bool { return e.Records > 0 })
}

// draw prints a sequence diagram.
func (x *experiment) draw(parts ...exchanges) {
	x.Quote("\n" + trace.Diagram(slices.Concat(parts...)) + "\n")
}

// zooKeeperFor gives a client its own way to ZooKeeper, by which the trace knows it.
func (x *experiment) zooKeeperFor(clientID string) string {
	connect, err := x.cluster.ZooKeeperFor(clientID)
	x.must(err)
	return connect
}

// listTraffic prints, if the options ask for it, all but the routine since it was last called.
func (x *experiment) listTraffic() {
	if !x.options.Trace || x.recorder == nil {
		return
	}
	dropped, all := x.recorder.Since(x.listed).Dropped, x.since(x.listed)
	for _, e := range all {
		x.listed = max(x.listed, e.Seq)
	}
	notable := all.where(func(e trace.Exchange) bool { return !e.Routine })
	if len(notable) == 0 {
		return
	}
	x.Quote("\n")
	x.Say("Trace, without heartbeats, empty fetches and the lab's own reads (%d):", len(all)-len(notable))
	x.table(trafficRows(notable)...)
	if dropped > 0 {
		x.Say("The trace is bounded, and has dropped %s of this step.", narrate.Count(int(dropped), "earlier exchange"))
	}
}

// trafficRows cuts long runs of one request short.
func trafficRows(all exchanges) (rows []string) {
	const longestRun = 8
	for began := all[0].Time; len(all) > 0; {
		head := all[0]
		run := slices.IndexFunc(all, func(e trace.Exchange) bool { return e.From != head.From || e.To != head.To || e.Name != head.Name })
		if run < 0 {
			run = len(all)
		}
		for _, e := range all[:min(run, longestRun)] {
			rows = append(rows, row(fmt.Sprintf("%.3f s", e.Time.Sub(began).Seconds()), e.From+" → "+e.To, e.Sentence()))
		}
		if run > longestRun {
			rows = append(rows, row("", "", fmt.Sprintf("and %d more of %s", run-longestRun, head.Name)))
		}
		all = all[run:]
	}
	return rows
}

// took is how long an answer was in coming.
func took(e trace.Exchange) time.Duration { return e.Answered.Sub(e.Time) }
