package main

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/gregor/gregor/internal/base/settings"
	"github.com/gregor/gregor/tools/internal/zkshell"
)

// impliedValues are those of the flags that Kafka's scripts take without one.
var impliedValues = map[string]string{"compression-codec": "gzip"}

// tidyArguments rewrites a command line as Kafka's scripts read it into one that the library reads
// the same way: flags may follow arguments, and be shortened while only one is meant.
func tidyArguments(parent string, commands []*cli.Command, args []string) ([]string, error) {
	if len(args) == 0 {
		return nil, nil
	}
	i := slices.IndexFunc(commands, func(command *cli.Command) bool { return command.HasName(args[0]) })
	if i < 0 {
		return args, nil
	}
	command, name := commands[i], parent+" "+commands[i].Name
	if len(command.Subcommands) > 0 {
		rest, err := tidyArguments(name, command.Subcommands, subcommandFirst(command, args[1:]))
		return append([]string{args[0]}, rest...), err
	}
	words := args[1:]
	if at := slices.IndexFunc(words, zkshell.IsCommand); at >= 0 && command.Name == zooKeeperShell && !slices.Contains(words[:at], "--") {
		words = slices.Insert(slices.Clone(words), at, "--") // The options that follow are the shell's own.
	}
	rest, err := flagsFirst(append([]cli.Flag{cli.HelpFlag}, command.Flags...), words)
	if err != nil {
		err = cmp.Or(refuseOldFlags(command, words), err)
		return nil, usageError{problem: err.Error(), command: name}
	}
	return append([]string{args[0]}, rest...), nil
}

// subcommandFirst takes the order of kafka-transactions.sh, where flags with their values precede the subcommand.
func subcommandFirst(command *cli.Command, words []string) []string {
	at := 0
	for at < len(words) && strings.HasPrefix(words[at], "--") {
		if !strings.Contains(words[at], "=") {
			at++
		}
		at++
	}
	if at >= len(words) || command.Command(words[at]) == nil {
		return words
	}
	return slices.Concat(words[at:at+1], words[:at], words[at+1:])
}

// flagsFirst spells each flag out, and moves it ahead of the arguments.
func flagsFirst(known []cli.Flag, words []string) ([]string, error) {
	var flags, arguments []string
	given := map[string]string{}
	for len(words) > 0 {
		word := words[0]
		words = words[1:]
		if word == "--" {
			break
		}
		if word == "-" || !strings.HasPrefix(word, "-") {
			arguments = append(arguments, word)
			continue
		}
		typed, value, hasValue := strings.Cut(strings.TrimLeft(word, "-"), "=")
		flag, err := findFlag(known, typed)
		if err != nil {
			return nil, err
		}
		name := flag.Names()[0]
		switch {
		case hasValue && !takesValue(flag) && isFalse(value):
			continue // Or else it would count as given, and --execute=false would execute.
		case hasValue:
		case !takesValue(flag):
			flags = append(flags, "--"+name)
			continue
		case len(words) > 0 && !isFlag(known, words[0]):
			value, words = words[0], words[1:]
		default:
			if value, hasValue = impliedValues[name]; !hasValue {
				return nil, fmt.Errorf("--%s needs a value", name)
			}
		}
		if value, err = checkValue(flag, value); err != nil {
			return nil, err
		}
		// The library would keep the last, and so do half of `--delete --topic a --topic b`.
		if earlier, repeated := given[name]; repeated && earlier != value && !mayRepeat(flag) {
			return nil, fmt.Errorf("--%s is given twice, but takes one value", name)
		}
		given[name], flags = value, append(flags, "--"+name+"="+value)
	}
	return slices.Concat(flags, []string{"--"}, arguments, words), nil
}

// findFlag returns the flag with that name, or else the only one whose name starts so.
func findFlag(known []cli.Flag, typed string) (cli.Flag, error) {
	var found cli.Flag
	var candidates []string
	for _, flag := range known {
		if slices.Contains(flag.Names(), typed) {
			return flag, nil
		}
		if name := flag.Names()[0]; typed != "" && strings.HasPrefix(name, typed) {
			found, candidates = flag, append(candidates, "--"+name)
		}
	}
	switch len(candidates) {
	case 0:
		return nil, fmt.Errorf("unknown flag --%s%s", typed, suggestFlag(known, typed))
	case 1:
		return found, nil
	}
	return nil, fmt.Errorf("--%s could be %s", typed, strings.Join(candidates, " or "))
}

func suggestFlag(known []cli.Flag, typed string) string {
	var names []string
	for _, flag := range known {
		names = append(names, flag.Names()...)
	}
	if nearest := settings.Nearest(typed, names); nearest != "" {
		return "; did you mean --" + nearest + "?"
	}
	return ""
}

// isFlag keeps `--group $UNSET --from-beginning` from naming a group after a flag.
func isFlag(known []cli.Flag, word string) bool {
	name, _, _ := strings.Cut(word, "=")
	name, dashed := strings.CutPrefix(name, "--")
	return dashed && slices.ContainsFunc(known, func(flag cli.Flag) bool { return slices.Contains(flag.Names(), name) })
}

func takesValue(flag cli.Flag) bool {
	documented, ok := flag.(cli.DocGenerationFlag)
	return ok && documented.TakesValue()
}

func isFalse(value string) bool {
	on, err := strconv.ParseBool(value)
	return err == nil && !on
}

func mayRepeat(flag cli.Flag) bool {
	slice, ok := flag.(cli.DocGenerationSliceFlag)
	return ok && slice.IsSliceFlag()
}

// checkValue says more than the library's "parse error", and keeps it from taking 010 for octal.
func checkValue(flag cli.Flag, value string) (string, error) {
	switch flag.(type) {
	case *cli.IntFlag, *cli.Int64Flag:
		number, err := strconv.ParseInt(value, 10, 64)
		if err != nil {
			return "", fmt.Errorf("--%s %q is not a whole number", flag.Names()[0], value)
		}
		return strconv.FormatInt(number, 10), nil
	case *cli.DurationFlag:
		if _, err := time.ParseDuration(value); err != nil {
			return "", fmt.Errorf("--%s %q is not a time with its unit, such as 500ms, 30s or 5m", flag.Names()[0], value)
		}
	}
	return value, nil
}
