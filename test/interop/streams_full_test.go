//go:build interop && full

package interop

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gregor/gregor/internal/base/process"
	"github.com/gregor/gregor/internal/localcluster"
	"github.com/gregor/gregor/test/peers"
	"github.com/gregor/gregor/test/testenv"
)

var countedWords = strings.Fields("one morning gregor samsa woke from troubled dreams and found himself 变形")

// counting is a Streams application at work on brokers that can be killed.
type counting struct {
	t       *testing.T
	cluster *localcluster.Cluster
	admin   *kadm.Client
	program peers.Program
	app     *process.Process

	reader *kgo.Client
	// counts are those that the reader has seen committed.
	counts map[string]int
}

func TestFullStreamsCountsExactlyOnceThroughKills(t *testing.T) {
	c := startCounting(t)
	stopFeeding := c.feed()
	state := t.TempDir()
	c.startApp(state)
	c.awaitCommit()

	// The state directory names the transactional id, so this successor aborts the open transaction.
	c.freezeInATransaction()
	testenv.Must(t, c.app.Kill())
	c.startApp(state)
	c.awaitCommit()

	c.killAndRestart(c.cluster.Broker(c.freezeInATransaction().Coordinator))
	c.freezeInATransaction()
	c.killAndRestart(c.cluster.Brokers()...)

	// With no state, this one waits for the transaction's timeout, and restores the counts from the changelog.
	open := c.freezeInATransaction()
	testenv.Must(t, errors.Join(c.app.Kill(), c.cluster.Broker(open.Coordinator).Kill()))
	c.startApp(t.TempDir())
	testenv.Must(t, c.cluster.Broker(open.Coordinator).Start(testenv.Context(t)))

	each := stopFeeding()
	c.readUntil(func() bool {
		for _, word := range countedWords {
			if c.counts[word] < each {
				return false
			}
		}
		return true
	})
	t.Logf("%d words were each counted from 1 to %d", len(countedWords), each)
}

func startCounting(t *testing.T) *counting {
	ctx := testenv.Context(t)
	cluster, err := localcluster.Start(ctx, localcluster.Config{Brokers: 3, Binary: testenv.Binary(t), Settings: map[string]string{
		"zookeeper.session.timeout.ms": "2000", "offsets.topic.num.partitions": "3", "transaction.state.log.num.partitions": "3",
		"transaction.abort.timed.out.transaction.cleanup.interval.ms": "500",
	}})
	testenv.Must(t, err)
	testenv.Cleanup(t, cluster.Close)
	c := &counting{t: t, cluster: cluster, program: peers.Kafka39.Compile(t, "testdata/ExactCount.java"), counts: map[string]int{}}
	c.admin = kadm.NewClient(testenv.NewClient(t, cluster.Bootstrap()))
	created, err := c.admin.CreateTopics(ctx, partitions, 3, nil, "words", "counts")
	testenv.Must(t, errors.Join(err, created.Error()))
	c.reader = testenv.NewClient(t, cluster.Bootstrap(), kgo.ConsumeTopics("counts"), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	return c
}

// feed numbers each word's records, and keeps them in one partition, so that the number is the right count.
func (c *counting) feed() (stop func() (each int)) {
	client := testenv.NewClient(c.t, c.cluster.Bootstrap(), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.UnknownTopicRetries(-1))
	ctx, cancel := context.WithCancel(c.t.Context())
	var feeding sync.WaitGroup
	c.t.Cleanup(feeding.Wait)
	each := 0
	feeding.Go(func() {
		for pace := time.Tick(25 * time.Millisecond); ctx.Err() == nil; <-pace {
			each++
			for i, word := range countedWords {
				record := &kgo.Record{Topic: "words", Partition: int32(i % partitions), Value: fmt.Append(nil, word, " ", each)}
				client.Produce(c.t.Context(), record, nil) // The counts show one that failed.
			}
		}
	})
	return func() int {
		cancel()
		feeding.Wait()
		return each
	}
}

func (c *counting) startApp(stateDir string) {
	cmd := c.program.Command(c.t, "ExactCount", strings.Join(c.cluster.Bootstrap(), ","), stateDir)
	app, err := process.Start(cmd, filepath.Join(c.t.TempDir(), "output"))
	testenv.Must(c.t, err)
	testenv.Cleanup(c.t, func() error {
		if c.t.Failed() {
			c.t.Logf("the application said:\n%s", app.LastLines(40))
		}
		return app.Kill()
	})
	c.app = app
}

// readUntil demands that each word's counts are 1, 2, 3 and so on, and each for the record of that number.
func (c *counting) readUntil(enough func() bool) {
	c.t.Helper()
	for ctx := testenv.Context(c.t); !enough(); {
		fetches := c.reader.PollFetches(ctx)
		if ctx.Err() != nil {
			c.t.Fatalf("the counts stay at %v", c.counts)
		}
		for _, record := range fetches.Records() {
			word := string(record.Key)
			c.counts[word]++
			if want := fmt.Sprint(c.counts[word], c.counts[word]); string(record.Value) != want {
				c.t.Fatalf("%s has %q at offset %d of partition %d; want %q", word, record.Value, record.Offset, record.Partition, want)
			}
		}
	}
}

// awaitCommit waits for the count of a record that has not been written yet.
func (c *counting) awaitCommit() {
	c.t.Helper()
	var written int
	testenv.Eventually(c.t, "the end of the input", func() error {
		ends, err := c.admin.ListEndOffsets(c.t.Context(), "words")
		written = int(ends["words"][0].Offset) / (len(countedWords) / partitions)
		return errors.Join(err, ends.Error())
	})
	c.readUntil(func() bool { return c.counts[countedWords[0]] > written })
}

// freezeInATransaction stops the application at a moment when it has written counts, and not asked to commit them.
func (c *counting) freezeInATransaction() (open kadm.DescribedTransaction) {
	c.t.Helper()
	testenv.Eventually(c.t, "an open transaction", func() (err error) {
		testenv.Must(c.t, c.app.Pause())
		if open, err = c.openTransaction(); err != nil {
			testenv.Must(c.t, c.app.Resume())
		}
		return err
	})
	return open
}

func (c *counting) openTransaction() (kadm.DescribedTransaction, error) {
	ctx := c.t.Context()
	stable, stableErr := c.admin.ListCommittedOffsets(ctx, "counts")
	high, highErr := c.admin.ListEndOffsets(ctx, "counts")
	described, err := c.admin.DescribeTransactions(ctx)
	if err = errors.Join(err, stableErr, highErr, stable.Error(), high.Error()); err != nil {
		return kadm.DescribedTransaction{}, err
	}
	for _, transaction := range described {
		if transaction.State == "Ongoing" && stable["counts"][0].Offset < high["counts"][0].Offset {
			return transaction, nil
		}
	}
	return kadm.DescribedTransaction{}, fmt.Errorf("there are %+v", described)
}

// killAndRestart lets the frozen application go on once the brokers are dead.
func (c *counting) killAndRestart(victims ...*localcluster.Broker) {
	c.t.Helper()
	for _, victim := range victims {
		testenv.Must(c.t, victim.Kill())
	}
	testenv.Must(c.t, c.app.Resume())
	for _, victim := range victims {
		testenv.Must(c.t, victim.Start(testenv.Context(c.t)))
	}
	c.awaitCommit()
}
