package main

import (
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/gregor/gregor/internal/base/settings"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/tools/internal/groups"
	"github.com/gregor/gregor/tools/internal/migrate"
)

func migrateFlags(own ...[]cli.Flag) []cli.Flag {
	return withClusterFlags(append(slices.Concat(own...),
		&cli.BoolFlag{Name: "different-cluster", Usage: "accept brokers that are not this ZooKeeper's"},
		&cli.IntFlag{Name: "max-reads-per-second", Usage: "read at most `N` znodes a second", DefaultText: "no limit"},
		outputFlag(),
	)...)
}

func groupFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringSliceFlag{Name: "group", Usage: "a group, by `NAME`"},
		&cli.StringFlag{Name: "group-pattern", Usage: "the groups whose whole name matches `REGEXP`"},
		&cli.BoolFlag{Name: "all-groups", Usage: "every group"},
	}
}

func selectionFlags() []cli.Flag {
	return append(groupFlags(), &cli.StringSliceFlag{Name: "topic", Usage: "only the topic of this `NAME`"})
}

func targetFlags() []cli.Flag {
	return []cli.Flag{storeFlag("to", "kafka", "the `STORE` that is the target"), targetGroupFlag()}
}

func storeFlag(name, usual, usage string) cli.Flag {
	return choiceFlag(name, usual, usage, string(groups.InKafka), string(groups.InZooKeeper))
}

func targetGroupFlag() cli.Flag {
	return &cli.StringFlag{Name: "target-group", Usage: "the group's `NAME` in the target, if it is to differ"}
}

func layoutFlags() []cli.Flag {
	return []cli.Flag{
		choiceFlag("stored", "next", "which `OFFSET` the old client kept in ZooKeeper", "next", "last-read"),
		choiceFlag("prefer", "", "the `ZNODE` to take where a partition has two that differ",
			string(migrate.PreferPlural), string(migrate.PreferSingular), string(migrate.PreferNewer)),
	}
}

func stormFlags() []cli.Flag {
	return []cli.Flag{&cli.StringFlag{Name: "storm-root", Usage: "read the offsets of Storm's spouts under `PATH`; a spout's id is its group"}}
}

func policyFlags() []cli.Flag {
	return []cli.Flag{
		&cli.BoolFlag{Name: "allow-rewind", Usage: "lower an offset in the target that is further on"},
		choiceFlag("out-of-range", string(migrate.SkipOutOfRange), "the `ACTION` for an offset outside its log",
			string(migrate.SkipOutOfRange), string(migrate.ClampOutOfRange), string(migrate.KeepOutOfRange)),
		&cli.BoolFlag{Name: "ignore-missing-topics", Usage: "take the offsets of deleted topics for no failure"},
	}
}

func writingFlags(quietPeriod time.Duration) []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Name: "journal", Usage: "keep the old values in `FILE`", DefaultText: "migrate-to-STORE-CLUSTER.journal"},
		quietPeriodFlag(quietPeriod),
	}
}

func quietPeriodFlag(usual time.Duration) cli.Flag {
	return &cli.DurationFlag{Name: "quiet-period", Value: usual, Usage: "the `TIME` that a group must show no member and no commit"}
}

func fileFlags(usage string) []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Name: "file", Usage: usage},
		choiceFlag("format", "", "the file's `FORMAT`, if its extension does not say",
			string(migrate.FormatZnodes), string(migrate.FormatCSV), string(migrate.FormatJSON)),
	}
}

// migrateOptions reads the flags of any of migrate's commands. One that a command lacks reads as zero.
func migrateOptions(c *cli.Context) (migrate.Options, error) {
	options := migrate.Options{
		To:          groups.StoreName(c.String("to")),
		Groups:      c.StringSlice("group"),
		Topics:      settings.SplitList(strings.Join(c.StringSlice("topic"), ",")),
		TargetGroup: c.String("target-group"),
		Layout: migrate.Layout{
			StoredLastRead: c.String("stored") == "last-read",
			Prefer:         migrate.Preference(c.String("prefer")),
			StormRoot:      c.String("storm-root"),
		},
		Policy: migrate.Policy{
			AllowRewind:         c.Bool("allow-rewind"),
			OutOfRange:          migrate.OutOfRange(c.String("out-of-range")),
			IgnoreMissingTopics: c.Bool("ignore-missing-topics"),
		},
		Journal:          c.String("journal"),
		QuietPeriod:      c.Duration("quiet-period"),
		DifferentCluster: c.Bool("different-cluster"),
		ReadsPerSecond:   c.Int("max-reads-per-second"),
	}
	if c.Command.Name == "import" {
		options.File = c.String("file")
	}
	if c.String("from") == string(groups.InKafka) {
		options.To = groups.InZooKeeper
	}
	if c.IsSet("group-pattern") {
		var err error
		if options.GroupPattern, err = regexp.Compile("^(?:" + c.String("group-pattern") + ")$"); err != nil {
			return options, usagef(c, "--group-pattern: %v", err)
		}
	}
	return options, checkMigrateOptions(c, options)
}

func checkMigrateOptions(c *cli.Context, options migrate.Options) error {
	for _, topic := range options.Topics {
		if err := kafka.ValidateTopic(topic); err != nil {
			return usagef(c, "--topic: %v", err)
		}
	}
	named := c.IsSet("group") || c.IsSet("group-pattern")
	fileNamesGroups := c.Command.Name == "import" || c.Command.Name == "rollback"
	switch {
	case named && c.Bool("all-groups"), !named && !c.Bool("all-groups") && !fileNamesGroups:
		return usagef(c, "give either --all-groups, or --group or --group-pattern")
	case slices.Contains(options.Groups, ""), c.IsSet("topic") && len(options.Topics) == 0, c.IsSet("file") && c.String("file") == "":
		return usagef(c, "--group, --topic and --file cannot be empty")
	case options.QuietPeriod < 0 || options.ReadsPerSecond < 0:
		return usagef(c, "--quiet-period and --max-reads-per-second cannot be negative")
	case options.To == groups.InZooKeeper && (options.StoredLastRead || options.StormRoot != ""):
		return usagef(c, "--stored and --storm-root are for reading from ZooKeeper")
	case options.StormRoot != "" && (options.StoredLastRead || !strings.HasPrefix(options.StormRoot, "/")):
		return usagef(c, "--storm-root takes a path that starts with /, and its offsets are copied unchanged")
	}
	return nil
}
