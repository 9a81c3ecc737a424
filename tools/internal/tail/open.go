package tail

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/consumer"
	"github.com/gregor/gregor/internal/base/logging"
	"github.com/gregor/gregor/internal/base/wait"
	"github.com/gregor/gregor/internal/client/route"
)

// Source says what to read.
type Source struct {
	consumer.Subscription
	// Partition picks one partition of the only topic, and Offset where to start in it.
	// That may be route.Earliest or route.Latest.
	Partition *int32
	Offset    *int64
}

// Reader is one run of console-consumer.
type Reader struct {
	consumer *consumer.Consumer
	config   consumer.Config
	joins    bool
}

// Open returns a Reader that is ready to Copy. The config must have a Logger.
func Open(ctx context.Context, config consumer.Config, source Source) (*Reader, error) {
	if source.Offset != nil && *source.Offset >= 0 {
		config.Reset = consumer.NoReset // Someone who names an offset wants that record or an error.
	}
	c, err := consumer.New(ctx, config)
	if err != nil {
		return nil, err
	}
	if source.Partition != nil {
		err = assign(ctx, c, source)
	} else {
		err = subscribe(ctx, c, config, source.Subscription)
	}
	if err != nil {
		return nil, errors.Join(err, c.Close(context.WithoutCancel(ctx)))
	}
	return &Reader{consumer: c, config: config, joins: config.Group != "" && source.Partition == nil}, nil
}

// Close leaves the group. If commits are automatic, it first commits what was printed.
func (r *Reader) Close() error {
	const patience = 10 * time.Second
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	if r.config.AutoCommit {
		return r.consumer.CommitAndClose(ctx)
	}
	return r.consumer.Close(ctx)
}

func assign(ctx context.Context, c *consumer.Consumer, source Source) error {
	tp := consumer.TopicPartition{Topic: source.Topics[0], Partition: *source.Partition}
	partitions, err := c.Partitions(ctx, tp.Topic)
	if err != nil {
		return err
	}
	if int(tp.Partition) >= len(partitions) {
		return fmt.Errorf("topic %s has no partition %d: its last is %d", tp.Topic, tp.Partition, len(partitions)-1)
	}
	switch err := c.Assign(tp); {
	case err != nil || source.Offset == nil:
		return err
	case *source.Offset == route.Earliest:
		return c.SeekToBeginning(ctx)
	case *source.Offset == route.Latest:
		return c.SeekToEnd(ctx)
	}
	return c.Seek(tp, *source.Offset)
}

func subscribe(ctx context.Context, c *consumer.Consumer, config consumer.Config, subscription consumer.Subscription) error {
	for _, topic := range subscription.Topics {
		if _, err := c.Partitions(ctx, topic); errors.Is(err, kerr.UnknownTopicOrPartition) {
			config.Logger.Warnf("Topic %s does not exist; waiting for it", topic)
		} else if err != nil && !kerr.IsRetriable(err) {
			return err
		}
	}
	if err := c.Subscribe(subscription); err != nil || config.Group == "" {
		return err
	}
	return awaitMembership(ctx, c)
}

// awaitMembership keeps the wait for a coordinator, which holds up a new group for some seconds,
// from counting as a time without records.
func awaitMembership(ctx context.Context, c *consumer.Consumer) error {
	// A poll whose time is up already hands out nothing, but it does report a refusal.
	expired, cancel := context.WithTimeout(ctx, 0)
	defer cancel()
	const patience, interval = 10 * time.Second, 10 * time.Millisecond
	for deadline := time.Now().Add(patience); c.MemberID() == "" && time.Now().Before(deadline); {
		if _, err := c.Poll(expired); !errors.Is(err, context.DeadlineExceeded) {
			return err
		}
		if !wait.Sleep(ctx, interval) {
			return ctx.Err()
		}
	}
	return nil
}

// checkReachable tells the end of the records from a cluster that has stopped answering, by asking
// the leaders of the partitions where their logs end. It uses a consumer of its own, to move no position.
func checkReachable(ctx context.Context, config consumer.Config, partitions []consumer.TopicPartition) error {
	if len(partitions) == 0 {
		return nil
	}
	const patience = 9 * time.Second
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	config.Group, config.InstanceID, config.Logger = "", "", logging.Silent()
	probe, err := consumer.New(ctx, config)
	if err == nil {
		if err = probe.Assign(partitions...); err == nil {
			err = probe.SeekToEnd(ctx)
		}
		err = errors.Join(err, probe.Close(ctx))
	}
	if err != nil {
		return fmt.Errorf("records may be left unread: %w", err)
	}
	return nil
}
