package migrate

import (
	"cmp"
	"context"
	"fmt"

	"github.com/gregor/gregor/internal/base/errs"
	"github.com/gregor/gregor/internal/client/route"
)

// bothStores is the source when the target is another cluster. A group of the old one may have moved
// to offsets.storage=kafka, and left its znodes behind.
type bothStores struct {
	zooKeeper zooKeeperSource
	kafka     *kafkaStore
}

func (b bothStores) name() string { return b.zooKeeper.name() }

func (b bothStores) groups(ctx context.Context) ([]string, error) {
	inKafka, err := b.kafka.groups(ctx)
	if err != nil {
		return nil, fmt.Errorf("the old cluster: %w", err)
	}
	inZooKeeper, err := b.zooKeeper.groups(ctx)
	return append(inZooKeeper, inKafka...), errs.Unless(err, errNoConsumers)
}

func (b bothStores) reread(ctx context.Context, group string, _ reading) (reading, error) {
	if err := b.zooKeeper.conn.Sync(ctx); err != nil {
		return reading{}, err
	}
	return b.read(ctx, group)
}

// read takes the larger offset, as consumers with dual commits do. If that is the znode's, either may be the stale one.
func (b bothStores) read(ctx context.Context, group string) (r reading, err error) {
	inKafka, err := b.kafka.read(ctx, group)
	if err != nil {
		return r, fmt.Errorf("the old cluster: %w", err)
	}
	if !mayBeZnode(group) {
		return inKafka, nil
	}
	if r, err = b.zooKeeper.read(ctx, group); err != nil || inKafka.Absent != "" {
		return r, err
	}
	if r.Absent != "" {
		return inKafka, nil
	}
	r.Members, r.Topics, r.Faults = cmp.Or(r.Members, inKafka.Members), append(r.Topics, inKafka.Topics...), append(r.Faults, inKafka.Faults...)
	for tp, newer := range inKafka.Offsets {
		switch older, prefer := r.offset(tp), b.zooKeeper.Prefer; {
		case older <= Offset(newer.Offset) || prefer == PreferKafka:
			r.Offsets[tp] = route.Committed{Offset: newer.Offset}
			delete(r.Writes, tp)
		case prefer != PreferPlural && prefer != PreferSingular:
			r.Faults = append(r.Faults, fault{tp, Problem{CodeConflict, fmt.Sprintf(
				"the old cluster has %d in ZooKeeper and %d in Kafka; choose --prefer offsets or kafka", older, newer.Offset)}})
		}
	}
	for _, faulty := range r.Faults {
		delete(r.Offsets, faulty.TopicPartition)
	}
	return r, nil
}
