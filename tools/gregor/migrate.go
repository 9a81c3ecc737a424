package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/gregor/gregor/internal/base/settings"
	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/tools/internal/migrate"
)

const (
	// stoppedQuietPeriod outlasts the commit interval of most clients that register no member.
	stoppedQuietPeriod = 10 * time.Second
	// followQuietPeriod outlasts the restart of a consumer.
	followQuietPeriod = 30 * time.Second
)

func migrateCommand() *cli.Command {
	return &cli.Command{
		Name:     "migrate",
		Category: categoryManage,
		Usage:    "move consumer offsets from ZooKeeper to Kafka, or back",
		Subcommands: []*cli.Command{
			{
				Name: "inventory", Usage: "show which groups there are, who still uses them, and what would block their migration",
				Flags: clusterPairFlags(slices.Concat(selectionFlags(), layoutFlags(), stormFlags(), policyFlags(), []cli.Flag{
					choiceFlag("output", "table", "`FORMAT` of the results", "table", "json", "csv"),
					choiceFlag("by", "group", "what a `ROW` of the CSV is", "group", "topic"),
				})),
				Action: runInventory,
			},
			{
				Name: "plan", Usage: "show what apply would do, and change nothing",
				Flags:  migrateFlags(selectionFlags(), targetFlags(), layoutFlags(), stormFlags(), policyFlags(), []cli.Flag{readJournalFlag()}),
				Action: reporting((*migrate.Migration).Plan),
			},
			{
				Name: "apply", Usage: "copy the offsets of groups that are stopped",
				Flags:  migrateFlags(selectionFlags(), targetFlags(), layoutFlags(), stormFlags(), policyFlags(), writingFlags(stoppedQuietPeriod)),
				Action: reporting((*migrate.Migration).Apply),
			},
			{
				Name: "verify", Usage: "exit 0 only if new consumers would skip nothing",
				Flags:  migrateFlags(selectionFlags(), targetFlags(), layoutFlags(), stormFlags(), policyFlags(), []cli.Flag{readJournalFlag()}),
				Action: reporting((*migrate.Migration).Verify),
			},
			{
				Name: "follow", Usage: "mirror offsets while the old consumers run, and exit 0 once they have left",
				Flags: migrateFlags(selectionFlags(), targetFlags(), layoutFlags(), stormFlags(), policyFlags(), writingFlags(followQuietPeriod), []cli.Flag{
					&cli.DurationFlag{Name: "interval", Value: time.Second, Usage: "the `TIME` between passes"},
				}),
				Action: runFollow,
			},
			{
				Name: "rollback", Usage: "restore what a journal's migration overwrote",
				Flags:  migrateFlags(selectionFlags(), []cli.Flag{&cli.StringFlag{Name: "journal", Usage: "the `FILE` that apply, follow or import wrote"}}),
				Action: requiring("journal", reporting((*migrate.Migration).Rollback)),
			},
			{
				Name: "export", Usage: "save offsets in a file",
				Flags: migrateFlags(selectionFlags(), layoutFlags(), stormFlags(), fileFlags("write to `FILE` in place of standard output"), []cli.Flag{
					storeFlag("from", "zookeeper", "the `STORE` to read"),
				}),
				Action: runExport,
			},
			{
				Name: "import", Usage: "apply, with a file as the source",
				Flags: migrateFlags(selectionFlags(), targetFlags(), policyFlags(), writingFlags(stoppedQuietPeriod), []cli.Flag{
					&cli.StringFlag{Name: "file", Usage: "a `FILE` in any format that export writes"},
					&cli.BoolFlag{Name: "dry-run", Usage: "show the plan, and change nothing"}, storedFlag(),
				}),
				Action: requiring("file", runImport),
			},
			{
				Name: "cleanup", Usage: "delete the znodes of groups that pass verify, after saving them",
				Flags: migrateFlags(groupFlags(), layoutFlags(), stormFlags(), policyFlags(), fileFlags("save the offsets in `FILE`, and the znodes in FILE.znodes; both must be new"), []cli.Flag{
					targetGroupFlag(), quietPeriodFlag(stoppedQuietPeriod), readJournalFlag(),
					&cli.BoolFlag{Name: "litter", Usage: "delete only the groups that have nothing to go on from, and need no migration"},
					&cli.BoolFlag{Name: "unmigrated", Usage: "delete the groups whether or not they pass verify"},
				}),
				Action: requiring("file", runCleanup),
			},
			{
				Name: "restore", Usage: "make the znodes again that cleanup deleted",
				Flags:  migrateFlags(groupFlags(), []cli.Flag{&cli.StringFlag{Name: "file", Usage: "the `FILE` that was given to cleanup"}}),
				Action: requiring("file", runRestore),
			},
		},
	}
}

func requiring(flag string, action cli.ActionFunc) cli.ActionFunc {
	return func(c *cli.Context) error {
		if err := requireFlags(c, flag); err != nil {
			return err
		}
		return action(c)
	}
}

// reporting makes an action of an operation that ends in a report.
func reporting(operation func(*migrate.Migration, context.Context) (migrate.Report, error)) cli.ActionFunc {
	return func(c *cli.Context) error {
		return withMigration(c, func(m *migrate.Migration) error {
			report, err := operation(m, c.Context)
			if err != nil && !wantsJSON(c) {
				return err
			}
			return errors.Join(printMigration(c, report), cmp.Or(err, report.Err()))
		})
	}
}

// failedEarly prints a failure as JSON too, if that is the output.
func failedEarly(c *cli.Context, err error) error {
	if _, wrongUsage := errors.AsType[usageError](err); wrongUsage || !wantsJSON(c) {
		return err
	}
	return errors.Join(err, printMigration(c, migrate.FailedReport(err)))
}

func withMigration(c *cli.Context, use func(*migrate.Migration) error) error {
	options, err := migrateOptions(c)
	if err != nil {
		return failedEarly(c, err)
	}
	config, err := clusterConfig(c, settingSources{bothAddresses: true})
	if err == nil && c.IsSet("source-command-config") {
		options.OldCluster, err = oldClusterConfig(c, config)
	}
	if err != nil {
		return failedEarly(c, err)
	}
	if config.ZooKeeper == "" && needsZooKeeper(c) {
		return usagef(c, "--zookeeper is required")
	}
	options.Progress = terminalProgress(c.App.ErrWriter)
	options.Announce = announcer(c)
	migration, err := migrate.Open(c.Context, config, options)
	if err != nil {
		return failedEarly(c, err)
	}
	defer migration.Close()
	return use(migration)
}

// oldClusterConfig is for the brokers that the ZooKeeper lists, when those are not the target.
func oldClusterConfig(c *cli.Context, target route.Config) (*route.Config, error) {
	values, err := settings.ReadFile(c.String("source-command-config"))
	if err != nil {
		return nil, err
	}
	config, err := applySettings(c, route.DefaultConfig(), values, "source-command-config")
	config.ZooKeeper, config.Logger = target.ZooKeeper, target.Logger
	return &config, err
}

func needsZooKeeper(c *cli.Context) bool {
	switch c.Command.Name {
	case "rollback": // Its journal decides.
		return false
	case "import":
		return c.String("to") == "zookeeper"
	case "export":
		return c.String("from") == "zookeeper"
	}
	return true
}

func runFollow(c *cli.Context) error {
	if c.Duration("interval") <= 0 {
		return usagef(c, "--interval must be above 0")
	}
	show := showPasses(c.App.ErrWriter, c.Duration("quiet-period"))
	err := reporting(func(m *migrate.Migration, ctx context.Context) (migrate.Report, error) {
		return m.Follow(ctx, c.Duration("interval"), show)
	})(c)
	if err == nil {
		fmt.Fprintln(c.App.ErrWriter, "The old consumers have left, and both sides are equal. Start the new ones.")
	}
	return err
}

func runImport(c *cli.Context) error {
	if c.Bool("dry-run") {
		return reporting((*migrate.Migration).Plan)(c)
	}
	return reporting((*migrate.Migration).Apply)(c)
}

func runCleanup(c *cli.Context) error {
	which := migrate.Verified
	switch {
	case c.Bool("litter") && c.Bool("unmigrated"):
		return usagef(c, "give --litter or --unmigrated, not both")
	case c.Bool("litter"):
		which = migrate.OnlyLitter
	case c.Bool("unmigrated"):
		which = migrate.Unmigrated
	}
	return reporting(func(m *migrate.Migration, ctx context.Context) (migrate.Report, error) {
		return m.Cleanup(ctx, c.String("file"), fileFormat(c), which)
	})(c)
}

func runRestore(c *cli.Context) error {
	return reporting(func(m *migrate.Migration, ctx context.Context) (migrate.Report, error) {
		return m.Restore(ctx, c.String("file"))
	})(c)
}

func runInventory(c *cli.Context) error {
	return withMigration(c, func(m *migrate.Migration) error {
		inventory, err := m.Inventory(c.Context)
		if err != nil {
			return failedEarly(c, err)
		}
		return errors.Join(printInventory(c, inventory), inventory.Err())
	})
}

func runExport(c *cli.Context) error {
	return withMigration(c, func(m *migrate.Migration) error {
		path := c.String("file")
		if path == "-" {
			path = ""
		}
		report, err := m.Export(c.Context, path, c.App.Writer, fileFormat(c))
		if err != nil {
			return failedEarly(c, err)
		}
		if path != "" && wantsJSON(c) {
			return errors.Join(printMigration(c, report), report.Err())
		}
		if !c.Bool("summary") {
			err = printMigrationProblems(c.App.ErrWriter, report)
		}
		fmt.Fprintf(c.App.ErrWriter, "From %s: %s.\n", report.Source, report.Summary)
		return errors.Join(err, report.Err())
	})
}

func fileFormat(c *cli.Context) migrate.Format {
	switch {
	case c.IsSet("format"):
		return migrate.Format(c.String("format"))
	case wantsJSON(c) && !c.IsSet("file"):
		return migrate.FormatJSON
	}
	return migrate.FormatFor(c.String("file"))
}
