//go:build interop && full

package consumer_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gregor/gregor/consumer"
	"github.com/gregor/gregor/internal/base/errs"
	"github.com/gregor/gregor/test/peers"
	"github.com/gregor/gregor/test/testenv"
)

func init() { peers.PlayVictim((*poolJob).run) }

// poolJob is one life of a member that works in a pool, and notes each record in a file.
type poolJob struct {
	Topic, Output string
	Settings      map[string]string
	// Naive leaves out TrackDone.
	Naive bool
	// After so many records it leaves the group if Leaves is set. Otherwise one worker hangs while the rest go on, until the kill.
	Records int64
	Leaves  bool
}

func TestFullThePoolExampleLosesNothingUnderKillsAndRebalances(t *testing.T) {
	const each, partitions = 5000, 4
	s, _ := startGregor(t, 1)
	topic := s.newTopic(t, partitions)
	s.fill(t, 0, each, partitionsOf(topic, partitions)...)
	coordinator := func(strategy string) map[string]string {
		return map[string]string{
			"bootstrap.servers": s.bootstrap[0], "session.timeout.ms": "1000", "heartbeat.interval.ms": "50", "partition.assignment.strategy": strategy,
		}
	}
	// The runs mostly wait for sessions to end, so they all go at once, whatever -parallel says.
	var runs sync.WaitGroup
	defer runs.Wait()
	for group, job := range map[string]poolJob{
		"zookeeper":   {Settings: map[string]string{"zookeeper.connect": s.zooKeeper, "zookeeper.session.timeout.ms": "1000"}},
		"eager":       {Settings: coordinator("range")},
		"cooperative": {Settings: coordinator("cooperative-sticky")},
		"naive":       {Settings: coordinator("range"), Naive: true},
	} {
		job.Topic, job.Output, job.Settings["group.id"] = topic, filepath.Join(t.TempDir(), "handled"), group
		runs.Go(func() { t.Run(group, func(t *testing.T) { job.underFire(t, each, partitionsOf(topic, partitions)) }) })
	}
}

func (j poolJob) underFire(t *testing.T, each int64, partitions []consumer.TopicPartition) {
	config, err := j.config()
	testenv.Must(t, err)
	observer, total := open(t, config), each*int64(len(partitions))
	kills := peers.RunVictims(t, 3, func(random *rand.Rand) poolJob {
		next := j
		next.Records, next.Leaves = 1+random.Int64N(1500), random.IntN(4) == 0
		return next
	}, func() {
		for goal := total / 10; goal <= total; goal += total / 10 {
			testenv.Eventually(t, "progress", func() error {
				offsets, err := observer.Committed(t.Context(), partitions...)
				var sum int64
				for _, offset := range offsets {
					sum += offset
				}
				return errors.Join(err, differs(min(sum, goal), goal))
			})
		}
	})

	text, err := os.ReadFile(j.Output)
	testenv.Must(t, err)
	lines, distinct := strings.Fields(string(text)), map[string]bool{}
	for _, line := range lines {
		distinct[line] = true
	}
	lost := 0
	for _, tp := range partitions {
		for offset := range each {
			if !distinct[valueAt(tp, offset)] {
				lost++
			}
		}
	}
	t.Logf("%d kills: of %d records, %d lost and %d repeated", kills, total, lost, len(lines)-len(distinct))
	if kills < 2 || (lost > 0) != j.Naive {
		t.Fail()
	}
}

func (j poolJob) config() (consumer.Config, error) {
	config := consumer.DefaultConfig()
	config.Reset, config.TrackDone = consumer.Earliest, !j.Naive
	config.AutoCommitInterval, config.PendingWait, config.MaxPollRecords = 5*time.Millisecond, 5*time.Millisecond, 20
	return config, config.Apply(j.Settings)
}

func (j *poolJob) run(wanted context.Context) error {
	output, err := os.OpenFile(j.Output, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	config, configErr := j.config()
	if err = errors.Join(err, configErr); err != nil {
		return err
	}
	committed := make(chan struct{})
	config.Hooks.Commit = func(consumer.CommitEvent) {
		select {
		case committed <- struct{}{}:
		default:
		}
	}
	c, err := consumer.New(context.Background(), config)
	if err == nil {
		err = c.Subscribe(consumer.Subscription{Topics: []string{j.Topic}})
	}
	if err != nil {
		return err
	}
	wanted, leave := context.WithCancel(wanted)
	defer leave()
	var started atomic.Int64
	handle := func(record consumer.Record) error {
		switch last := started.Add(1) == j.Records; {
		case last && j.Leaves:
			leave()
		case last:
			hangUntilKilled(committed)
		}
		time.Sleep(rand.N(2 * time.Millisecond)) // So that records finish out of order.
		_, err := fmt.Fprintf(output, "%s\n", record.Value)
		return err
	}
	work := workInPool
	if j.Naive {
		work = workInNaivePool
	}
	err = errs.Unless(work(wanted, c, handle), context.Canceled)
	_ = c.Close(context.Background()) // A busy machine can cost a member its short session and its last commit, which only repeats records.
	return errors.Join(err, output.Close())
}

// hangUntilKilled lets commits be made behind its back. The first may have been under way already.
func hangUntilKilled(committed <-chan struct{}) {
	idle := time.After(time.Second) // A member without partitions commits nothing.
	for range 2 {
		select {
		case <-committed:
		case <-idle:
			peers.KillSelf()
		}
	}
	peers.KillSelf()
}

// workInNaivePool is workInPool without Done, so that each Poll counts the records of the last as dealt with.
func workInNaivePool(ctx context.Context, c *consumer.Consumer, handle func(consumer.Record) error) error {
	var pool errgroup.Group
	pool.SetLimit(8)
	for {
		records, err := c.Poll(ctx)
		if err != nil {
			return errors.Join(err, pool.Wait())
		}
		for _, record := range records {
			pool.Go(func() error { return handle(record) })
		}
	}
}
