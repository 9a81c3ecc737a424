package coordinator

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/txnlog"
)

var seeds = flag.Uint64("seeds", 100, "how many seeds the simulation of transactions runs")

// guard is a precaution that the simulation's wiring can leave out.
type guard string

const (
	answerAfterReplication  guard = "a request is answered once its record is replicated"
	markAfterReplication    guard = "markers wait until the decision is replicated"
	markersSerial           guard = "a leader writes a marker's serial once"
	markersLeaderEpoch      guard = "a marker is for one leader epoch"
	markersCoordinatorEpoch guard = "a deposed coordinator's markers are refused"
	verification            guard = "a transaction's first write is verified"
	vouchingEpoch           guard = "a deposed coordinator does not vouch"
	endsConnection          guard = "EndTxn is refused on a connection that was given up"
	offsetsConnection       guard = "TxnOffsetCommit is refused on a connection that was given up"
	stableOffsets           guard = "a consumer waits for pending offsets"
)

// cluster is one transactional id's coordinator, the partitions that it writes to, and its applications.
type cluster struct {
	scheduler
	t       *testing.T
	without guard

	leader, deposed *tenure
	brokers         [simBrokers]*tenure
	// tails are the logs of former coordinators that no later one has cut yet.
	tails               [][][]byte
	serial, producerIDs int64
	partitions          map[kafka.TopicPartition]*modelPartition

	newest   *application
	attempts []*attempt
	stopping bool
	// giveUpAt ends the wait for offsets that hang.
	giveUpAt time.Time
}

func (c *cluster) has(g guard) bool { return c.without != g }

func (c *cluster) must(err error) {
	if err != nil {
		c.t.Error(err)
	}
}

// simulate runs applications through faults, lets everything settle, and returns what went wrong.
func simulate(t *testing.T, seed uint64, without guard) error {
	const faulty, calm = 3 * time.Second, 3 * simTimeout
	c := &cluster{t: t, without: without, partitions: map[kafka.TopicPartition]*modelPartition{}}
	c.Rand, c.now = rand.New(rand.NewPCG(seed, 0)), time.UnixMilli(1e12)
	c.giveUpAt = c.now.Add(faulty + calm)
	all := append([]kafka.TopicPartition{simOffsets}, simOutputs...)
	for _, tp := range all {
		c.partitions[tp] = &modelPartition{cluster: c, TopicPartition: tp, writers: map[int64]*writer{}}
		c.partitions[tp].changeLeader()
	}
	c.leader = &tenure{cluster: c}
	if seed%2 == 1 { // The epochs run out on the way.
		_, value, err := txnlog.Encode("id", &txnlog.Transaction{Producer: txnlog.Producer{Epoch: lastEpoch - 3}, Updated: c.now})
		c.must(err)
		c.leader.log, c.leader.committed = [][]byte{value}, 1
	}
	c.failOver()
	c.startApplication()
	for range 2 + c.IntN(20) {
		c.after(c.upTo(faulty), c.failOver)
		c.after(c.upTo(faulty), c.partitions[all[c.IntN(len(all))]].changeLeader)
	}
	var attemptsBefore int
	c.after(faulty, func() { c.healed, attemptsBefore = true, len(c.attempts) })
	c.spawn(faulty, func() {
		progressed := func(a *attempt) bool { return a.toldSuccess }
		for !slices.ContainsFunc(c.attempts[attemptsBefore:], progressed) && c.now.Before(c.giveUpAt) {
			c.sleep(10 * time.Millisecond)
		}
		c.stopping = true
	})
	c.drain()
	if err := c.check(all); err != nil {
		return err
	}
	if !slices.ContainsFunc(c.attempts[attemptsBefore:], func(a *attempt) bool { return a.toldSuccess }) {
		return errors.New("stuck: no transaction ended after the faults")
	}
	return nil
}

// readCommitted gives what a consumer would get.
func (p *modelPartition) readCommitted() (read []*attempt, err error) {
	for i, e := range p.entries {
		if e.marker != nil {
			continue
		}
		ends := slices.IndexFunc(p.entries[i:], func(later entry) bool { return later.marker != nil && later.producerID == e.producerID })
		if ends < 0 {
			return nil, fmt.Errorf("hanging: no marker follows offset %d of %s", i, p.TopicPartition)
		}
		if p.entries[i+ends].marker.Commit {
			read = append(read, e.attempt)
		}
	}
	return read, nil
}

func (c *cluster) check(all []kafka.TopicPartition) error {
	read := map[kafka.TopicPartition][]*attempt{}
	for _, tp := range all {
		var err error
		if read[tp], err = c.partitions[tp].readCommitted(); err != nil {
			return err
		}
	}
	for _, a := range c.attempts {
		written, seen := append([]kafka.TopicPartition{simOffsets}, outputsOf(a.input)...), 0
		for _, tp := range written {
			if slices.Contains(read[tp], a) {
				seen++
			}
		}
		switch {
		case seen > 0 && !a.askedToCommit:
			return fmt.Errorf("aborted read: of input %d", a.input)
		case seen > 0 && seen < len(written):
			return fmt.Errorf("torn: input %d is in %d of %d partitions", a.input, seen, len(written))
		case seen == 0 && a.askedToCommit && a.toldSuccess:
			return fmt.Errorf("lost: input %d was acknowledged", a.input)
		}
	}
	return c.checkExactlyOnce(read)
}

// checkExactlyOnce wants the outputs of the inputs below the group's offset, once each and in order.
func (c *cluster) checkExactlyOnce(read map[kafka.TopicPartition][]*attempt) error {
	position := c.partitions[simOffsets].group.offsets[simInput].Offset
	for _, tp := range simOutputs {
		var got, want []int64
		for _, a := range read[tp] {
			got = append(got, a.input)
		}
		for input := range position {
			if slices.Contains(outputsOf(input), tp) {
				want = append(want, input)
			}
		}
		if !slices.Equal(got, want) {
			return fmt.Errorf("not exactly once: at offset %d, %s has %v", position, tp, got)
		}
	}
	return nil
}

func TestSimulatedTransactionsAreExactlyOnce(t *testing.T) {
	for seed := range *seeds {
		if err := simulate(t, seed, ""); err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
	}
}

func TestTheSimulationFailsWithoutAnyOneGuard(t *testing.T) {
	for _, without := range []guard{
		answerAfterReplication, markAfterReplication, markersSerial, markersLeaderEpoch, markersCoordinatorEpoch,
		verification, vouchingEpoch, endsConnection, offsetsConnection, stableOffsets,
	} {
		t.Run(string(without), func(t *testing.T) {
			for seed := range uint64(2000) {
				if err := simulate(t, seed, without); err != nil {
					t.Logf("seed %d: %.100v", seed, err)
					return
				}
			}
			t.Error("every seed passed")
		})
	}
}
