package mirror

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/internal/base/wait"
	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/record"
)

// Versions of Produce: the first with batches, with zstd, and with a message beside an error.
const firstWithBatches, firstWithZstd, newestProduce = 3, 7, 8

func produceVersion(conn *route.Conn) (int16, error) {
	return conn.Version(kmsg.Produce, firstWithBatches, newestProduce)
}

// numbering derives a batch's sequence from the offset that it is to get, so that a broker takes it only at that offset.
type numbering struct {
	// origin is the offset that has sequence 0.
	origin int64
	// forgotten is set if the broker may have forgotten our producer id. Before Kafka 2.5 it then takes only sequence 0.
	// One that remembers refuses that, so there is no harm in trying.
	forgotten bool
}

// follow learns from the last batch in the log.
func (n *numbering) follow(batch record.Batch) {
	if batch.ProducerID() == record.MirrorProducerID {
		n.origin = batch.BaseOffset() - int64(batch.BaseSequence())
	}
}

// outgoing is a batch that is stamped with the target's offsets that it is to get.
type outgoing struct {
	record.Batch
	// first and last are the source's offsets of its records.
	first, last int64
}

// delivery is batches for one partition, in order, and how they fared.
type delivery struct {
	tp        kafka.TopicPartition
	numbering *numbering
	batches   []outgoing
	// keepsOffsets sends each batch with its offsets. Kafka takes only one that begins at 0.
	keepsOffsets bool

	// landed counts the batches that were acknowledged at their offsets. err is about the one after them.
	landed int
	err    error
	// origin is the numbering in use.
	origin int64
}

var (
	errMisplaced = errors.New("the batch did not get the offset that was claimed for it")
	errStale     = errors.New("the claim is too old to write by")
)

// sender writes to one broker. A request has at most one batch for each partition, so the n-th batches go together.
type sender struct {
	conn       *route.Conn
	deliveries []*delivery
	until      time.Time

	version  int16
	answers  chan func() error
	inFlight int
}

func (s *sender) send(ctx context.Context) (err error) {
	if s.version, err = produceVersion(s.conn); err != nil {
		return err
	}
	if err := s.conn.RenewLogin(ctx); err != nil {
		return err
	}
	defer context.AfterFunc(ctx, s.conn.Abort)()
	s.answers = make(chan func() error, route.MaxInFlight)
	for n := 0; err == nil; n++ {
		due := slices.DeleteFunc(slices.Clone(s.deliveries), func(d *delivery) bool { return d.err != nil || n >= len(d.batches) })
		if len(due) == 0 {
			break
		}
		// The first goes alone: a broker that has forgotten our producer id would take the second in its place.
		room := route.MaxInFlight - 1
		if n == 0 {
			room = 0
		}
		if err = s.request(ctx, due, n); err == nil {
			err = s.awaitAnswers(room)
		}
	}
	return cmp.Or(err, s.awaitAnswers(0))
}

func (s *sender) awaitAnswers(left int) (err error) {
	for ; s.inFlight > left; s.inFlight-- {
		err = cmp.Or(err, (<-s.answers)())
	}
	return err
}

func (s *sender) request(ctx context.Context, due []*delivery, n int) error {
	const acksAll, timeoutMillis = -1, 20_000
	request := &kmsg.ProduceRequest{Version: s.version, Acks: acksAll, TimeoutMillis: timeoutMillis}
	places := map[string]int{}
	for _, d := range due {
		if _, listed := places[d.tp.Topic]; !listed {
			places[d.tp.Topic] = len(request.Topics)
			request.Topics = append(request.Topics, kmsg.ProduceRequestTopic{Topic: d.tp.Topic})
		}
		batch, topic := d.batches[n].Batch, &request.Topics[places[d.tp.Topic]]
		batch.SetProducer(record.MirrorProducerID, 0, int32((batch.BaseOffset()-d.origin)&math.MaxInt32))
		if !d.keepsOffsets {
			defer batch.Stamp(batch.BaseOffset(), -1)
			batch.Stamp(0, -1)
		}
		topic.Partitions = append(topic.Partitions, kmsg.ProduceRequestTopicPartition{Partition: d.tp.Partition, Records: batch})
	}
	if throttled := s.conn.Throttled(); throttled > 0 && !wait.Sleep(ctx, throttled) {
		return ctx.Err()
	}
	if time.Now().After(s.until) {
		return errStale
	}
	err := s.conn.Produce(request, func(response *kmsg.ProduceResponse, err error) {
		s.answers <- func() error {
			if err == nil {
				s.settle(due, n, response)
			}
			return err
		}
	})
	if err == nil {
		s.inFlight++
	}
	return err
}

func (s *sender) settle(due []*delivery, n int, response *kmsg.ProduceResponse) {
	answers := map[kafka.TopicPartition]*kmsg.ProduceResponseTopicPartition{}
	for _, topic := range response.Topics {
		for i, answer := range topic.Partitions {
			answers[kafka.TopicPartition{Topic: topic.Topic, Partition: answer.Partition}] = &topic.Partitions[i]
		}
	}
	for _, d := range due {
		switch answer := answers[d.tp]; {
		case d.err != nil:
		case answer == nil:
			d.err = route.ErrLeftOut
		case answer.ErrorCode != 0:
			d.err = kafka.ErrorFor(answer.ErrorCode, answer.ErrorMessage)
			// Kafka 0.11 has no code of its own for it.
			unknown := errors.Is(d.err, kerr.UnknownProducerID) || s.version == firstWithBatches && errors.Is(d.err, kerr.OutOfOrderSequenceNumber)
			d.numbering.forgotten = unknown && !d.numbering.forgotten
		case answer.BaseOffset != d.batches[n].BaseOffset():
			d.err, d.numbering.forgotten = errMisplaced, false
		default:
			d.landed, *d.numbering = d.landed+1, numbering{origin: d.origin}
		}
	}
}
