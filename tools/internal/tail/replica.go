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
	// Offset may be Earliest or Latest.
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
	brokers := r.Cluster.Brokers()
	if i := slices.IndexFunc(brokers, func(b route.Broker) bool { return b.ID == r.Broker }); i >= 0 {
		return brokers[i], nil
	}
	return route.Broker{}, fmt.Errorf("broker %d is down", r.Broker)
}

func (r *Replica) locate(ctx context.Context, conn *route.Conn) error {
	listed, err := conn.ListOffsets(ctx, route.OffsetsRequest{Partitions: []kafka.TopicPartition{r.TopicPartition}, At: r.Offset, AnyReplica: r.isNamed()})
	if err != nil {
		return err
	}
	if listed[0].Err == nil {
		r.Offset = listed[0].Offsets[0]
	}
	return listed[0].Err
}

func (r *Replica) fetch(ctx context.Context, conn *route.Conn) (route.Fetched, error) {
	request := route.FetchRequest{
		Partitions: []route.FetchPartition{{TopicPartition: r.TopicPartition, Offset: r.Offset, MaxBytes: r.FetchBytes}},
		MaxBytes:   r.FetchBytes, AnyReplica: r.isNamed(),
	}
	if !r.StopAtEnd {
		request.MaxWait, request.MinBytes = r.MaxWait, 1
	}
	answers, err := conn.Fetch(ctx, request)
	if err != nil {
		return route.Fetched{}, err
	}
	return answers[0], answers[0].Err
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
