//go:build interop

package fault

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/gregor/gregor/consumer"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/test/testenv"
)

// lastValue ends each partition of the output.
const lastValue = "the end"

// Small segments make both coordinators load logs that were compacted.
var transactionSettings = map[string]string{
	"transaction.state.log.num.partitions":                        "3",
	"transaction.state.log.segment.bytes":                         "65536",
	"offsets.topic.segment.bytes":                                 "65536",
	"transaction.abort.timed.out.transaction.cleanup.interval.ms": "200",
}

// pipelines are applications that each turn every record of the load into one result, exactly
// once, and the readers of those results.
type pipelines struct {
	rig     *rig
	admin   *kadm.Client
	history *txnHistory
	workers []*worker
	readers []string

	workCtx, readCtx         context.Context
	stopWorking, stopReading context.CancelFunc
	working, reading         sync.WaitGroup
}

func newPipelines(r *rig) *pipelines {
	p := &pipelines{rig: r, admin: kadm.NewClient(testenv.NewClient(r.t, r.Bootstrap())), history: &txnHistory{}}
	p.workCtx, p.stopWorking = context.WithCancel(r.t.Context())
	p.readCtx, p.stopReading = context.WithCancel(r.t.Context())
	r.t.Cleanup(p.working.Wait)
	r.t.Cleanup(p.reading.Wait)
	return p
}

func startPipelines(r *rig) *pipelines {
	p := newPipelines(r)
	p.addApplication("franz-members", 2, openFranzMember)
	p.addApplication("franz-loner", 1, openFranzLoner)
	p.addApplication("gregor-members", 2, openGregorMember)
	p.readWithGregor()
	p.readWithFranz("franz-go", kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	for version := range int16(4) { // These know nothing of transactions.
		p.readWithFranz(fmt.Sprint("Fetch v", version), fetchUpTo(version))
	}
	p.awaitCommits(0)
	p.working.Go(p.keepDelaying)
	return p
}

func fetchUpTo(version int16) kgo.Opt {
	versions := kversion.Stable()
	versions.SetMaxKeyVersion(kmsg.Fetch.Int16(), version)
	return kgo.MaxVersions(versions)
}

func (p *pipelines) addApplication(name string, workers int, open func(context.Context, *worker) (processor, error)) {
	for i := range workers {
		w := &worker{pipelines: p, application: name, id: fmt.Sprint(name, "-", i), open: open, interruptions: make(chan interruption)}
		w.lastCommitted.Store(-1)
		p.workers = append(p.workers, w)
		p.working.Go(func() { w.run(p.workCtx, func() {}) })
	}
}

func (p *pipelines) applications() (names []string) {
	for _, w := range p.workers {
		names = append(names, w.application)
	}
	return slices.Compact(names)
}

func (p *pipelines) receive(reader, topic string, at position, value []byte) {
	switch {
	case string(value) == lastValue:
	case topic == resultsTopic:
		p.history.received(reader, parseResult(at, value))
	default:
		p.history.saw(reader, parseNumber(value))
	}
}

func parseNumber(value []byte) int {
	number, err := strconv.Atoi(string(value))
	if err != nil {
		return -1 // It matches nothing that was written.
	}
	return number
}

func (p *pipelines) readWithFranz(name string, option kgo.Opt) {
	client := testenv.NewClient(p.rig.t, p.rig.Bootstrap(), kgo.ConsumeTopics(resultsTopic, latestTopic), option)
	p.readers = append(p.readers, name)
	p.reading.Go(func() {
		for pace := time.Tick(commitInterval); p.readCtx.Err() == nil; <-pace {
			for _, record := range buffered(client) {
				p.receive(name, record.Topic, position{record.Partition, record.Offset}, record.Value)
			}
		}
	})
}

func (p *pipelines) readWithGregor() {
	const name = "Gregor's consumer"
	config := p.rig.consumerConfig("")
	reader, err := consumer.New(p.readCtx, config)
	testenv.Must(p.rig.t, err)
	testenv.Cleanup(p.rig.t, func() error { return reader.Close(context.Background()) })
	assigned := []consumer.TopicPartition{{Topic: latestTopic}}
	for partition := range int32(partitions) {
		assigned = append(assigned, consumer.TopicPartition{Topic: resultsTopic, Partition: partition})
	}
	testenv.Must(p.rig.t, reader.Assign(assigned...))
	p.readers = append(p.readers, name)
	p.reading.Go(func() {
		for pace := time.Tick(sendInterval); p.readCtx.Err() == nil; <-pace {
			records, err := reader.Poll(p.readCtx)
			if err != nil && p.readCtx.Err() == nil {
				p.rig.t.Errorf("poll the results: %v", err)
			}
			for _, record := range records {
				p.receive(name, record.Topic, position{record.Partition, record.Offset}, record.Value)
			}
		}
	})
}

// awaitCommits waits until each worker has committed a transaction of that number or later.
func (p *pipelines) awaitCommits(from int) {
	p.rig.t.Helper()
	for _, w := range p.workers {
		testenv.Eventually(p.rig.t, "a commit of "+w.id, func() error {
			if last := w.lastCommitted.Load(); last < int64(from) {
				return fmt.Errorf("its last is transaction %d", last)
			}
			return nil
		})
	}
	testenv.Must(p.rig.t, p.history.breachesSoFar())
}

// verdict lets the applications and readers catch up with input that has stopped, and checks them.
func (p *pipelines) verdict(inputEnds [partitions]int64) error {
	t := p.rig.t
	for _, group := range p.applications() {
		testenv.Eventually(t, "the offsets of "+group, func() error { return p.checkCaughtUp(group, inputEnds) })
	}
	p.stopWorking()
	p.working.Wait()
	testenv.Eventually(t, "every transaction to end", p.checkNoneOpen)
	p.readWithFranz("Fetch v2, afterwards", fetchUpTo(2))
	final := p.readOutput()
	for _, reader := range p.readers {
		testenv.Eventually(t, reader+" to catch up", func() error {
			if !p.history.hasReached(reader, final.results) {
				return errSkipped
			}
			return nil
		})
	}
	p.stopReading()
	p.reading.Wait()
	outcomes, deliveries := p.history.outcomes(), p.rig.relay.deliveries()
	t.Logf("%d transactions committed, %d aborted, and %d were left in doubt", outcomes[committed], outcomes[uncommitted], outcomes[inDoubt])
	for _, name := range slices.Sorted(maps.Keys(deliveries)) {
		t.Logf("%4d x %s, in all", deliveries[name], name)
	}
	return p.history.check(final, p.applications(), inputEnds[:])
}

func (p *pipelines) checkCaughtUp(group string, inputEnds [partitions]int64) error {
	offsets, err := p.admin.FetchOffsets(p.rig.t.Context(), group)
	if err != nil {
		return err
	}
	for partition, end := range inputEnds {
		if at := offsets[topic][int32(partition)].At; at != end {
			return fmt.Errorf("it is at %d of %d in partition %d", at, end, partition)
		}
	}
	return nil
}

// checkNoneOpen asks both the coordinators and the partitions.
func (p *pipelines) checkNoneOpen() error {
	ctx, topics := p.rig.t.Context(), []string{resultsTopic, latestTopic, kafka.OffsetsTopic}
	open, listErr := p.admin.ListTransactions(ctx, nil, []string{"Ongoing", "PrepareCommit", "PrepareAbort", "PrepareEpochFence"})
	stable, stableErr := p.admin.ListCommittedOffsets(ctx, topics...)
	high, highErr := p.admin.ListEndOffsets(ctx, topics...)
	err := errors.Join(listErr, stableErr, highErr, stable.Error(), high.Error())
	if len(open) > 0 {
		err = errors.Join(err, fmt.Errorf("the coordinators list %v", open))
	}
	high.Each(func(end kadm.ListedOffset) {
		if at := stable[end.Topic][end.Partition].Offset; at != end.Offset {
			err = errors.Join(err, fmt.Errorf("%w: %s-%d is stable up to %d of %d", errHanging, end.Topic, end.Partition, at, end.Offset))
		}
	})
	return err
}

// readOutput knows that it has read all by a last record, which it writes to each partition.
func (p *pipelines) readOutput() output {
	t, ctx := p.rig.t, testenv.Context(p.rig.t)
	client := testenv.NewClient(t, p.rig.Bootstrap(), kgo.ConsumeTopics(resultsTopic, latestTopic),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	ends := []*kgo.Record{{Topic: latestTopic, Key: []byte(lastValue), Value: []byte(lastValue)}}
	for partition := range int32(partitions) {
		ends = append(ends, &kgo.Record{Topic: resultsTopic, Partition: partition, Value: []byte(lastValue)})
	}
	testenv.Must(t, client.ProduceSync(ctx, ends...).FirstErr())
	final := output{results: results{}, latest: map[string]int{}}
	for unfinished := len(ends); unfinished > 0; {
		fetches := client.PollFetches(ctx)
		testenv.Must(t, fetches.Err())
		for _, record := range fetches.Records() {
			switch {
			case string(record.Value) == lastValue:
				unfinished--
			case record.Topic == latestTopic:
				final.latest[string(record.Key)] = parseNumber(record.Value)
			default:
				final.results[record.Partition] = append(final.results[record.Partition], parseResult(position{record.Partition, record.Offset}, record.Value))
			}
		}
	}
	return final
}
