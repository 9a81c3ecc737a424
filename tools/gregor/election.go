package main

import (
	"errors"
	"fmt"
	"io"

	"github.com/urfave/cli/v2"

	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/tools/internal/admin"
)

func electionCommand() *cli.Command {
	return &cli.Command{
		Name:     "preferred-replica-election",
		Category: categoryManage,
		Usage:    "give each partition back to the first of its replicas",
		Flags: withClusterFlags(
			&cli.StringFlag{Name: "path-to-json-file", Usage: "a `FILE` like {\"partitions\":[{\"topic\":\"haha\",\"partition\":0}]}", DefaultText: "all partitions"},
			outputFlag(),
		),
		Action: func(c *cli.Context) error {
			return withAdmin(c, func(client admin.Client) error { return electPreferred(c, client) })
		},
	}
}

func electPreferred(c *cli.Context, client admin.Client) (err error) {
	var partitions []kafka.TopicPartition
	if c.IsSet("path-to-json-file") {
		if partitions, err = admin.ReadPartitions(c.String("path-to-json-file")); err != nil {
			return err
		}
	}
	elections, failed := admin.ElectPreferred(c.Context, client, partitions)
	if elections == nil {
		return failed
	}
	err = printTable(c, elections, func(w io.Writer) {
		if len(elections) == 0 {
			fmt.Fprintln(w, "Every partition is led by its preferred replica.")
			return
		}
		fmt.Fprintln(w, "PARTITION\tBEFORE\tLEADER\tPREFERRED")
		for _, e := range elections {
			fmt.Fprintf(w, "%s\t%d\t%d\t%d\n", e.TopicPartition, e.Before, e.Leader, e.Preferred)
		}
	})
	return errors.Join(failed, err)
}
