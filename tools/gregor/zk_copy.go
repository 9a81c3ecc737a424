package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/urfave/cli/v2"
	"golang.org/x/time/rate"

	"github.com/gregor/gregor/tools/internal/znodes"
	"github.com/gregor/gregor/zkmeta"
)

func zkCopyCommand() *cli.Command {
	return &cli.Command{
		Name: "copy", Usage: "copy a stopped cluster's znodes to an empty ZooKeeper or keeper, and verify them",
		Flags:  zkMoveFlags(),
		Action: func(c *cli.Context) error { return runZKMove(c, true, znodes.Move.Copy) },
	}
}

func zkVerifyCommand() *cli.Command {
	return &cli.Command{
		Name: "verify", Usage: "compare a stopped cluster's znodes with their copy",
		Flags:  zkMoveFlags(),
		Action: func(c *cli.Context) error { return runZKMove(c, false, znodes.Move.Verify) },
	}
}

func zkMoveFlags() []cli.Flag {
	return []cli.Flag{
		zookeeperFlag(),
		&cli.StringFlag{Name: "target-zookeeper", Usage: "the copy's place, as `HOST:PORT`[,HOST:PORT][/chroot]", Action: checkZooKeeper},
		&cli.StringFlag{Name: "command-config", Usage: "properties `FILE` with zookeeper.digest, for both sides"},
		&cli.StringSliceFlag{Name: "exclude", Usage: "leave out the znodes at and below `PATH`, on both sides"},
		&cli.StringSliceFlag{Name: "reset-versions", Usage: "save time by not keeping the versions and counters at and below `PATH`"},
		outputFlag(),
	}
}

type zkMoveAction func(znodes.Move, context.Context) (znodes.Report, error)

type zkReportJSON struct {
	znodes.Report
	Error string `json:"error,omitempty"`
}

func runZKMove(c *cli.Context, writes bool, do zkMoveAction) error {
	if err := requireFlags(c, "zookeeper", "target-zookeeper"); err != nil {
		return err
	}
	move := znodes.Move{Exclude: c.StringSlice("exclude"), ResetVersions: c.StringSlice("reset-versions")}
	if err := move.Validate(); err != nil {
		return usagef(c, "%v", err)
	}
	report, err := connectAndMove(c, move, writes, do)
	shown := zkReportJSON{Report: report}
	if err != nil {
		shown.Error = err.Error()
	}
	return errors.Join(err, printTable(c, shown, func(w io.Writer) {
		if err == nil || errors.Is(err, znodes.ErrDiffers) {
			printZKReport(w, report)
		}
	}))
}

func connectAndMove(c *cli.Context, move znodes.Move, writes bool, do zkMoveAction) (znodes.Report, error) {
	cluster, err := clusterConfig(c, settingSources{})
	if err != nil {
		return znodes.Report{}, err
	}
	config := cluster.ZooKeeperConfig()
	move.HasDigest = config.Digest != ""
	move.Source, err = zkmeta.Dial(c.Context, config)
	if err != nil {
		return znodes.Report{}, fmt.Errorf("the source: %w", err)
	}
	defer move.Source.Close()
	config.Connect, config.CreateChroot = c.String("target-zookeeper"), writes
	move.Target, err = zkmeta.Dial(c.Context, config)
	if err != nil {
		return znodes.Report{}, fmt.Errorf("the target: %w", err)
	}
	defer move.Target.Close()

	now := rate.Sometimes{Interval: 5 * time.Second}
	move.Progress = func(done, total int64) {
		now.Do(func() { fmt.Fprintf(c.App.ErrWriter, "%d of %d writes are done\n", done, total) })
	}
	return do(move, c.Context)
}

func printZKReport(w io.Writer, report znodes.Report) {
	if report.Differences == 0 {
		fmt.Fprintf(w, "Verified %d znodes: the target is a copy of the source.\n", report.Znodes)
		return
	}
	for _, difference := range report.First {
		tableRow(w, difference.Path, difference.Problem)
	}
	fmt.Fprintf(w, "Znodes: %d  Differences: %d\n", report.Znodes, report.Differences)
}
