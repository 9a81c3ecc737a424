package main

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/urfave/cli/v2"

	"github.com/gregor/gregor/broker"
	"github.com/gregor/gregor/internal/base/settings"
	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/kafka/topicconfig"
	"github.com/gregor/gregor/test/testenv"
)

const generatedMark = "<!-- The rest is generated from the code; see testing.md. -->\n"

// checkGenerated compares the part of a page below its mark with what generate writes.
func checkGenerated(t *testing.T, page string, generate func(io.Writer)) {
	path := filepath.Join(testenv.Root(t), "docs", page)
	content, err := os.ReadFile(path)
	testenv.Must(t, err)
	written, _, _ := strings.Cut(string(content), generatedMark)
	var want strings.Builder
	want.WriteString(written + generatedMark)
	generate(&want)
	if os.Getenv("GREGOR_UPDATE_DOCS") != "" {
		testenv.Must(t, os.WriteFile(path, []byte(want.String()), 0o600))
	} else if diff := cmp.Diff(string(content), want.String()); diff != "" {
		t.Errorf("docs/%s is out of date; run GREGOR_UPDATE_DOCS=1 go test -run Reference ./tools/gregor\n%s", page, diff)
	}
}

var escapeCell = strings.NewReplacer("|", `\|`, "<", `\<`, "_", `\_`, "*", `\*`).Replace

func code(text string) string {
	if text == "" {
		return ""
	}
	return "`" + strings.ReplaceAll(text, "|", `\|`) + "`"
}

func TestCommandReference(t *testing.T) {
	checkGenerated(t, "commands.md", func(w io.Writer) {
		for _, command := range commands() {
			describeCommand(w, command)
		}
	})
}

// describeCommand gives a command and its subcommands one table, since those share most flags.
func describeCommand(w io.Writer, command *cli.Command) {
	fmt.Fprintf(w, "\n## %s\n\n", command.Name)
	leaves, prefix := []*cli.Command{command}, ""
	if len(command.Subcommands) > 0 {
		leaves, prefix = command.Subcommands, command.Name+" "
	}
	var rows []string
	takers := map[string][]string{}
	for _, leaf := range leaves {
		fmt.Fprintf(w, "- `%s`: %s.", strings.TrimSpace("gregor "+prefix+leaf.Name+" "+leaf.ArgsUsage), leaf.Usage)
		for _, alias := range leaf.Aliases {
			fmt.Fprintf(w, " Also `%s`.", alias)
		}
		fmt.Fprintln(w, strings.TrimRight(" "+escapeCell(strings.Join(strings.Fields(leaf.Description), " ")), " "))
		for _, flag := range leaf.VisibleFlags() {
			if isClusterFlag(flag) {
				continue
			}
			syntax, meaning, _ := strings.Cut(flag.String(), "\t")
			syntax, _, _ = strings.Cut(syntax, " [ ")
			row := fmt.Sprintf("| %s | %s", code(syntax), escapeCell(strings.TrimSuffix(meaning, " (default: false)")))
			if takers[row] = append(takers[row], leaf.Name); len(takers[row]) == 1 {
				rows = append(rows, row)
			}
		}
	}
	if len(rows) > 0 {
		fmt.Fprint(w, "\n| Flag | Meaning |\n|---|---|\n")
	}
	for _, row := range rows {
		if len(takers[row]) < len(leaves) {
			row += ". For " + strings.Join(takers[row], ", ")
		}
		fmt.Fprintln(w, row, "|")
	}
}

func isClusterFlag(flag cli.Flag) bool {
	return slices.ContainsFunc(withClusterFlags(outputFlag()), func(shared cli.Flag) bool { return shared.String() == flag.String() })
}

func TestSettingsReference(t *testing.T) {
	described := func(table settings.Table) (all []broker.Setting) {
		for _, setting := range table {
			all = append(all, broker.Setting{Name: setting.Name, Default: setting.Get(), Accepts: setting.Accepts, Doc: setting.Doc})
		}
		return all
	}
	checkGenerated(t, "settings.md", func(w io.Writer) {
		describeSettings(w, "Broker", broker.Settings())
		describeSettings(w, "Topic", described(new(topicconfig.Default()).Settings()))
		describeSettings(w, "Connection", described(new(route.DefaultConfig()).Settings()))
	})
}

func describeSettings(w io.Writer, heading string, all []broker.Setting) {
	fmt.Fprintf(w, "\n## %s\n\n| Name | Default | Accepts | Meaning |\n|---|---|---|---|\n", heading)
	slices.SortFunc(all, func(a, b broker.Setting) int { return strings.Compare(a.Name, b.Name) })
	for _, setting := range all {
		fmt.Fprintf(w, "| %s | %s | %s | %s |\n", code(setting.Name), code(setting.Default), escapeCell(setting.Accepts), escapeCell(setting.Doc))
	}
}
