package main

import (
	"fmt"
	"io"
	"strings"

	"github.com/urfave/cli/v2"
)

func completionCommand() *cli.Command {
	return &cli.Command{
		Name:        "completion",
		Category:    categoryManage,
		Usage:       "print a script that completes commands and flags",
		ArgsUsage:   "bash|zsh|fish",
		Description: "Load it with: source <(gregor completion bash)",
		Action: func(c *cli.Context) error {
			switch strings.Join(c.Args().Slice(), " ") {
			case "bash":
				writeBashCompletion(c.App.Writer, newApp().Commands)
			case "zsh":
				fmt.Fprintln(c.App.Writer, "autoload -U +X compinit bashcompinit && compinit && bashcompinit")
				writeBashCompletion(c.App.Writer, newApp().Commands)
			case "fish":
				script, err := c.App.ToFishCompletion()
				fmt.Fprint(c.App.Writer, script)
				return err
			default:
				return usagef(c, "name a shell: bash, zsh or fish")
			}
			return nil
		},
	}
}

// writeBashCompletion lists every word in the script, so that pressing Tab never runs a command.
func writeBashCompletion(w io.Writer, commands []*cli.Command) {
	fmt.Fprintln(w, "_gregor() {\n  local words\n  case \"${COMP_WORDS[*]:1:$((COMP_CWORD - 1))} \" in")
	writeCompletionCases(w, "", commands)
	fmt.Fprintln(w, "  esac\n  COMPREPLY=($(compgen -W \"$words\" -- \"${COMP_WORDS[COMP_CWORD]}\"))\n}\ncomplete -o default -F _gregor gregor")
}

// writeCompletionCases writes a case for each command under path, and then one for path itself.
func writeCompletionCases(w io.Writer, path string, commands []*cli.Command) {
	var names []string
	for _, command := range commands {
		names = append(names, command.Name)
		for _, name := range command.Names() {
			if len(command.Subcommands) > 0 {
				writeCompletionCases(w, path+name+" ", command.Subcommands)
				continue
			}
			var flags []string
			for _, flag := range command.VisibleFlags() {
				flags = append(flags, "--"+flag.Names()[0])
			}
			fmt.Fprintf(w, "    '%s%s '*) words='%s' ;;\n", path, name, strings.Join(flags, " "))
		}
	}
	fmt.Fprintf(w, "    '%s'*) words='%s' ;;\n", path, strings.Join(names, " "))
}
