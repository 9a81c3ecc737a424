package main

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/gregor/gregor/tools/internal/admin"
)

// The columns are those of kafka-transactions.sh.

func printTransactions(w io.Writer, listed []admin.ListedTransaction) {
	fmt.Fprintln(w, "TransactionalId\tCoordinator\tProducerId\tTransactionState")
	for _, t := range listed {
		tableRow(w, t.TransactionalID, fmt.Sprint(t.Coordinator), fmt.Sprint(t.ProducerID), t.State)
	}
}

func printTransaction(w io.Writer, t admin.Transaction, now time.Time) {
	fmt.Fprintln(w, "CoordinatorId\tTransactionalId\tProducerId\tProducerEpoch\tTransactionState\tTransactionTimeoutMs\t"+
		"CurrentTransactionStartTimeMs\tTransactionDurationMs\tTopicPartitions")
	duration := "None"
	if t.StartMillis >= 0 {
		duration = fmt.Sprint(now.UnixMilli() - t.StartMillis)
	}
	var partitions []string
	for _, tp := range t.Partitions {
		partitions = append(partitions, tp.String())
	}
	tableRow(w, fmt.Sprint(t.Coordinator), t.TransactionalID, fmt.Sprint(t.ProducerID), fmt.Sprint(t.ProducerEpoch), t.State,
		fmt.Sprint(t.TimeoutMillis), noneIfNegative(t.StartMillis), duration, strings.Join(partitions, ","))
}

func printProducers(w io.Writer, producers []admin.Producer) {
	fmt.Fprintln(w, "ProducerId\tProducerEpoch\tLatestCoordinatorEpoch\tLastSequence\tLastTimestamp\tCurrentTransactionStartOffset")
	for _, p := range producers {
		fmt.Fprintf(w, "%d\t%d\t%d\t%d\t%d\t%s\n", p.ID, p.Epoch, p.CoordinatorEpoch, p.LastSequence, p.LastTimestamp, noneIfNegative(p.StartOffset))
	}
}

func printHanging(w io.Writer, hanging []admin.Producer, now time.Time) {
	fmt.Fprintln(w, "Topic\tPartition\tProducerId\tProducerEpoch\tCoordinatorEpoch\tStartOffset\tLastTimestamp\tDuration(min)")
	for _, p := range hanging {
		minutes := (now.UnixMilli() - p.LastTimestamp) / time.Minute.Milliseconds()
		fmt.Fprintf(w, "%s\t%d\t%d\t%d\t%d\t%d\t%d\t%d\n", p.Topic, p.Partition, p.ID, p.Epoch, p.CoordinatorEpoch, p.StartOffset, p.LastTimestamp, minutes)
	}
}

func noneIfNegative(number int64) string {
	if number < 0 {
		return "None"
	}
	return fmt.Sprint(number)
}
