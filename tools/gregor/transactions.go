package main

import (
	"errors"
	"fmt"
	"io"
	"math"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/tools/internal/admin"
)

func transactionsCommand() *cli.Command {
	return &cli.Command{
		Name: "transactions", Category: categoryManage,
		Usage: "list and describe transactions, and abort those that hang",
		Subcommands: []*cli.Command{{
			Name: "list", Usage: "list the transactional ids, each with the state of its latest transaction", Action: runListTransactions,
			Flags: withClusterFlags(
				&cli.Int64Flag{Name: "duration-filter", Value: -1, DefaultText: "all", Usage: "only transactions that began over so many `MS` ago"},
				outputFlag(),
			),
		}, {
			Name: "describe", Usage: "show what its coordinator knows of a transactional id", Action: runDescribeTransaction,
			Flags: withClusterFlags(&cli.StringFlag{Name: "transactional-id", Usage: "the `ID`"}, outputFlag()),
		}, {
			Name: "describe-producers", Usage: "show the producers of a partition, and where their open transactions start", Action: runDescribeProducers,
			Flags: withPartitionFlags(replicaFlag()),
		}, {
			Name: "find-hanging", Usage: "find open transactions that no coordinator will end", Action: runFindHanging,
			Description: "Give --topic, --broker-id or both.",
			Flags: withPartitionFlags(
				replicaFlag(),
				&cli.IntFlag{Name: "max-transaction-timeout", Value: 15, Usage: "only transactions with no record for so many `MINUTES`"},
			),
		}, {
			Name: "abort", Usage: "abort a hanging transaction in one partition", Action: runAbortTransaction,
			Description: "Give --start-offset, or else --producer-id and both epochs. It refuses a transaction that a coordinator may still commit.",
			Flags: withPartitionFlags(
				&cli.Int64Flag{Name: "start-offset", DefaultText: "none", Usage: "the `OFFSET` at which the transaction starts"},
				&cli.Int64Flag{Name: "producer-id", DefaultText: "none", Usage: "its producer's `ID`"},
				&cli.IntFlag{Name: "producer-epoch", DefaultText: "none", Usage: "its producer's `EPOCH`"},
				&cli.IntFlag{Name: "coordinator-epoch", DefaultText: "none", Usage: "the `EPOCH` in that producer's last marker, or -1"},
				&cli.BoolFlag{Name: "even-if-live", Usage: "abort without that check, although the rest of the transaction may then be committed"},
			),
		}},
	}
}

func withPartitionFlags(own ...cli.Flag) []cli.Flag {
	return append(withClusterFlags(
		&cli.StringFlag{Name: "topic", Usage: "the topic's `NAME`"},
		&cli.IntFlag{Name: "partition", Usage: "the partition's `NUMBER`", DefaultText: "none"},
	), append(own, outputFlag())...)
}

func replicaFlag() cli.Flag {
	return &cli.IntFlag{Name: "broker-id", DefaultText: "the leader", Usage: "ask the broker with this `ID`"}
}

func chosenReplica(c *cli.Context) (int32, error) {
	if !c.IsSet("broker-id") {
		return route.NoBroker, nil
	}
	return int32Flag(c, "broker-id", 0)
}

func requirePartition(c *cli.Context) (tp kafka.TopicPartition, err error) {
	tp.Topic, err = requireTopic(c)
	if err == nil {
		err = requireFlags(c, "partition")
	}
	if err == nil {
		tp.Partition, err = int32Flag(c, "partition", 0)
	}
	return tp, err
}

func runListTransactions(c *cli.Context) error {
	return withCluster(c, func(cluster *route.Cluster) error {
		listed, err := admin.ListTransactions(c.Context, cluster, c.Int64("duration-filter"))
		return errors.Join(err, printTable(c, listed, func(w io.Writer) { printTransactions(w, listed) }))
	})
}

func runDescribeTransaction(c *cli.Context) error {
	if c.String("transactional-id") == "" {
		return usagef(c, "--transactional-id is required")
	}
	return withCluster(c, func(cluster *route.Cluster) error {
		transaction, err := admin.DescribeTransaction(c.Context, cluster, c.String("transactional-id"))
		if err != nil {
			return err
		}
		return printTable(c, transaction, func(w io.Writer) { printTransaction(w, transaction, time.Now()) })
	})
}

func runDescribeProducers(c *cli.Context) error {
	tp, err := requirePartition(c)
	if err != nil {
		return err
	}
	broker, err := chosenReplica(c)
	if err != nil {
		return err
	}
	return withCluster(c, func(cluster *route.Cluster) error {
		producers, err := admin.DescribeProducers(c.Context, cluster, []kafka.TopicPartition{tp}, broker)
		if err != nil {
			return err
		}
		return printTable(c, producers, func(w io.Writer) { printProducers(w, producers) })
	})
}

func runFindHanging(c *cli.Context) error {
	search, err := hangingSearch(c)
	if err != nil {
		return err
	}
	return withCluster(c, func(cluster *route.Cluster) error {
		hanging, err := admin.FindHanging(c.Context, cluster, search)
		return errors.Join(err, printTable(c, hanging, func(w io.Writer) { printHanging(w, hanging, time.Now()) }))
	})
}

func hangingSearch(c *cli.Context) (search admin.HangingSearch, err error) {
	switch {
	case c.IsSet("partition"):
		var tp kafka.TopicPartition
		tp, err = requirePartition(c)
		search.Topic, search.Partition = tp.Topic, &tp.Partition
	case c.IsSet("topic"):
		search.Topic, err = requireTopic(c)
	case !c.IsSet("broker-id"):
		err = usagef(c, "give --topic or --broker-id")
	}
	if err != nil {
		return search, err
	}
	minutes, err := int32Flag(c, "max-transaction-timeout", 0)
	if err != nil {
		return search, err
	}
	search.WrittenBefore = time.UnixMilli(time.Now().UnixMilli() - int64(minutes)*time.Minute.Milliseconds())
	search.Broker, err = chosenReplica(c)
	return search, err
}

func runAbortTransaction(c *cli.Context) error {
	tp, err := requirePartition(c)
	if err != nil {
		return err
	}
	target, err := producerToAbort(c, tp)
	if err != nil {
		return err
	}
	return withCluster(c, func(cluster *route.Cluster) (err error) {
		if c.IsSet("start-offset") {
			target, err = admin.OpenTransactionAt(c.Context, cluster, tp, target.StartOffset)
		}
		if err == nil {
			err = admin.AbortTransaction(c.Context, cluster, target, c.Bool("even-if-live"))
		}
		if errors.Is(err, admin.ErrMayBeLive) {
			return fmt.Errorf("%w; to do so anyway, add --even-if-live", err)
		}
		if err != nil {
			return err
		}
		return printResult(c, target, func(w io.Writer) { fmt.Fprintf(w, "Aborted the transaction of producer %d in %s.\n", target.ID, tp) })
	})
}

// producerToAbort has either the start offset, or the id and the epochs.
func producerToAbort(c *cli.Context, tp kafka.TopicPartition) (admin.Producer, error) {
	target := admin.Producer{Topic: tp.Topic, Partition: tp.Partition, LastSequence: -1, LastTimestamp: -1, StartOffset: -1}
	way, err := actionFlags{"start-offset": nil, "producer-id": {"producer-epoch", "coordinator-epoch"}}.chosen(c)
	switch {
	case err != nil:
		return target, err
	case c.Int64(way) < 0:
		return target, usagef(c, "--%s cannot be negative", way)
	case way == "start-offset":
		target.StartOffset = c.Int64(way)
		return target, nil
	}
	if err := requireFlags(c, "producer-epoch", "coordinator-epoch"); err != nil {
		return target, err
	}
	epoch := c.Int("producer-epoch")
	if epoch < 0 || epoch > math.MaxInt16 {
		return target, usagef(c, "--producer-epoch %d: want 0 to %d", epoch, math.MaxInt16)
	}
	target.ID, target.Epoch = c.Int64(way), int16(epoch)
	target.CoordinatorEpoch, err = int32Flag(c, "coordinator-epoch", -1)
	return target, err
}
