//go:build interop && full

package producer_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gregor/gregor/consumer"
	"github.com/gregor/gregor/internal/base/errs"
	"github.com/gregor/gregor/producer"
	"github.com/gregor/gregor/test/peers"
	"github.com/gregor/gregor/test/testcluster"
	"github.com/gregor/gregor/test/testenv"
)

func init() { peers.PlayVictim((*shouter).run) }

// shouter is one life of the manual's loop. Its name is new, so no successor ends the transaction that it leaves open.
type shouter struct {
	Bootstrap, Instance string
	Strategy            consumer.Strategy
	// After so many batches, and then Linger, it is killed, or with Leaves it stops by itself.
	Batches int32
	Linger  time.Duration
	Leaves  bool
}

func (s *shouter) run(wanted context.Context) error {
	ctx, leave := context.WithCancel(wanted)
	defer leave()
	reading, writing := consumer.DefaultConfig(), producer.DefaultConfig()
	reading.Bootstrap, reading.Strategy, reading.MaxPollRecords = []string{s.Bootstrap}, s.Strategy, 10
	reading.SessionTimeout, reading.HeartbeatInterval = 700*time.Millisecond, 50*time.Millisecond
	writing.Bootstrap, writing.TransactionTimeout = reading.Bootstrap, 1500*time.Millisecond
	end := peers.KillSelf
	if s.Leaves {
		end = leave
	}
	var batches atomic.Int32
	writing.Hooks.Outcome = func(producer.OutcomeEvent) {
		if batches.Add(1) == s.Batches {
			time.AfterFunc(s.Linger, end)
		}
	}
	err := shout(ctx, reading, writing, s.Instance)
	if errs.IsAny(err, context.Canceled, producer.ErrFenced) { // A busy machine can outlast the short timeout.
		return nil
	}
	return err
}

func TestFullTheManualsLoopIsExactUnderKillsAndRebalances(t *testing.T) {
	c := testcluster.Start(t, 1, map[string]string{
		"group.min.session.timeout.ms": "10", "offsets.topic.num.partitions": "1", "transaction.state.log.num.partitions": "1",
		"transaction.abort.timed.out.transaction.cleanup.interval.ms": "100",
	})
	wantEachWordShoutedOnce(t, c.Addr(1), consumer.Range)
}

func wantEachWordShoutedOnce(t *testing.T, bootstrap string, strategy consumer.Strategy) {
	const words, partitions = 3000, 4
	ctx, client := testenv.Context(t), testenv.NewClient(t, []string{bootstrap}, kgo.RecordPartitioner(kgo.RoundRobinPartitioner()))
	admin := kadm.NewClient(client)
	_, err := admin.CreateTopics(ctx, partitions, 1, nil, "words", "shouts")
	testenv.Must(t, err)
	var input []*kgo.Record
	for i := range words {
		input = append(input, &kgo.Record{Topic: "words", Key: []byte(strconv.Itoa(i / 10)), Value: fmt.Append(nil, "w", i)})
	}
	testenv.Must(t, client.ProduceSync(ctx, input...).FirstErr())

	kills := peers.RunVictims(t, 3, func(random *rand.Rand) shouter {
		return shouter{
			Bootstrap: bootstrap, Instance: fmt.Sprint(random.Int64()), Strategy: strategy,
			Batches: 1 + random.Int32N(80), Linger: time.Duration(random.Int64N(int64(10 * time.Millisecond))), Leaves: random.IntN(4) == 0,
		}
	}, func() {
		for goal := int64(words / 10); goal <= words; goal += words / 10 {
			testenv.Eventually(t, "progress", func() error {
				offsets, err := admin.FetchOffsets(t.Context(), "shouters")
				var sum int64
				offsets.Each(func(o kadm.OffsetResponse) { sum += o.At })
				if sum < goal {
					return errors.Join(err, fmt.Errorf("%d are committed", sum))
				}
				return nil
			})
		}
	})

	committed, all := readShouts(t, bootstrap, kgo.ReadCommitted()), readShouts(t, bootstrap, kgo.ReadUncommitted())
	aborted := 0
	for i := range words {
		word := fmt.Sprint("W", i)
		if committed[word] != 1 {
			t.Fatalf("%s was shouted %d times", word, committed[word])
		}
		aborted += all[word] - 1
	}
	t.Logf("%d kills, %d aborted records", kills, aborted)
	if kills < 3 || aborted == 0 {
		t.Error("that proves too little")
	}
}

// readShouts counts each value, up to a record that it puts at the end of each partition.
func readShouts(t *testing.T, bootstrap string, isolation kgo.IsolationLevel) map[string]int {
	ctx, last, counts := testenv.Context(t), fmt.Sprint("last", isolation), map[string]int{}
	client := testenv.NewClient(t, []string{bootstrap}, kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ConsumeTopics("shouts"), kgo.FetchIsolationLevel(isolation))
	for partition := range int32(4) {
		testenv.Must(t, client.ProduceSync(ctx, &kgo.Record{Topic: "shouts", Partition: partition, Value: []byte(last)}).FirstErr())
	}
	for counts[last] < 4 {
		fetches := client.PollFetches(ctx)
		testenv.Must(t, fetches.Err())
		fetches.EachRecord(func(r *kgo.Record) { counts[string(r.Value)]++ })
	}
	return counts
}
