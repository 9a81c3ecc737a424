//go:build interop

package fault

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/test/testenv"
)

// A client's next transaction starts with the AddPartitionsToTxn after its EndTxn.
var delays = []delay{
	{"EndTxn repeated after a lost answer", kmsg.EndTxn, nil},
	{"EndTxn late, between transactions", kmsg.EndTxn, []kmsg.Key{kmsg.EndTxn, kmsg.AddPartitionsToTxn}},
	{"EndTxn late, early in the next transaction", kmsg.EndTxn, []kmsg.Key{kmsg.EndTxn, kmsg.AddPartitionsToTxn, kmsg.Produce}},
	{"EndTxn late, before the next offsets", kmsg.EndTxn, []kmsg.Key{kmsg.EndTxn, kmsg.AddPartitionsToTxn, kmsg.AddOffsetsToTxn}},
	{"EndTxn late, before the next EndTxn", kmsg.EndTxn, []kmsg.Key{kmsg.EndTxn, kmsg.AddPartitionsToTxn, kmsg.EndTxn}},
	{"Produce late, between transactions", kmsg.Produce, []kmsg.Key{kmsg.EndTxn, kmsg.AddPartitionsToTxn}},
	{"Produce late, in the next transaction", kmsg.Produce, []kmsg.Key{kmsg.EndTxn, kmsg.AddPartitionsToTxn, kmsg.EndTxn}},
	{"TxnOffsetCommit late, between transactions", kmsg.TxnOffsetCommit, []kmsg.Key{kmsg.EndTxn, kmsg.AddPartitionsToTxn}},
	{"TxnOffsetCommit late, in the next transaction", kmsg.TxnOffsetCommit, []kmsg.Key{kmsg.EndTxn, kmsg.AddPartitionsToTxn, kmsg.EndTxn}},
}

// transactionFaults are those of transactional clients, and of the way to them.
func transactionFaults() []fault {
	kinds := []fault{
		{name: "processor crashed in a transaction", weight: 2, inject: func(t *trial) { t.interrupt(crash) }},
		{name: "zombie replaced under its transactional id", weight: 4, inject: func(t *trial) { t.interrupt(freeze) }},
		{name: "transaction abandoned until its timeout", weight: 2, inject: func(t *trial) { t.abandon(time.Second) }},
		{name: "first Produce racing with its abort", weight: 2, inject: (*trial).produceAroundAbort},
	}
	for _, d := range delays {
		kinds = append(kinds, fault{name: d.name, weight: 1, inject: func(t *trial) { t.delay(d) }})
	}
	return kinds
}

// keepDelaying makes late requests meet the other faults too.
func (p *pipelines) keepDelaying() {
	for pace := time.Tick(500 * time.Millisecond); p.workCtx.Err() == nil; <-pace {
		p.rig.relay.plan(delays[rand.IntN(len(delays))])
	}
}

func (t *trial) delay(d delay) {
	before := t.relay.deliveries()[d.name]
	t.relay.plan(d)
	testenv.Eventually(t.t, d.name, func() error {
		if t.relay.deliveries()[d.name] == before {
			return errors.New("no broker has answered one")
		}
		return nil
	})
}

func (t *trial) interrupt(what interruption) {
	w := t.pipelines.workers[t.random.IntN(len(t.pipelines.workers))]
	select {
	case w.interruptions <- what:
	case <-time.After(testenv.Patience):
		t.t.Fatalf("%s opens no transaction", w.id)
	}
}

// stray is a producer that begins one transaction and never commits. Each has its own id, so that
// no later transaction can end what it leaves hanging. It goes around the relay.
type stray struct {
	*kgo.Client
	id     string
	number int
}

func (t *trial) newStray(timeout time.Duration) stray {
	number := t.pipelines.history.begin(transaction{application: "stray", results: 1})
	id := fmt.Sprint("stray-", number)
	client := testenv.NewClient(t.t, t.Bootstrap(), kgo.TransactionalID(id), kgo.TransactionTimeout(timeout), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	return stray{client, id, number}
}

// abandon leaves a record and an offset in a transaction for the coordinator to abort.
func (t *trial) abandon(timeout time.Duration) {
	testenv.Eventually(t.t, "an open transaction", func() error {
		s, ctx := t.newStray(timeout), testenv.Context(t.t)
		defer s.Close()
		if err := s.BeginTransaction(); err != nil {
			return err
		}
		record := &kgo.Record{Topic: resultsTopic, Partition: t.random.Int32N(partitions), Value: result{transaction: s.number}.value()}
		if err := s.ProduceSync(ctx, record).FirstErr(); err != nil {
			return err
		}
		return testenv.SendOffsets(ctx, s.Client, t.pipelines.workers[0].application, topic, map[int32]int64{0: 0})
	})
}

// produceAroundAbort sends a partition's first batch just before the abort's marker, or after it.
// A leader that took it afterwards would have a transaction that nobody ends.
func (t *trial) produceAroundAbort() {
	const producers = 5
	for range producers {
		testenv.Eventually(t.t, "an abort", func() error {
			s := t.newStray(transactionTimeout)
			defer s.Close()
			return t.raceWithAbort(s, t.random.Int32N(partitions), time.Duration(t.random.Int64N(int64(5*time.Millisecond))))
		})
	}
}

func (t *trial) raceWithAbort(s stray, partition int32, lateBy time.Duration) error {
	ctx := testenv.Context(t.t)
	id, epoch, err := s.ProducerID(ctx)
	if err != nil {
		return err
	}
	topics, err := t.pipelines.admin.ListTopics(ctx, resultsTopic)
	if err != nil {
		return err
	}
	add := kmsg.AddPartitionsToTxnRequest{TransactionalID: s.id, ProducerID: id, ProducerEpoch: epoch, Topics: []kmsg.AddPartitionsToTxnRequestTopic{
		{Topic: resultsTopic, Partitions: []int32{partition}},
	}}
	if _, err := add.RequestWith(ctx, s); err != nil { // If it is refused, so is the abort.
		return err
	}
	produce := kmsg.ProduceRequest{TransactionID: &s.id, Acks: -1, Topics: []kmsg.ProduceRequestTopic{{Topic: resultsTopic, Partitions: []kmsg.ProduceRequestTopicPartition{
		{Partition: partition, Records: firstBatch(id, epoch, result{transaction: s.number}.value())},
	}}}}
	var producing sync.WaitGroup
	defer producing.Wait()
	producing.Go(func() {
		<-time.After(lateBy)
		// It may be taken or refused. The verdict shows whether that was right.
		_, _ = produce.RequestWith(ctx, s.Broker(int(topics[resultsTopic].Partitions[partition].Leader)))
	})
	ended, err := (&kmsg.EndTxnRequest{TransactionalID: s.id, ProducerID: id, ProducerEpoch: epoch}).RequestWith(ctx, s)
	if err != nil {
		return err
	}
	return kerr.ErrorForCode(ended.ErrorCode)
}

func firstBatch(producerID int64, epoch int16, value []byte) []byte {
	const transactional, lengthAt, crcAt, attributesAt = 0x10, 8, 17, 21
	record, now := kmsg.Record{Value: value}, time.Now().UnixMilli()
	record.Length = int32(len(record.AppendTo(nil)) - 1)
	batch := (&kmsg.RecordBatch{
		Magic: 2, Attributes: transactional, FirstTimestamp: now, MaxTimestamp: now,
		ProducerID: producerID, ProducerEpoch: epoch, NumRecords: 1, Records: record.AppendTo(nil),
	}).AppendTo(nil)
	binary.BigEndian.PutUint32(batch[lengthAt:], uint32(len(batch)-lengthAt-4))
	binary.BigEndian.PutUint32(batch[crcAt:], crc32.Checksum(batch[attributesAt:], crc32.MakeTable(crc32.Castagnoli)))
	return batch
}
