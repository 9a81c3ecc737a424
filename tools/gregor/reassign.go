package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"

	"github.com/urfave/cli/v2"

	"github.com/gregor/gregor/internal/settings"
	"github.com/gregor/gregor/tools/internal/admin"
)

func reassignCommand() *cli.Command {
	return &cli.Command{
		Name:     "reassign-partitions",
		Category: categoryManage,
		Usage:    "move partitions between brokers",
		Flags: []cli.Flag{
			zookeeperFlag(),
			&cli.StringFlag{Name: "bootstrap-server", Usage: bootstrapUsage}, // No alias: --broker-list takes ids here.
			commandConfigFlag(),
			&cli.BoolFlag{Name: "generate", Usage: "propose a reassignment, and change nothing"},
			&cli.BoolFlag{Name: "execute", Usage: "start a reassignment"},
			&cli.BoolFlag{Name: "verify", Usage: "exit 0 if a reassignment has finished, and then lift its throttle"},
			&cli.StringFlag{Name: "topics-to-move-json-file", Usage: "for --generate, a `FILE` like {\"topics\":[{\"topic\":\"haha\"}]}"},
			&cli.StringFlag{Name: "broker-list", Usage: "for --generate, the `IDS` of the brokers to use, like 1,2,4"},
			&cli.BoolFlag{Name: "disable-rack-aware", Usage: "for --generate, ignore racks"},
			&cli.StringFlag{Name: "reassignment-json-file", Usage: "the `FILE` with the proposal"},
			&cli.Int64Flag{Name: "throttle", Usage: "for --execute, the most `BYTES` a second that a broker copies", DefaultText: "no limit"},
			&cli.BoolFlag{Name: "preserve-throttles", Usage: "for --verify, leave the throttle in place"},
			outputFlag(),
		},
		Action: runReassign,
	}
}

func runReassign(c *cli.Context) error {
	action, err := exactlyOne(c, "generate", "execute", "verify")
	if err != nil {
		return err
	}
	if action == "generate" {
		return generateReassignment(c)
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
		if action == "execute" {
			return executeReassignment(c, client, targets)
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
	current, err := admin.Current(c.Context, client, targets)
	if err != nil {
		return err
	}
	// The way back is printed before anything changes.
	if wantsJSON(c) {
		err = printResult(c, admin.NewPlanFile(current), nil)
	} else {
		err = printAssignment(c.App.Writer, "Current partition replica assignment; save it as the file for a rollback", current)
	}
	if err == nil && c.IsSet("throttle") {
		err = admin.Throttle(c.Context, client, current, targets, c.Int64("throttle"))
	}
	if err == nil {
		err = client.Reassign(c.Context, targets)
	}
	if err == nil {
		fmt.Fprintf(c.App.ErrWriter, "Started to reassign %d partitions. Run --verify until it exits 0.\n", len(targets))
	}
	return err
}

func verifyReassignment(c *cli.Context, client admin.Client, targets admin.Assignment) error {
	moves, err := admin.Progress(c.Context, client, targets)
	if err != nil {
		return err
	}
	unfinished := 0
	for _, move := range moves {
		if move.Status != admin.MoveDone {
			unfinished++
		}
	}
	err = printTable(c, moves, func(w io.Writer) {
		fmt.Fprintln(w, "PARTITION\tSTATUS\tREPLICAS\tTARGET")
		for _, move := range moves {
			fmt.Fprintf(w, "%s\t%s\t%s\t%s\n", move.TopicPartition, move.Status, joinIDs(move.Replicas), joinIDs(move.Target))
		}
	})
	switch {
	case unfinished > 0:
		return fmt.Errorf("%d of %d partitions are not at their target; if they are in progress, run --verify again later", unfinished, len(moves))
	case err != nil || c.Bool("preserve-throttles"):
		return err
	}
	lifted, err := admin.Unthrottle(c.Context, client, targets)
	if lifted {
		fmt.Fprintln(c.App.ErrWriter, "The throttle was removed.")
	}
	return err
}
