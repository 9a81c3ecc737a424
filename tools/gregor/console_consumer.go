package main

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/sirupsen/logrus"
	"github.com/urfave/cli/v2"

	"github.com/gregor/gregor/consumer"
	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/tools/internal/tail"
)

func consoleConsumerCommand() *cli.Command {
	return &cli.Command{
		Name:     "console-consumer",
		Aliases:  []string{"consume"},
		Category: categoryClients,
		Usage:    "print a topic's records",
		Description: "With --group it is a member, through ZooKeeper as before Kafka 0.9 or through a broker's coordinator,\n" +
			"and commits exactly what it printed. Without, it reads every partition and leaves no trace.",
		Flags: withClusterFlags(
			&cli.StringFlag{Name: "topic", Usage: "read the topic `NAME`"},
			&cli.StringFlag{Name: "whitelist", Aliases: []string{"include"}, Usage: "read the topics that match `REGEX`"},
			&cli.StringFlag{Name: "blacklist", Usage: "read the topics that do not match `REGEX`"},
			&cli.StringFlag{Name: "group", Usage: "join the group `NAME`, and resume from its offsets"},
			&cli.BoolFlag{Name: "from-beginning", Usage: "where there is no commit, start with the oldest record and not the next new one"},
			&cli.IntFlag{Name: "partition", DefaultText: "all", Usage: "read only the partition `NUMBER` of --topic, without joining"},
			&cli.StringFlag{Name: "offset", Usage: "start --partition at `OFFSET`: a number, earliest or latest"},
			&cli.Int64Flag{Name: "max-messages", DefaultText: "no limit", Usage: "stop after `COUNT` records"},
			&cli.Int64Flag{Name: "timeout-ms", DefaultText: "never", Usage: "stop when no record comes for so many `MILLISECONDS`"},
			&cli.StringSliceFlag{Name: "property", Aliases: []string{"formatter-property"}, Usage: "layout, as `KEY=VALUE`: " +
				"print.key, print.offset, print.partition, print.timestamp, print.topic, print.headers, print.value, " +
				"key.separator, line.separator, headers.separator, null.literal, key.deserializer, value.deserializer"},
			&cli.StringFlag{Name: "formatter", Usage: "Kafka's `CLASS`: OffsetsMessageFormatter or GroupMetadataMessageFormatter decodes __consumer_offsets"},
			&cli.StringFlag{Name: "key-deserializer", Usage: "short for --property key.deserializer=`CLASS`"},
			&cli.StringFlag{Name: "value-deserializer", Usage: "short for --property value.deserializer=`CLASS`"},
			&cli.StringFlag{Name: "isolation-level", DefaultText: "read_committed", Usage: "the `LEVEL` read_uncommitted also prints the records of open and aborted transactions"},
			&cli.StringSliceFlag{Name: "consumer-property", Aliases: []string{"command-property"}, Usage: "a consumer setting, as `KEY=VALUE`"},
			&cli.StringFlag{Name: "consumer.config", Usage: "properties `FILE` with consumer settings"},
			&cli.BoolFlag{Name: "new-consumer", Hidden: true}, // Kafka 0.9 to 1.1 took it; the address says the same.
			skipOnErrorFlag(),
		),
		Action: consoleConsume,
	}
}

func consoleConsume(c *cli.Context) error {
	source, err := consoleSource(c)
	if err != nil {
		return err
	}
	format, limits, err := consoleOutput(c)
	if err != nil {
		return err
	}
	config, err := consoleConsumerConfig(c)
	if err != nil {
		return err
	}
	if config.Group != "" {
		surviveBrokenPipe() // There is still a commit to make and a group to leave.
	}
	reader, err := tail.Open(c.Context, config, source)
	if err != nil {
		return unlessInterrupted(c, err)
	}
	printed, err := reader.Copy(c.Context, c.App.Writer, format, limits)
	fmt.Fprintf(c.App.ErrWriter, "Processed a total of %d messages\n", printed)
	return errors.Join(unlessInterrupted(c, err), reader.Close())
}

func consoleSource(c *cli.Context) (tail.Source, error) {
	source := tail.Source{Subscription: consumer.Subscription{Whitelist: c.String("whitelist"), Blacklist: c.String("blacklist")}}
	if _, err := exactlyOne(c, "topic", "whitelist", "blacklist"); err != nil {
		return source, err
	}
	if c.IsSet("topic") {
		source.Topics = []string{c.String("topic")}
	}
	if err := source.Validate(); err != nil {
		return source, usagef(c, "%v", err)
	}
	partition := c.Int("partition")
	switch {
	case c.IsSet("group") && c.String("group") == "":
		return source, usagef(c, "--group is empty; leave it out to read without committing")
	case c.IsSet("offset") && !c.IsSet("partition"):
		return source, usagef(c, "--offset needs --partition")
	case c.IsSet("offset") && c.Bool("from-beginning"):
		return source, usagef(c, "give --offset or --from-beginning, not both")
	case c.IsSet("partition") && !c.IsSet("topic"):
		return source, usagef(c, "--partition needs --topic")
	case partition < 0 || partition > math.MaxInt32:
		return source, usagef(c, "--partition %d is not a partition's number", partition)
	case c.IsSet("partition"):
		source.Partition = new(int32(partition))
	}
	switch text := strings.ToLower(c.String("offset")); {
	case !c.IsSet("offset"):
	case text == "earliest":
		source.Offset = new(route.Earliest)
	case text == "latest":
		source.Offset = new(route.Latest)
	default:
		offset, err := strconv.ParseInt(text, 10, 64)
		if err != nil || offset < 0 {
			return source, usagef(c, "--offset %q is not earliest, latest or a number from 0", c.String("offset"))
		}
		source.Offset = &offset
	}
	return source, nil
}

func consoleOutput(c *cli.Context) (format tail.Format, limits tail.Limits, err error) {
	for _, name := range []string{"max-messages", "timeout-ms"} {
		if value := c.Int64(name); c.IsSet(name) && value < 1 && value != -1 {
			return format, limits, usagef(c, "--%s %d: want 1 or more, or -1 for no limit", name, value)
		}
	}
	limits.Records = max(c.Int64("max-messages"), 0)
	limits.Idle = time.Duration(min(max(c.Int64("timeout-ms"), 0), math.MaxInt64/int64(time.Millisecond))) * time.Millisecond
	properties, err := pairsFlag(c, "property")
	if err != nil {
		return format, limits, err
	}
	for _, part := range []string{"key", "value"} {
		if c.IsSet(part + "-deserializer") {
			properties[part+".deserializer"] = c.String(part + "-deserializer")
		}
	}
	if format, err = tail.ParseFormat(c.String("formatter"), properties); err != nil {
		return format, limits, usagef(c, "%v", err)
	}
	return format, limits, nil
}

func consoleConsumerConfig(c *cli.Context) (consumer.Config, error) {
	config := consumer.DefaultConfig()
	config.ClientID = "console-consumer"
	shorthands := map[string]string{"group": "group.id", "isolation-level": "isolation.level"}
	return consumerConfig(c, config, "from-beginning", consumer.Earliest, shorthands)
}

// consumerConfig adds the settings that were given to a command's defaults. Its resetFlag stands for that auto.offset.reset.
func consumerConfig(c *cli.Context, config consumer.Config, resetFlag string, reset consumer.Reset, shorthands map[string]string) (consumer.Config, error) {
	config.Logger = newLogger(c, logrus.WarnLevel)
	pairs, err := pairsFlag(c, "consumer-property")
	if err != nil {
		return config, err
	}
	if c.Bool(resetFlag) {
		pairs["auto.offset.reset"] = string(reset)
	}
	err = settingSources{fileFlag: "consumer.config", pairs: pairs, shorthands: shorthands}.applyTo(c, config.Apply)
	return config, err
}
