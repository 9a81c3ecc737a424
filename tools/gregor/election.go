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
		Flags:    withClusterFlags(partitionsFileFlag("all partitions"), outputFlag()),
		Action: func(c *cli.Context) error {
			partitions, err := partitionsInFile(c)
			if err != nil {
				return err
			}
			return withAdmin(c, func(client admin.Client) error { return electPreferred(c, client, partitions) })
		},
	}
}

func partitionsFileFlag(otherwise string) cli.Flag {
	return &cli.StringFlag{Name: "path-to-json-file", Usage: "a `FILE` like {\"partitions\":[{\"topic\":\"haha\",\"partition\":0}]}", DefaultText: otherwise}
}

// partitionsInFile is nil, which means all, if there is no file.
func partitionsInFile(c *cli.Context) ([]kafka.TopicPartition, error) {
	if !c.IsSet("path-to-json-file") {
		return nil, nil
	}
	return admin.ReadPartitions(c.String("path-to-json-file"))
}

func electPreferred(c *cli.Context, client admin.Client, partitions []kafka.TopicPartition) error {
	elections, failed := admin.ElectPreferred(c.Context, client, partitions)
	if elections == nil {
		return failed
	}
	err := printTable(c, elections, func(w io.Writer) {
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
