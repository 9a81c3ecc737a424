package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"

	"github.com/urfave/cli/v2"

	"github.com/gregor/gregor/internal/base/settings"
	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/tools/internal/groups"
	"github.com/gregor/gregor/tools/internal/offsetcheck"
)

// lookupPatience has a partition without a leader reported within 10 s.
const lookupPatience = toolSessionTimeout * 3 / 4

func getOffsetsCommand() *cli.Command {
	return &cli.Command{
		Name:        "get-offsets",
		Category:    categoryManage,
		Usage:       "print where logs begin or end, or their offsets at a time",
		Description: "Prints TOPIC:PARTITION:OFFSET, as Kafka's GetOffsetShell does.",
		Flags: withClusterFlags(
			&cli.StringFlag{Name: "topic", Usage: "a topic's `NAME`, or a regular expression", DefaultText: "all"},
			&cli.StringFlag{Name: "partitions", Usage: "a `LIST` like 0,2", DefaultText: "all"},
			&cli.StringFlag{Name: "topic-partitions", Usage: "in place of those two, a `LIST` like a:0,b:1-4,c; a range leaves out its end"},
			&cli.StringFlag{Name: "time", Value: "latest", Usage: "`WHEN`: latest (-1), earliest (-2), max-timestamp (-3) or Unix milliseconds"},
			&cli.IntFlag{Name: "offsets", Value: 1, Usage: "print up to `COUNT` offsets: the rest are the starts of earlier segments"},
			&cli.BoolFlag{Name: "exclude-internal-topics", Usage: "leave out " + kafka.OffsetsTopic + " and " + kafka.TransactionsTopic},
			&cli.IntFlag{Name: "max-wait-ms", Hidden: true}, // Kafka takes it and ignores it.
			outputFlag(),
		),
		Action: runGetOffsets,
	}
}

func runGetOffsets(c *cli.Context) error {
	filters, err := offsetFilters(c)
	if err != nil {
		return err
	}
	at, err := offsetcheck.ParseTime(c.String("time"))
	if err != nil {
		return usagef(c, "--time: %v", err)
	}
	if err := requirePositive(c, "offsets"); err != nil {
		return err
	}
	return withCluster(c, func(cluster *route.Cluster) error {
		partitions, err := offsetcheck.Select(c.Context, cluster, filters)
		if err != nil {
			return err
		}
		if c.Bool("exclude-internal-topics") {
			partitions = slices.DeleteFunc(partitions, func(tp kafka.TopicPartition) bool { return kafka.IsInternal(tp.Topic) })
		}
		ctx, cancel := context.WithTimeout(c.Context, lookupPatience)
		defer cancel()
		found, err := offsetcheck.Lookup(ctx, cluster, partitions, at, int32(min(c.Int("offsets"), math.MaxInt32)-1))
		return errors.Join(err, printResult(c, found, func(w io.Writer) {
			for _, f := range found {
				line := fmt.Sprintf("%s:%d:%d", f.Topic, f.Partition, f.Offset)
				for _, start := range f.Segments {
					line += "," + strconv.FormatInt(start, 10)
				}
				fmt.Fprintln(w, line)
			}
		}))
	})
}

func offsetFilters(c *cli.Context) (filters []offsetcheck.Filter, err error) {
	texts := settings.SplitList(c.String("topic-partitions"))
	if len(texts) > 0 && (c.IsSet("topic") || c.IsSet("partitions")) {
		return nil, usagef(c, "--topic-partitions does not go with --topic or --partitions")
	}
	for _, partition := range settings.SplitList(c.String("partitions")) {
		texts = append(texts, ":"+partition)
	}
	if len(texts) == 0 {
		texts = []string{""}
	}
	for _, text := range texts {
		filter, err := offsetcheck.ParseFilter(text)
		if err != nil {
			return nil, usagef(c, "%v", err)
		}
		filter.Topics = cmp.Or(filter.Topics, c.String("topic"))
		filters = append(filters, filter)
	}
	return filters, nil
}

func offsetCheckerCommand() *cli.Command {
	return &cli.Command{
		Name:        "consumer-offset-checker",
		Category:    categoryManage,
		Usage:       "print a group's offsets and lag, as Kafka 0.8 did",
		Description: "An offset in Kafka comes before one in ZooKeeper. `gregor consumer-groups` shows the two side by side.",
		Flags: withClusterFlags(
			&cli.StringFlag{Name: "group", Usage: "the group's `NAME`"},
			&cli.StringFlag{Name: "topic", Usage: "a `LIST` of topics", DefaultText: "those of the group"},
			&cli.BoolFlag{Name: "broker-info", Usage: "also print the brokers' addresses"},
			&cli.StringFlag{Name: "socket.timeout.ms", Usage: "`MS` that a broker may take to answer (request.timeout.ms)"},
			&cli.StringFlag{Name: "retry.backoff.ms", Usage: "`MS` between tries"},
			outputFlag(),
		),
		Action: runOffsetChecker,
	}
}

func runOffsetChecker(c *cli.Context) error {
	if err := requireFlags(c, "group"); err != nil {
		return err
	}
	config, err := clusterConfig(c, settingSources{
		bothAddresses: true,
		pairs:         map[string]string{"request.timeout.ms": strconv.FormatInt(lookupPatience.Milliseconds(), 10)},
		shorthands:    map[string]string{"socket.timeout.ms": "request.timeout.ms", "retry.backoff.ms": "retry.backoff.ms"},
	})
	if err != nil {
		return err
	}
	connections, stores := groups.Connections{Config: config}, []groups.StoreName{groups.InKafka}
	defer connections.Close()
	if config.ZooKeeper != "" {
		stores = append(stores, groups.InZooKeeper)
	}
	manager, err := connections.Manage(c.Context, stores, func(remark string) { fmt.Fprintln(c.App.ErrWriter, remark) })
	if err != nil {
		return err
	}
	positions, failed := offsetcheck.Check(c.Context, manager, c.String("group"), settings.SplitList(c.String("topic")))
	if positions == nil {
		return failed
	}
	failed = errors.Join(failed, printResult(c, positions, func(w io.Writer) { printCheckedOffsets(w, positions) }))
	if !c.Bool("broker-info") || wantsJSON(c) {
		return failed
	}
	return errors.Join(failed, printBrokerInfo(c, config))
}

func printCheckedOffsets(w io.Writer, positions []groups.Position) {
	const columns = "%-15s %-30s %-3s %-15s %-15s %-15s %s\n"
	number := func(offset *int64) string { return cmp.Or(offsetCell(offset), "unknown") }
	fmt.Fprintf(w, columns, "Group", "Topic", "Pid", "Offset", "logSize", "Lag", "Owner")
	for _, p := range positions {
		fmt.Fprintf(w, columns, kafka.Printable(p.Group), p.Topic, strconv.Itoa(int(p.Partition)),
			number(p.Offset), number(p.LogEnd), number(p.Lag), cmp.Or(kafka.Printable(p.Owner), "none"))
	}
}

func printBrokerInfo(c *cli.Context, config route.Config) error {
	cluster, err := route.Open(c.Context, config)
	if err != nil {
		return err
	}
	defer cluster.Close()
	fmt.Fprintln(c.App.Writer, "BROKER INFO")
	for _, broker := range cluster.Brokers() {
		fmt.Fprintf(c.App.Writer, "%d -> %s\n", broker.ID, broker.Addr)
	}
	return nil
}
