package main

import (
	"errors"
	"math"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/tools/internal/tail"
)

func simpleConsumerCommand() *cli.Command {
	return &cli.Command{
		Name:        "simple-consumer-shell",
		Category:    categoryClients,
		Usage:       "print what one replica holds of a partition",
		Description: "It joins no group and commits nothing. Records of aborted transactions are printed too.",
		Flags: withClusterFlags(
			&cli.StringFlag{Name: "topic", Usage: "the topic's `NAME`"},
			&cli.IntFlag{Name: "partition", Usage: "the partition's `NUMBER`"},
			&cli.IntFlag{Name: "replica", Value: route.NoBroker, Usage: "read from the broker with this `ID`, or with -1 from the leader"},
			&cli.Int64Flag{Name: "offset", Value: route.Earliest, Usage: "start at `OFFSET`, or with -2 at the beginning and with -1 at the end"},
			&cli.Int64Flag{Name: "max-messages", DefaultText: "no limit", Usage: "stop after `COUNT` records"},
			&cli.BoolFlag{Name: "no-wait-at-logend", Usage: "stop at the end of the log"},
			&cli.BoolFlag{Name: "print-offsets", Usage: "print the next offset before each record"},
			&cli.StringSliceFlag{Name: "property", Usage: "layout, as `KEY=VALUE`, as for console-consumer"},
			&cli.StringFlag{Name: "formatter", Usage: "Kafka's `CLASS`, as for console-consumer"},
			&cli.IntFlag{Name: "fetchsize", Value: 1 << 20, Usage: "the `BYTES` to ask for at a time"},
			&cli.IntFlag{Name: "max-wait-ms", Value: 1000, Usage: "`MS` that a fetch waits for records"},
			&cli.StringFlag{Name: "clientId", Usage: "this client's `NAME` (client.id)"},
			skipOnErrorFlag(),
		),
		Action: runSimpleConsumer,
	}
}

func runSimpleConsumer(c *cli.Context) error {
	topic, err := requireTopic(c)
	if err != nil {
		return err
	}
	format, limits, err := consoleOutput(c)
	if err != nil {
		return err
	}
	partition, partitionErr := int32Flag(c, "partition", 0)
	broker, brokerErr := int32Flag(c, "replica", route.NoBroker)
	fetchBytes, sizeErr := int32Flag(c, "fetchsize", 1)
	maxWait, waitErr := int32Flag(c, "max-wait-ms", 1)
	if err := errors.Join(partitionErr, brokerErr, sizeErr, waitErr); err != nil {
		return err
	}
	if c.Int64("offset") < route.Earliest {
		return usagef(c, "--offset %d: want -2, -1 or an offset", c.Int64("offset"))
	}
	config, err := clusterConfig(c, settingSources{shorthands: map[string]string{"clientId": "client.id"}})
	if err != nil {
		return err
	}
	cluster, err := route.Open(c.Context, config)
	if err != nil {
		return unlessInterrupted(c, err)
	}
	defer cluster.Close()
	job := tail.Replica{
		Cluster: cluster, TopicPartition: kafka.TopicPartition{Topic: topic, Partition: partition}, Broker: broker, Offset: c.Int64("offset"),
		FetchBytes: fetchBytes, MaxWait: time.Duration(maxWait) * time.Millisecond,
		Records: limits.Records, StopAtEnd: c.Bool("no-wait-at-logend"), PrintOffsets: c.Bool("print-offsets"), Format: format,
	}
	return unlessInterrupted(c, job.Copy(c.Context, c.App.Writer))
}

// int32Flag reads a flag that the protocol holds in 32 bits.
func int32Flag(c *cli.Context, name string, least int) (int32, error) {
	if value := c.Int(name); value < least || value > math.MaxInt32 {
		return 0, usagef(c, "--%s %d: want %d to %d", name, value, least, math.MaxInt32)
	}
	return int32(c.Int(name)), nil
}
