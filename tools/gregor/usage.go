package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/gregor/gregor/internal/base/settings"
	"github.com/gregor/gregor/internal/kafka"
)

// usageError is a mistake in the command line, as opposed to a failure of the work.
type usageError struct {
	problem string
	command string
}

func (e usageError) Error() string {
	return fmt.Sprintf("%s (see `%s --help`)", e.problem, e.command)
}

// usagef describes wrong usage. The program then exits 2.
func usagef(c *cli.Context, format string, args ...any) error {
	return usageError{problem: fmt.Sprintf(format, args...), command: c.Command.HelpName}
}

func onUsageError(c *cli.Context, err error, _ bool) error { return usagef(c, "%v", err) }

func refuseArguments(c *cli.Context) error {
	if c.Args().Present() {
		return usagef(c, "unexpected argument %q", c.Args().First())
	}
	return nil
}

func refuseMissingCommand(c *cli.Context) error {
	var names []string
	for _, command := range c.Command.VisibleCommands() {
		names = append(names, command.Name)
	}
	if !c.Args().Present() {
		return usagef(c, "give a command: %s", strings.Join(names, ", "))
	}
	if script := commandOfScript(c.Args().First()); slices.Contains(names, script) {
		return usagef(c, "Kafka's %s is `gregor %s` here", c.Args().First(), script)
	}
	if instead := replacementOf(c.Args().Slice()); instead != "" && c.Command.Name == c.App.Name {
		return usagef(c, "in place of Kafka's %s, use %s", c.Args().First(), instead)
	}
	return usagef(c, "unknown command %q; choose from %s", c.Args().First(), strings.Join(names, ", "))
}

// requireFlags stands in for the library's Required, which prints the help among the results.
func requireFlags(c *cli.Context, names ...string) error {
	for _, name := range names {
		if !c.IsSet(name) {
			return usagef(c, "--%s is required", name)
		}
	}
	return nil
}

// exactlyOne returns which of the flags was given.
func exactlyOne(c *cli.Context, names ...string) (string, error) {
	given := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !c.IsSet(name) })
	if len(given) != 1 {
		return "", usagef(c, "give exactly one of --%s", strings.Join(names, ", --"))
	}
	return given[0], nil
}

// actionFlags has the flag of each of a command's actions, and the flags that only some actions take.
type actionFlags map[string][]string

// chosen returns the action that was asked for, and refuses the flags of the others. One that is
// ignored can cost data: `groups --delete --topic t` would remove the whole group.
func (actions actionFlags) chosen(c *cli.Context) (string, error) {
	names := slices.Sorted(maps.Keys(actions))
	action, err := exactlyOne(c, names...)
	if err != nil {
		return "", err
	}
	for _, other := range names {
		for _, flag := range actions[other] {
			if c.IsSet(flag) && !slices.Contains(actions[action], flag) {
				return "", usagef(c, "--%s does not go with --%s", flag, action)
			}
		}
	}
	return action, nil
}

// requirePositive keeps counts and milliseconds above zero, and below what would overflow.
func requirePositive(c *cli.Context, names ...string) error {
	const most = 1e12
	for _, name := range names {
		if value := c.Int64(name); value < 1 || value > most {
			return usagef(c, "--%s %d: want 1 to %d", name, value, int64(most))
		}
	}
	return nil
}

// requireTopic returns --topic, which must be a legal name.
func requireTopic(c *cli.Context) (string, error) {
	if err := requireFlags(c, "topic"); err != nil {
		return "", err
	}
	if err := kafka.ValidateTopic(c.String("topic")); err != nil {
		return "", usagef(c, "--topic: %v", err)
	}
	return c.String("topic"), nil
}

// pairsFlag reads a repeated flag of the form key=value.
func pairsFlag(c *cli.Context, name string) (map[string]string, error) {
	values, err := settings.ParsePairs(c.StringSlice(name))
	if err != nil {
		return nil, usagef(c, "--%s: %v", name, err)
	}
	return values, nil
}

// choiceFlag takes one of a few words.
func choiceFlag(name, usual, usage string, choices ...string) cli.Flag {
	return &cli.StringFlag{
		Name: name, Value: usual, Usage: usage + ": " + strings.Join(choices, ", "),
		Action: func(c *cli.Context, given string) error {
			if !slices.Contains(choices, given) {
				return usagef(c, "--%s %q is not one of %s", name, given, strings.Join(choices, ", "))
			}
			return nil
		},
	}
}
