package main

import (
	"errors"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/gregor/gregor/tools/internal/groups"
)

var resetTargets = []string{"to-earliest", "to-latest", "to-current", "to-offset", "to-datetime", "shift-by", "by-duration", "from-file"}

func resetFlags() []cli.Flag {
	return []cli.Flag{
		&cli.BoolFlag{Name: "all-topics", Usage: "reset every partition that the group has an offset in"},
		&cli.BoolFlag{Name: "to-earliest", Usage: "reset to the start of the log"},
		&cli.BoolFlag{Name: "to-latest", Usage: "reset to the end of the log"},
		&cli.BoolFlag{Name: "to-current", Usage: "reset to the committed offset, as for --export"},
		&cli.Int64Flag{Name: "to-offset", Base: 10, DefaultText: "none", Usage: "reset to this `OFFSET`"},
		&cli.StringFlag{Name: "to-datetime", Usage: "reset to a `TIME` such as 2020-09-13T12:26:40.000; UTC unless a zone follows"},
		&cli.Int64Flag{Name: "shift-by", Base: 10, DefaultText: "none", Usage: "move on by `N` records, or back if N is negative"},
		&cli.StringFlag{Name: "by-duration", Usage: "reset to a `DURATION` ago, such as PT1H30M"},
		&cli.StringFlag{Name: "from-file", Usage: "reset to the offsets in a `FILE` of [group,]topic,partition,offset"},
		&cli.BoolFlag{Name: "dry-run", Usage: "only show the reset (the default)"},
		&cli.BoolFlag{Name: "execute", Usage: "carry out the reset"},
		&cli.BoolFlag{Name: "export", Usage: "print the new offsets as CSV, for --from-file"},
	}
}

func (r *groupsRun) resetRequest() (request groups.ResetRequest, err error) {
	c := r.Context
	request = groups.ResetRequest{Groups: r.choice(), File: c.String("from-file"), Execute: c.Bool("execute")}
	flag, err := exactlyOne(c, resetTargets...)
	switch {
	case err != nil:
		return request, err
	case c.Bool("dry-run") && c.Bool("execute"):
		return request, usagef(c, "give --dry-run or --execute, not both")
	case c.Bool("export") && wantsJSON(c):
		return request, usagef(c, "give --export or --output json, not both")
	case flag == "from-file" && c.IsSet("topic"):
		return request, usagef(c, "--topic does not go with --from-file, which names its own partitions")
	case flag == "from-file":
		request.Rows, err = groups.ReadCSV(c.String(flag))
		return request, err
	}
	if _, err := exactlyOne(c, "topic", "all-topics"); err != nil {
		return request, err
	}
	if request.Target, err = resetTarget(c, flag); err != nil {
		return request, usagef(c, "--%s: %v", flag, err)
	}
	request.Selections, err = r.selections()
	return request, err
}

func resetTarget(c *cli.Context, flag string) (groups.Target, error) {
	switch flag {
	case "to-earliest":
		return groups.ToEarliest(), nil
	case "to-latest":
		return groups.ToLatest(), nil
	case "to-current":
		return groups.ToCurrent(), nil
	case "to-offset":
		return groups.ToOffset(c.Int64(flag)), nil
	case "shift-by":
		return groups.ShiftBy(c.Int64(flag)), nil
	case "to-datetime":
		at, err := groups.ParseDateTime(c.String(flag))
		return groups.ToTime(at), err
	}
	ago, err := groups.ParseDuration(c.String(flag))
	return groups.ToTime(time.Now().Add(-ago)), err
}

func (r *groupsRun) reset() error {
	request, err := r.resetRequest()
	if err != nil {
		return err
	}
	manager, err := r.manageOneStore()
	if err != nil {
		return err
	}
	moves, err := manager.Reset(r.ctx(), request)
	if err != nil && len(moves) == 0 && request.Rows != nil {
		return err
	}
	return errors.Join(err, printMoves(r.Context, moves, len(request.Groups.Names) > 1 || request.Groups.All))
}
