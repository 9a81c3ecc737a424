package producer

import (
	"context"
	"errors"
	"fmt"

	"github.com/Shopify/sarama"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/internal/client/route"
)

// renewProducerID is for a partition that has used up the epochs of the present one.
func (l *link) renewProducerID(ctx context.Context) error {
	id, err := l.newProducerID(ctx)
	if err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.outbox.producerID, l.outbox.needsID = id, false
	l.wakeAll()
	return nil
}

func (p *Producer) newProducerID(ctx context.Context) (id int64, err error) {
	ctx, cancel := context.WithTimeout(ctx, p.config.connection.ConnectTimeout)
	defer cancel()
	err = p.cluster.Retry(ctx, func() (err error) {
		id, err = route.AskAny(ctx, p.cluster, askProducerID)
		return err
	})
	switch {
	case errors.Is(err, kerr.UnsupportedVersion):
		return 0, fmt.Errorf("enable.idempotence=true needs Kafka 0.11 or later: %w", err)
	case err != nil:
		return 0, fmt.Errorf("get a producer id: %w", err)
	}
	return id, nil
}

func askProducerID(ctx context.Context, conn *route.Conn) (int64, error) {
	version, err := conn.Version(kmsg.InitProducerID, 0, 1)
	if err != nil {
		return 0, err
	}
	response, err := route.Call(ctx, conn, (*sarama.Broker).InitProducerID, &sarama.InitProducerIDRequest{Version: version})
	if err != nil {
		return 0, err
	}
	return response.ProducerID, route.Err(response.Err)
}
