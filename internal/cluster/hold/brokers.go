package hold

import (
	"context"
	"errors"
	"fmt"

	"github.com/gregor/gregor/internal/base/errs"
	"github.com/gregor/gregor/internal/kafka/znode"
	"github.com/gregor/gregor/zkmeta"
)

// LiveKafka is a running broker that is Apache Kafka.
type LiveKafka struct {
	ID int32
	// MayBeOurs is set if it may yet prove to be a Gregor that has only just registered.
	MayBeOurs bool
}

func (k *LiveKafka) Error() string {
	return fmt.Sprintf("broker %d of this cluster is Apache Kafka", k.ID)
}

// RefuseLiveKafka gives a *LiveKafka if there is one. Our registrations have version 2, or in era 0.8 version 1.
// Where Kafka 0.8 or 0.9 may have come back, ours are those that were followed by a write of the broker's witness.
func RefuseLiveKafka(ctx context.Context, conn *zkmeta.Conn) error {
	live, err := conn.Brokers(ctx)
	if errs.Unless(err, zkmeta.ErrNoNode, zkmeta.ErrMalformed) != nil {
		return err
	}
	hold, err := Read(ctx, conn.Reader)
	if err != nil {
		return err
	}
	_, err = conn.ClusterID(ctx)
	if errs.Unless(err, zkmeta.ErrNoNode) != nil {
		return err
	}
	hasID := !errors.Is(err, zkmeta.ErrNoNode)
	for _, broker := range live {
		if broker.Version > 2 || !hasID || broker.Version != 2 && !hold.Active() {
			return &LiveKafka{ID: broker.ID}
		}
		if !hold.Active() {
			continue
		}
		witness, err := conn.Stat(ctx, znode.Child(znode.WitnessesPath, znode.Decimal(broker.ID)))
		if errs.Unless(err, zkmeta.ErrNoNode) != nil {
			return err
		}
		if witness.Mzxid < broker.Epoch {
			return &LiveKafka{ID: broker.ID, MayBeOurs: true}
		}
	}
	return nil
}
