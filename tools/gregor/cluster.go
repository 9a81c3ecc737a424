package main

import (
	"context"
	"fmt"
	"maps"
	"time"

	"github.com/sirupsen/logrus"
	"github.com/urfave/cli/v2"

	"github.com/gregor/gregor/internal/route"
	"github.com/gregor/gregor/internal/settings"
	"github.com/gregor/gregor/tools/internal/admin"
	"github.com/gregor/gregor/zkmeta"
)

const bootstrapUsage = "brokers, as `HOST:PORT`[,HOST:PORT]"

func zookeeperFlag() cli.Flag {
	return &cli.StringFlag{Name: "zookeeper", Usage: "ZooKeeper, as `HOST:PORT`[,HOST:PORT][/chroot]"}
}

func commandConfigFlag() cli.Flag {
	return &cli.StringFlag{Name: "command-config", Usage: "properties `FILE` with TLS, SASL and other connection settings"}
}

// withClusterFlags adds a command's own flags to those that say how to reach a cluster.
func withClusterFlags(own ...cli.Flag) []cli.Flag {
	return append([]cli.Flag{
		zookeeperFlag(),
		&cli.StringFlag{Name: "bootstrap-server", Aliases: []string{"broker-list"}, Usage: bootstrapUsage},
		commandConfigFlag(),
		&cli.StringFlag{Name: "listener-name", EnvVars: []string{"GREGOR_LISTENER_NAME"}, Usage: "which of the addresses in a broker's znode to dial, by `NAME`"},
	}, own...)
}

// clusterSettings gathers a client's settings: from --command-config, then from the properties
// files that the fileFlags name, then from the flags of withClusterFlags.
func clusterSettings(c *cli.Context, fileFlags ...string) (map[string]string, error) {
	values := map[string]string{}
	for _, flag := range append([]string{"command-config"}, fileFlags...) {
		if !c.IsSet(flag) {
			continue
		}
		fromFile, err := settings.ReadFile(c.String(flag))
		if err != nil {
			return nil, err
		}
		maps.Copy(values, fromFile)
	}
	for flag, key := range map[string]string{
		"zookeeper": "zookeeper.connect", "bootstrap-server": "bootstrap.servers", "listener-name": "listener.name",
	} {
		if c.IsSet(flag) {
			values[key] = c.String(flag)
		}
	}
	if values["zookeeper.connect"] == "" && values["bootstrap.servers"] == "" {
		return nil, usagef(c, "give --zookeeper or --bootstrap-server")
	}
	return values, nil
}

// toolSessionTimeout has a ZooKeeper that falls silent reported after two thirds of it, within 10 s.
const toolSessionTimeout = 12 * time.Second

// clusterConfig is clusterSettings for a tool that is neither a producer nor a consumer.
func clusterConfig(c *cli.Context) (route.Config, error) {
	config := route.DefaultConfig()
	config.Logger, config.ZooKeeperSessionTimeout = newLogger(c, logrus.WarnLevel), toolSessionTimeout
	values, err := clusterSettings(c)
	if err != nil {
		return config, err
	}
	unknown, err := config.Settings().Apply(values)
	for _, setting := range unknown {
		fmt.Fprintf(c.App.ErrWriter, "warning: %s: %s\n", c.String("command-config"), setting)
	}
	return config, err
}

// withZooKeeper lends use a session on the ZooKeeper that the flags name.
func withZooKeeper(c *cli.Context, use func(*zkmeta.Conn) error) error {
	if err := requireFlags(c, "zookeeper"); err != nil {
		return err
	}
	config, err := clusterConfig(c)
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
func withAdmin(c *cli.Context, use func(admin.Client) error) error {
	config, err := clusterConfig(c)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(c.Context, adminPatience)
	defer cancel()
	c.Context = ctx
	client, err := admin.Open(ctx, config)
	if err != nil {
		return err
	}
	defer client.Close()
	return use(client)
}

// pairsFlag reads a repeated flag of the form key=value.
func pairsFlag(c *cli.Context, name string) (map[string]string, error) {
	values, err := settings.ParsePairs(c.StringSlice(name))
	if err != nil {
		return nil, usagef(c, "--%s: %v", name, err)
	}
	return values, nil
}
