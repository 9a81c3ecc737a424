package main

import (
	"errors"
	"slices"

	"github.com/sirupsen/logrus"
	"github.com/urfave/cli/v2"

	"github.com/gregor/gregor/zkmeta/keeper"
)

func keeperCommand() *cli.Command {
	return &cli.Command{
		Name:     "keeper",
		Category: categoryRun,
		Usage:    "run the built-in stand-in for ZooKeeper",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "listen", Value: "127.0.0.1:2181", Usage: "serve ZooKeeper's protocol on `HOST:PORT`"},
			&cli.StringFlag{Name: "dir", Value: "gregor-data/keeper", Usage: "keep the znodes in `DIR`"},
			&cli.StringFlag{Name: "voters", Usage: "be one of a quorum, given as `ID@HOST:PORT`[,ID@HOST:PORT]; clients then use that port, or --listen if it is given"},
			&cli.IntFlag{Name: "node-id", Usage: "which of the voters this is, by `ID`", DefaultText: "none"},
		},
		Action: func(c *cli.Context) error {
			config, err := keeperConfig(c)
			if err != nil {
				return err
			}
			running, err := keeper.Start(config)
			if err != nil {
				return err
			}
			config.Logger.WithField("address", running.Addr()).Info("the keeper is serving")
			select {
			case <-c.Done():
			case err = <-running.Failed():
			}
			return errors.Join(err, running.Close())
		},
	}
}

func keeperConfig(c *cli.Context) (keeper.Config, error) {
	config := keeper.Config{Listen: c.String("listen"), Dir: c.String("dir"), Logger: newLogger(c, logrus.InfoLevel)}
	if !c.IsSet("voters") && !c.IsSet("node-id") {
		return config, nil
	}
	err := requireFlags(c, "voters", "node-id", "dir")
	if err != nil {
		return config, err
	}
	config.Voters, err = keeper.ParseVoters(c.String("voters"))
	if err != nil {
		return config, usagef(c, "--voters: %v", err)
	}
	own := slices.IndexFunc(config.Voters, func(voter keeper.Voter) bool { return int(voter.ID) == c.Int("node-id") })
	if own < 0 {
		return config, usagef(c, "--node-id %d is not among --voters", c.Int("node-id"))
	}
	config.ID = config.Voters[own].ID
	if !c.IsSet("listen") {
		config.Listen = ""
	}
	return config, nil
}
