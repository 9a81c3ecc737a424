package migrate

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/gregor/gregor/internal/kafka"
)

// rowsPerTable bounds how many rows are held to line up their columns.
const rowsPerTable = 5000

// Print writes the report as a table, followed by what concerns whole groups and a summary.
func (r Report) Print(to io.Writer) error {
	w := bufio.NewWriter(to)
	columns := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	var tableErr error
	if len(r.Summary.Partitions) > 0 {
		fmt.Fprintf(columns, "GROUP\tTOPIC\tPARTITION\t%s\t%s\tLOG-START\tLOG-END\tACTION\tREASON\n", strings.ToUpper(r.Source), strings.ToUpper(r.Target))
		held := 0
		tableErr = r.EachGroup(func(group *Group) error {
			group.printRows(columns)
			if held += len(group.Rows); held < rowsPerTable {
				return nil
			}
			held = 0
			return columns.Flush()
		})
		fmt.Fprintln(columns)
	}
	return errors.Join(tableErr, columns.Flush(), r.EachGroup(func(group *Group) error { group.printRemarks(w); return nil }), r.PrintSummary(w), w.Flush())
}

// PrintSummary is the end of Print.
func (r Report) PrintSummary(w io.Writer) error {
	lines := []string{fmt.Sprintf("From %s to %s: %s.", r.Source, r.Target, r.Summary)}
	if len(r.Summary.Codes) > 0 {
		lines = append(lines, fmt.Sprintf("Groups by what is undone: %s.", listCounts(r.Summary.Codes)))
	}
	if r.Journal != "" && r.Source != journalSource {
		lines = append(lines, fmt.Sprintf("The old values are in %s, for `gregor migrate rollback`.", r.Journal))
	}
	_, err := fmt.Fprintln(w, strings.Join(append(lines, r.Notices...), "\n"))
	return err
}

// WriteJSON writes one object, whose "groups" are left out of a summary.
func (r Report) WriteJSON(w io.Writer, summary bool) error {
	type fields Report // without MarshalJSON
	if summary {
		return writeJSON(w, fields(r))
	}
	return writeJSONWithList(w, fields(r), "groups", func(add func(*Group) error) error {
		return r.EachGroup(func(group *Group) error {
			group.Rows = append([]Row{}, group.Rows...)
			return add(group)
		})
	})
}

// MarshalJSON implements json.Marshaler.
func (r Report) MarshalJSON() ([]byte, error) {
	var text bytes.Buffer
	err := r.WriteJSON(&text, false)
	return text.Bytes(), err
}

func (g *Group) label() string {
	if g.TargetName != g.Name {
		return kafka.Printable(g.Name + " -> " + g.TargetName)
	}
	return kafka.Printable(g.Name)
}

func (g *Group) printRows(w io.Writer) {
	label := g.label()
	for _, row := range g.Rows {
		action := string(row.Action)
		if row.Action.writes() && row.New != row.Source {
			action += " " + row.New.String()
		}
		topic := kafka.Printable(cmp.Or(row.Topic, "-"))
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\t%s\t%s\t%s\t%s\n",
			label, topic, Offset(row.Partition), row.Source, row.Target, row.LogStart, row.LogEnd, action, row.Reason)
	}
}

func (g *Group) printRemarks(w io.Writer) {
	switch {
	case g.Error != "":
		fmt.Fprintf(w, "%s: not done: %s\n", g.label(), g.Error)
	case g.Live != "":
		fmt.Fprintf(w, "%s: live: %s\n", g.label(), g.Live)
	}
	if g.Note != "" {
		fmt.Fprintf(w, "%s: %s\n", g.label(), g.Note)
	}
}
