package console

import (
	"maps"
	"slices"

	"github.com/gregor/gregor/internal/client/offsets"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/tools/internal/groups"
	"github.com/gregor/gregor/tools/internal/migrate"
)

var storeTitles = map[groups.StoreName]string{groups.InZooKeeper: "ZooKeeper", groups.InKafka: "Kafka"}

func tellGroups(before, after []group) (events []event) {
	looks := map[string][2]group{}
	for _, was := range before {
		looks[was.Name] = [2]group{was, {groupSummary: groupSummary{Name: was.Name}}}
	}
	for _, is := range after {
		looks[is.Name] = [2]group{looks[is.Name][0], is}
	}
	for _, name := range slices.Sorted(maps.Keys(looks)) {
		was, is := looks[name][0], looks[name][1]
		events = slices.Concat(events, sentence(tellMembers(was, is)),
			tellOffsets(was, is, groups.InKafka, groups.InZooKeeper), tellOffsets(was, is, groups.InZooKeeper, groups.InKafka))
	}
	return events
}

func tellMembers(was, is group) (clauses []event) {
	if left := without(was.memberIDs(), is.memberIDs()); len(left) > 0 {
		clauses = append(clauses, eventf(toneWarn, "%s left group %s", some(left), is.Name))
	}
	if joined := without(is.memberIDs(), was.memberIDs()); len(joined) > 0 {
		clauses = append(clauses, eventf(toneGood, "%s joined group %s", some(joined), is.Name))
	}
	owners := map[kafka.TopicPartition][]string{}
	for _, p := range was.Positions {
		owners[p.TopicPartition] = p.Owners
	}
	var moved []kafka.TopicPartition
	for _, p := range is.Positions {
		if len(without(p.Owners, owners[p.TopicPartition])) > 0 {
			moved = append(moved, p.TopicPartition)
		}
	}
	if len(moved) == 0 {
		return clauses
	}
	text := subject(moved, "has a new owner", "have new owners")
	if len(clauses) == 0 {
		text += " in group " + is.Name
	}
	return append(clauses, event{Tone: tonePlain, Text: text})
}

// tellOffsets words the steps of a migration, as one store shows them. Ordinary commits are no news.
func tellOffsets(was, is group, store, other groups.StoreName) (events []event) {
	before, after := was.in(store), is.in(store)
	if before.failure != nil && before.Results == nil {
		return nil // Whatever it holds may have been there all along.
	}
	var copied, resumed, removed []kafka.TopicPartition
	for _, tp := range kafka.Sorted(after.Offsets) {
		old, known := before.Results[tp]
		switch wasCopy, isCopy := migrate.IsCopy(old.Metadata), migrate.IsCopy(after.Results[tp].Metadata); {
		case known && old.State == offsets.Unknown:
		case isCopy && !wasCopy:
			copied = append(copied, tp)
		case wasCopy && !isCopy:
			resumed = append(resumed, tp)
		}
	}
	for _, tp := range kafka.Sorted(before.Offsets) {
		if now, known := after.Results[tp]; !known || now.State == offsets.NoCommit {
			removed = append(removed, tp)
		}
	}
	if len(copied) > 0 {
		events = append(events, eventf(toneAction, "gregor migrate copied group %s's offsets in %s to Kafka", is.Name, some(copied)))
	} else if len(before.Results) == 0 && len(after.Offsets) > 0 && len(was.in(other).Offsets) > 0 {
		events = append(events, eventf(tonePlain, "group %s now has offsets in %s too", is.Name, storeTitles[store]))
	}
	if len(resumed) > 0 {
		events = append(events, eventf(toneGood, "group %s has committed over its copied offsets in %s", is.Name, some(resumed)))
	}
	if len(removed) > 0 {
		events = append(events, eventf(toneWarn, "group %s's offsets in %s are gone from %s", is.Name, some(removed), storeTitles[store]))
	}
	return events
}
