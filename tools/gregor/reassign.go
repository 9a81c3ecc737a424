package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"

	"github.com/urfave/cli/v2"

	"github.com/gregor/gregor/internal/base/settings"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/tools/internal/admin"
	"github.com/gregor/gregor/tools/internal/study/narrate"
)

func reassignCommand() *cli.Command {
	return &cli.Command{
		Name:     "reassign-partitions",
		Category: categoryManage,
		Usage:    "move partitions between brokers",
		Flags: []cli.Flag{
			zookeeperFlag(),
			bootstrapFlag(), // No alias: --broker-list takes ids here.
			commandConfigFlag(),
			&cli.BoolFlag{Name: "generate", Usage: "propose a reassignment, and change nothing"},
			&cli.BoolFlag{Name: "execute", Usage: "start a reassignment"},
			&cli.BoolFlag{Name: "verify", Usage: "exit 0 if a reassignment has finished, and then lift its throttle"},
			&cli.BoolFlag{Name: "list", Usage: "list the partitions that are moving"},
			&cli.BoolFlag{Name: "cancel", Usage: "with --bootstrap-server, send back those of a reassignment that are still moving, and lift its throttle"},
			&cli.StringFlag{Name: "topics-to-move-json-file", Usage: "for --generate, a `FILE` like {\"topics\":[{\"topic\":\"haha\"}]}"},
			&cli.StringFlag{Name: "broker-list", Usage: "for --generate, the `IDS` of the brokers to use, like 1,2,4"},
			&cli.BoolFlag{Name: "disable-rack-aware", Usage: "for --generate, ignore racks"},
			&cli.StringFlag{Name: "reassignment-json-file", Usage: "the `FILE` with the proposal"},
			&cli.Int64Flag{Name: "throttle", Usage: "for --execute, the most `BYTES` a second that a broker copies", DefaultText: "no limit"},
			&cli.BoolFlag{Name: "preserve-throttles", Usage: "for --verify and --cancel, leave the throttle in place"},
			&cli.BoolFlag{Name: "additional", Hidden: true}, // Kafka's tool wants it while other partitions move.
			outputFlag(),
		},
		Action: runReassign,
	}
}

var reassignActions = actionFlags{
	"generate": {"topics-to-move-json-file", "broker-list", "disable-rack-aware"},
	"execute":  {"reassignment-json-file"},
	"verify":   {"reassignment-json-file"},
	"cancel":   {"reassignment-json-file"},
	"list":     nil,
}

func runReassign(c *cli.Context) error {
	action, err := reassignActions.chosen(c)
	switch {
	case err != nil:
		return err
	case action == "generate":
		return generateReassignment(c)
	case action == "list":
		return withAdmin(c, func(client admin.Client) error { return listReassignments(c, client) })
	case action == "cancel" && lacksBrokers(c):
		return usagef(c, "only brokers can cancel a reassignment; give --bootstrap-server")
	}
	if err := requireFlags(c, "reassignment-json-file"); err != nil {
		return err
	}
	if c.IsSet("throttle") && c.Int64("throttle") < 1 {
		return usagef(c, "--throttle must be 1 or more")
	}
	targets, err := admin.ReadAssignment(c.String("reassignment-json-file"))
	if err != nil {
		return err
	}
	return withAdmin(c, func(client admin.Client) error {
		switch action {
		case "execute":
			return executeReassignment(c, client, targets)
		case "cancel":
			return cancelReassignment(c, client, targets)
		}
		return verifyReassignment(c, client, targets)
	})
}

func generateReassignment(c *cli.Context) error {
	if err := requireFlags(c, "topics-to-move-json-file", "broker-list"); err != nil {
		return err
	}
	var ids []int32
	for _, text := range settings.SplitList(c.String("broker-list")) {
		id, err := strconv.ParseUint(text, 10, 31)
		if err != nil || slices.Contains(ids, int32(id)) {
			return usagef(c, "--broker-list: %q is not a broker id, or is there twice", text)
		}
		ids = append(ids, int32(id))
	}
	topics, err := admin.ReadTopics(c.String("topics-to-move-json-file"))
	if err != nil {
		return err
	}
	return withAdmin(c, func(client admin.Client) error {
		current, proposed, err := admin.Propose(c.Context, client, topics, ids, c.Bool("disable-rack-aware"))
		if err != nil {
			return err
		}
		if wantsJSON(c) { // The proposal alone, ready for --execute.
			return printResult(c, admin.NewPlanFile(proposed), nil)
		}
		return errors.Join(
			printAssignment(c.App.Writer, "Current partition replica assignment", current),
			printAssignment(c.App.Writer, "\nProposed partition reassignment configuration", proposed))
	})
}

func printAssignment(w io.Writer, heading string, assignment admin.Assignment) error {
	fmt.Fprintln(w, heading)
	return json.NewEncoder(w).Encode(admin.NewPlanFile(assignment))
}

func executeReassignment(c *cli.Context, client admin.Client, targets admin.Assignment) error {
	err := admin.Start(c.Context, client, targets, c.Int64("throttle"), func(origins admin.Assignment) error {
		if wantsJSON(c) {
			return printResult(c, admin.NewPlanFile(origins), nil)
		}
		return printAssignment(c.App.Writer, "Current partition replica assignment; save it as the file for a rollback", origins)
	})
	if err == nil {
		fmt.Fprintf(c.App.ErrWriter, "Started to reassign %s. Run --verify until it exits 0.\n", narrate.Count(len(targets), "partition"))
	}
	return err
}

func listReassignments(c *cli.Context, client admin.Client) error {
	moving, err := client.Moving(c.Context)
	if err != nil {
		return err
	}
	return printReassignments(c, moving, "No partition is being reassigned.")
}

func printReassignments(c *cli.Context, moving map[kafka.TopicPartition]admin.Reassignment, ifNone string) error {
	moves := []admin.Reassignment{}
	for _, tp := range kafka.Sorted(moving) {
		moves = append(moves, moving[tp])
	}
	return printTable(c, moves, func(w io.Writer) {
		if len(moves) == 0 {
			fmt.Fprintln(w, ifNone)
			return
		}
		tableRow(w, "PARTITION", "REPLICAS", "ADDING", "REMOVING")
		for _, move := range moves {
			tableRow(w, move.String(), joinIDs(move.Replicas), joinIDs(move.Adding), joinIDs(move.Removing))
		}
	})
}

func cancelReassignment(c *cli.Context, client admin.Client, targets admin.Assignment) error {
	moving, err := admin.Cancel(c.Context, client, targets)
	if err != nil {
		return err
	}
	if len(moving) > 0 {
		fmt.Fprintf(c.App.ErrWriter, "Cancelled %s.\n", narrate.Count(len(moving), "move"))
	}
	return errors.Join(printReassignments(c, moving, "None of these partitions is being reassigned."), liftThrottle(c, client, targets))
}

func verifyReassignment(c *cli.Context, client admin.Client, targets admin.Assignment) error {
	moves, err := admin.Progress(c.Context, client, targets)
	if err != nil {
		return err
	}
	err = printTable(c, moves, func(w io.Writer) {
		fmt.Fprintln(w, "PARTITION\tSTATUS\tREPLICAS\tTARGET")
		for _, move := range moves {
			fmt.Fprintf(w, "%s\t%s\t%s\t%s\n", move.TopicPartition, move.Status, joinIDs(move.Replicas), joinIDs(move.Target))
		}
	})
	if unfinished := admin.CheckDone(moves); unfinished != nil {
		return unfinished
	}
	return errors.Join(err, liftThrottle(c, client, targets))
}

func liftThrottle(c *cli.Context, client admin.Client, targets admin.Assignment) error {
	if c.Bool("preserve-throttles") {
		return nil
	}
	lifted, err := admin.Unthrottle(c.Context, client, targets)
	if lifted {
		fmt.Fprintln(c.App.ErrWriter, "The throttle was removed.")
	}
	return err
}
