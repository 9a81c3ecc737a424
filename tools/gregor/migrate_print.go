package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"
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
	return func(phase string, total int) func() {
		bar := progressbar.NewOptions(total,
			progressbar.OptionSetWriter(w), progressbar.OptionSetDescription(phase), progressbar.OptionShowCount(),
			progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish(), progressbar.OptionSetVisibility(total > 1))
		var mu sync.Mutex
		return func() {
			mu.Lock()
			defer mu.Unlock()
			_ = bar.Add(1) // A bar that cannot be drawn is no reason to stop a migration.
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
