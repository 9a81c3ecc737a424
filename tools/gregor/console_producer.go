package main

import (
	"fmt"
	"time"

	"github.com/sirupsen/logrus"
	"github.com/urfave/cli/v2"

	"github.com/gregor/gregor/internal/client/wire"
	"github.com/gregor/gregor/producer"
	"github.com/gregor/gregor/tools/internal/feed"
)

// producerShorthands are the flags of Kafka's script that each stand for one setting.
var producerShorthands = []struct{ flag, setting, usage string }{
	{"request-required-acks", "acks", "`ACKS` to wait for: 0, 1 or all"},
	{"compression-codec", "compression.type", "`CODEC`: none, gzip, snappy, lz4 or zstd"},
	{"batch-size", "batch.size", "the most `BYTES` in one partition's batch"},
	{"timeout", "linger.ms", "`MS` that a batch waits for more lines"},
	{"message-send-max-retries", "retries", "`TIMES` that a batch may be sent again"},
	{"retry-backoff-ms", "retry.backoff.ms", "`MS` between tries"},
	{"request-timeout-ms", "request.timeout.ms", "`MS` that a broker may take to answer"},
	{"max-block-ms", "max.block.ms", "`MS` to wait for the topic, or for room in the buffer"},
	{"max-memory-bytes", "buffer.memory", "the most `BYTES` of undelivered lines"},
	{"metadata-expiry-ms", "metadata.max.age.ms", "`MS` between reads of Metadata"},
}

func consoleProducerCommand() *cli.Command {
	flags := withClusterFlags(
		&cli.StringFlag{Name: "topic", Usage: "the `TOPIC` to send to"},
		&cli.StringSliceFlag{Name: "property", Aliases: []string{"reader-property"}, Usage: "how to read lines, as `KEY=VALUE`: parse.key, key.separator, parse.headers, " +
			"headers.delimiter, headers.separator, headers.key.separator, null.marker, ignore.error"},
		&cli.StringSliceFlag{Name: "producer-property", Aliases: []string{"command-property"}, Usage: "a producer setting, as `KEY=VALUE`"},
		&cli.StringFlag{Name: "producer.config", Usage: "properties `FILE` with producer settings"},
		&cli.BoolFlag{Name: "sync", Usage: "wait for each line to be delivered before reading the next"},
		newProducerFlag(),
	)
	for _, shorthand := range producerShorthands {
		flags = append(flags, &cli.StringFlag{Name: shorthand.flag, Usage: shorthand.usage + " (" + shorthand.setting + ")"})
	}
	return &cli.Command{
		Name: "console-producer", Aliases: []string{"produce"}, Category: categoryClients,
		Usage: "send each line of standard input as a record",
		Flags: flags, Action: runConsoleProducer,
	}
}

func runConsoleProducer(c *cli.Context) error {
	topic, err := requireTopic(c)
	if err != nil {
		return err
	}
	job := feed.Job{Config: producer.DefaultConfig(), Topic: topic, Input: c.App.Reader, Sync: c.Bool("sync")}
	properties, err := pairsFlag(c, "property")
	if err != nil {
		return err
	}
	if job.Format, err = feed.NewFormat(properties); err != nil {
		return usagef(c, "--property: %v", err)
	}
	values, err := producerSettings(c)
	if err != nil {
		return err
	}
	job.Config.ClientID, job.Config.Logger = "console-producer", newLogger(c, logrus.WarnLevel)
	if err := job.Config.Apply(values); err != nil {
		return usagef(c, "%v", err)
	}
	if job.Config.TransactionalID != "" {
		return usagef(c, "transactional.id: this command sends no transactions")
	}
	if values["delivery.timeout.ms"] == "" && values["max.block.ms"] == "" {
		job.FirstWithin = wire.DefaultTimeout + time.Second/2 // Long enough for a dial to say why it failed.
	}
	if readsTerminal(c) {
		job.Prompt = func() { fmt.Fprint(c.App.ErrWriter, ">") }
	}
	return job.Run(c.Context)
}

func producerSettings(c *cli.Context) (map[string]string, error) {
	pairs, err := pairsFlag(c, "producer-property")
	if err != nil {
		return nil, err
	}
	sources := settingSources{fileFlag: "producer.config", pairs: pairs, shorthands: map[string]string{}}
	for _, shorthand := range producerShorthands {
		sources.shorthands[shorthand.flag] = shorthand.setting
	}
	return sources.gather(c)
}
