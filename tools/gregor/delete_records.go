package main

import (
	"errors"
	"fmt"
	"io"

	"github.com/urfave/cli/v2"

	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/tools/internal/admin"
)

func deleteRecordsCommand() *cli.Command {
	return &cli.Command{
		Name:     "delete-records",
		Category: categoryManage,
		Usage:    "delete the records of partitions below an offset",
		Flags: withClusterFlags(
			&cli.StringFlag{Name: "offset-json-file", Usage: `a ` + "`FILE`" + ` like {"partitions":[{"topic":"haha","partition":0,"offset":40}]}; offset -1 deletes all`},
			outputFlag(),
		),
		Action: runDeleteRecords,
	}
}

func runDeleteRecords(c *cli.Context) error {
	if err := requireFlags(c, "offset-json-file"); err != nil {
		return err
	}
	offsets, err := admin.ReadOffsets(c.String("offset-json-file"))
	if err != nil {
		return err
	}
	return withCluster(c, func(cluster *route.Cluster) error {
		starts, err := admin.DeleteRecordsOf(c.Context, cluster, offsets)
		return errors.Join(err, printResult(c, starts, func(w io.Writer) {
			for _, start := range starts {
				fmt.Fprintf(w, "partition: %s\tlow_watermark: %d\n", start.TopicPartition, start.Offset)
			}
		}))
	})
}
