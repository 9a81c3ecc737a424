package main

import (
	"errors"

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
		},
		Action: func(c *cli.Context) error {
			logger := newLogger(c, logrus.InfoLevel)
			running, err := keeper.Start(keeper.Config{Listen: c.String("listen"), Dir: c.String("dir"), Logger: logger})
			if err != nil {
				return err
			}
			logger.WithField("address", running.Addr()).Info("the keeper is serving")
			select {
			case <-c.Done():
			case err = <-running.Failed():
			}
			return errors.Join(err, running.Close())
		},
	}
}
