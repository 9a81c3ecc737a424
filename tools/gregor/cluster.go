package main

import (
	"context"
	"fmt"
	"time"

	"github.com/sirupsen/logrus"
	"github.com/urfave/cli/v2"

	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/kafka/znode"
	"github.com/gregor/gregor/tools/internal/admin"
	"github.com/gregor/gregor/zkmeta"
)

func zookeeperFlag() cli.Flag {
	return &cli.StringFlag{Name: "zookeeper", Usage: "ZooKeeper, as `HOST:PORT`[,HOST:PORT][/chroot]", Action: checkZooKeeper}
}

func checkZooKeeper(c *cli.Context, connect string) error {
	if _, _, err := znode.ParseConnect(connect); err != nil {
		return usagef(c, "%v", err)
	}
	return nil
}

func bootstrapFlag(aliases ...string) cli.Flag {
	return &cli.StringFlag{
		Name: "bootstrap-server", Aliases: aliases, Usage: "brokers, as `HOST:PORT`[,HOST:PORT]",
		Action: func(c *cli.Context, list string) error {
			if _, err := route.ParseBootstrap(list); err != nil {
				return usagef(c, "%v", err)
			}
			return nil
		},
	}
}

func commandConfigFlag() cli.Flag {
	return &cli.StringFlag{Name: "command-config", Usage: "properties `FILE` with TLS, SASL and other connection settings"}
}

func listenerNameFlag() cli.Flag {
	return &cli.StringFlag{Name: "listener-name", EnvVars: []string{"GREGOR_LISTENER_NAME"}, Usage: "which of the addresses in a broker's znode to dial, by `NAME`"}
}

// withClusterFlags adds a command's own flags to those that say how to reach a cluster.
func withClusterFlags(own ...cli.Flag) []cli.Flag {
	return append([]cli.Flag{
		zookeeperFlag(),
		bootstrapFlag("broker-list"),
		commandConfigFlag(),
		listenerNameFlag(),
	}, own...)
}

// toolSessionTimeout has a ZooKeeper that falls silent reported after two thirds of it, within 10 s.
const toolSessionTimeout = 12 * time.Second

// clusterConfig is for a tool that is neither a producer nor a consumer.
func clusterConfig(c *cli.Context, sources settingSources) (route.Config, error) {
	config := route.DefaultConfig()
	config.Logger, config.ZooKeeperSessionTimeout = newLogger(c, logrus.WarnLevel), toolSessionTimeout
	values, err := sources.gather(c)
	if err != nil {
		return config, err
	}
	return applySettings(c, config, values, "command-config")
}

// applySettings warns of the settings that are unknown, by the name of the file in a flag.
func applySettings(c *cli.Context, config route.Config, values map[string]string, fileFlag string) (route.Config, error) {
	unknown, err := config.Settings().Apply(values)
	for _, setting := range unknown {
		fmt.Fprintf(c.App.ErrWriter, "warning: %s: %s\n", c.String(fileFlag), setting)
	}
	return config, err
}

// withZooKeeper lends use a session on the ZooKeeper that the flags name.
func withZooKeeper(c *cli.Context, use func(*zkmeta.Conn) error) error {
	if err := requireFlags(c, "zookeeper"); err != nil {
		return err
	}
	config, err := clusterConfig(c, settingSources{})
	if err != nil {
		return err
	}
	conn, err := zkmeta.Dial(c.Context, config.ZooKeeperConfig())
	if err != nil {
		return err
	}
	defer conn.Close()
	return use(conn)
}

// adminPatience keeps a command from retrying for ever on a cluster that has no controller.
const adminPatience = 2 * time.Minute

// withAdmin lends use a client of the cluster that the flags name.
func withAdmin(c *cli.Context, use func(admin.Client) error) error { return lend(c, admin.Open, use) }

// withCluster is withAdmin for a command that talks to the brokers, however it finds them.
func withCluster(c *cli.Context, use func(*route.Cluster) error) error {
	return lend(c, route.Open, use)
}

func lend[Client interface{ Close() }](c *cli.Context, open func(context.Context, route.Config) (Client, error), use func(Client) error) error {
	config, err := clusterConfig(c, settingSources{})
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(c.Context, adminPatience)
	defer cancel()
	c.Context = ctx
	client, err := open(ctx, config)
	if err != nil {
		return err
	}
	defer client.Close()
	return use(client)
}
