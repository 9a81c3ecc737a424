package main

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/urfave/cli/v2"
	"golang.org/x/term"

	"github.com/gregor/gregor/tools/internal/study/narrate"
	"github.com/gregor/gregor/tools/internal/zkshell"
	"github.com/gregor/gregor/zkmeta"
)

const zooKeeperShell = "zookeeper-shell"

func zooKeeperShellCommand() *cli.Command {
	address := zookeeperFlag().(*cli.StringFlag)
	address.Aliases = []string{"server"} // As zkCli.sh has it.
	return &cli.Command{
		Name:      zooKeeperShell,
		Category:  categoryManage,
		Usage:     "read and write znodes",
		ArgsUsage: "HOST:PORT[/chroot] [COMMAND]",
		Description: "Without a command, it runs each line of standard input. The commands are:\n" +
			strings.Join(zkshell.Syntax(), ";\n") + ".",
		Flags:  []cli.Flag{address, commandConfigFlag()},
		Action: runZooKeeperShell,
	}
}

func runZooKeeperShell(c *cli.Context) error {
	words := c.Args().Slice()
	if !c.IsSet("zookeeper") {
		if len(words) == 0 || zkshell.IsCommand(words[0]) {
			return usagef(c, "give ZooKeeper's address first, such as localhost:2181")
		}
		if err := errors.Join(checkZooKeeper(c, words[0]), c.Set("zookeeper", words[0])); err != nil {
			return err
		}
		words = words[1:]
	}
	return withZooKeeper(c, func(conn *zkmeta.Conn) error {
		shell := zkshell.Shell{Conn: conn, Out: c.App.Writer}
		if len(words) == 0 {
			return readShellCommands(c, shell)
		}
		err := shell.Do(c.Context, words)
		if _, misused := errors.AsType[zkshell.UsageError](err); misused {
			return usagef(c, "%v", err)
		}
		return err
	})
}

func readShellCommands(c *cli.Context, shell zkshell.Shell) error {
	if readsTerminal(c) {
		prompt := func() { fmt.Fprintf(c.App.ErrWriter, "[zk: %s] ", c.String("zookeeper")) }
		show := func(_ int, err error) { fmt.Fprintln(c.App.ErrWriter, err) }
		return unlessInterrupted(c, shell.Read(c.Context, c.App.Reader, prompt, show))
	}
	failures := 0
	err := shell.Read(c.Context, c.App.Reader, func() {}, func(line int, err error) {
		failures++
		fmt.Fprintf(c.App.ErrWriter, "line %d: %v\n", line, err)
	})
	if err == nil && failures > 0 {
		return fmt.Errorf("%s failed", narrate.Count(failures, "command"))
	}
	return err
}

func readsTerminal(c *cli.Context) bool {
	input, isFile := c.App.Reader.(*os.File)
	return isFile && term.IsTerminal(int(input.Fd()))
}
