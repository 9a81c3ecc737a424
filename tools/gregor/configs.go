package main

import (
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/gregor/gregor/internal/base/settings"
	"github.com/gregor/gregor/tools/internal/admin"
	"github.com/gregor/gregor/zkmeta"
)

func configsCommand() *cli.Command {
	return &cli.Command{
		Name:     "configs",
		Category: categoryManage,
		Usage:    "show or change the settings of running topics and brokers, SCRAM users, and quotas",
		Flags: withClusterFlags(
			&cli.BoolFlag{Name: "describe", Usage: "show the settings that are overridden"},
			&cli.BoolFlag{Name: "all", Usage: "with --describe and --bootstrap-server, show the defaults too"},
			&cli.BoolFlag{Name: "alter", Usage: "change settings"},
			&cli.StringFlag{Name: "entity-type", Usage: "the `TYPE`: topics, brokers, users or clients"},
			&cli.StringFlag{Name: "entity-name", Usage: "a topic's or user's `NAME`, a client id, or a broker's id; without it, --describe shows all"},
			&cli.BoolFlag{Name: "entity-default", Usage: "the settings that all brokers share, or the quotas of users or clients without their own"},
			&cli.StringFlag{Name: "topic", Usage: "short for --entity-type topics --entity-name `NAME`"},
			&cli.StringFlag{Name: "broker", Usage: "short for --entity-type brokers --entity-name `ID`"},
			&cli.StringFlag{Name: "user", Usage: "short for --entity-type users --entity-name `NAME`; with --client, that client of this user"},
			&cli.StringFlag{Name: "client", Usage: "short for --entity-type clients --entity-name `ID`"},
			&cli.BoolFlag{Name: "user-defaults", Usage: "in place of --user, each user without quotas of their own"},
			&cli.BoolFlag{Name: "client-defaults", Usage: "in place of --client, each client id without quotas of its own"},
			&cli.StringFlag{Name: "add-config", Usage: "settings, as a `LIST` like k1=v1,k2=[a,b]"},
			&cli.StringFlag{Name: "delete-config", Usage: "keys to return to their defaults, as a `LIST` like k1,k2"},
			outputFlag(),
		),
		Action: runConfigs,
	}
}

func runConfigs(c *cli.Context) error {
	action, err := actionFlags{"describe": {"all"}, "alter": {"add-config", "delete-config"}}.chosen(c)
	if err != nil {
		return err
	}
	if isAboutClients(c) {
		return runClientConfigs(c, action)
	}
	entity, err := configEntity(c)
	if err != nil {
		return err
	}
	switch {
	case c.Bool("all") && lacksBrokers(c):
		return usagef(c, "--all needs --bootstrap-server: only brokers know their defaults")
	case action == "alter":
		return alterConfigs(c, entity)
	}
	return withAdmin(c, func(client admin.Client) error { return describeConfigs(c, client, entity) })
}

// configChanges reads what --alter is to do to an entity, which must have been named.
func configChanges(c *cli.Context, named bool) (set map[string]string, remove []string, err error) {
	set, err = settings.ParsePairs(splitOutsideBrackets(c.String("add-config")))
	remove = settings.SplitList(c.String("delete-config"))
	switch {
	case err != nil && isAboutClients(c): // The error would quote a part of the password.
		err = usagef(c, "--add-config: want producer_byte_rate=N, or SCRAM-SHA-512=[password=TEXT] with no brackets in the text")
	case err != nil:
		err = usagef(c, "--add-config: %v; put a value that has commas in [brackets]", err)
	case !named:
		err = usagef(c, "--alter needs --entity-name or --entity-default")
	case len(set)+len(remove) == 0:
		err = usagef(c, "--alter needs --add-config or --delete-config")
	}
	return set, remove, err
}

func alterConfigs(c *cli.Context, entity zkmeta.Entity) error {
	set, remove, err := configChanges(c, entity.Name != "")
	if err != nil {
		return err
	}
	err = withAdmin(c, func(client admin.Client) error { return client.AlterConfig(c.Context, entity, set, remove) })
	if err == nil {
		fmt.Fprintf(c.App.Writer, "Completed updating config for %s %s.\n", strings.TrimSuffix(entity.Type, "s"), entity.Name)
	}
	return err
}

// configEntity reads which entity is meant. Its name is empty for all of a type.
func configEntity(c *cli.Context) (zkmeta.Entity, error) {
	form, err := actionFlags{"entity-type": {"entity-name", "entity-default"}, "topic": nil, "broker": nil}.chosen(c)
	if err != nil {
		return zkmeta.Entity{}, err
	}
	entity := zkmeta.Entity{Type: form + "s", Name: c.String(form)}
	if form == "entity-type" {
		entity = zkmeta.Entity{Type: c.String("entity-type"), Name: c.String("entity-name")}
	}
	switch isBroker := entity.Type == zkmeta.EntityBrokers; {
	case !isBroker && entity.Type != zkmeta.EntityTopics:
		return entity, usagef(c, "--entity-type %q is not topics, brokers, users or clients", entity.Type)
	case c.Bool("entity-default") && (!isBroker || entity.Name != ""):
		return entity, usagef(c, "--entity-default goes with --entity-type brokers, users or clients, and no name")
	case c.Bool("entity-default"):
		return admin.DefaultBroker, nil
	case !isBroker || entity.Name == "":
		return entity, nil
	}
	id, err := strconv.ParseUint(entity.Name, 10, 31)
	if err != nil {
		return entity, usagef(c, "%q is not a broker id", entity.Name)
	}
	return zkmeta.BrokerEntity(int32(id)), nil
}

// splitOutsideBrackets splits "a=1,b=[2,3]" into "a=1" and "b=2,3".
func splitOutsideBrackets(list string) []string {
	var items []string
	var item strings.Builder
	inside := false
	for _, r := range list {
		switch {
		case r == '[' || r == ']':
			inside = r == '['
		case r == ',' && !inside:
			items = append(items, item.String())
			item.Reset()
		default:
			item.WriteRune(r)
		}
	}
	if item.Len() > 0 {
		items = append(items, item.String())
	}
	return items
}

type entityConfig struct {
	Type string `json:"type"`
	Name string `json:"name"`
	// Client is set for the quotas of one client id of a user.
	Client string            `json:"client,omitempty"`
	Config map[string]string `json:"config"`
}

func describeConfigs(c *cli.Context, client admin.Client, wanted zkmeta.Entity) error {
	entities, err := admin.MatchEntities(c.Context, client, wanted)
	if err != nil {
		return err
	}
	read := client.Config
	if c.Bool("all") {
		read = client.AllConfig
	}
	configs := []entityConfig{}
	failed := forEach(entities, func(entity zkmeta.Entity) error {
		config, err := read(c.Context, entity)
		if err == nil {
			configs = append(configs, entityConfig{Type: entity.Type, Name: entity.Name, Config: config})
		}
		return err
	})
	return errors.Join(failed, printResult(c, configs, func(w io.Writer) {
		for _, entity := range configs {
			fmt.Fprintf(w, "Configs for %s '%s' are %s\n", strings.TrimSuffix(entity.Type, "s"), entity.Name, joinPairs(entity.Config))
		}
	}))
}
