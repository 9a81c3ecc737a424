package main

import (
	"context"
	"fmt"
	"io"
	"math"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/producer"
	"github.com/gregor/gregor/tools/internal/repair"
	"github.com/gregor/gregor/tools/internal/study/narrate"
)

func replicaVerificationCommand() *cli.Command {
	return &cli.Command{
		Name:        "replica-verification",
		Category:    categoryManage,
		Usage:       "compare the replicas of partitions, record by record",
		Description: "Reads all that is committed, once. Exits 1 if any replica differs or cannot be read.",
		Flags: withClusterFlags(
			&cli.StringFlag{Name: "topics-include", Aliases: []string{"topic-white-list", "topic"}, Usage: "a topic's `NAME`, or a regular expression", DefaultText: "all"},
			&cli.IntFlag{Name: "partition", Value: -1, Usage: "only the partition of this `NUMBER`", DefaultText: "all"},
			outputFlag(),
		),
		Action: runReplicaVerification,
	}
}

func runReplicaVerification(c *cli.Context) error {
	config, err := clusterConfig(c, settingSources{})
	if err != nil {
		return err
	}
	result, err := repair.Verify(c.Context, config, c.String("topics-include"), c.Int("partition"))
	if err != nil {
		return err
	}
	err = printResult(c, result, func(w io.Writer) {
		for _, d := range result.Differences {
			fmt.Fprintln(w, d)
		}
		fmt.Fprintf(w, "Compared %s in %s.\n", narrate.Count(int(result.Records), "record"), narrate.Count(result.Partitions, "partition"))
	})
	if count := len(result.Differences); err == nil && count > 0 {
		return fmt.Errorf("found %s; see \"Damage\" in docs/operations.md", narrate.Count(count, "difference"))
	}
	return err
}

func acceptLossCommand() *cli.Command {
	return &cli.Command{
		Name:     "accept-loss",
		Category: categoryManage,
		Usage:    "let a partition go on without records that no running broker can read",
		Description: "A partition with no leader goes on from the longest log that is up, even an empty one. " +
			"One with damage that no replica can mend leaves those offsets empty. If the records turn up later, they are set aside.",
		Flags: withClusterFlags(
			&cli.StringFlag{Name: "topic", Usage: "the topic's `NAME`"},
			&cli.IntFlag{Name: "partition", Usage: "the partition's `NUMBER`", DefaultText: "none"},
		),
		Action: runAcceptLoss,
	}
}

func runAcceptLoss(c *cli.Context) error {
	if err := requireFlags(c, "topic", "partition"); err != nil {
		return err
	}
	if c.Int("partition") < 0 || c.Int("partition") > math.MaxInt32 {
		return usagef(c, "--partition %d is no partition's number", c.Int("partition"))
	}
	config, err := clusterConfig(c, settingSources{})
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(c.Context, adminPatience)
	defer cancel()
	tp := kafka.TopicPartition{Topic: c.String("topic"), Partition: int32(c.Int("partition"))}
	if err := repair.AcceptLoss(ctx, config, tp); err != nil {
		return err
	}
	fmt.Fprintf(c.App.Writer, "%s goes on with the records that its running replicas have. Its leader's log names any transaction whose marker may be lost.\n", tp)
	return nil
}

func setAsideCommand() *cli.Command {
	return &cli.Command{
		Name:      "set-aside",
		Category:  categoryManage,
		Usage:     "list, salvage or discard the records that a broker has set aside",
		ArgsUsage: "[LOG-DIR...]",
		Description: "Run it on the broker's machine; the broker may be running. Given log directories, it lists. " +
			"--salvage appends the records to their partition, at new offsets, except those that it still holds.",
		Flags: withClusterFlags(
			&cli.StringFlag{Name: "salvage", Usage: "send the records in this set-aside `DIRECTORY` to the cluster"},
			&cli.StringFlag{Name: "topic", Usage: "with --salvage, send them to the topic of this `NAME`", DefaultText: "their own"},
			&cli.BoolFlag{Name: "undecided", Usage: "with --salvage, also send the records of transactions whose end the directory does not show"},
			&cli.StringFlag{Name: "discard", Usage: "delete this set-aside `DIRECTORY`"},
			outputFlag(),
		),
		Action: runSetAside,
	}
}

func runSetAside(c *cli.Context) error {
	switch lists, salvages, discards := c.Args().Present(), c.IsSet("salvage"), c.IsSet("discard"); {
	case lists && !salvages && !discards:
		return listSetAside(c)
	case lists || salvages == discards:
		return usagef(c, "give log directories, or --salvage, or --discard")
	}
	s, err := repair.OpenSetAside(c.String("salvage") + c.String("discard"))
	if err != nil {
		return err
	}
	if c.IsSet("discard") {
		if err := s.Discard(); err != nil {
			return err
		}
		return printResult(c, s, func(w io.Writer) {
			fmt.Fprintf(w, "Discarded %s of %s.\n", narrate.Count(int(s.Records), "record"), s.TopicPartition)
		})
	}
	config, err := clusterConfig(c, settingSources{})
	if err != nil {
		return err
	}
	values, err := settingSources{}.gather(c)
	if err != nil {
		return err
	}
	sending := producer.DefaultConfig()
	sending.Logger = config.Logger
	if err := sending.Apply(values); err != nil {
		return err
	}
	done, err := s.Salvage(c.Context, config, sending, repair.SalvageOptions{Topic: c.String("topic"), Undecided: c.Bool("undecided")})
	if err != nil {
		return err
	}
	return printResult(c, done, func(w io.Writer) {
		fmt.Fprintf(w, "Sent %s; the partition still held %d. Stretches that cannot be read: %d. The directory stays until you --discard it.\n",
			narrate.Count(int(done.Sent), "record"), done.StillThere, s.Damaged)
		if done.Aborted+done.Undecided > 0 {
			fmt.Fprintf(w, "Left out %s of aborted transactions, and %d of transactions whose end is not in the directory; --undecided sends those.\n",
				narrate.Count(int(done.Aborted), "record"), done.Undecided)
		}
	})
}

func listSetAside(c *cli.Context) error {
	found, err := repair.ListSetAside(c.Args().Slice())
	if err != nil {
		return err
	}
	return printTable(c, found, func(w io.Writer) {
		if len(found) == 0 {
			fmt.Fprintln(w, "Nothing is set aside.")
			return
		}
		tableRow(w, "PARTITION", "OFFSETS", "RECORDS", "DAMAGED", "SALVAGED", "TIME", "DIRECTORY", "REASON")
		for _, s := range found {
			offsets := ""
			if s.FirstOffset >= 0 {
				offsets = fmt.Sprintf("%d-%d", s.FirstOffset, s.LastOffset)
			}
			tableRow(w, s.String(), offsets, fmt.Sprint(s.Records), fmt.Sprint(s.Damaged), fmt.Sprint(s.Salvaged),
				s.Time.Format(time.RFC3339), s.Path, s.Reason)
		}
	})
}
