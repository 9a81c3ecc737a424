package main

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/urfave/cli/v2"

	"github.com/gregor/gregor/internal/cluster/topics"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/placement"
	"github.com/gregor/gregor/tools/internal/admin"
)

func topicsCommand() *cli.Command {
	return &cli.Command{
		Name:     "topics",
		Category: categoryManage,
		Usage:    "create, list, describe, alter or delete topics",
		Flags: withClusterFlags(
			&cli.BoolFlag{Name: "create", Usage: "create a topic"},
			&cli.BoolFlag{Name: "list", Usage: "list the topics"},
			&cli.BoolFlag{Name: "describe", Usage: "show each partition's leader, and its assigned, in-sync and out-of-sync replicas"},
			&cli.BoolFlag{Name: "alter", Usage: "add partitions, or change settings"},
			&cli.BoolFlag{Name: "delete", Usage: "delete topics"},
			&cli.StringFlag{Name: "topic", Usage: "the topic's `NAME`; but for --create, a regular expression will do"},
			&cli.IntFlag{Name: "partitions", Usage: "how many partitions, `N`", DefaultText: "the brokers' default, or 1 through ZooKeeper"},
			&cli.IntFlag{Name: "replication-factor", Usage: "how many replicas of each, `N`", DefaultText: "the brokers' default, or up to 3 through ZooKeeper"},
			&cli.StringFlag{Name: "replica-assignment", Usage: "each partition's brokers, as a `LIST` like 1:2,2:3"},
			&cli.StringSliceFlag{Name: "config", Usage: "a setting of the topic, as `KEY=VALUE`"},
			&cli.StringSliceFlag{Name: "delete-config", Aliases: []string{"deleteConfig"}, Usage: "with --alter, a `KEY` to return to its default"},
			&cli.BoolFlag{Name: "disable-rack-aware", Usage: "ignore racks when placing replicas through ZooKeeper"},
			&cli.BoolFlag{Name: "if-not-exists", Usage: "with --create, accept a topic that exists"},
			&cli.BoolFlag{Name: "if-exists", Usage: "accept that no topic matches"},
			&cli.BoolFlag{Name: "exclude-internal", Usage: "leave out " + kafka.OffsetsTopic + " and " + kafka.TransactionsTopic},
			&cli.BoolFlag{Name: "under-replicated-partitions", Usage: "describe only partitions with a replica out of sync"},
			&cli.BoolFlag{Name: "unavailable-partitions", Usage: "describe only partitions without a leader"},
			&cli.BoolFlag{Name: "under-min-isr-partitions", Usage: "with --bootstrap-server, describe only partitions that refuse writes at acks=all"},
			&cli.BoolFlag{Name: "at-min-isr-partitions", Usage: "with --bootstrap-server, describe only partitions that are one failure away from that"},
			&cli.BoolFlag{Name: "topics-with-overrides", Usage: "describe only topics with settings of their own"},
			&cli.BoolFlag{Name: "force", Hidden: true}, // It silenced a question that Gregor does not ask.
			outputFlag(),
		),
		Action: runTopics,
	}
}

var topicsActions = actionFlags{
	"create":   {"partitions", "replication-factor", "replica-assignment", "config"},
	"alter":    {"partitions", "replication-factor", "replica-assignment", "config", "delete-config"},
	"describe": slices.AppendSeq([]string{"topics-with-overrides"}, maps.Keys(partitionFilters)),
	"list":     nil,
	"delete":   nil,
}

func runTopics(c *cli.Context) error {
	action, err := topicsActions.chosen(c)
	if err != nil {
		return err
	}
	if wantsMinISR(c) && lacksBrokers(c) {
		return usagef(c, "only brokers know min.insync.replicas; give --bootstrap-server")
	}
	spec, err := topicSpec(c, action)
	if err != nil {
		return err
	}
	return withAdmin(c, func(client admin.Client) error {
		if action == "create" {
			return createTopic(c, client, spec)
		}
		names, err := admin.MatchTopics(c.Context, client, spec.Name)
		if err != nil && (!c.Bool("if-exists") || !errors.Is(err, kerr.UnknownTopicOrPartition)) {
			return err
		}
		if c.Bool("exclude-internal") {
			names = slices.DeleteFunc(slices.Clone(names), kafka.IsInternal)
		}
		switch action {
		case "list":
			return printNames(c, names)
		case "describe":
			return describeTopics(c, client, names)
		case "alter":
			return forEach(names, func(name string) error { return alterTopic(c, client, name, spec) })
		default:
			return forEach(admin.Deletable(spec.Name, names), func(name string) error { return deleteTopic(c, client, name) })
		}
	})
}

// topicSpec reads the flags that say what a topic is to be like.
func topicSpec(c *cli.Context, action string) (spec topics.Spec, err error) {
	spec = topics.Spec{
		Name: c.String("topic"), IgnoreRacks: c.Bool("disable-rack-aware"),
		Partitions: admin.BrokerDefault, ReplicationFactor: admin.BrokerDefault,
	}
	hasCounts := c.IsSet("partitions") || c.IsSet("replication-factor")
	switch {
	case spec.Name == "" && action != "list" && action != "describe":
		return spec, usagef(c, "--%s needs --topic", action)
	case c.IsSet("partitions") && (c.Int("partitions") < 1 || c.Int("partitions") > math.MaxInt32):
		return spec, usagef(c, "--partitions must be 1 to %d", math.MaxInt32)
	case c.IsSet("replication-factor") && (c.Int("replication-factor") < 1 || c.Int("replication-factor") > math.MaxInt16):
		return spec, usagef(c, "--replication-factor must be 1 to %d", math.MaxInt16)
	case action == "create" && hasCounts && c.IsSet("replica-assignment"):
		return spec, usagef(c, "--replica-assignment already says how many partitions and replicas there are")
	case action == "alter" && c.IsSet("replication-factor"):
		return spec, usagef(c, "change the number of replicas with `gregor reassign-partitions`")
	case action == "alter" && !c.IsSet("partitions") && !c.IsSet("config") && !c.IsSet("delete-config"):
		return spec, usagef(c, "--alter needs --partitions, --config or --delete-config")
	}
	if c.IsSet("partitions") {
		spec.Partitions = int32(c.Int("partitions"))
	}
	if c.IsSet("replication-factor") {
		spec.ReplicationFactor = int16(c.Int("replication-factor"))
	}
	if c.IsSet("replica-assignment") {
		if spec.Replicas, err = placement.Parse(c.String("replica-assignment")); err != nil {
			return spec, usagef(c, "--replica-assignment: %v", err)
		}
		if action == "alter" && len(spec.Replicas) != int(spec.Partitions) {
			return spec, usagef(c, "--replica-assignment lists %d partitions; list old and new, and give their number as --partitions", len(spec.Replicas))
		}
	}
	spec.Config, err = pairsFlag(c, "config")
	return spec, err
}

func createTopic(c *cli.Context, client admin.Client, spec topics.Spec) error {
	switch err := client.Create(c.Context, spec); {
	case errors.Is(err, kerr.TopicAlreadyExists) && c.Bool("if-not-exists"):
		return nil
	case err != nil:
		return err
	}
	fmt.Fprintf(c.App.Writer, "Created topic %s.\n", spec.Name)
	return admin.AwaitLeaders(c.Context, client, spec.Name)
}

func alterTopic(c *cli.Context, client admin.Client, name string, spec topics.Spec) error {
	change := admin.Alteration{Set: spec.Config, Remove: c.StringSlice("delete-config"), Partitions: spec.Partitions, Replicas: spec.Replicas}
	if err := admin.Alter(c.Context, client, name, change); err != nil {
		return err
	}
	if change.ChangesConfig() {
		fmt.Fprintf(c.App.Writer, "Updated config for topic %s.\n", name)
	}
	if !c.IsSet("partitions") {
		return nil
	}
	fmt.Fprintf(c.App.Writer, "Topic %s now has %d partitions. Keys may go to other partitions than before.\n", name, spec.Partitions)
	return admin.AwaitLeaders(c.Context, client, name)
}

func deleteTopic(c *cli.Context, client admin.Client, name string) error {
	switch gone, err := admin.Delete(c.Context, client, name); {
	case err != nil:
		return err
	case gone:
		fmt.Fprintf(c.App.Writer, "Deleted topic %s.\n", name)
	default:
		fmt.Fprintf(c.App.Writer, "Topic %s is marked for deletion. It goes once all its brokers are up.\n", name)
	}
	return nil
}

// forEach goes on past failures, and reports them all.
func forEach[T any](items []T, do func(T) error) (failed error) {
	for _, item := range items {
		failed = errors.Join(failed, do(item))
	}
	return failed
}
