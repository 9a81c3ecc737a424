package route

import (
	"context"
	"fmt"
	"time"

	"github.com/Shopify/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/internal/client/wire"
)

// MaxInFlight is how many Produce requests a Conn can pipeline. Brokers recognise a producer's
// duplicates among its last five batches.
const MaxInFlight = 5

// produceGrace lets a broker that waited out the request timeout for its followers say so.
const produceGrace = time.Second

// pipeline reads the answers to Produce requests, in order.
type pipeline struct {
	answers chan func()
	stopped chan struct{}
}

func startPipeline() *pipeline {
	p := &pipeline{answers: make(chan func(), MaxInFlight), stopped: make(chan struct{})}
	go func() {
		defer close(p.stopped)
		for read := range p.answers {
			read()
		}
	}()
	return p
}

func (p *pipeline) close() {
	close(p.answers)
	<-p.stopped
}

// Produce sends a request without waiting for its answer. Unless it returns an error or the request
// wants no acknowledgement, done is called once, in order, on another goroutine, and must not block.
// No other call may be made on the connection while an answer is outstanding.
func (c *Conn) Produce(request *kmsg.ProduceRequest, done func(*kmsg.ProduceResponse, error)) error {
	if c.pipeline == nil {
		c.pipeline = startPipeline()
	}
	// A write waits for the requests ahead of it, each of which has a time limit of its own.
	var receive func(kmsg.Response) error
	err := c.within(max(c.timeout(), MaxInFlight*c.timeout()), func() (err error) {
		receive, err = c.wire.Send(request)
		return err
	})
	if err != nil || request.Acks == 0 {
		return err
	}
	c.pipeline.answers <- func() {
		// The time counts from the answer before, since a broker takes one request at a time.
		response := kmsg.NewPtrProduceResponse()
		err := c.within(extend(c.timeout(), produceGrace), func() error { return receive(response) })
		c.throttle.note(response)
		done(response, err)
	}
	return nil
}

// within aborts the connection if the call takes too long.
func (c *Conn) within(limit time.Duration, exchange func() error) error {
	timer := time.AfterFunc(limit, c.Abort)
	err := exchange()
	if late := !timer.Stop(); late && err != nil {
		return fmt.Errorf("broker %s: %w: %w", c.Broker.Addr, wire.ErrConnection, errNoAnswer)
	}
	return err
}

// NewProducerID asks for the id of an idempotent producer.
func (c *Conn) NewProducerID(ctx context.Context) (int64, error) {
	version, err := c.Version(kmsg.InitProducerID, 0, 1)
	if err != nil {
		return 0, err
	}
	response, err := call(ctx, c, (*sarama.Broker).InitProducerID, &sarama.InitProducerIDRequest{Version: version})
	if err != nil {
		return 0, err
	}
	return response.ProducerID, errorOf(response.Err)
}
