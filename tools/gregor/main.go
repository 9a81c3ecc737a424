// Gregor is a Kafka cluster of the ZooKeeper era in one binary, and the way out of that era.
//
// This package holds flags and printing. Run `gregor help` for the commands.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/urfave/cli/v2"
)

func commands() []*cli.Command {
	return []*cli.Command{
		demoCommand(),
		upCommand(),
		brokerCommand(),
		keeperCommand(),
		consoleProducerCommand(),
		quorumCommand(),
		consoleConsumerCommand(),
		producerPerfCommand(),
		consumerPerfCommand(),
		migrateCommand(),
		topicsCommand(),
		configsCommand(),
		reassignCommand(),
		electionCommand(),
		rebuildCommand(),
		zkCommand(),
		groupsCommand(),
		labCommand(),
		dumpLogCommand(),
		consoleCommand(),
		completionCommand(),
	}
}

func main() {
	ctx, restoreSignals := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// The first signal asks for a clean stop; a second ends the process at once.
	context.AfterFunc(ctx, restoreSignals)
	os.Exit(run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}
