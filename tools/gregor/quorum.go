package main

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"

	"github.com/urfave/cli/v2"

	"github.com/gregor/gregor/internal/base/settings"
	"github.com/gregor/gregor/tools/internal/quorum"
	"github.com/gregor/gregor/zkmeta/keeper"
)

func quorumCommand() *cli.Command {
	return &cli.Command{
		Name:     "quorum",
		Category: categoryManage,
		Usage:    "show the keeper's leader, its term, and each voter's lag",
		Flags: []cli.Flag{
			&cli.StringFlag{
				Name: "zookeeper", Aliases: []string{"bootstrap-controller"}, Action: checkZooKeeper,
				Usage: "any of the voters, by either of their ports, as `HOST:PORT`[,HOST:PORT]",
			},
			&cli.StringFlag{Name: "command-config", Usage: "properties `FILE` with the TLS settings for the quorum's port"},
			outputFlag(),
		},
		Action: runQuorum,
	}
}

func runQuorum(c *cli.Context) error {
	if err := requireFlags(c, "zookeeper"); err != nil {
		return err
	}
	security, err := quorumTLS(c)
	if err != nil {
		return err
	}
	status, err := quorum.Describe(c.Context, c.String("zookeeper"), security)
	if err != nil {
		return err
	}
	if err := printTable(c, status, func(w io.Writer) { printQuorum(w, status) }); err != nil {
		return err
	}
	if status.Leader < 0 {
		return errors.New("the quorum has no leader; it needs a majority of its voters, and all of them the first time")
	}
	return nil
}

func quorumTLS(c *cli.Context) (*tls.Config, error) {
	if !c.IsSet("command-config") {
		return nil, nil
	}
	values, err := settings.ReadFile(c.String("command-config"))
	if err != nil {
		return nil, err
	}
	return quorum.TLS(values)
}

func printQuorum(w io.Writer, status keeper.Status) {
	leader := fmt.Sprint(status.Leader)
	if status.Leader < 0 {
		leader = "none"
	}
	fmt.Fprintf(w, "Leader: %s  Term: %d  Committed: %d\n\n", leader, status.Term, status.Commit)
	fmt.Fprintln(w, "VOTER\tADDRESS\tROLE\tTERM\tAPPLIED\tLAG")
	for _, voter := range status.Voters {
		if voter.Addr == "" {
			voter.Addr = "-"
		}
		if voter.Error != "" {
			fmt.Fprintf(w, "%d\t%s\t%s\t-\t-\t-\t%s\n", voter.ID, voter.Addr, voter.Role, voter.Error)
		} else {
			fmt.Fprintf(w, "%d\t%s\t%s\t%d\t%d\t%d\n", voter.ID, voter.Addr, voter.Role, voter.Term, voter.Applied, voter.Lag)
		}
	}
}
