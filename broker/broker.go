// Package broker runs a Gregor broker inside a Go program.
//
//	config, err := broker.NewConfig(map[string]string{"zookeeper.connect": "localhost:2181", "log.dirs": dir})
//	...
//	b, err := broker.Start(ctx, config, nil)
//	...
//	defer b.Stop(ctx)
package broker

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/gregor/gregor/broker/internal/authorizer"
	"github.com/gregor/gregor/broker/internal/controller"
	"github.com/gregor/gregor/broker/internal/coordinator"
	"github.com/gregor/gregor/broker/internal/listeners"
	"github.com/gregor/gregor/broker/internal/liveconfig"
	"github.com/gregor/gregor/broker/internal/metadata"
	"github.com/gregor/gregor/broker/internal/metrics"
	"github.com/gregor/gregor/broker/internal/replica"
	"github.com/gregor/gregor/broker/internal/witness"
	"github.com/gregor/gregor/internal/base/logging"
	"github.com/gregor/gregor/internal/base/wait"
	"github.com/gregor/gregor/internal/commitlog"
	"github.com/gregor/gregor/zkmeta/keeper"
)

var errStopped = errors.New("the broker is stopping")

// Broker is a running broker. Its methods are safe for concurrent use.
type Broker struct {
	config    Config
	log       logrus.FieldLogger
	id        int32
	clusterID string

	monitor      *metrics.Server // nil unless it was asked for
	voter        *keeper.Keeper  // nil unless process.roles has controller
	listeners    *listeners.Set
	logs         *commitlog.Store
	witness      *witness.Witness
	zooKeeper    registration
	configs      *liveconfig.Cache
	authorizer   *authorizer.Authorizer // nil unless ACLs are enforced
	metadata     *metadata.Cache
	replicas     *replica.Manager
	groups       *coordinator.Coordinator
	transactions *coordinator.Transactions
	controller   *controller.Controller
	// partsBuilt is closed once the fields above no longer change, or never will.
	partsBuilt chan struct{}

	serving atomic.Bool
	done    chan struct{}
	failure error // set before done is closed

	// lifecycle is held while starting and while stopping, and guards the rest.
	lifecycle sync.Mutex
	closers   []func() error // They undo the start, last first.
	stopped   bool
}

// Start returns once the broker has recovered its logs, registered in ZooKeeper and begun to
// listen. The context bounds only that. A nil logger is silent.
func Start(ctx context.Context, config *Config, log logrus.FieldLogger) (*Broker, error) {
	if config == nil || config.plan == nil {
		return nil, errors.New("a broker's Config must come from NewConfig or LoadConfig")
	}
	log = logging.OrSilent(log)
	b := &Broker{
		config: *config, log: log, id: config.id, metadata: metadata.NewCache(), authorizer: authorizer.New(config.authorizer, log),
		partsBuilt: make(chan struct{}), done: make(chan struct{}),
	}
	for _, warning := range config.warnings {
		log.Warn(warning)
	}
	b.lifecycle.Lock()
	defer b.lifecycle.Unlock()
	if err := b.start(ctx); err != nil {
		b.stopped = true
		return nil, errors.Join(err, b.closeParts())
	}
	return b, nil
}

// ID is the broker's id, which it may have been given by the cluster.
func (b *Broker) ID() int32 { return b.id }

// Addr is the host:port that the broker advertises for its first listener. For a node that is
// only a controller, it is where that serves ZooKeeper's protocol.
func (b *Broker) Addr() string {
	if !b.config.quorum.isBroker() {
		return b.voter.Addr()
	}
	return b.listeners.Advertised[0].Addr()
}

// Ready waits until the controller has told the broker about the cluster, itself included.
func (b *Broker) Ready(ctx context.Context) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		select {
		case <-b.done:
			cancel(errors.Join(errStopped, b.failure))
		case <-ctx.Done():
		}
	}()
	if b.metadata.Await(ctx, b.isListed) != nil {
		return context.Cause(ctx)
	}
	return nil
}

func (b *Broker) isListed(view *metadata.View) bool {
	_, listed := view.Broker(b.id)
	return listed || !b.config.quorum.isBroker() // Nobody lists a node that is only a controller.
}

// readiness stays good while ZooKeeper is away, since the broker goes on serving then.
func (b *Broker) readiness() error {
	switch {
	case !b.serving.Load():
		return errors.New("the broker is starting or stopping")
	case !b.isListed(b.metadata.View()):
		return errors.New("the controller does not list this broker")
	}
	return nil
}

// Done is closed when the broker has stopped, by Stop or by a fault. Stop then returns the fault.
func (b *Broker) Done() <-chan struct{} { return b.done }

// Stop hands the broker's partitions to other brokers, for as long as the context allows, and
// then closes its connections and logs. Later calls return what the first did.
func (b *Broker) Stop(ctx context.Context) error {
	b.stop(ctx, nil)
	return b.failure
}

// fail stops the broker because of a fault. It does not wait, so the broker's own goroutines may call it.
func (b *Broker) fail(fault error) {
	b.log.WithError(fault).Error("stopping")
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	go b.stop(ctx, fault)
}

func (b *Broker) stop(ctx context.Context, fault error) {
	b.lifecycle.Lock()
	defer b.lifecycle.Unlock()
	if b.stopped {
		return
	}
	b.stopped = true
	if b.serving.Swap(false) {
		b.handOver(ctx)
	}
	b.failure = errors.Join(fault, b.closeParts())
	b.log.Info("stopped")
	close(b.done)
}

func (b *Broker) handOver(ctx context.Context) {
	conn := b.zooKeeper.live()
	if ctx.Err() != nil || conn == nil || !conn.Sure() || b.quorumIsDown(ctx) {
		return
	}
	ctx, cancel := context.WithCancelCause(ctx)
	var watching sync.WaitGroup
	defer watching.Wait()
	defer cancel(nil)
	watching.Go(func() { // When a whole cluster is stopped at once, the other voters go meanwhile.
		for wait.Sleep(ctx, 500*time.Millisecond) {
			if b.quorumIsDown(ctx) {
				cancel(errors.New("most voters have stopped"))
			}
			if len(b.metadata.View().Brokers()) == 1 { // ZooKeeper may have gone too, and would keep this waiting.
				cancel(errors.New("no other broker is up"))
			}
		}
	})
	if err := b.controller.Leave(ctx, conn, b.zooKeeper.epoch.Load()); err != nil {
		b.log.WithError(errors.Join(context.Cause(ctx), err)).Warn("stopping without having handed over every partition")
	}
}

// onClose adds a step to the shutdown, to run before those added earlier.
func (b *Broker) onClose(step func()) {
	b.closers = append(b.closers, func() error { step(); return nil })
}

// runUntilClosed starts work whose context ends at that step of the shutdown, which then waits for it.
func (b *Broker) runUntilClosed(work func(context.Context)) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { work(ctx) })
	b.onClose(func() {
		cancel()
		running.Wait()
	})
}

func (b *Broker) closeParts() error {
	var failures []error
	for _, closer := range slices.Backward(b.closers) {
		failures = append(failures, closer())
	}
	return errors.Join(failures...)
}
