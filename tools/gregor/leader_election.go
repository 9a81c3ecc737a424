package main

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/gregor/gregor/internal/base/errs"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/tools/internal/admin"
	"github.com/gregor/gregor/tools/internal/repair"
)

func leaderElectionCommand() *cli.Command {
	return &cli.Command{
		Name:        "leader-election",
		Category:    categoryManage,
		Usage:       "elect preferred leaders, or leaders that are not in sync",
		Description: "An unclean election touches only partitions that have no leader, and may lose their last records.",
		Flags: withClusterFlags(
			&cli.StringFlag{Name: "election-type", Usage: "the `TYPE`: preferred or unclean"},
			&cli.StringFlag{Name: "topic", Usage: "with --partition, the topic's `NAME`"},
			&cli.IntFlag{Name: "partition", Usage: "the partition's `NUMBER`", DefaultText: "none"},
			&cli.BoolFlag{Name: "all-topic-partitions", Usage: "every partition that needs it"},
			partitionsFileFlag(""),
			outputFlag(),
		),
		Action: runLeaderElection,
	}
}

func runLeaderElection(c *cli.Context) error {
	kind := strings.ToLower(c.String("election-type"))
	if kind != "preferred" && kind != "unclean" {
		return usagef(c, "give --election-type preferred or unclean")
	}
	partitions, err := partitionsToElect(c)
	if err != nil {
		return err
	}
	return withAdmin(c, func(client admin.Client) error {
		if kind == "preferred" {
			return electPreferred(c, client, partitions)
		}
		return electUnclean(c, client, partitions)
	})
}

// partitionsToElect is nil for all.
func partitionsToElect(c *cli.Context) ([]kafka.TopicPartition, error) {
	switch way, err := exactlyOne(c, "topic", "all-topic-partitions", "path-to-json-file"); {
	case err != nil:
		return nil, err
	case c.IsSet("topic") != c.IsSet("partition"):
		return nil, usagef(c, "--topic and --partition go together")
	case way == "topic":
		partition, err := int32Flag(c, "partition", 0)
		return []kafka.TopicPartition{{Topic: c.String("topic"), Partition: partition}}, err
	}
	return partitionsInFile(c)
}

func electUnclean(c *cli.Context, client admin.Client, partitions []kafka.TopicPartition) error {
	config, err := clusterConfig(c, settingSources{})
	if err != nil {
		return err
	}
	leaderless, err := admin.Leaderless(c.Context, client, partitions)
	if err != nil {
		return err
	}
	elected := []kafka.TopicPartition{}
	failed := forEach(leaderless, func(tp kafka.TopicPartition) error {
		err := repair.ElectUnclean(c.Context, config, tp)
		if err == nil {
			elected = append(elected, tp)
		}
		return errs.Unless(err, repair.ErrHasLeader) // A replica may have come back meanwhile.
	})
	return errors.Join(failed, printResult(c, elected, func(w io.Writer) {
		if len(elected) == 0 && failed == nil {
			fmt.Fprintln(w, "Every partition has a leader.")
		}
		for _, tp := range elected {
			fmt.Fprintln(w, "Successfully completed leader election (UNCLEAN) for partition", tp)
		}
	}))
}
