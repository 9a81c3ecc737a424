package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/gregor/gregor/tools/internal/study/lab"
)

func labCommand() *cli.Command {
	return &cli.Command{
		Name:     "lab",
		Category: categoryStudy,
		Usage:    "see why Kafka behaves as it does, by experiments on a throwaway cluster",
		Subcommands: []*cli.Command{
			{Name: "list", Usage: "list the labs, in the order of the course", Flags: []cli.Flag{outputFlag()}, Action: listLabs},
			{
				Name: "run", Usage: "run a lab, and fail unless its conclusion holds", ArgsUsage: "NAME",
				Flags: []cli.Flag{
					&cli.BoolFlag{Name: "all", Usage: "run every lab"},
					&cli.BoolFlag{Name: "step", Usage: "wait for Enter between steps"},
					&cli.BoolFlag{Name: "keep", Usage: "leave the cluster up at the end, until Ctrl-C"},
					&cli.BoolFlag{Name: "trace", Usage: "list each step's exchanges among clients, brokers and ZooKeeper"},
					&cli.StringFlag{
						Name: "mysql", EnvVars: []string{"GREGOR_LAB_MYSQL"},
						Usage: "give the delivery lab this database in place of a file, as a `DSN` like user:password@tcp(host:3306)/name",
					},
				},
				Action: runLabs,
			},
		},
	}
}

func listLabs(c *cli.Context) error {
	return printTable(c, lab.All(), func(w io.Writer) {
		for _, one := range lab.All() {
			fmt.Fprintf(w, "%s\t%s\n", one.Name, one.Question)
		}
	})
}

func runLabs(c *cli.Context) error {
	labs, err := chooseLabs(c)
	if err != nil {
		return err
	}
	surviveBrokenPipe()
	options := labOptions(c)
	if !c.Bool("all") {
		return labs[0].Run(c.Context, options)
	}
	var failures []error
	for _, one := range labs {
		if err := one.Run(c.Context, options); c.Err() != nil {
			return errors.Join(c.Err(), err)
		} else if err != nil {
			failures = append(failures, err)
		}
		fmt.Fprintf(c.App.Writer, "\n%s\n\n", strings.Repeat("-", 80))
	}
	fmt.Fprintf(c.App.Writer, "%d of %d labs passed.\n", len(labs)-len(failures), len(labs))
	return errors.Join(failures...)
}

func chooseLabs(c *cli.Context) ([]lab.Lab, error) {
	labs := lab.All()
	switch all := c.Bool("all"); {
	case all && c.Bool("keep"):
		return nil, usagef(c, "--keep is for one lab, not --all")
	case all && c.NArg() == 0:
		return labs, nil
	case all || c.NArg() != 1:
		return nil, usagef(c, "name one lab, or give --all")
	}
	labs = slices.DeleteFunc(labs, func(one lab.Lab) bool { return one.Name != c.Args().First() })
	if len(labs) == 0 {
		return nil, usagef(c, "there is no lab %q; `gregor lab list` names them", c.Args().First())
	}
	return labs, nil
}

func labOptions(c *cli.Context) lab.Options {
	options := lab.Options{Out: c.App.Writer, MySQL: c.String("mysql"), Trace: c.Bool("trace")}
	if c.Bool("step") {
		keyboard := bufio.NewReader(c.App.Reader)
		options.BetweenSteps = func(ctx context.Context) error {
			fmt.Fprint(c.App.ErrWriter, "\nPress Enter for the next step.")
			return awaitEnter(ctx, keyboard)
		}
	}
	if c.Bool("keep") {
		options.AtEnd = func(ctx context.Context, failure error) {
			if failure != nil {
				fmt.Fprintln(c.App.ErrWriter, "\nThe lab failed:", failure)
			}
			fmt.Fprintln(c.App.ErrWriter, "\nThe cluster stays up. Ctrl-C stops it and deletes its data.")
			<-ctx.Done()
		}
	}
	return options
}

// awaitEnter goes on at the end of the input too. A read cannot be cancelled, so Ctrl-C abandons it.
func awaitEnter(ctx context.Context, keyboard *bufio.Reader) error {
	pressed := make(chan error, 1)
	go func() {
		_, _, err := keyboard.ReadLine()
		pressed <- err
	}()
	select {
	case err := <-pressed:
		if errors.Is(err, io.EOF) {
			return nil
		}
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}
