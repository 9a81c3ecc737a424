package main

import (
	"maps"

	"github.com/urfave/cli/v2"

	"github.com/gregor/gregor/internal/base/settings"
)

// settingSources are the places beyond withClusterFlags where a command takes settings from.
type settingSources struct {
	// fileFlag names a properties file.
	fileFlag string
	pairs    map[string]string
	// shorthands has the setting that each flag stands for.
	shorthands map[string]string
	// bothAddresses is for a command that can use ZooKeeper and the brokers at once.
	bothAddresses bool
}

// gather merges a client's settings. Later ones win: --command-config, the command's own file, the
// flags of withClusterFlags, the pairs, and the shorthands.
func (s settingSources) gather(c *cli.Context) (map[string]string, error) {
	values := map[string]string{}
	for _, flag := range []string{"command-config", s.fileFlag} {
		if !c.IsSet(flag) {
			continue
		}
		fromFile, err := settings.ReadFile(c.String(flag))
		if err != nil {
			return nil, err
		}
		maps.Copy(values, fromFile)
	}
	// Brokers come before ZooKeeper, and those in a file may be of another cluster than the flag means.
	if c.IsSet("zookeeper") && !s.bothAddresses {
		delete(values, "bootstrap.servers")
		delete(values, "metadata.broker.list")
	}
	copyFlags := func(settingOf map[string]string) {
		for flag, setting := range settingOf {
			if c.IsSet(flag) {
				values[setting] = c.String(flag)
			}
		}
	}
	copyFlags(map[string]string{"zookeeper": "zookeeper.connect", "bootstrap-server": "bootstrap.servers", "listener-name": "listener.name"})
	maps.Copy(values, s.pairs)
	copyFlags(s.shorthands)
	if values["zookeeper.connect"] == "" && values["bootstrap.servers"] == "" {
		return nil, usagef(c, "give --zookeeper or --bootstrap-server")
	}
	return values, nil
}

// applyTo hands the settings to a producer's or a consumer's Config.Apply.
func (s settingSources) applyTo(c *cli.Context, apply func(map[string]string) error) error {
	values, err := s.gather(c)
	if err != nil {
		return err
	}
	if err := apply(values); err != nil {
		return usagef(c, "%v", err)
	}
	return nil
}
