package main

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/gregor/gregor/tools/internal/formats"
)

func formatsCommand() *cli.Command {
	return &cli.Command{
		Name:     "formats",
		Category: categoryManage,
		Usage:    "show, or raise, the formats that a cluster keeps after a takeover from a Kafka before 0.11",
		Description: "Until they are raised, that Kafka can take the cluster back, and idempotent producers and headers are refused. " +
			"Raising is the point of no return.",
		Flags: []cli.Flag{
			zookeeperFlag(), commandConfigFlag(), outputFlag(),
			&cli.BoolFlag{Name: "raise", Usage: "write today's formats from now on; the old Kafka must never start on these logs again"},
		},
		Action: runFormats,
	}
}

func runFormats(c *cli.Context) error {
	if !c.IsSet("zookeeper") {
		return usagef(c, "give --zookeeper")
	}
	return lend(c, formats.Open, func(cluster formats.Cluster) error { return showFormats(c, cluster) })
}

func showFormats(c *cli.Context, cluster formats.Cluster) error {
	status, err := cluster.Status(c.Context)
	if err != nil {
		return err
	}
	formerly := ""
	if c.Bool("raise") {
		formerly = status.HeldAt
		if status, err = cluster.Raise(c.Context); err != nil {
			return err
		}
	}
	if err := printResult(c, status, func(w io.Writer) { printFormats(w, status, formerly) }); err != nil {
		return err
	}
	if c.Bool("raise") && len(status.Settings) > 0 {
		return errors.New("the settings above still ask for an old format; remove them from the topics, or from server.properties and restart")
	}
	return nil
}

func printFormats(w io.Writer, status formats.Status, formerly string) {
	switch {
	case status.HeldAt != "":
		fmt.Fprintf(w, "The cluster keeps the formats of Kafka %s, which can take it back. --raise ends that for good.\n", status.HeldAt)
	case formerly != "":
		fmt.Fprintf(w, "Raised the formats. There is no return: never start Kafka %s on these logs again, or it will empty them.\n", formerly)
	default:
		fmt.Fprintln(w, "The cluster is not held to an old release's formats.")
	}
	for _, s := range status.Settings {
		fmt.Fprintf(w, "  %s %s has %s=%s\n", strings.TrimSuffix(s.Of, "s"), s.Entity, s.Name, s.Value)
	}
}
