package tail

import (
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/gregor/gregor/consumer"
	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/record"
)

// Replica is one run of simple-consumer-shell, which prints what one broker holds of a partition.
type Replica struct {
	Cluster *route.Cluster
	kafka.TopicPartition
	// Broker is route.NoBroker for whichever leads.
	Broker int32
	// Offset may be route.Earliest or route.Latest.
	Offset     int64
	FetchBytes int32
	MaxWait    time.Duration
	// Records, unless zero, is the most to print.
	Records   int64
	StopAtEnd bool
	// PrintOffsets puts the offset that follows each record on a line before it.
	PrintOffsets bool
	Format       Format

	printed int64
}

// Copy prints until it has done what was asked, or ctx ends. Offset is then that of the next record.
func (r *Replica) Copy(ctx context.Context, out io.Writer) error {
	if r.Offset < 0 {
		if err := r.onBroker(ctx, r.locate); err != nil {
			return err
		}
	}
	for !r.hasEnough() {
		var fetched route.Fetched
		err := r.onBroker(ctx, func(ctx context.Context, conn *route.Conn) (err error) {
			fetched, err = r.fetch(ctx, conn)
			return err
		})
		asked := r.Offset
		if err == nil {
			err = r.print(out, fetched.Records)
		}
		switch {
		case err != nil:
			return fmt.Errorf("%s at offset %d: %w", r.TopicPartition, r.Offset, err)
		case r.StopAtEnd && r.Offset >= fetched.HighWatermark:
			return nil
		case r.Offset > asked || len(fetched.Records) == 0:
		case r.FetchBytes >= route.MostFetchBytes:
			return fmt.Errorf("%s gives no whole batch at offset %d", r.TopicPartition, r.Offset)
		default: // Brokers before 0.10.1 cut a batch off at the limit.
			r.FetchBytes = min(4*r.FetchBytes, route.MostFetchBytes)
		}
	}
	return nil
}

func (r *Replica) hasEnough() bool { return r.Records > 0 && r.printed == r.Records }

func (r *Replica) isNamed() bool { return r.Broker != route.NoBroker }

// onBroker follows the leader through an election. A broker that was named gets one try.
func (r *Replica) onBroker(ctx context.Context, use func(context.Context, *route.Conn) error) error {
	const patience = 9 * time.Second
	ctx, cancel := context.WithTimeout(ctx, r.MaxWait+patience)
	defer cancel()
	try := func() error {
		broker, err := r.findBroker(ctx)
		if err != nil {
			return err
		}
		return r.Cluster.OnBroker(ctx, broker, func(conn *route.Conn) error { return use(ctx, conn) })
	}
	if r.isNamed() {
		return try()
	}
	return r.Cluster.Retry(ctx, try)
}

func (r *Replica) findBroker(ctx context.Context) (route.Broker, error) {
	partitions, err := r.Cluster.Partitions(ctx, r.Topic)
	if err != nil || !r.isNamed() || int(r.Partition) >= len(partitions) {
		return r.Cluster.Leader(ctx, r.TopicPartition) // It says what is missing, too.
	}
	if replicas := partitions[r.Partition].Replicas; !slices.Contains(replicas, r.Broker) {
		return route.Broker{}, fmt.Errorf("broker %d has no replica of it; %v have", r.Broker, replicas)
	}
	if broker, live := r.Cluster.Broker(r.Broker); live {
		return broker, nil
	}
	return route.Broker{}, fmt.Errorf("broker %d is down", r.Broker)
}

func (r *Replica) locate(ctx context.Context, conn *route.Conn) error {
	offsets, err := conn.ListOne(ctx, r.TopicPartition, route.OffsetsRequest{At: r.Offset, AnyReplica: r.isNamed()})
	if err == nil {
		r.Offset = offsets[0]
	}
	return err
}

func (r *Replica) fetch(ctx context.Context, conn *route.Conn) (route.Fetched, error) {
	request := route.FetchRequest{AnyReplica: r.isNamed()}
	if !r.StopAtEnd {
		request.MaxWait, request.MinBytes = r.MaxWait, 1
	}
	return conn.FetchOne(ctx, route.FetchPartition{TopicPartition: r.TopicPartition, Offset: r.Offset, MaxBytes: r.FetchBytes}, request)
}

func (r *Replica) print(out io.Writer, data []byte) error {
	for batch, err := range record.Batches(data) {
		if err == nil {
			err = batch.Verify()
		}
		if err == nil && !batch.Control() {
			err = r.printBatch(out, batch)
		}
		if err != nil || r.hasEnough() {
			return err
		}
		r.Offset = max(r.Offset, batch.LastOffset()+1)
	}
	return nil
}

func (r *Replica) printBatch(out io.Writer, batch record.Batch) error {
	var text []byte
	for found, err := range batch.Records(record.DefaultMaxDecompressed) {
		if err != nil {
			return err
		}
		if found.Offset < r.Offset || r.hasEnough() {
			continue
		}
		r.Offset = found.Offset + 1
		r.printed++
		if r.PrintOffsets {
			text = fmt.Appendf(text, "next offset = %d\n", r.Offset)
		}
		text = r.Format.Append(text, r.recordOf(found, batch))
	}
	_, err := out.Write(text)
	return err
}

func (r *Replica) recordOf(found *record.Record, batch record.Batch) consumer.Record {
	converted := consumer.Record{
		Topic: r.Topic, Partition: r.Partition, Offset: found.Offset, Key: found.Key, Value: found.Value, LogAppendTime: batch.LogAppendTime(),
	}
	if found.Timestamp != record.NoTimestamp {
		converted.Timestamp = time.UnixMilli(found.Timestamp)
	}
	for _, header := range found.Headers {
		converted.Headers = append(converted.Headers, consumer.Header{Key: string(header.Key), Value: header.Value})
	}
	return converted
}
