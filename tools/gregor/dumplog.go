package main

import (
	"errors"

	"github.com/urfave/cli/v2"

	"github.com/gregor/gregor/internal/base/settings"
	"github.com/gregor/gregor/tools/internal/dumplog"
)

func dumpLogCommand() *cli.Command {
	return &cli.Command{
		Name:      "dump-log",
		Usage:     "print and check segments, indexes and producer snapshots",
		Category:  categoryStudy,
		ArgsUsage: "[FILE or partition's directory]...",
		Flags: []cli.Flag{
			&cli.StringSliceFlag{Name: "files", Usage: "comma-separated `FILES`: .log, .index, .timeindex or .snapshot"},
			&cli.BoolFlag{Name: "deep-iteration", Usage: "print each record, not only each batch"},
			&cli.BoolFlag{Name: "print-data-log", Usage: "print each record with its key and value"},
			&cli.BoolFlag{Name: "offsets-decoder", Usage: "decode keys and values as those of __consumer_offsets"},
			&cli.BoolFlag{Name: "index-sanity-check", Aliases: []string{"verify-index-only"}, Usage: "check indexes against their segments without listing them"},
		},
		Action: dumpLog,
	}
}

func dumpLog(c *cli.Context) error {
	var paths []string
	for _, list := range c.StringSlice("files") {
		paths = append(paths, settings.SplitList(list)...)
	}
	if paths = append(paths, c.Args().Slice()...); len(paths) == 0 {
		return usagef(c, "--files is required")
	}
	options := dumplog.Options{
		Records: c.Bool("deep-iteration"), Data: c.Bool("print-data-log"),
		Offsets: c.Bool("offsets-decoder"), SanityCheck: c.Bool("index-sanity-check"),
	}
	var problems []error
	for _, path := range paths {
		problems = append(problems, dumplog.Dump(c.App.Writer, path, options))
	}
	return errors.Join(problems...)
}
