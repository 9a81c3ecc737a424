package main

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/gregor/gregor/internal/cluster/clients"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/tools/internal/admin"
)

var clientEntityFlags = []string{"user", "user-defaults", "client", "client-defaults"}

func isAboutClients(c *cli.Context) bool {
	return slices.ContainsFunc(clientEntityFlags, c.IsSet) || slices.Contains([]string{clients.TypeUsers, clients.TypeClients}, c.String("entity-type"))
}

// clientEntity reads which entity is meant. It is zero for all of an --entity-type.
func clientEntity(c *cli.Context) (entity clients.Entity, err error) {
	name := func(named, byDefault string) clients.Name {
		switch {
		case c.IsSet(named) && (c.Bool(byDefault) || c.String(named) == ""):
			err = usagef(c, "give --%s a name, or give --%s", named, byDefault)
		case c.Bool(byDefault):
			return clients.Default
		}
		return clients.Name{Text: c.String(named)}
	}
	short := slices.ContainsFunc(clientEntityFlags, c.IsSet)
	switch long := slices.ContainsFunc([]string{"entity-type", "entity-name", "entity-default"}, c.IsSet); {
	case short && long || c.IsSet("topic") || c.IsSet("broker") || c.IsSet("all"):
		return entity, usagef(c, "give either --entity-type, or --user and --client, and no --topic, --broker or --all")
	case short:
		entity = clients.Entity{User: name("user", "user-defaults"), Client: name("client", "client-defaults")}
	case c.String("entity-type") == clients.TypeUsers:
		entity.User = name("entity-name", "entity-default")
	default:
		entity.Client = name("entity-name", "entity-default")
	}
	return entity, err
}

func runClientConfigs(c *cli.Context, action string) error {
	entity, err := clientEntity(c)
	if err != nil {
		return err
	}
	if action == "describe" {
		return withAdmin(c, func(client admin.Client) error { return describeClients(c, client, entity) })
	}
	set, remove, err := configChanges(c, entity != clients.Entity{})
	if err != nil {
		return err
	}
	change, err := admin.ParseClientChange(entity, set, remove)
	if err != nil {
		return err
	}
	if err = withAdmin(c, func(client admin.Client) error { return client.AlterClient(c.Context, change) }); err == nil {
		fmt.Fprintf(c.App.Writer, "Completed updating config for %s.\n", spellClientEntity(entity, "%s %s"))
	}
	return err
}

func spellClientEntity(entity clients.Entity, format string) string {
	var parts []string
	if entity.User.IsSet() {
		parts = append(parts, fmt.Sprintf(format, "user", entity.User))
	}
	if entity.Client.IsSet() {
		parts = append(parts, fmt.Sprintf(format, "client", entity.Client))
	}
	return kafka.Printable(strings.Join(parts, ", "))
}

func describeClients(c *cli.Context, client admin.Client, wanted clients.Entity) error {
	configs, err := client.ClientConfigs(c.Context)
	if configs == nil {
		return err
	}
	entities := []clients.Entity{wanted}
	if wanted == (clients.Entity{}) {
		entities = slices.DeleteFunc(configs.Entities(), func(e clients.Entity) bool { return e.Stored().Type != c.String("entity-type") })
	}
	listed := []entityConfig{}
	for _, entity := range entities {
		row := entityConfig{Type: clients.TypeUsers, Name: entity.User.String(), Client: entity.Client.String(), Config: configs[entity]}
		if !entity.User.IsSet() {
			row.Type, row.Name, row.Client = clients.TypeClients, row.Client, ""
		}
		if row.Config == nil {
			row.Config = map[string]string{}
		}
		listed = append(listed, row)
	}
	return errors.Join(err, printResult(c, listed, func(w io.Writer) {
		for _, entity := range entities {
			fmt.Fprintf(w, "Configs for %s are %s\n", spellClientEntity(entity, "%s '%s'"), joinPairs(configs[entity]))
		}
	}))
}
