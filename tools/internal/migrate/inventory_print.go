package migrate

import (
	"bufio"
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/znode"
	"github.com/gregor/gregor/tools/internal/study/narrate"
)

var entryColumns = []string{"group", "status", "stores", "layouts", "last commit", "lag", "topics", "members", "hosts", "subscriptions", "blockers"}

func (e *Entry) cells() []string {
	var stores, ids, hosts, subscriptions, codes []string
	for _, store := range e.Stores {
		stores = append(stores, string(store))
	}
	for _, m := range e.Members {
		ids, hosts, subscriptions = append(ids, m.ID), append(hosts, m.Host), append(subscriptions, m.Subscription...)
	}
	for _, blocker := range e.Blockers {
		codes = append(codes, string(blocker.Code))
	}
	lastCommit := ""
	if e.LastCommit != nil {
		lastCommit = e.LastCommit.Format(time.RFC3339)
	}
	return []string{
		e.Group, string(e.Status), strings.Join(stores, " "), strings.Join(e.Layouts, " "), lastCommit, e.Lag.String(),
		strings.Join(e.Topics, " "), strings.Join(ids, " "), distinct(hosts), distinct(subscriptions), strings.Join(codes, " "),
	}
}

func distinct(words []string) string {
	slices.Sort(words)
	return strings.TrimSpace(strings.Join(slices.Compact(words), " "))
}

var topicColumns = []string{"topic", "exists", "live groups", "idle groups", "litter"}

func (t TopicEntry) cells() []string {
	return []string{t.Topic, strconv.FormatBool(t.Exists), strings.Join(t.Groups[Live], " "), strings.Join(t.Groups[Idle], " "), strings.Join(t.Groups[Litter], " ")}
}

// PrintSummary is the start of Print.
func (v *Inventory) PrintSummary(w io.Writer) error {
	s := v.Summary
	lines := []string{fmt.Sprintf("%s: %s.", narrate.Count(s.Groups, "group"), cmp.Or(listCounts(s.Statuses), "none"))}
	if len(s.Stores) > 0 {
		lines = append(lines, fmt.Sprintf("By where they last committed: %s.", listCounts(s.Stores)))
	}
	lines = append(lines,
		fmt.Sprintf("By what would block their migration: %s.", cmp.Or(listCounts(s.Blocked), "nothing")),
		fmt.Sprintf("%s, %d of them read by none of these groups.", narrate.Count(s.Topics, "topic"), s.UnreadTopics))
	_, err := fmt.Fprintln(w, strings.Join(append(lines, v.Notices...), "\n"))
	return err
}

// Print writes a summary, and then tables of groups and topics.
func (v *Inventory) Print(to io.Writer) error {
	w := bufio.NewWriter(to)
	columns, lines := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0), 0
	row := func(cells []string) error {
		for i, cell := range cells {
			cells[i] = cmp.Or(kafka.Printable(cell), "-")
		}
		fmt.Fprintln(columns, strings.Join(cells, "\t"))
		if lines++; lines%rowsPerTable == 0 {
			return columns.Flush()
		}
		return nil
	}
	heading := func(names []string) {
		fmt.Fprintln(columns, "\n"+strings.ToUpper(strings.ReplaceAll(strings.Join(names, "\t"), " ", "-")))
	}
	err := v.PrintSummary(w)
	heading(entryColumns)
	err = errors.Join(err, v.entries.each(func(e *Entry) error { return row(e.cells()) }))
	heading(topicColumns)
	for _, topic := range v.Topics {
		err = errors.Join(err, row(topic.cells()))
	}
	return errors.Join(err, columns.Flush(), w.Flush())
}

// WriteJSON writes one object. A summary has neither groups nor topics.
func (v *Inventory) WriteJSON(w io.Writer, summary bool) error {
	if summary {
		return writeJSON(w, Inventory{Summary: v.Summary, Notices: v.Notices})
	}
	return writeJSONWithList(w, v, "groups", func(add func(*Entry) error) error {
		return v.entries.each(func(e *Entry) error {
			e.Stores, e.Layouts, e.Topics, e.Members, e.Blockers = znode.OrEmpty(e.Stores), znode.OrEmpty(e.Layouts), znode.OrEmpty(e.Topics), znode.OrEmpty(e.Members), znode.OrEmpty(e.Blockers)
			return add(e)
		})
	})
}

// WriteCSV writes a row for each group, or for each topic.
func (v *Inventory) WriteCSV(to io.Writer, byTopic bool) (err error) {
	w := csv.NewWriter(to)
	row := func(cells []string) error {
		safe := make([]string, len(cells))
		for i, cell := range cells {
			safe[i] = toCell(cell, i == 0)
		}
		return w.Write(safe)
	}
	if byTopic {
		err = row(topicColumns)
		for _, topic := range v.Topics {
			err = cmp.Or(err, row(topic.cells()))
		}
	} else {
		err = errors.Join(row(entryColumns), v.entries.each(func(e *Entry) error { return row(e.cells()) }))
	}
	w.Flush()
	return cmp.Or(err, w.Error())
}
