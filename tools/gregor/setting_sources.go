package main

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/gregor/gregor/internal/base/security"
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
	if values["zookeeper.connect"] == "" && !hasBrokers(values) {
		return nil, usagef(c, "give --zookeeper or --bootstrap-server")
	}
	return values, addLoginOfKafkaOpts(values)
}

func hasBrokers(values map[string]string) bool {
	return values["bootstrap.servers"] != "" || values["metadata.broker.list"] != ""
}

// lacksBrokers reports whether neither a flag nor --command-config names brokers. It leaves a file
// that cannot be read to be reported when the command connects.
func lacksBrokers(c *cli.Context) bool {
	values, err := settingSources{}.gather(c)
	_, noAddress := errors.AsType[usageError](err)
	return noAddress || err == nil && !hasBrokers(values)
}

// addLoginOfKafkaOpts logs in as Kafka's scripts do when their settings have no login: by the
// KafkaClient section of the JAAS file in KAFKA_OPTS.
func addLoginOfKafkaOpts(values map[string]string) error {
	file := settings.JAASFileIn(os.Getenv("KAFKA_OPTS"))
	usesSASL := security.Protocol(strings.ToUpper(strings.TrimSpace(values["security.protocol"]))).UsesSASL()
	if file == "" || !usesSASL || values["sasl.jaas.config"] != "" || values["sasl.username"] != "" {
		return nil
	}
	sections, err := settings.ReadJAASFile(file)
	if err != nil {
		return fmt.Errorf("KAFKA_OPTS: %w", err)
	}
	mechanism := cmp.Or(strings.TrimSpace(values["sasl.mechanism"]), string(security.Plain))
	if module := settings.LoginModuleFor(mechanism, sections["KafkaClient"]); module != "" {
		values["sasl.jaas.config"] = module
	}
	return nil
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
