//go:build interop

package fault

import (
	"context"
	"errors"
	"time"

	"github.com/gregor/gregor/consumer"
	"github.com/gregor/gregor/producer"
)

// gregorMember is a static member of a group, and goes on after every error that the manual says it may.
type gregorMember struct {
	*worker
	producer *producer.Producer
	consumer *consumer.Consumer
}

func openGregorMember(ctx context.Context, w *worker) (processor, error) {
	writing := producer.DefaultConfig()
	writing.Bootstrap, writing.ClientID, writing.Logger = w.rig.relayedBootstrap(), w.id, w.rig.clientLog
	writing.TransactionalID, writing.TransactionTimeout = w.id, transactionTimeout
	reading := w.rig.consumerConfig(w.application)
	reading.InstanceID = w.id

	m := gregorMember{worker: w}
	var err error
	if m.producer, err = producer.New(ctx, writing); err != nil {
		return nil, err
	}
	if m.consumer, err = consumer.New(ctx, reading); err == nil {
		err = m.consumer.Subscribe(consumer.Subscription{Topics: []string{topic}})
	}
	if err != nil {
		m.close()
	}
	return m, err
}

// transact ends the context on a crash, so that Transact cannot abort.
func (m gregorMember) transact(life context.Context, process func([]position) error) (outcome, error) {
	ctx, crashNow := context.WithCancel(life)
	defer crashNow()
	err := m.consumer.Transact(ctx, m.producer, func(records []consumer.Record) error {
		var input []position
		for _, record := range records {
			input = append(input, position{record.Partition, record.Offset})
		}
		err := process(input)
		if errors.Is(err, errCrashed) {
			crashNow()
		}
		return err
	})
	switch {
	case err == nil:
		return committed, nil
	case errors.Is(err, errCrashed), errors.Is(err, producer.ErrFenced), errors.Is(err, consumer.ErrFenced):
		return inDoubt, err
	case !errors.Is(err, errAbort):
		m.rig.clientLog.Infof("%s goes on: %v", m.id, err)
	}
	if errors.Is(err, producer.ErrUnknownOutcome) {
		return inDoubt, nil
	}
	return uncommitted, nil
}

func (m gregorMember) write(ctx context.Context, messages []message) error {
	for _, message := range messages {
		record := producer.Record{Topic: message.topic, Partition: &message.partition, Key: message.key, Value: message.value}
		if err := m.producer.Send(ctx, record, nil); err != nil {
			return err
		}
	}
	return m.producer.Flush(ctx)
}

// sendOffsets is part of Transact.
func (gregorMember) sendOffsets(context.Context) error { return nil }

// close has no time to say goodbye, as in a crash.
func (m gregorMember) close() {
	ctx, cancel := context.WithDeadline(context.Background(), time.Time{})
	defer cancel()
	err := m.producer.Close(ctx)
	if m.consumer != nil {
		err = errors.Join(err, m.consumer.Close(ctx))
	}
	m.rig.clientLog.Debugf("%s is closed: %v", m.id, err)
}
