package main

import (
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/gregor/gregor/consumer"
	"github.com/gregor/gregor/tools/internal/perf"
)

func consumerPerfCommand() *cli.Command {
	return &cli.Command{
		Name: "consumer-perf-test", Category: categoryClients,
		Usage: "read a topic as a member of a group, and print throughput",
		Flags: withClusterFlags(
			&cli.StringFlag{Name: "topic", Usage: "the `TOPIC` to read"},
			&cli.Int64Flag{Name: "messages", Aliases: []string{"num-records"}, DefaultText: "none", Usage: "stop with the poll that reaches `COUNT` records"},
			&cli.StringFlag{Name: "group", DefaultText: "a new one", Usage: "join the group `NAME`"},
			&cli.BoolFlag{Name: "from-latest", Usage: "where there is no commit, start with the next new record and not the oldest"},
			&cli.StringFlag{Name: "fetch-size", DefaultText: "1048576", Usage: "the most `BYTES` of one partition in a fetch (max.partition.fetch.bytes)"},
			&cli.Int64Flag{Name: "timeout", Value: 10_000, Usage: "fail when no record comes for so many `MS`"},
			&cli.BoolFlag{Name: "show-detailed-stats", Usage: "print progress in place of the total"},
			reportingIntervalFlag(),
			&cli.BoolFlag{Name: "hide-header", Usage: "leave out the names of the columns"},
			&cli.StringSliceFlag{Name: "consumer-property", Aliases: []string{"command-property"}, Usage: "a consumer setting, as `KEY=VALUE`"},
			&cli.StringFlag{Name: "consumer.config", Usage: "properties `FILE` with consumer settings"},
			// Kafka takes these and ignores them.
			&cli.IntFlag{Name: "threads", Aliases: []string{"num-fetch-threads"}, Hidden: true},
			&cli.BoolFlag{Name: "new-consumer", Hidden: true},
		),
		Action: runConsumerPerf,
	}
}

func runConsumerPerf(c *cli.Context) error {
	topic, err := requireTopic(c)
	if err != nil {
		return err
	}
	if err := requireFlags(c, "messages"); err != nil {
		return err
	}
	if err := requirePositive(c, "messages", "timeout", "reporting-interval"); err != nil {
		return err
	}
	job := perf.Consume{
		Topic: topic, Records: c.Int64("messages"), HideHeader: c.Bool("hide-header"),
		Timeout: time.Duration(c.Int64("timeout")) * time.Millisecond,
	}
	if c.Bool("show-detailed-stats") {
		job.Interval = time.Duration(c.Int64("reporting-interval")) * time.Millisecond
	}
	if job.Config, err = consumerPerfConfig(c); err != nil {
		return err
	}
	return unlessInterrupted(c, job.Run(c.Context, c.App.Writer))
}

func consumerPerfConfig(c *cli.Context) (consumer.Config, error) {
	config := consumer.DefaultConfig()
	config.ClientID, config.Group, config.Reset = "perf-consumer-client", fmt.Sprint("perf-consumer-", rand.Uint32()), consumer.Earliest
	shorthands := map[string]string{"group": "group.id", "fetch-size": "max.partition.fetch.bytes"}
	return consumerConfig(c, config, "from-latest", consumer.Latest, shorthands)
}
