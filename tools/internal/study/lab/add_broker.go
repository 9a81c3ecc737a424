package lab

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"github.com/gregor/gregor/internal/base/wait"
	"github.com/gregor/gregor/internal/cluster/topics"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/producer"
	"github.com/gregor/gregor/zkmeta"
)

// stream is a producer that keeps sending numbered records, to the partitions in turn.
type stream struct {
	acknowledged atomic.Int64
	stop         context.CancelFunc
	ended        outcome
	longestWait  time.Duration // Read it after the end.
}

func (x *experiment) startStream(partitions int) *stream {
	config := x.producerConfig(producer.AcksAll)
	x.must(config.Apply(settings{"enable.idempotence": "true"}))
	sender := x.producer(config)
	running, stop := context.WithCancel(x.lifetime)
	s := &stream{stop: stop, ended: make(outcome, 1)}
	x.atClose(func() error { stop(); return nil })
	go func() {
		var err error
		for i := 0; err == nil && wait.Sleep(running, 2*time.Millisecond); i++ {
			record, began := numbered(i, i+1)[0], time.Now()
			record.Partition = new(int32(i % partitions))
			if _, err = sender.SendSync(x.lifetime, record); err == nil {
				s.acknowledged.Add(1)
			}
			s.longestWait = max(s.longestWait, time.Since(began))
		}
		s.ended <- err
	}()
	return s
}

func (x *experiment) awaitMore(s *stream, records int64) {
	goal := s.acknowledged.Load() + records
	x.until("more records are acknowledged", func() bool {
		if !s.ended.pending() {
			x.must(<-s.ended)
		}
		return s.acknowledged.Load() >= goal
	})
}

func addBroker(x *experiment) {
	const describe = "topics --zookeeper $ZK --describe --topic " + topic
	x.step("A third broker joins two busy ones")
	x.start(setup{brokers: 2})
	partitions := x.createAs(topics.Spec{Name: topic, Replicas: slices.Repeat([][]int32{{1, 2}, {2, 1}}, 3)})
	load := x.startStream(len(partitions))
	x.awaitMore(load, 60)
	x.Say("A producer keeps sending to %d partitions, with acks=all and idempotence. We start broker 3.", len(partitions))
	_, err := x.cluster.AddBroker(x.ctx)
	x.must(err)
	x.awaitMore(load, 60)
	x.gregor("zk ls /brokers/ids --zookeeper $ZK")
	x.gregor(describe)
	x.check(recordsOn(x, 3, partitions) == 0, "It has registered, and has none of the %d records so far. A topic's replicas are written in its znode, and that has not changed.", load.acknowledged.Load())

	x.step("Partitions move only when someone asks")
	before := load.acknowledged.Load()
	led := reassign(x, partitions)
	x.awaitMore(load, 60)
	x.gregor(describe)
	x.check(led > 0 && recordsOn(x, 3, partitions) > 0, "Broker 3 copied its partitions as a follower and joined their ISRs, and only then were the old replicas dropped. It leads %d of %d.", led, len(partitions))

	x.step("Count the records")
	x.Say("We stop the producer, and read every partition from its start.")
	load.stop()
	x.must(x.await(load.ended))
	sent, intact := numbered(0, int(load.acknowledged.Load())), true
	for i, tp := range partitions {
		var want []string
		for n := i; n < len(sent); n += len(partitions) {
			want = append(want, string(sent[n].Value))
		}
		intact = intact && slices.Equal(values(x.readAll(tp)), want)
	}
	x.conclude(intact, "Nothing, until partitions are reassigned to it. That can be done under load: all %d records are there once and in order, "+
		"%d of them sent since the move began, and the longest wait for an acknowledgement was %v.", len(sent), int64(len(sent))-before, load.longestWait.Round(time.Millisecond))
}

// reassign spreads the partitions over three brokers, and returns how many the third then leads.
func reassign(x *experiment, partitions []kafka.TopicPartition) (led int) {
	const command = "reassign-partitions --zookeeper $ZK "
	save := func(name, content string) {
		x.must(os.WriteFile(filepath.Join(x.cluster.Dir, name), []byte(content), 0o600))
	}
	wanted := fmt.Sprintf(`{"topics":[{"topic":%q}]}`, topic)
	save("topics.json", wanted)
	x.Say("We write %s to topics.json, ask for a plan, and save that as plan.json.", wanted)
	const generate = command + "--generate --topics-to-move-json-file $DATA/topics.json --broker-list 1,2,3 --output json"
	save("plan.json", x.execute(generate))
	x.Quote("\n$ gregor " + generate + " > $DATA/plan.json\n")
	x.gregor(command + "--execute --reassignment-json-file $DATA/plan.json")
	x.until("the controller has removed the request", func() bool {
		nodes, err := x.conn.GetAll(x.ctx, []string{"/admin/reassign_partitions"})
		x.must(err)
		return !nodes[0].Exists
	})
	x.gregor(command + "--verify --reassignment-json-file $DATA/plan.json")
	x.Say("A leader that stays among the replicas keeps leading. An election gives each partition to the first of its new list.")
	x.awaitAll("every replica is in sync", partitions, func(s zkmeta.PartitionState) bool { return len(s.ISR) == 2 })
	x.gregor("preferred-replica-election --zookeeper $ZK")
	for _, tp := range partitions {
		if x.state(tp).Leader == 3 {
			led++
		}
	}
	return led
}

func recordsOn(x *experiment, id int32, partitions []kafka.TopicPartition) (count int) {
	for _, tp := range partitions {
		for _, s := range x.segments(id, tp) {
			for _, batch := range s.batches {
				count += int(batch.Count())
			}
		}
	}
	return count
}
