package mirror

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/base/errs"
	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/record"
)

const (
	// mapTopic holds the offset map, in the target.
	mapTopic = "__gregor_mirror"
	// shards is how many partitions it has. Each is the map of some of the source's, and one process's job at a time.
	shards = 16
)

var mapConfig = map[string]string{
	"cleanup.policy": "compact", "segment.bytes": "16777216", "max.message.bytes": "8388608",
	"compression.type": "producer", "unclean.leader.election.enable": "false",
}

func shardOf(tp kafka.TopicPartition) int32 {
	return (kafka.PartitionByMurmur2([]byte(tp.Topic), shards) + tp.Partition%shards) % shards
}

// mapKey is that of a head, or with Page that of a page.
type mapKey struct {
	kafka.TopicPartition
	// Page is the target's offset at which the page begins.
	Page *int64 `json:"page,omitempty"`
}

type page struct {
	Version int    `json:"version"`
	Copy    string `json:"copy"`
	Runs    runs   `json:"runs"`
}

// ledger is one partition of the map's topic, as far as it has been read.
type ledger struct {
	target *route.Cluster
	tp     kafka.TopicPartition
	next   int64
	numbering

	heads map[kafka.TopicPartition]head
	// pages is nil for a reader that needs none, so that its memory does not grow with the gaps.
	pages map[kafka.TopicPartition][]page
	// wants, unless nil, says whose pages to keep.
	wants func(topic string) bool
}

func newLedger(target *route.Cluster, shard int32) *ledger {
	return &ledger{target: target, tp: kafka.TopicPartition{Topic: mapTopic, Partition: shard}, heads: map[kafka.TopicPartition]head{}}
}

// catchUp reads all that has been written.
func (l *ledger) catchUp(ctx context.Context) error {
	ends, err := l.target.ListOffsets(ctx, []kafka.TopicPartition{l.tp}, route.Latest)
	if err != nil {
		return fmt.Errorf("read the offset map: %w", err)
	}
	return l.readTo(ctx, ends[l.tp])
}

func (l *ledger) readTo(ctx context.Context, end int64) error {
	if l.next == 0 && end > 0 { // An old Kafka's compaction moves the start.
		starts, err := l.target.ListOffsets(ctx, []kafka.TopicPartition{l.tp}, route.Earliest)
		if err != nil {
			return fmt.Errorf("read the offset map: %w", err)
		}
		l.next = starts[l.tp]
	}
	for batch, err := range l.target.Batches(ctx, l.tp, l.next, end, route.ReadUncommitted) {
		if err == nil {
			err = l.take(batch)
		}
		if err != nil {
			return fmt.Errorf("read the offset map in %s at offset %d: %w", l.tp, l.next, err)
		}
		l.next = batch.LastOffset() + 1
		l.follow(batch)
	}
	return nil
}

func (l *ledger) take(batch record.Batch) error {
	if batch.ProducerID() != record.MirrorProducerID {
		return nil
	}
	for r, err := range batch.Records(record.DefaultMaxDecompressed) {
		var key mapKey
		if err == nil {
			err = json.Unmarshal(r.Key, &key)
		}
		switch {
		case err != nil:
		case key.Page == nil:
			err = l.takeHead(key.TopicPartition, r.Value)
		case l.wants != nil && l.wants(key.Topic):
			var p page
			err = json.Unmarshal(r.Value, &p)
			l.pages[key.TopicPartition] = append(l.pages[key.TopicPartition], p)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (l *ledger) takeHead(tp kafka.TopicPartition, value []byte) error {
	var h head
	if err := json.Unmarshal(value, &h); err != nil {
		return err
	}
	if h.Version != mapVersion {
		return fmt.Errorf("it has version %d, and this gregor reads version %d", h.Version, mapVersion)
	}
	l.heads[tp] = h
	return nil
}

// runsOf gives a partition's whole map, from a ledger that keeps its pages.
func (l *ledger) runsOf(tp kafka.TopicPartition) (all runs) {
	h := l.heads[tp]
	for _, p := range l.pages[tp] {
		if p.Copy == h.Copy {
			all = append(all, p.Runs...)
		}
	}
	return append(all, h.Runs...)
}

// entry is a change to one partition's map.
type entry struct {
	tp   kafka.TopicPartition
	head head
	page runs
}

var errOvertaken = errors.New("another mirror wrote to the offset map first")

// isCurrent reports whether a head comes from the newest that has been read.
func (l *ledger) isCurrent(tp kafka.TopicPartition, h head) bool { return l.heads[tp].Write == h.Write }

func (l *ledger) allCurrent(entries []entry) bool {
	return !slices.ContainsFunc(entries, func(e entry) bool { return !l.isCurrent(e.tp, e.head) })
}

// write adds entries, all or none, unless the map has any that their makers had not seen. Either way it
// reads on. With no error, the entries are the newest that it has read.
func (l *ledger) write(ctx context.Context, entries []entry) error {
	if !l.allCurrent(entries) {
		return errOvertaken
	}
	name := rand.Text()[:13]
	batch, err := encodeEntries(entries, name)
	if err != nil {
		return err
	}
	batch.Stamp(l.next, -1)
	one := &delivery{tp: l.tp, numbering: &l.numbering, batches: []outgoing{{Batch: batch}}}
	newCourier(l.target).deliver(ctx, []*delivery{one}, time.Now().Add(time.Hour)) // It is refused if it comes late.
	if one.err == nil {
		err = l.readTo(ctx, batch.LastOffset()+1)
	} else {
		err = l.catchUp(ctx)
	}
	// A broker takes another's batch of the same length for a repeat, and acknowledges ours without writing it.
	switch {
	case err != nil || !slices.ContainsFunc(entries, func(e entry) bool { return l.heads[e.tp].Write != name }):
		return err
	case one.err == nil || errs.IsAny(one.err, errMisplaced, kerr.OutOfOrderSequenceNumber, kerr.DuplicateSequenceNumber, kerr.UnknownProducerID):
		return errOvertaken
	}
	return fmt.Errorf("write to the offset map in %s: %w", l.tp, one.err)
}

func encodeEntries(entries []entry, name string) (record.Batch, error) {
	var builder record.Builder
	var failed error
	add := func(key mapKey, value []byte, err error) {
		keyText, keyErr := json.Marshal(key)
		builder.Add(time.Now().UnixMilli(), keyText, value, nil)
		failed = errors.Join(failed, err, keyErr)
	}
	for _, e := range entries {
		if len(e.page) > 0 {
			value, err := json.Marshal(page{mapVersion, e.head.Copy, e.page})
			add(mapKey{e.tp, &e.page[0].target}, value, err)
		}
		e.head.Version, e.head.Write = mapVersion, name
		value, err := json.Marshal(e.head)
		add(mapKey{TopicPartition: e.tp}, value, err)
	}
	codec := record.None
	if builder.Size() > 16<<10 {
		codec = record.Snappy
	}
	batch, err := builder.Finish(codec)
	return batch, errors.Join(failed, err)
}
