package main

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"strings"
	"syscall"

	"github.com/sirupsen/logrus"
	"github.com/urfave/cli/v2"

	"github.com/gregor/gregor/broker"
	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/localcluster"
	"github.com/gregor/gregor/tools/internal/console"
)

const maxLocalBrokers = 32

func upCommand() *cli.Command {
	return &cli.Command{
		Name:     "up",
		Category: categoryRun,
		Usage:    "run a cluster and its console on this machine until Ctrl-C",
		Flags: append([]cli.Flag{
			&cli.IntFlag{Name: "brokers", Value: 3, Usage: "run `N` brokers"},
			&cli.StringFlag{Name: "dir", Value: "gregor-data", Usage: "keep the data in `DIR`, for the next run too"},
			&cli.IntFlag{Name: "port", Value: 9092, Usage: "the first broker's `PORT`; the next count up. 0 picks free ones"},
			&cli.IntFlag{Name: "zookeeper-port", Value: 2181, Usage: "the keeper's `PORT`. 0 picks a free one"},
			&cli.StringFlag{Name: "zookeeper", Usage: "use this ZooKeeper, as `HOST:PORT`[/chroot], in place of the keeper", Action: checkZooKeeper},
			&cli.IntFlag{Name: "quorum", Usage: "make the first `N` brokers the keeper's voters; their ports count up from --zookeeper-port"},
			choiceFlag("era", "", "treat clients as this `RELEASE` of Kafka did", "0.8"),
			&cli.StringSliceFlag{Name: "override", Usage: "a setting for every broker, as `KEY=VALUE`"},
			&cli.StringFlag{Name: "trace", Usage: "add each exchange among clients, brokers and ZooKeeper to `FILE`, as a line of JSON, and draw it in the console"},
		}, consoleFlags()...),
		Action: runUp,
	}
}

func runUp(c *cli.Context) (err error) {
	config, err := upConfig(c)
	if err != nil {
		return err
	}
	server, err := listenForUp(c)
	if err != nil {
		return err
	}
	defer server.Close()
	recorder, finishTrace, err := startTrace(c, &config)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, finishTrace()) }()
	server.Trace = recorder
	surviveBrokenPipe()
	cluster, err := localcluster.Start(c.Context, config)
	if err != nil {
		return unlessInterrupted(c, err)
	}
	repeatWarnings(config)
	printCluster(c.App.Writer, cluster, server.URL())
	watched := route.DefaultConfig()
	watched.Logger = config.Logger
	if watched.ZooKeeper, err = cluster.ZooKeeperFor(console.ClientID); err == nil {
		err = server.Serve(c.Context, watched, cluster)
	}
	fmt.Fprintln(c.App.ErrWriter, "Stopping.")
	return errors.Join(err, cluster.Close())
}

// listenForUp takes a free port if the usual one is busy: a cluster is of use without it.
func listenForUp(c *cli.Context) (*console.Server, error) {
	access, err := consoleAccess(c)
	if err != nil {
		return nil, err
	}
	server, err := console.Listen(access)
	if errors.Is(err, syscall.EADDRINUSE) && !c.IsSet("http") {
		fmt.Fprintf(c.App.ErrWriter, "warning: %s is in use, so the console takes another port\n", access.Addr)
		access.Addr = "127.0.0.1:0"
		return console.Listen(access)
	}
	return server, err
}

// repeatWarnings shows what the brokers say of their settings only in their own log files.
func repeatWarnings(config localcluster.Config) {
	values := map[string]string{"zookeeper.connect": "127.0.0.1", "log.dirs": config.Dir} // Required, but never used.
	maps.Copy(values, config.Settings)
	// The brokers have accepted the settings, so an error means only that they need the brokers' own.
	if checked, err := broker.NewConfig(values); err == nil {
		for _, warning := range checked.Warnings() {
			config.Logger.Warn(warning)
		}
	}
}

func upConfig(c *cli.Context) (localcluster.Config, error) {
	settings, err := pairsFlag(c, "override")
	if err != nil {
		return localcluster.Config{}, err
	}
	if c.IsSet("era") {
		settings["gregor.era"] = c.String("era")
	}
	config := localcluster.Config{
		Brokers:    c.Int("brokers"),
		Dir:        c.String("dir"),
		FirstPort:  c.Int("port"),
		ZooKeeper:  c.String("zookeeper"),
		KeeperPort: c.Int("zookeeper-port"),
		Quorum:     c.Int("quorum"),
		Settings:   settings,
		Logger:     newLogger(c, logrus.WarnLevel),
	}
	switch {
	case config.Brokers < 1 || config.Brokers > maxLocalBrokers:
		err = usagef(c, "--brokers must be 1 to %d", maxLocalBrokers)
	case config.FirstPort < 0 || config.FirstPort+config.Brokers-1 > math.MaxUint16:
		err = usagef(c, "--port must be 0 to %d", math.MaxUint16-config.Brokers+1)
	case config.Quorum < 0 || config.Quorum > config.Brokers:
		err = usagef(c, "--quorum must be 0 to %d, the number of brokers", config.Brokers)
	case config.Quorum > 0 && config.ZooKeeper != "":
		err = usagef(c, "give --quorum or --zookeeper, not both")
	case config.KeeperPort < 0 || config.KeeperPort > math.MaxUint16-max(0, config.Quorum-1):
		err = usagef(c, "--zookeeper-port must be 0 to %d", math.MaxUint16-max(0, config.Quorum-1))
	case config.Dir == "":
		err = usagef(c, "--dir cannot be empty")
	}
	return config, err
}

func printCluster(w io.Writer, cluster *localcluster.Cluster, consoleURL string) {
	fmt.Fprintf(w, "ZooKeeper  %s\n", cluster.ZooKeeper)
	fmt.Fprintf(w, "Brokers    %s\n", strings.Join(cluster.Bootstrap(), ","))
	fmt.Fprintf(w, "Console    %s\n", consoleURL)
	fmt.Fprintf(w, "Data       %s\n", cluster.Dir)
	fmt.Fprintf(w, `
The cluster is ready; Ctrl-C stops it. In another terminal, try:

  gregor topics --zookeeper %[1]s --create --topic haha --partitions 3
  echo hello | gregor produce --zookeeper %[1]s --topic haha
  gregor consume --zookeeper %[1]s --topic haha --group jd-group --from-beginning
  gregor zk tree /consumers --zookeeper %[1]s
`, cluster.ZooKeeper)
}
