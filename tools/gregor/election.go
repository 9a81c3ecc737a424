package main

import (
	"fmt"
	"io"
	"maps"

	"github.com/urfave/cli/v2"

	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/tools/internal/admin"
	"github.com/gregor/gregor/tools/internal/study/narrate"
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

type election struct {
	kafka.TopicPartition
	Before    int32 `json:"before"`
	Leader    int32 `json:"leader"`
	Preferred int32 `json:"preferred"`
}

func electPreferred(c *cli.Context, client admin.Client) error {
	before, err := electionCandidates(c, client)
	if err != nil {
		return err
	}
	maps.DeleteFunc(before, func(_ kafka.TopicPartition, p admin.Partition) bool { return p.LedByPreferred() })
	partitions := kafka.Sorted(before)
	if len(partitions) == 0 {
		return printResult(c, []election{}, func(w io.Writer) { fmt.Fprintln(w, "Every partition is led by its preferred replica.") })
	}
	if err := client.ElectPreferred(c.Context, partitions); err != nil {
		return err
	}
	after, err := admin.DescribePartitions(c.Context, client, partitions)
	if err != nil {
		return err
	}
	elections, failed := make([]election, len(partitions)), 0
	for i, tp := range partitions {
		elections[i] = election{tp, before[tp].Leader, after[tp].Leader, after[tp].Replicas[0]}
		if !after[tp].LedByPreferred() {
			failed++
		}
	}
	err = printTable(c, elections, func(w io.Writer) {
		fmt.Fprintln(w, "PARTITION\tBEFORE\tLEADER\tPREFERRED")
		for _, e := range elections {
			fmt.Fprintf(w, "%s\t%d\t%d\t%d\n", e.TopicPartition, e.Before, e.Leader, e.Preferred)
		}
	})
	if failed > 0 {
		return fmt.Errorf("the preferred replica of %s is down or out of sync; try again once it is in the ISR", narrate.Count(failed, "partition"))
	}
	return err
}

func electionCandidates(c *cli.Context, client admin.Client) (map[kafka.TopicPartition]admin.Partition, error) {
	if c.IsSet("path-to-json-file") {
		partitions, err := admin.ReadPartitions(c.String("path-to-json-file"))
		if err != nil {
			return nil, err
		}
		return admin.DescribePartitions(c.Context, client, partitions)
	}
	names, err := client.TopicNames(c.Context)
	if err != nil {
		return nil, err
	}
	topics, err := client.Describe(c.Context, names)
	return admin.ByPartition(topics), err
}
