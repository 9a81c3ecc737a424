package main

import (
	"github.com/sirupsen/logrus"
	"github.com/urfave/cli/v2"

	"github.com/gregor/gregor/internal/localcluster"
	"github.com/gregor/gregor/tools/internal/study/demo"
)

func demoCommand() *cli.Command {
	return &cli.Command{
		Name:     "demo",
		Category: categoryRun,
		Usage:    "see both eras, and a migration between them, on a throwaway cluster",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "zookeeper", Usage: "work under a temporary chroot of this ZooKeeper, at `HOST:PORT`, in place of the keeper", Action: checkZooKeeper},
		},
		Action: func(c *cli.Context) error {
			surviveBrokenPipe()
			return demo.Run(c.Context, c.App.Writer, localcluster.Config{ZooKeeper: c.String("zookeeper"), Logger: newLogger(c, logrus.ErrorLevel)})
		},
	}
}
