package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/urfave/cli/v2"
	"golang.org/x/term"

	"github.com/gregor/gregor/tools/internal/migrate"
	"github.com/gregor/gregor/tools/internal/study/narrate"
)

func printMigration(c *cli.Context, report migrate.Report) error {
	switch {
	case wantsJSON(c):
		return report.WriteJSON(c.App.Writer, c.Bool("summary"))
	case c.Bool("summary"):
		return report.PrintSummary(c.App.Writer)
	}
	return report.Print(c.App.Writer)
}

func printInventory(c *cli.Context, inventory *migrate.Inventory) error {
	switch {
	case wantsJSON(c):
		return inventory.WriteJSON(c.App.Writer, c.Bool("summary"))
	case c.Bool("summary"):
		return inventory.PrintSummary(c.App.Writer)
	case c.String("output") == "csv":
		return errors.Join(inventory.PrintSummary(c.App.ErrWriter), inventory.WriteCSV(c.App.Writer, c.String("by") == "topic"))
	}
	return inventory.Print(c.App.Writer)
}

// printMigrationProblems is for a command whose results are not the report.
func printMigrationProblems(w io.Writer, report migrate.Report) error {
	return report.EachGroup(func(group *migrate.Group) error {
		if group.Error != "" {
			fmt.Fprintln(w, "Failed:", group.Error)
		}
		for _, row := range group.Rows {
			if row.Action == migrate.Skip {
				fmt.Fprintln(w, "Skipped:", row.Reason)
			}
		}
		return nil
	})
}

// showPasses prints a line for each pass of follow that differs from the one before.
func showPasses(w io.Writer, quietPeriod time.Duration) func(migrate.Pass) {
	var last string
	return func(pass migrate.Pass) {
		parts := []string{fmt.Sprintf("was behind by %s in %s", narrate.Count(int(pass.Records), "record"), narrate.Count(pass.Partitions, "partition"))}
		if pass.Skipped > 0 {
			parts = append(parts, narrate.Count(pass.Skipped, "partition")+" cannot be copied (see `migrate plan`)")
		}
		if pass.Waiting > 0 {
			parts = append(parts, "waiting for `mirror run` in "+narrate.Count(pass.Waiting, "partition"))
		}
		if pass.Finished > 0 {
			parts = append(parts, narrate.Count(pass.Finished, "group")+" finished")
		}
		if pass.LiveGroups > 0 {
			parts = append(parts, "old consumers run in "+narrate.Count(pass.LiveGroups, "group"))
		} else {
			parts = append(parts, fmt.Sprintf("no old consumers for %s of %s", pass.QuietFor.Truncate(time.Second), quietPeriod))
		}
		if line := strings.Join(parts, "; "); line != last {
			last = line
			fmt.Fprintln(w, time.Now().Format(time.TimeOnly), line)
		}
	}
}

// terminalProgress draws a bar for each phase that has several groups, if w is a terminal.
func terminalProgress(w io.Writer) func(phase string, total int) (step func()) {
	if file, ok := w.(*os.File); !ok || !term.IsTerminal(int(file.Fd())) {
		return nil
	}
	return func(phase string, total int) func() { return progressBar(w, phase, total, time.Now) }
}

// progressBar draws one line, with the time spent and the time left, and clears it at the last step.
// The steps may come from any goroutine.
func progressBar(w io.Writer, phase string, total int, now func() time.Time) (step func()) {
	const width, redrawAfter, clearLine = 20, 100 * time.Millisecond, "\r\x1b[K"
	var mu sync.Mutex
	var drawn time.Time
	began, done := now(), 0
	return func() {
		mu.Lock()
		defer mu.Unlock()
		done++
		switch at := now(); {
		case total < 2:
		case done == total:
			fmt.Fprint(w, clearLine)
		case at.Sub(drawn) >= redrawAfter:
			drawn = at
			spent := at.Sub(began)
			left := spent / time.Duration(done) * time.Duration(total-done)
			fmt.Fprintf(w, "%s%s %3d%% |%-*s| (%d/%d) [%s:%s]", clearLine, phase, 100*done/total,
				width, strings.Repeat("█", width*done/total), done, total, spent.Round(time.Second), left.Round(time.Second))
		}
	}
}

// announcer prints lines to standard error, from any goroutine.
func announcer(c *cli.Context) func(message string) {
	var mu sync.Mutex
	return func(message string) {
		mu.Lock()
		defer mu.Unlock()
		fmt.Fprintln(c.App.ErrWriter, message)
	}
}
