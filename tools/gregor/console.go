package main

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/gregor/gregor/internal/base/textfile"
	"github.com/gregor/gregor/tools/internal/console"
)

// passwordVariable has no flag, since anyone on the machine can read a command line.
const passwordVariable = "GREGOR_CONSOLE_PASSWORD"

func consoleCommand() *cli.Command {
	return &cli.Command{
		Name:     "console",
		Category: categoryStudy,
		Usage:    "serve a live web view of any cluster; it changes nothing",
		Flags:    withClusterFlags(consoleFlags()...),
		Action:   runConsole,
	}
}

func consoleFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Name: "http", Value: "127.0.0.1:9000", Usage: "serve the console on `HOST:PORT`. Port 0 picks a free one"},
		&cli.StringFlag{Name: "password-file", Usage: "ask viewers for the password in `FILE`, or else that in $" + passwordVariable},
		&cli.BoolFlag{Name: "no-password", Usage: "serve the console beyond loopback without a password"},
		&cli.StringSliceFlag{Name: "allowed-host", Usage: "a `NAME` by which browsers reach the console, other than localhost"},
	}
}

func runConsole(c *cli.Context) error {
	config, err := clusterConfig(c, settingSources{bothAddresses: true})
	if err != nil {
		return err
	}
	access, err := consoleAccess(c)
	if err != nil {
		return err
	}
	server, err := console.Listen(access)
	if err != nil {
		return err
	}
	if c.IsSet("command-config") {
		server.ReachFlags = []string{"--command-config", c.String("command-config")}
	}
	fmt.Fprintf(c.App.Writer, "Console    %s\n", server.URL())
	return server.Serve(c.Context, config, nil)
}

func consoleAccess(c *cli.Context) (console.Access, error) {
	access := console.Access{
		Addr: c.String("http"), Password: os.Getenv(passwordVariable),
		WaivePassword: c.Bool("no-password"), Hosts: c.StringSlice("allowed-host"),
	}
	if c.IsSet("password-file") {
		content, err := textfile.Read(c.String("password-file"))
		if err != nil {
			return access, fmt.Errorf("read the console's password: %w", err)
		}
		if access.Password = strings.TrimRight(content, "\r\n"); access.Password == "" {
			return access, fmt.Errorf("%s holds no password", c.String("password-file"))
		}
	}
	switch err := access.Validate(); {
	case errors.Is(err, console.ErrExposed):
		return access, usagef(c, "--http %v: give --password-file or $%s, or waive it with --no-password", err, passwordVariable)
	case err != nil:
		return access, usagef(c, "--http %v", err)
	}
	return access, nil
}
