package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/internal/base/errs"
	"github.com/gregor/gregor/internal/base/wait"
	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/kafka"
)

// ListedTransaction is a transactional id, and the state of its latest transaction.
type ListedTransaction struct {
	TransactionalID string `json:"transactionalId"`
	Coordinator     int32  `json:"coordinator"`
	ProducerID      int64  `json:"producerId"`
	State           string `json:"state"`
}

// Transaction is all that a coordinator tells of a transactional id.
type Transaction struct {
	ListedTransaction
	ProducerEpoch int16 `json:"producerEpoch"`
	TimeoutMillis int32 `json:"timeoutMs"`
	// StartMillis is -1 before the first transaction.
	StartMillis int64 `json:"startTimeMs"`
	// Partitions are those of the transaction that have no marker yet.
	Partitions []kafka.TopicPartition `json:"partitions"`
}

// ListTransactions asks every broker. With longerThanMillis of 0 or more, it lists only the transactions that
// began so long ago. It returns what it learnt beside an error for the rest. Brokers leave out the ids
// that the user may not describe.
func ListTransactions(ctx context.Context, cluster *route.Cluster, longerThanMillis int64) ([]ListedTransaction, error) {
	return listTransactions(ctx, cluster, kmsg.ListTransactionsRequest{DurationFilterMillis: longerThanMillis})
}

func listTransactions(ctx context.Context, cluster *route.Cluster, filter kmsg.ListTransactionsRequest) ([]ListedTransaction, error) {
	lists, err := askEach(ctx, cluster, nil, func(conn *route.Conn) (listed []ListedTransaction, err error) {
		err = whileLoading(ctx, func() error {
			listed, err = listTransactionsAt(ctx, conn, filter)
			return err
		})
		return listed, err
	})
	all := append([]ListedTransaction{}, slices.Concat(lists...)...)
	slices.SortFunc(all, func(a, b ListedTransaction) int { return cmp.Compare(a.TransactionalID, b.TransactionalID) })
	return all, errors.Join(err, checkCoordinators(ctx, cluster))
}

func listTransactionsAt(ctx context.Context, conn *route.Conn, request kmsg.ListTransactionsRequest) (listed []ListedTransaction, err error) {
	const firstWithDuration = 1
	if _, err := conn.Version(kmsg.ListTransactions, firstWithDuration, firstWithDuration); err != nil && request.DurationFilterMillis >= 0 {
		return nil, fmt.Errorf("a filter by duration needs Kafka 3.8: %w", err)
	}
	response, err := route.Ask[*kmsg.ListTransactionsResponse](ctx, conn, &request, firstWithDuration)
	if err != nil {
		return nil, err
	}
	for _, state := range response.TransactionStates {
		listed = append(listed, ListedTransaction{state.TransactionalID, conn.Broker.ID, state.ProducerID, state.TransactionState})
	}
	return listed, kerr.ErrorForCode(response.ErrorCode)
}

// whileLoading asks again until a new coordinator has read its log.
func whileLoading(ctx context.Context, ask func() error) error {
	for {
		if err := ask(); !errors.Is(err, kerr.CoordinatorLoadInProgress) || !wait.Sleep(ctx, 100*time.Millisecond) {
			return err
		}
	}
}

// checkCoordinators fails if some transactional ids have none, since no broker would mention those.
func checkCoordinators(ctx context.Context, cluster *route.Cluster) error {
	if topics, err := cluster.Topics(ctx); !slices.Contains(topics, kafka.TransactionsTopic) {
		return err
	}
	partitions, err := cluster.Partitions(ctx, kafka.TransactionsTopic)
	if i := slices.IndexFunc(partitions, func(p route.Partition) bool { return p.Leader == route.NoBroker }); i >= 0 {
		return fmt.Errorf("%s-%d has no leader, so its transactions are missing: %w", kafka.TransactionsTopic, i, kerr.LeaderNotAvailable)
	}
	return err
}

// DescribeTransaction asks every broker, since looking for the coordinator would create __transaction_state.
func DescribeTransaction(ctx context.Context, cluster *route.Cluster, transactionalID string) (Transaction, error) {
	type answer struct {
		Transaction
		refusal error
	}
	answers, unasked := askEach(ctx, cluster, nil, func(conn *route.Conn) (a answer, err error) {
		a.Transaction, err = describeTransactionAt(ctx, conn, transactionalID)
		if errs.IsAny(err, kerr.NotCoordinator, kerr.TransactionalIDNotFound) {
			a.refusal, err = err, nil
		}
		return a, err
	})
	if i := slices.IndexFunc(answers, func(a answer) bool { return a.refusal == nil }); i >= 0 {
		return answers[i].Transaction, nil
	}
	if !slices.ContainsFunc(answers, func(a answer) bool { return errors.Is(a.refusal, kerr.TransactionalIDNotFound) }) {
		if err := errors.Join(unasked, checkCoordinators(ctx, cluster)); err != nil {
			return Transaction{}, err
		}
	}
	return Transaction{}, kafka.Refuse(kerr.TransactionalIDNotFound, "no coordinator knows the transactional id %q", transactionalID)
}

func describeTransactionAt(ctx context.Context, conn *route.Conn, transactionalID string) (Transaction, error) {
	var state kmsg.DescribeTransactionsResponseTransactionState
	err := whileLoading(ctx, func() error {
		request := &kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{transactionalID}}
		response, err := route.Ask[*kmsg.DescribeTransactionsResponse](ctx, conn, request, 0)
		if err != nil {
			return err
		}
		if len(response.TransactionStates) != 1 {
			return errors.New("it left the transactional id out of its answer")
		}
		state = response.TransactionStates[0]
		return kerr.ErrorForCode(state.ErrorCode)
	})
	t := Transaction{
		ListedTransaction: ListedTransaction{transactionalID, conn.Broker.ID, state.ProducerID, state.State},
		ProducerEpoch:     state.ProducerEpoch, TimeoutMillis: state.TimeoutMillis, StartMillis: state.StartTimestamp, Partitions: []kafka.TopicPartition{},
	}
	for _, topic := range state.Topics {
		for _, partition := range topic.Partitions {
			t.Partitions = append(t.Partitions, kafka.TopicPartition{Topic: topic.Topic, Partition: partition})
		}
	}
	slices.SortFunc(t.Partitions, kafka.TopicPartition.Compare)
	return t, err
}
