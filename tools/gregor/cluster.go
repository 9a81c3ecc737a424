package main

import (
	"maps"

	"github.com/urfave/cli/v2"

	"github.com/gregor/gregor/internal/settings"
)

// withClusterFlags adds a command's own flags to those that say how to reach a cluster.
func withClusterFlags(own ...cli.Flag) []cli.Flag {
	return append([]cli.Flag{
		&cli.StringFlag{Name: "zookeeper", Usage: "ZooKeeper, as `HOST:PORT`[,HOST:PORT][/chroot]"},
		&cli.StringFlag{Name: "bootstrap-server", Aliases: []string{"broker-list"}, Usage: "brokers, as `HOST:PORT`[,HOST:PORT]"},
		&cli.StringFlag{Name: "command-config", Usage: "properties `FILE` with TLS, SASL and other connection settings"},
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

// pairsFlag reads a repeated flag of the form key=value.
func pairsFlag(c *cli.Context, name string) (map[string]string, error) {
	values, err := settings.ParsePairs(c.StringSlice(name))
	if err != nil {
		return nil, usagef(c, "--%s: %v", name, err)
	}
	return values, nil
}
