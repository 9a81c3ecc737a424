package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/gregor/gregor/internal/base/settings"
	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/tools/internal/admin"
)

func apiVersionsCommand() *cli.Command {
	return &cli.Command{
		Name:     "broker-api-versions",
		Category: categoryManage,
		Usage:    "list the requests and versions that each broker serves",
		Flags:    withClusterFlags(outputFlag()),
		Action: func(c *cli.Context) error {
			return withCluster(c, func(cluster *route.Cluster) error {
				brokers, err := admin.APIVersions(c.Context, cluster)
				return errors.Join(err, printResult(c, brokers, func(w io.Writer) { printAPIVersions(w, brokers) }))
			})
		},
	}
}

func printAPIVersions(w io.Writer, brokers []admin.BrokerVersions) {
	for _, broker := range brokers {
		lines := make([]string, len(broker.Requests))
		for i, request := range broker.Requests {
			lines[i] = fmt.Sprintf("\t%s(%d): %d", request.Name, request.Key, request.Min)
			if request.Max != request.Min {
				lines[i] += fmt.Sprintf(" to %d", request.Max)
			}
		}
		fmt.Fprintf(w, "%s (id: %d rack: %s) -> (\n%s\n)\n", broker.Addr, broker.ID, cmp.Or(broker.Rack, "null"), strings.Join(lines, ",\n"))
	}
}

func logDirsCommand() *cli.Command {
	return &cli.Command{
		Name:        "log-dirs",
		Category:    categoryManage,
		Usage:       "print the size of each replica in each log directory",
		Description: "As with Kafka's script, the third line is JSON. --output json prints only that.",
		Flags: []cli.Flag{
			zookeeperFlag(),
			bootstrapFlag(), // No alias: --broker-list takes ids here.
			commandConfigFlag(),
			listenerNameFlag(),
			&cli.BoolFlag{Name: "describe", Usage: "describe the directories, which is all that it does"},
			&cli.StringFlag{Name: "broker-list", Usage: "the `IDS` of the brokers to ask, like 1,2", DefaultText: "all"},
			&cli.StringFlag{Name: "topic-list", Usage: "a `LIST` of topics", DefaultText: "all"},
			outputFlag(),
		},
		Action: runLogDirs,
	}
}

func runLogDirs(c *cli.Context) error {
	var ids []int32
	for _, text := range settings.SplitList(c.String("broker-list")) {
		id, err := strconv.ParseInt(text, 10, 32)
		if err != nil {
			return usagef(c, "--broker-list takes ids here, and %q is none; give addresses as --bootstrap-server", text)
		}
		ids = append(ids, int32(id))
	}
	return withCluster(c, func(cluster *route.Cluster) error {
		topics := settings.SplitList(c.String("topic-list"))
		brokers, failed := admin.LogDirs(c.Context, cluster, ids, topics)
		for _, topic := range topics {
			_, err := cluster.Partitions(c.Context, topic)
			failed = errors.Join(failed, err)
		}
		result := struct {
			Version int                `json:"version"`
			Brokers []admin.BrokerDirs `json:"brokers"`
		}{1, brokers}
		line, err := json.Marshal(result)
		return errors.Join(failed, err, printResult(c, result, func(w io.Writer) {
			var answered []int32
			for _, broker := range brokers {
				answered = append(answered, broker.Broker)
			}
			fmt.Fprintln(w, "Querying brokers for log directories information")
			fmt.Fprintf(w, "Received log directory information from brokers %s\n%s\n", joinIDs(answered), line)
		}))
	})
}
