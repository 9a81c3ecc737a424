package main

import (
	"cmp"
	"math/rand/v2"
	"os"
	"strings"
	"time"

	"github.com/sirupsen/logrus"
	"github.com/urfave/cli/v2"

	"github.com/gregor/gregor/internal/base/settings"
	"github.com/gregor/gregor/producer"
	"github.com/gregor/gregor/tools/internal/perf"
)

// perfTransactionalID is the default of Kafka's script.
const perfTransactionalID = "performance-producer-default-transactional-id"

func producerPerfCommand() *cli.Command {
	return &cli.Command{
		Name: "producer-perf-test", Category: categoryClients,
		Usage:     "send made-up records, and print throughput and latency",
		ArgsUsage: "[KEY=VALUE...]",
		Description: "Arguments continue --producer-props. Under a --throughput, records go to each partition in turn.\n" +
			"An interruption ends the run as if it were complete.",
		Flags: withClusterFlags(
			&cli.StringFlag{Name: "topic", Aliases: []string{"topics"}, Usage: "the `TOPIC` to send to"},
			&cli.Int64Flag{Name: "num-records", Aliases: []string{"messages"}, DefaultText: "none", Usage: "the `COUNT` of records to send"},
			&cli.Float64Flag{Name: "throughput", Value: -1, Usage: "the most `RECORDS` a second, or -1 for no limit"},
			&cli.IntFlag{Name: "record-size", Aliases: []string{"message-size"}, DefaultText: "none", Usage: "send random capital letters, so many `BYTES` a record"},
			&cli.StringFlag{Name: "payload-file", Usage: "draw each value from the pieces of `FILE`"},
			&cli.StringFlag{Name: "payload-delimiter", Value: `\n`, Usage: "the `TEXT` between the pieces of --payload-file"},
			&cli.BoolFlag{Name: "payload-monotonic", Usage: "send the numbers from 0"},
			&cli.StringSliceFlag{Name: "producer-props", Aliases: []string{"command-property"}, Usage: "a producer setting, as `KEY=VALUE`"},
			&cli.StringFlag{Name: "producer.config", Usage: "properties `FILE` with producer settings"},
			&cli.StringFlag{Name: "transactional-id", DefaultText: perfTransactionalID, Usage: "send in transactions, under this `ID`"},
			&cli.Int64Flag{Name: "transaction-duration-ms", Value: 3000, Usage: "send in transactions, and commit each after so many `MS`"},
			reportingIntervalFlag(),
			// These are from Kafka 0.8.
			&cli.StringFlag{Name: "request-num-acks", Hidden: true},
			&cli.StringFlag{Name: "request-timeout-ms", Hidden: true},
			&cli.StringFlag{Name: "producer-num-retries", Hidden: true},
			&cli.StringFlag{Name: "producer-retry-backoff-ms", Hidden: true},
			&cli.StringFlag{Name: "compression-codec", Hidden: true},
			newProducerFlag(),
		),
		Action: runProducerPerf,
	}
}

func reportingIntervalFlag() cli.Flag {
	return &cli.Int64Flag{Name: "reporting-interval", Value: 5000, Usage: "`MS` between lines of progress"}
}

func runProducerPerf(c *cli.Context) error {
	topic, err := requireTopic(c)
	if err != nil {
		return err
	}
	if err := requireFlags(c, "num-records"); err != nil {
		return err
	}
	if err := requirePositive(c, "num-records", "reporting-interval", "transaction-duration-ms"); err != nil {
		return err
	}
	job := perf.Produce{
		Topic: topic, Records: c.Int64("num-records"), PerSecond: c.Float64("throughput"),
		Interval:            time.Duration(c.Int64("reporting-interval")) * time.Millisecond,
		TransactionDuration: time.Duration(c.Int64("transaction-duration-ms")) * time.Millisecond,
	}
	if valid := job.PerSecond > 0 || job.PerSecond == -1; !valid {
		return usagef(c, "--throughput %v: want more than 0, or -1 for no limit", job.PerSecond)
	}
	if job.Config, err = producerPerfConfig(c); err != nil {
		return err
	}
	if job.Payloads, err = perfPayloads(c, job.Config.MaxRequestSize); err != nil {
		return err
	}
	return unlessInterrupted(c, job.Run(c.Context, c.App.Writer))
}

func producerPerfConfig(c *cli.Context) (producer.Config, error) {
	config := producer.DefaultConfig()
	config.ClientID, config.Logger = "perf-producer-client", newLogger(c, logrus.WarnLevel)
	if c.Float64("throughput") > 0 {
		config.Keyless = producer.RoundRobin // A trickle would take minutes to fill a batch and move on.
	}
	if c.IsSet("transaction-duration-ms") {
		config.TransactionalID = perfTransactionalID
	}
	pairs, err := settings.ParsePairs(append(c.StringSlice("producer-props"), c.Args().Slice()...))
	if err != nil {
		return config, usagef(c, "--producer-props: %v", err)
	}
	if codec := c.String("compression-codec"); codec != "" {
		pairs["compression.type"] = cmp.Or(map[string]string{"0": "none", "1": "gzip", "2": "snappy", "3": "lz4"}[codec], codec)
	}
	sources := settingSources{fileFlag: "producer.config", pairs: pairs, shorthands: map[string]string{
		"request-num-acks": "acks", "request-timeout-ms": "request.timeout.ms",
		"producer-num-retries": "retries", "producer-retry-backoff-ms": "retry.backoff.ms", "transactional-id": "transactional.id",
	}}
	err = sources.applyTo(c, config.Apply)
	return config, err
}

func perfPayloads(c *cli.Context, largest int) (perf.Payloads, error) {
	kind, err := exactlyOne(c, "record-size", "payload-file", "payload-monotonic")
	if err != nil {
		return nil, err
	}
	random := rand.New(rand.NewPCG(rand.Uint64(), rand.Uint64()))
	switch kind {
	case "payload-monotonic":
		return perf.Counting(), nil
	case "record-size":
		size := c.Int(kind)
		if size < 0 || size > largest {
			return nil, usagef(c, "--record-size %d: want 0 to %d, which is max.request.size", size, largest)
		}
		return perf.RandomLetters(size, random), nil
	}
	text, err := os.ReadFile(c.String(kind))
	if err != nil {
		return nil, err
	}
	delimiter := strings.NewReplacer(`\n`, "\n", `\r`, "\r", `\t`, "\t").Replace(c.String("payload-delimiter"))
	payloads, err := perf.DrawnFrom(text, delimiter, random)
	if err != nil {
		return nil, usagef(c, "--payload-file %s: %v", c.String(kind), err)
	}
	return payloads, nil
}
