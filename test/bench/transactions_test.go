//go:build bench && linux

package bench

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"
)

const (
	// A transaction has a record in each of so many partitions, keyed by its producer.
	transactionWidth = 2
	// Kafka refuses a producer's next transaction until the last one's markers are written. Both clients would wait 20 ms by default.
	transactionBackoff = 2 * time.Millisecond
)

var transactional = stream{size: 100, delivery: idempotent}

// transacting has each producer begin again as soon as it has committed.
func transacting(producers int) func(*trial) {
	return withEachLibrary(func(t *trial) {
		figure := Figure{t.label(fmt.Sprintf("Transactions, 3 replicas, %d at once", producers)), "commits/s", Goal{AtLeast: 2}}
		transact := map[library]func(string, int, time.Duration) ([]int64, time.Duration){franzGo: t.transactInGo, javaClient: t.transactInJava}[t.library]
		if t.library == franzGo && producers > 1 {
			t.warmth = cold // The coordinator is new code to the JVM.
		}
		t.repeat(func() {
			t.withTopic(partitions, func(topic string) {
				counts, took := transact(topic, producers, scaled(2*time.Second))
				t.record(figure, float64(t.readTransactions(topic, counts))/took.Seconds())
			})
		})
	})
}

func (t *trial) transactInJava(topic string, producers int, length time.Duration) (counts []int64, took time.Duration) {
	numbers, err := t.askJava("transact", topic, transactional, fmt.Sprint("producers=", producers), fmt.Sprint("width=", transactionWidth),
		fmt.Sprint("millis=", length.Milliseconds()), fmt.Sprint("retry.backoff.ms=", transactionBackoff.Milliseconds()))
	t.must(err)
	return numbers[1:], time.Duration(numbers[0])
}

func (t *trial) transactInGo(topic string, producers int, length time.Duration) (counts []int64, took time.Duration) {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	var clients []*kgo.Client
	for id := range producers {
		client := t.client(append(t.options(transactional),
			kgo.TransactionalID(fmt.Sprint("producer-", id)), kgo.ConcurrentTransactionsBackoff(transactionBackoff))...)
		defer client.Close()
		_, _, err := client.ProducerID(ctx)
		t.must(err)
		clients = append(clients, client)
	}
	var everyone errgroup.Group
	counts, began := make([]int64, producers), time.Now()
	for id, client := range clients {
		everyone.Go(func() (err error) {
			for err == nil && (counts[id] == 0 || time.Since(began) < length) {
				err = commitOne(ctx, client, topic, int32(id), counts[id])
				counts[id]++
			}
			return err
		})
	}
	t.must(everyone.Wait())
	return counts, time.Since(began)
}

func commitOne(ctx context.Context, client *kgo.Client, topic string, producer int32, number int64) error {
	if err := client.BeginTransaction(); err != nil {
		return err
	}
	var records []*kgo.Record
	for i := range int32(transactionWidth) {
		records = append(records, &kgo.Record{
			Topic: topic, Partition: (producer + i) % partitions, Key: []byte{byte(producer)}, Value: noise.at(producer, number, transactional.size),
		})
	}
	if err := client.ProduceSync(ctx, records...).FirstErr(); err != nil {
		return err
	}
	return client.EndTransaction(ctx, kgo.TryCommit)
}

// readTransactions checks that each producer's records are all committed, and in order.
func (t *trial) readTransactions(topic string, counts []int64) (total int) {
	for _, count := range counts {
		total += int(count)
	}
	next := make([][partitions]int64, len(counts))
	t.consume(total*transactionWidth, append(fromStart(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted())), func(record *kgo.Record) error {
		producer := int32(record.Key[0])
		number := next[producer][record.Partition]
		next[producer][record.Partition]++
		return noise.check(producer, number, transactional.size, record.Value)
	})
	return total
}
