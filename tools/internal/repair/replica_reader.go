package repair

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/maphash"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/record"
)

// mark stands for a record.
type mark struct {
	offset  int64
	epoch   int32
	content uint64
}

var markSeed = maphash.MakeSeed()

func contentOf(r *record.Record) uint64 {
	var h maphash.Hash
	h.SetSeed(markSeed)
	add := func(data []byte) {
		maphash.WriteComparable(&h, data == nil)
		maphash.WriteComparable(&h, maphash.Bytes(markSeed, data))
	}
	maphash.WriteComparable(&h, r.Timestamp)
	add(r.Key)
	add(r.Value)
	for _, header := range r.Headers {
		add(header.Key)
		add(header.Value)
	}
	return h.Sum64()
}

// replicaReader reads one replica up to an offset, a fetch at a time.
type replicaReader struct {
	cluster *route.Cluster
	tp      kafka.TopicPartition
	broker  int32
	end     int64

	logStart, next int64
	marks          []mark
	err            error
}

func (r *replicaReader) on(ctx context.Context, use func(*route.Conn) error) error {
	broker, live := r.cluster.Broker(r.broker)
	if !live {
		return errors.New("the broker is down")
	}
	return r.cluster.OnBroker(ctx, broker, use)
}

// start moves to the replica's first offset.
func (r *replicaReader) start(ctx context.Context) {
	r.err = r.on(ctx, func(conn *route.Conn) error {
		starts, err := conn.ListOne(ctx, r.tp, route.OffsetsRequest{At: route.Earliest, AnyReplica: true})
		if err == nil {
			r.logStart, r.next = starts[0], max(r.next, starts[0])
		}
		return err
	})
}

// fill leaves marks empty only at the end.
func (r *replicaReader) fill(ctx context.Context) error {
	const usualBytes = 1 << 20
	for maxBytes := int32(usualBytes); r.err == nil && len(r.marks) == 0 && r.next < r.end; maxBytes = min(4*maxBytes, route.MostFetchBytes) {
		asked := r.next
		data, err := r.fetch(ctx, maxBytes)
		if errors.Is(err, kerr.OffsetOutOfRange) { // Retention may have moved the start.
			if r.start(ctx); r.next > asked {
				continue
			}
		}
		if r.err = cmp.Or(err, r.take(data)); r.err == nil && r.next == asked && (len(data) == 0 || maxBytes == route.MostFetchBytes) {
			r.err = fmt.Errorf("its log ends before the high watermark, %d", r.end)
		}
	}
	if len(r.marks) > 0 {
		return nil
	}
	return r.err
}

func (r *replicaReader) fetch(ctx context.Context, maxBytes int32) (data []byte, err error) {
	err = r.on(ctx, func(conn *route.Conn) error {
		asked := route.FetchPartition{TopicPartition: r.tp, Offset: r.next, MaxBytes: maxBytes}
		fetched, err := conn.FetchOne(ctx, asked, route.FetchRequest{AnyReplica: true})
		data = fetched.Records
		return err
	})
	return data, err
}

func (r *replicaReader) take(data []byte) error {
	for batch, err := range record.Batches(data) {
		if err == nil {
			err = batch.Verify()
		}
		if err != nil {
			return err
		}
		for found, err := range batch.Records(record.DefaultMaxDecompressed) {
			if err != nil {
				return err
			}
			if r.next <= found.Offset && found.Offset < r.end {
				r.marks = append(r.marks, mark{found.Offset, batch.LeaderEpoch(), contentOf(found)})
			}
		}
		r.next = max(r.next, batch.LastOffset()+1)
	}
	return nil
}
