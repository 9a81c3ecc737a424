package main

import (
	"github.com/sirupsen/logrus"
	"github.com/urfave/cli/v2"

	"github.com/gregor/gregor/tools/internal/forward"
)

func forwardCommand() *cli.Command {
	return &cli.Command{
		Name:        "forward",
		Category:    categoryRun,
		Usage:       "pass loopback ports on to brokers",
		ArgsUsage:   "PORT=HOST:PORT...",
		Description: "It lets a pre-0.9 client in a container reach brokers that advertise 127.0.0.1. See docs/docker.md.",
		Action: func(c *cli.Context) error {
			var routes []forward.Route
			for _, text := range c.Args().Slice() {
				route, err := forward.ParseRoute(text)
				if err != nil {
					return usagef(c, "%v", err)
				}
				routes = append(routes, route)
			}
			if len(routes) == 0 {
				return usagef(c, "give a route, such as 9092=broker1:9092")
			}
			return forward.Run(c.Context, routes, newLogger(c, logrus.InfoLevel))
		},
	}
}
