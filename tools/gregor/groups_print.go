package main

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/gregor/gregor/tools/internal/groups"
	"github.com/gregor/gregor/tools/internal/study/narrate"
)

// The tables have Kafka's columns in Kafka's order, and then the store, so scripts that count
// columns keep working.

func offsetCell(offset *int64) string {
	if offset == nil {
		return ""
	}
	return strconv.FormatInt(*offset, 10)
}

func printGroupList(c *cli.Context, summaries []groups.Summary, bothStores bool) error {
	slices.SortStableFunc(summaries, func(a, b groups.Summary) int { return cmp.Compare(a.Name, b.Name) })
	return printTable(c, summaries, func(w io.Writer) {
		namesOnly := !bothStores && !c.Bool("state")
		if !namesOnly {
			tableRow(w, "GROUP", "STATE", "STORE")
		}
		for _, summary := range summaries {
			if namesOnly {
				tableRow(w, summary.Name)
			} else {
				tableRow(w, summary.Name, summary.State, string(summary.Store))
			}
		}
	})
}

func printPositions(c *cli.Context, positions []groups.Position, stores []groups.StoreName) error {
	return printTable(c, positions, func(w io.Writer) {
		if len(stores) > 1 {
			printSideBySide(w, positions)
			return
		}
		ownerColumns := []string{"CONSUMER-ID", "HOST", "CLIENT-ID"}
		if stores[0] == groups.InZooKeeper {
			ownerColumns = []string{"OWNER"}
		}
		tableRow(w, slices.Concat([]string{"GROUP", "TOPIC", "PARTITION", "CURRENT-OFFSET", "LOG-END-OFFSET", "LAG"}, ownerColumns, []string{"STORE"})...)
		for _, p := range positions {
			tableRow(w, slices.Concat(
				[]string{p.Group, p.Topic, strconv.Itoa(int(p.Partition)), offsetCell(p.Offset), offsetCell(p.LogEnd), offsetCell(p.Lag)},
				[]string{p.Owner, p.Host, p.ClientID}[:len(ownerColumns)],
				[]string{string(p.Store)},
			)...)
		}
	})
}

func printSideBySide(w io.Writer, positions []groups.Position) {
	tableRow(w, "GROUP", "TOPIC", "PARTITION", "ZOOKEEPER-OFFSET", "KAFKA-OFFSET", "LOG-END-OFFSET", "ZOOKEEPER-LAG", "KAFKA-LAG", "OWNER")
	for len(positions) > 0 {
		first, byStore, owners := positions[0], map[groups.StoreName]groups.Position{}, []string{}
		for ; len(positions) > 0 && positions[0].Group == first.Group && positions[0].TopicPartition == first.TopicPartition; positions = positions[1:] {
			if byStore[positions[0].Store] = positions[0]; positions[0].Owner != "" {
				owners = append(owners, positions[0].Owner)
			}
		}
		old, current := byStore[groups.InZooKeeper], byStore[groups.InKafka]
		tableRow(w, first.Group, first.Topic, strconv.Itoa(int(first.Partition)), offsetCell(old.Offset), offsetCell(current.Offset),
			offsetCell(first.LogEnd), offsetCell(old.Lag), offsetCell(current.Lag), strings.Join(owners, ","))
	}
}

func printGroupMembers(c *cli.Context, described []groups.Group) error {
	anyStatic := slices.ContainsFunc(described, func(group groups.Group) bool {
		return slices.ContainsFunc(group.Members, func(member groups.Member) bool { return member.InstanceID != "" })
	})
	row := func(w io.Writer, group, id, instance, host, client, count, assignment, store string) {
		cells := []string{group, id}
		if anyStatic {
			cells = append(cells, instance)
		}
		if cells = append(cells, host, client, count); c.Bool("verbose") {
			cells = append(cells, assignment)
		}
		tableRow(w, append(cells, store)...)
	}
	return printTable(c, described, func(w io.Writer) {
		row(w, "GROUP", "CONSUMER-ID", "GROUP-INSTANCE-ID", "HOST", "CLIENT-ID", "#PARTITIONS", "ASSIGNMENT", "STORE")
		for _, group := range described {
			for _, m := range group.Members {
				row(w, group.Name, m.ID, m.InstanceID, m.Host, m.ClientID, strconv.Itoa(len(m.Partitions)), assignmentCell(m.Partitions), string(group.Store))
			}
		}
	})
}

// assignmentCell gives "haha(0,1),other(2)".
func assignmentCell(claims []groups.Claim) string {
	var topics []string
	for len(claims) > 0 {
		topic, partitions := claims[0].Topic, []int32{}
		for ; len(claims) > 0 && claims[0].Topic == topic; claims = claims[1:] {
			partitions = append(partitions, claims[0].Partition)
		}
		topics = append(topics, topic+"("+joinIDs(partitions)+")")
	}
	return strings.Join(topics, ",")
}

func printGroupStates(c *cli.Context, described []groups.Group) error {
	return printTable(c, described, func(w io.Writer) {
		tableRow(w, "GROUP", "COORDINATOR (ID)", "ASSIGNMENT-STRATEGY", "STATE", "#MEMBERS", "STORE")
		for _, group := range described {
			var coordinator string
			if group.Coordinator != nil {
				coordinator = fmt.Sprintf("%s (%d)", group.Coordinator.Addr, group.Coordinator.ID)
			}
			tableRow(w, group.Name, coordinator, group.Strategy, group.State, strconv.Itoa(len(group.Members)), string(group.Store))
		}
	})
}

func printMoves(c *cli.Context, moves []groups.Move, manyGroups bool) error {
	if c.Bool("export") {
		rows := make([]groups.Row, len(moves))
		for i, move := range moves {
			if rows[i] = (groups.Row{TopicPartition: move.TopicPartition, Offset: move.To}); manyGroups {
				rows[i].Group = move.Group
			}
		}
		return groups.WriteCSV(c.App.Writer, rows)
	}
	return printTable(c, append([]groups.Move{}, moves...), func(w io.Writer) {
		for i, move := range moves {
			if i == 0 {
				tableRow(w, "GROUP", "TOPIC", "PARTITION", "NEW-OFFSET", "OLD-OFFSET", "STORE")
			}
			tableRow(w, move.Group, move.Topic, strconv.Itoa(int(move.Partition)), offsetCell(&move.To), offsetCell(move.From), string(move.Store))
		}
	})
}

func printDeletions(c *cli.Context, deletions []groups.Deletion) error {
	return printResult(c, deletions, func(w io.Writer) {
		for _, deletion := range deletions {
			what := "group"
			if c.Bool("delete-offsets") {
				what = narrate.Count(deletion.Offsets, "offset") + " of group"
			}
			fmt.Fprintf(w, "Deleted %s %q in %s.\n", what, deletion.Name, deletion.Store)
		}
	})
}
