package main

import (
	"github.com/urfave/cli/v2"

	"github.com/gregor/gregor/internal/kafka/znode"
	"github.com/gregor/gregor/internal/localcluster"
	"github.com/gregor/gregor/tools/internal/console"
	"github.com/gregor/gregor/tools/internal/study/trace"
)

// startTrace puts relays in the config if --trace asks for them. Otherwise the recorder is nil.
func startTrace(c *cli.Context, config *localcluster.Config) (recorder *trace.Recorder, finish func() error, err error) {
	if !c.IsSet("trace") {
		return nil, func() error { return nil }, nil
	}
	if c.String("trace") == "" {
		return nil, nil, usagef(c, "--trace needs a file")
	}
	var chroot string
	if config.ZooKeeper != "" {
		if _, chroot, err = znode.ParseConnect(config.ZooKeeper); err != nil {
			return nil, nil, err
		}
		if !c.IsSet("zookeeper-port") { // The usual port is likely to be that ZooKeeper's own.
			config.KeeperPort = 0
		}
	}
	file, err := trace.OpenFile(c.String("trace"), config.Logger)
	if err != nil {
		return nil, nil, err
	}
	recorder = trace.New(trace.Config{File: file, Chroot: chroot, Observers: []string{console.ClientID}})
	config.Relays = recorder
	return recorder, func() error {
		recorder.Close()
		return file.Close()
	}, nil
}
