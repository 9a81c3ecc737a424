// Gregor is a Kafka cluster of the ZooKeeper era in one binary, and the way out of that era.
//
// This package holds flags and printing. Run `gregor help` for the commands.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/urfave/cli/v2"
)

func commands() []*cli.Command {
	return []*cli.Command{
		demoCommand(),
		upCommand(),
		brokerCommand(),
		keeperCommand(),
		forwardCommand(),
		consoleProducerCommand(),
		quorumCommand(),
		consoleConsumerCommand(),
		simpleConsumerCommand(),
		producerPerfCommand(),
		consumerPerfCommand(),
		migrateCommand(),
		mirrorCommand(),
		topicsCommand(),
		configsCommand(),
		aclsCommand(),
		transactionsCommand(),
		reassignCommand(),
		electionCommand(),
		leaderElectionCommand(),
		getOffsetsCommand(),
		deleteRecordsCommand(),
		logDirsCommand(),
		apiVersionsCommand(),
		replicaVerificationCommand(),
		setAsideCommand(),
		acceptLossCommand(),
		rebuildCommand(), formatsCommand(),
		zkCommand(),
		zooKeeperShellCommand(),
		groupsCommand(),
		offsetCheckerCommand(),
		labCommand(),
		dumpLogCommand(),
		consoleCommand(),
		completionCommand(),
	}
}

func main() {
	stopSignals := []os.Signal{os.Interrupt, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) { // A closed terminal is a stop too, unless under nohup.
		stopSignals = append(stopSignals, syscall.SIGHUP)
	}
	ctx, restoreSignals := signal.NotifyContext(context.Background(), stopSignals...)
	// The first signal asks for a clean stop; a later one ends the process at once. One that comes
	// on its heels is only an echo: timeout(1) signals its child, and then the child's group.
	context.AfterFunc(ctx, func() { time.AfterFunc(time.Second/2, restoreSignals) })
	os.Exit(run(ctx, argumentsAs(os.Args[0], os.Args[1:]), os.Stdin, os.Stdout, os.Stderr))
}

// surviveBrokenPipe is for a command with something to clean up after `| head`: its writes then
// fail, where they would end the process. Unlike ignoring the signal, this is not inherited.
func surviveBrokenPipe() { signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) }
