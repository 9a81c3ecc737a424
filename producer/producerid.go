package producer

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/client/route"
)

// noProducerID stands in until a broker has given one.
const noProducerID = -1

var errOldForIdempotence = fmt.Errorf("enable.idempotence=true needs Kafka 0.11 or later: %w", kerr.UnsupportedVersion)

// requireProducerID lets New fail at once where idempotence is required and cannot be had.
func (p *Producer) requireProducerID(ctx context.Context) (id int64, err error) {
	ctx, cancel := context.WithTimeout(ctx, p.config.connection.ConnectTimeout)
	defer cancel()
	err = p.cluster.Retry(ctx, func() (err error) {
		id, err = route.AskAny(ctx, p.cluster, askProducerID)
		return err
	})
	return id, err
}

// renewProducerID gets the first id, or one for a partition that has used up the epochs of the last.
// If the first is refused, the producer goes without idempotence.
func (w *sender) renewProducerID(ctx context.Context, conn *route.Conn) error {
	id, err := askProducerID(ctx, conn)
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case !w.outbox.needsID: // Another sender was quicker.
		return nil
	case err == nil:
		w.outbox.producerID = id
	case route.Retriable(err) || w.outbox.producerID != noProducerID:
		return err
	default:
		w.outbox.idempotent = false
		if !errors.Is(err, errOldForIdempotence) {
			w.warnOfRepeats(err)
		}
	}
	w.outbox.needsID = false
	w.wakeAll()
	return nil
}

func askProducerID(ctx context.Context, conn *route.Conn) (int64, error) {
	id, err := conn.NewProducerID(ctx)
	switch {
	case errors.Is(err, kerr.UnsupportedVersion):
		return 0, errOldForIdempotence
	case errors.Is(err, kerr.ClusterAuthorizationFailed):
		return 0, fmt.Errorf("idempotence needs Write on some topic, or before Kafka 2.8 IdempotentWrite on the cluster: %w", err)
	case err != nil:
		return 0, fmt.Errorf("get a producer id: %w", err)
	}
	return id, nil
}

func (p *Producer) warnOfRepeats(refusal error) {
	p.repeatsWarning.Do(func() {
		p.log.WithError(refusal).Warn("Sending without idempotence, so a retry may repeat records")
	})
}
