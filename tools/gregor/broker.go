package main

import (
	"context"
	"os"
	"time"

	"github.com/sirupsen/logrus"
	"github.com/urfave/cli/v2"

	"github.com/gregor/gregor/broker"
	"github.com/gregor/gregor/internal/base/memlimit"
)

// handOverPatience is how long a stopping broker waits for the controller to move its partitions.
const handOverPatience = 30 * time.Second

func brokerCommand() *cli.Command {
	return &cli.Command{
		Name:        "broker",
		Category:    categoryRun,
		Usage:       "run one broker",
		ArgsUsage:   "[server.properties]",
		Description: "Settings come from the file, then from KAFKA_* variables, then from --override.",
		Flags: []cli.Flag{
			&cli.StringSliceFlag{Name: "override", Usage: "a setting, as `KEY=VALUE`"},
		},
		Action: runBroker,
	}
}

func runBroker(c *cli.Context) error {
	if c.NArg() > 1 {
		return usagef(c, "give one properties file at most")
	}
	overrides, err := pairsFlag(c, "override")
	if err != nil {
		return err
	}
	config, err := broker.LoadConfig(c.Args().First(), os.Environ(), overrides)
	if err != nil {
		return err
	}
	log := newLogger(c, logrus.InfoLevel)
	if limit := memlimit.Apply(); limit > 0 {
		log.Infof("memory is capped, so garbage is collected to stay under %d MiB; GOMEMLIMIT overrides that", limit>>20)
	}
	running, err := broker.Start(c.Context, config, log)
	if err != nil {
		return unlessInterrupted(c, err)
	}
	select {
	case <-c.Done():
	case <-running.Done():
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(c.Context), handOverPatience)
	defer cancel()
	return running.Stop(ctx)
}
