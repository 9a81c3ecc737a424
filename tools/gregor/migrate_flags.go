package main

import (
	"math"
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
	return clusterPairFlags(append(slices.Concat(own...), outputFlag()))
}

// clusterPairFlags adds the flags that say how to reach a ZooKeeper and brokers, which may not be its own.
func clusterPairFlags(own []cli.Flag) []cli.Flag {
	return withClusterFlags(append(own,
		&cli.BoolFlag{Name: "different-cluster", Usage: "accept brokers that are not this ZooKeeper's"},
		&cli.StringFlag{Name: "source-command-config", Usage: "with --different-cluster, the `FILE` of settings for the ZooKeeper's own brokers", DefaultText: "--command-config"},
		&cli.BoolFlag{Name: "trust-offsets", Usage: "do not compare the records of two clusters"},
		&cli.IntFlag{Name: "max-reads-per-second", Usage: "read at most `N` znodes a second", DefaultText: "no limit"},
	)...)
}

func groupFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringSliceFlag{Name: "group", Usage: "a group, by `NAME`"},
		&cli.StringFlag{Name: "group-pattern", Usage: "the groups whose whole name matches `REGEXP`"},
		&cli.StringFlag{Name: "groups-file", Usage: "the groups in `FILE`: one name a line, or an inventory's CSV"},
		&cli.BoolFlag{Name: "all-groups", Usage: "every group"},
		&cli.StringSliceFlag{Name: "exclude-group", Usage: "not the groups whose whole name matches `REGEXP`"},
		&cli.StringFlag{Name: "idle-for", Usage: "only the groups with no member, and no commit for this `TIME`, such as 12h or 30d"},
		&cli.BoolFlag{Name: "summary", Usage: "print only the counts"},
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

func storedFlag() cli.Flag {
	return choiceFlag("stored", "next", "which `OFFSET` the old client keeps in ZooKeeper", "next", "last-read")
}

func layoutFlags() []cli.Flag {
	return []cli.Flag{
		storedFlag(),
		choiceFlag("prefer", "", "the `PLACE` to go by where a partition has two offsets that differ",
			string(migrate.PreferPlural), string(migrate.PreferSingular), string(migrate.PreferNewer), string(migrate.PreferKafka)),
		&cli.BoolFlag{Name: "ignore-unknown-znodes", Usage: "take a group's znodes that are in no known layout for no failure"},
	}
}

func readJournalFlag() cli.Flag {
	return &cli.StringFlag{Name: "journal", Usage: "tell the offsets that were copied from others by this `FILE`", DefaultText: "migrate-to-STORE-CLUSTER.journal"}
}

func stormFlags() []cli.Flag {
	return []cli.Flag{&cli.StringFlag{Name: "storm-root", Usage: "read the offsets of Storm's spouts, Trident's too, under `PATH`; a spout's id is its group"}}
}

func policyFlags() []cli.Flag {
	return []cli.Flag{
		&cli.BoolFlag{Name: "allow-rewind", Usage: "lower an offset in the target that is further on, or raise one that is newer"},
		choiceFlag("out-of-range", string(migrate.SkipOutOfRange), "the `ACTION` for an offset outside its log",
			string(migrate.SkipOutOfRange), string(migrate.ClampOutOfRange), string(migrate.KeepOutOfRange)),
		choiceFlag("uncommitted", string(migrate.EarliestUncommitted), "the `START` of a partition that has no offset, in a topic that the group reads",
			string(migrate.EarliestUncommitted), string(migrate.LatestUncommitted), string(migrate.IgnoreUncommitted)),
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
		TargetGroup: c.String("target-group"),
		Layout: migrate.Layout{
			StoredLastRead:      c.String("stored") == "last-read",
			Prefer:              migrate.Preference(c.String("prefer")),
			StormRoot:           c.String("storm-root"),
			IgnoreUnknownZnodes: c.Bool("ignore-unknown-znodes"),
		},
		Policy: migrate.Policy{
			AllowRewind:         c.Bool("allow-rewind"),
			OutOfRange:          migrate.OutOfRange(c.String("out-of-range")),
			Uncommitted:         migrate.Uncommitted(c.String("uncommitted")),
			IgnoreMissingTopics: c.Bool("ignore-missing-topics"),
		},
		Journal:          c.String("journal"),
		QuietPeriod:      c.Duration("quiet-period"),
		DifferentCluster: c.Bool("different-cluster"),
		TrustOffsets:     c.Bool("trust-offsets"),
		ReadsPerSecond:   c.Int("max-reads-per-second"),
	}
	if c.Command.Name == "import" {
		options.File = c.String("file")
	}
	if c.String("from") == string(groups.InKafka) {
		options.To = groups.InZooKeeper
	}
	var err error
	if options.Selection, err = selection(c); err != nil {
		return options, err
	}
	return options, checkMigrateOptions(c, options)
}

func selection(c *cli.Context) (s migrate.Selection, err error) {
	s.Groups, s.Topics = c.StringSlice("group"), settings.SplitList(strings.Join(c.StringSlice("topic"), ","))
	if s.GroupPattern, err = wholeNames(c, "group-pattern", c.String("group-pattern")); err != nil {
		return s, err
	}
	if s.Exclude, err = wholeNames(c, "exclude-group", c.StringSlice("exclude-group")...); err != nil {
		return s, err
	}
	if c.IsSet("idle-for") {
		if s.IdleFor, err = parseAge(c.String("idle-for")); err != nil || s.IdleFor <= 0 {
			return s, usagef(c, "--idle-for takes a time above 0, such as 12h or 30d")
		}
	}
	if !c.IsSet("groups-file") {
		return s, nil
	}
	named, err := migrate.ReadGroupNames(c.String("groups-file"))
	s.Groups = append(s.Groups, named...)
	return s, err
}

// wholeNames gives nil for a flag that is not set.
func wholeNames(c *cli.Context, flag string, patterns ...string) (expression *regexp.Regexp, err error) {
	if c.IsSet(flag) {
		if expression, err = regexp.Compile("^(?:(?:" + strings.Join(patterns, ")|(?:") + "))$"); err != nil {
			err = usagef(c, "--%s: %v", flag, err)
		}
	}
	return expression, err
}

// parseAge is time.ParseDuration that also knows days.
func parseAge(text string) (time.Duration, error) {
	days, inDays := strings.CutSuffix(text, "d")
	if !inDays {
		return time.ParseDuration(text)
	}
	hours, err := time.ParseDuration(days + "h")
	return 24 * min(hours, math.MaxInt64/24), err
}

func checkMigrateOptions(c *cli.Context, options migrate.Options) error {
	for _, topic := range options.Topics {
		if err := kafka.ValidateTopic(topic); err != nil {
			return usagef(c, "--topic: %v", err)
		}
	}
	named := c.IsSet("group") || c.IsSet("group-pattern") || c.IsSet("groups-file")
	// These change nothing, or take their groups from a file. Idleness and litter are selections of their own.
	allByDefault := slices.Contains([]string{"inventory", "import", "rollback", "restore"}, c.Command.Name) || c.IsSet("idle-for") || c.Bool("litter")
	switch {
	case named && c.Bool("all-groups"), !named && !c.Bool("all-groups") && !allByDefault:
		return usagef(c, "give either --all-groups, or --group, --group-pattern or --groups-file")
	case slices.Contains(options.Groups, ""), c.IsSet("topic") && len(options.Topics) == 0, c.IsSet("file") && c.String("file") == "":
		return usagef(c, "--group, --topic and --file cannot be empty")
	case options.QuietPeriod < 0 || options.ReadsPerSecond < 0:
		return usagef(c, "--quiet-period and --max-reads-per-second cannot be negative")
	case options.To == groups.InZooKeeper && (options.StormRoot != "" || options.StoredLastRead && c.Command.Name == "export"):
		return usagef(c, "--storm-root is for reading from ZooKeeper, and so is --stored in an export")
	case options.File != "" && options.StoredLastRead && options.To != groups.InZooKeeper:
		return usagef(c, "an import takes --stored only with --to zookeeper; an export has added the 1 already")
	case options.StormRoot != "" && (options.StoredLastRead || !strings.HasPrefix(options.StormRoot, "/")):
		return usagef(c, "--storm-root takes a path that starts with /, and its offsets are copied unchanged")
	}
	return nil
}
