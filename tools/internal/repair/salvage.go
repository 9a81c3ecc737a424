package repair

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"iter"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/record"
	"github.com/gregor/gregor/producer"
)

// Salvaged counts the records of a salvage.
type Salvaged struct {
	Sent int64 `json:"sent"`
	// StillThere are those that the partition holds at their old offsets, or from an earlier salvage.
	StillThere int64 `json:"stillThere"`
	// Aborted and Undecided were left out. The directory does not show how the latter's transactions ended.
	Aborted   int64 `json:"aborted"`
	Undecided int64 `json:"undecided"`
}

// SalvageOptions widen a salvage.
type SalvageOptions struct {
	// Topic, if set, takes the records in place of their own.
	Topic string
	// Undecided sends the records of transactions whose markers the directory lacks.
	Undecided bool
}

// Salvage appends the sound records to their partition, or to the same partition of another topic.
// They get new offsets, and keep their keys, values, headers and times. A last header gives the old offset.
func (s *SetAside) Salvage(ctx context.Context, config route.Config, sending producer.Config, options SalvageOptions) (done Salvaged, err error) {
	target := kafka.TopicPartition{Topic: cmp.Or(options.Topic, s.Topic), Partition: s.Partition}
	if s.Salvaged {
		return done, fmt.Errorf("%s has been salvaged already; to send it again, remove its file %q", s.Path, salvagedFile)
	}
	if err := checkTarget(ctx, config, target, options.Topic != ""); err != nil {
		return done, err
	}
	cluster, err := route.Open(ctx, config)
	if err != nil {
		return done, err
	}
	defer cluster.Close()
	// Each replica may have set the same records aside.
	held, salvaged := heldRecords{offset: -1}, heldRecords{offset: -1}
	var stopHeld, stopSalvaged func()
	held.next, stopHeld = iter.Pull2(marksFrom(ctx, cluster, target, s.FirstOffset, asItIs))
	defer stopHeld()
	salvaged.next, stopSalvaged = iter.Pull2(marksFrom(ctx, cluster, target, 0, asItWas))
	defer stopSalvaged()
	done, err = s.send(ctx, sending, target, options.Undecided, func(r *record.Record) (bool, error) {
		if there, err := held.has(r); there || err != nil {
			return there, err
		}
		return salvaged.has(r)
	})
	if err != nil {
		return done, fmt.Errorf("%w; up to %d records were sent", err, done.Sent)
	}
	if done.Undecided > 0 { // They may be asked for yet.
		return done, nil
	}
	return done, os.WriteFile(filepath.Join(s.Path, salvagedFile), nil, 0o600)
}

func checkTarget(ctx context.Context, config route.Config, target kafka.TopicPartition, named bool) error {
	if err := kafka.ValidateTopic(target.Topic); err != nil {
		return err
	}
	topics, err := describe(ctx, config, target.Topic)
	switch {
	case err != nil:
		return err
	case int(target.Partition) >= len(topics[0].Partitions):
		return fmt.Errorf("topic %s has no partition %d; add partitions first", target.Topic, target.Partition)
	case isCompacted(topics[0]) && !named:
		return fmt.Errorf("topic %s is compacted, so these records would replace newer ones of their keys; name it, or another, with --topic", target.Topic)
	}
	return nil
}

func (s *SetAside) send(ctx context.Context, config producer.Config, target kafka.TopicPartition, sendUndecided bool, held func(*record.Record) (bool, error)) (done Salvaged, err error) {
	fates, err := s.readFates()
	if err != nil {
		return done, err
	}
	config.MaxRequestSize = int(config.BufferMemory / 2) // The topic's own limit decides.
	p, err := producer.New(ctx, config)
	if err != nil {
		return done, err
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	err = s.eachBatch(func() {}, func(batch record.Batch) error {
		switch fate := fates.of(batch); {
		case batch.Control():
			return nil
		case fate == aborted:
			done.Aborted += int64(batch.Count())
			return nil
		case fate == undecided && !sendUndecided:
			done.Undecided += int64(batch.Count())
			return nil
		}
		for r, err := range batch.Records(record.DefaultMaxDecompressed) {
			if err != nil {
				return err
			}
			if there, err := held(r); err != nil {
				return err
			} else if there {
				done.StillThere++
				continue
			}
			err := p.Send(ctx, toProduce(r, target), func(_ producer.Result, err error) {
				if err != nil {
					fail(err)
				}
			})
			if err != nil {
				return err
			}
			done.Sent++
		}
		return nil
	})
	closeErr := p.Close(ctx)
	return done, cmp.Or(context.Cause(ctx), err, closeErr)
}

func toProduce(r *record.Record, target kafka.TopicPartition) producer.Record {
	out := producer.Record{Topic: target.Topic, Partition: &target.Partition, Key: bytes.Clone(r.Key), Value: bytes.Clone(r.Value)}
	if r.Timestamp != record.NoTimestamp {
		out.Timestamp = time.UnixMilli(r.Timestamp)
	}
	for _, header := range r.Headers {
		out.Headers = append(out.Headers, producer.Header{Key: string(header.Key), Value: bytes.Clone(header.Value)})
	}
	out.Headers = append(out.Headers, producer.Header{Key: salvagedHeader, Value: strconv.AppendInt(nil, r.Offset, 10)})
	return out
}

const salvagedHeader = "gregor.salvaged.offset"

func asItIs(r record.Record) mark { return mark{offset: r.Offset, content: contentOf(&r)} }

// asItWas marks a salvaged record as it was when it was set aside, and any other with no offset.
func asItWas(r record.Record) mark {
	if last := len(r.Headers) - 1; last >= 0 && string(r.Headers[last].Key) == salvagedHeader {
		if offset, err := strconv.ParseInt(string(r.Headers[last].Value), 10, 64); err == nil {
			r.Offset, r.Headers = offset, r.Headers[:last]
			return asItIs(r)
		}
	}
	return mark{offset: -1}
}

// marksFrom yields a partition's records, up to the end that it has at the first step.
func marksFrom(ctx context.Context, cluster *route.Cluster, tp kafka.TopicPartition, from int64, markOf func(record.Record) mark) iter.Seq2[mark, error] {
	return func(yield func(mark, error) bool) {
		starts, err := cluster.ListOffsets(ctx, []kafka.TopicPartition{tp}, route.Earliest)
		if err == nil {
			err = cluster.Scan(ctx, tp, max(from, starts[tp]), func(r *record.Record) (bool, error) {
				return yield(markOf(*r), nil), nil
			})
		}
		if err != nil {
			yield(mark{}, err)
		}
	}
}

// heldRecords answers, for rising offsets, whether the partition holds a record.
type heldRecords struct {
	next    func() (mark, error, bool)
	offset  int64
	content uint64
}

func (h *heldRecords) has(r *record.Record) (bool, error) {
	for h.offset < r.Offset {
		found, err, more := h.next()
		if err != nil {
			return false, err
		}
		if h.offset, h.content = found.offset, found.content; !more {
			h.offset = math.MaxInt64
		}
	}
	return h.offset == r.Offset && h.content == contentOf(r), nil
}
