package console

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/tools/internal/study/narrate"
	"github.com/gregor/gregor/zkmeta/keeper"
)

// event is one entry of the timeline. The functions here word the difference between two looks
// at the cluster, and do nothing else.
type event struct {
	Time time.Time `json:"time"`
	Tone tone      `json:"tone"`
	Text string    `json:"text"`
}

// tone is the colour of an event.
type tone string

const (
	tonePlain  tone = "plain"
	toneGood   tone = "good"
	toneWarn   tone = "warn"
	toneBad    tone = "bad"
	toneAction tone = "action"
)

// fate words a broker's departure. From outside, an expired session looks like a closed one, so
// only the console's own actions can be told exactly.
type fate string

const (
	fateExpired fate = "broker %d's session expired"
	fateStopped fate = "broker %d shut down"
	fateEnded   fate = "broker %d's session ended"
	fateLeft    fate = "broker %d left the cluster"
)

func eventf(tone tone, format string, args ...any) event {
	return event{Tone: tone, Text: fmt.Sprintf(format, args...)}
}

// sentence joins clauses under the tone of the first.
func sentence(clauses []event) []event {
	if len(clauses) == 0 {
		return nil
	}
	texts := make([]string, len(clauses))
	for i, clause := range clauses {
		texts[i] = clause.Text
	}
	return []event{{Tone: clauses[0].Tone, Text: strings.Join(texts, "; ")}}
}

// some names the first few of a list: "a", "a and b", "a, b and 5 more".
func some[Item any](items []Item) string {
	switch len(items) {
	case 1:
		return fmt.Sprint(items[0])
	case 2:
		return fmt.Sprintf("%v and %v", items[0], items[1])
	case 3:
		return fmt.Sprintf("%v, %v and %v", items[0], items[1], items[2])
	}
	return fmt.Sprintf("%v, %v and %d more", items[0], items[1], len(items)-2)
}

// subject is some, with the verb that agrees.
func subject[Item any](items []Item, singular, plural string) string {
	if len(items) == 1 {
		return some(items) + " " + singular
	}
	return some(items) + " " + plural
}

// without lists the items that are not among the others.
func without[Item comparable](items, others []Item) []Item {
	return slices.DeleteFunc(slices.Clone(items), func(item Item) bool { return slices.Contains(others, item) })
}

// tellPicture takes nil for the time before the first look.
func tellPicture(before, after *picture, fates map[int32]fate) []event {
	if before == nil {
		live := slices.DeleteFunc(slices.Clone(after.Brokers), func(b broker) bool { return !b.Live })
		return []event{eventf(tonePlain, "the console found %s and %s", narrate.Count(len(live), "broker"), narrate.Count(len(after.Topics), "topic"))}
	}
	changes := compare(before, after)
	return slices.Concat(
		sentence(slices.Concat(tellBrokers(before, after, fates), changes.tellLeaders())),
		tellController(before.Controller, after.Controller),
		changes.tellReplicas(),
		sentence(tellTopics(before.Topics, after.Topics)),
	)
}

func departed(before, after broker) bool {
	return before.Live && (!after.Live || before.Session != "" && after.Session != "" && before.Session != after.Session)
}

func tellBrokers(before, after *picture, fates map[int32]fate) (clauses []event) {
	for _, was := range before.Brokers {
		if departed(was, after.broker(was.ID)) {
			usual := fateEnded
			if was.Session == "" {
				usual = fateLeft
			}
			clauses = append(clauses, eventf(toneBad, string(cmp.Or(fates[was.ID], usual)), was.ID))
		}
	}
	for _, is := range after.Brokers {
		switch was := before.broker(is.ID); {
		case !is.Live:
		case !was.Live:
			clauses = append(clauses, eventf(toneGood, "broker %d joined the cluster", is.ID))
		case departed(was, is):
			clauses = append(clauses, eventf(toneGood, "broker %d registered again", is.ID))
		case is.Silent && !was.Silent:
			clauses = append(clauses, eventf(toneWarn, "broker %d does not answer, but is still registered", is.ID))
		case was.Silent && !is.Silent:
			clauses = append(clauses, eventf(toneGood, "broker %d answers again", is.ID))
		}
	}
	return clauses
}

func tellController(before, after int32) []event {
	switch after {
	case before:
		return nil
	case route.NoBroker:
		return []event{eventf(toneWarn, "no broker is the controller")}
	}
	return []event{eventf(tonePlain, "broker %d is now the controller", after)}
}

func tellTopics(before, after []topic) (clauses []event) {
	sizes := map[string]int{}
	for _, t := range before {
		sizes[t.Name] = len(t.Partitions)
	}
	var created []string
	for _, t := range after {
		switch size, existed := sizes[t.Name]; {
		case !existed:
			created = append(created, fmt.Sprintf("%s (%s)", t.Name, narrate.Count(len(t.Partitions), "partition")))
		case size != len(t.Partitions):
			clauses = append(clauses, eventf(tonePlain, "%s now has %s", t.Name, narrate.Count(len(t.Partitions), "partition")))
		}
		delete(sizes, t.Name)
	}
	if len(created) > 0 {
		clauses = append(clauses, eventf(tonePlain, "%s created", subject(created, "was", "were")))
	}
	if len(sizes) > 0 {
		clauses = append(clauses, eventf(tonePlain, "%s deleted", subject(slices.Sorted(maps.Keys(sizes)), "was", "were")))
	}
	return clauses
}

// byBroker gathers partitions under a broker's id, so that a thousand changes make one clause.
type byBroker map[int32][]kafka.TopicPartition

func (b byBroker) add(tp kafka.TopicPartition, ids ...int32) {
	for _, id := range ids {
		b[id] = append(b[id], tp)
	}
}

func (b byBroker) ids() []int32 { return slices.Sorted(maps.Keys(b)) }

type partitionChanges struct {
	led, left, joined byBroker
	reassigned        []kafka.TopicPartition
}

func compare(before, after *picture) partitionChanges {
	changes, known := partitionChanges{led: byBroker{}, left: byBroker{}, joined: byBroker{}}, before.index()
	for tp, is := range after.partitions() {
		was := known[tp]
		if was == nil || was.Leader == route.NoBroker && len(was.ISR) == 0 && was.HighWatermark == unknownOffset {
			continue // A new partition's first leader is no news.
		}
		if is.Leader != was.Leader {
			changes.led.add(tp, is.Leader)
		}
		if !slices.Equal(is.Replicas, was.Replicas) {
			changes.reassigned = append(changes.reassigned, tp)
		}
		changes.left.add(tp, without(was.ISR, is.ISR)...)
		changes.joined.add(tp, without(is.ISR, was.ISR)...)
	}
	return changes
}

func (c partitionChanges) tellLeaders() (clauses []event) {
	for _, id := range c.led.ids() {
		if id == route.NoBroker {
			clauses = append(clauses, eventf(toneBad, "%s no leader", subject(c.led[id], "has", "have")))
		} else {
			clauses = append(clauses, eventf(tonePlain, "%s now led by %d", subject(c.led[id], "is", "are"), id))
		}
	}
	return clauses
}

func (c partitionChanges) tellReplicas() (events []event) {
	if len(c.reassigned) > 0 {
		events = append(events, eventf(tonePlain, "%s reassigned", subject(c.reassigned, "was", "were")))
	}
	for _, id := range c.left.ids() {
		events = append(events, eventf(toneWarn, "broker %d left the ISR of %s", id, some(c.left[id])))
	}
	for _, id := range c.joined.ids() {
		events = append(events, eventf(toneGood, "broker %d joined the ISR of %s", id, some(c.joined[id])))
	}
	return events
}

func tellQuorum(before, after *keeper.Status) []event {
	switch {
	case before == nil || before.Leader == after.Leader:
		return nil
	case after.Leader < 0:
		return []event{eventf(toneBad, "the quorum has no leader")}
	}
	return []event{eventf(tonePlain, "voter %d now leads the quorum, in term %d", after.Leader, after.Term)}
}
