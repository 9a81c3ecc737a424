package mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/base/errs"
	"github.com/gregor/gregor/internal/base/wait"
	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/tools/internal/migrate"
)

// offsetMap reads all the ledgers, for a command or for a run's view of its progress.
type offsetMap struct {
	*Mirror
	settings settingsCache

	mu      sync.Mutex
	ledgers [shards]*ledger
}

// newOffsetMap keeps the earlier runs of the selected topics only if asked to.
func (m *Mirror) newOffsetMap(withPages bool) *offsetMap {
	o := &offsetMap{Mirror: m, settings: settingsCache{mirror: m, topics: map[string]bothSettings{}}}
	for i := range o.ledgers {
		if o.ledgers[i] = newLedger(m.target, int32(i)); withPages {
			o.ledgers[i].pages, o.ledgers[i].wants = map[kafka.TopicPartition][]page{}, m.options.SelectsTopic
		}
	}
	return o
}

// catchUp takes a target with no map for one with an empty map.
func (o *offsetMap) catchUp(ctx context.Context) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	partitions, err := o.target.TopicPartitions(ctx, mapTopic)
	switch {
	case err != nil:
		return errs.Unless(err, kerr.UnknownTopicOrPartition)
	case len(partitions) != shards:
		return fmt.Errorf("%s has %d partitions, and not the %d of an offset map", mapTopic, len(partitions), shards)
	}
	ends, err := o.target.ListOffsets(ctx, partitions, route.Latest)
	if err != nil {
		return fmt.Errorf("read the offset map: %w", err)
	}
	return wait.Pipeline(ctx, shards, atOnce, func(ctx context.Context, i int) error { return o.ledgers[i].readTo(ctx, ends[partitions[i]]) })
}

func (o *offsetMap) head(tp kafka.TopicPartition) head {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.ledgers[shardOf(tp)].heads[tp]
}

// runsOf gives the partition's whole map, as it was at a head or later.
func (o *offsetMap) runsOf(tp kafka.TopicPartition) runs {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.ledgers[shardOf(tp)].runsOf(tp)
}

// headsOf gives those of a topic's partitions that have one.
func (o *offsetMap) headsOf(topic string) map[kafka.TopicPartition]head {
	o.mu.Lock()
	defer o.mu.Unlock()
	found := map[kafka.TopicPartition]head{}
	for _, l := range o.ledgers {
		for tp, h := range l.heads {
			if tp.Topic == topic {
				found[tp] = h
			}
		}
	}
	return found
}

// replace writes heads in the place of those that were read. It fails if any of those has changed, and may then have written some.
func (o *offsetMap) replace(ctx context.Context, read map[kafka.TopicPartition]head, change func(head) head) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	var byShard [shards][]entry
	for tp, h := range read {
		byShard[shardOf(tp)] = append(byShard[shardOf(tp)], entry{tp: tp, head: change(h)})
	}
	for i, entries := range byShard {
		for l := o.ledgers[i]; len(entries) > 0; {
			if !l.allCurrent(entries) {
				return errOvertaken
			}
			if err := l.write(ctx, entries); err == nil {
				break
			} else if !errors.Is(err, errOvertaken) || !wait.Sleep(ctx, 10*time.Millisecond) {
				return err
			}
		}
	}
	return nil
}

// checkClusters refuses a head that is of other clusters. Kafka before 0.10.1 has no id, and gets one when it is upgraded.
func (m *Mirror) checkClusters(h head) error {
	for _, ids := range [][2]string{{h.SourceCluster, m.source.ClusterID()}, {h.TargetCluster, m.target.ClusterID()}} {
		if h.begun() && ids[0] != "" && ids[0] != ids[1] {
			return migrate.CodeOtherCluster.Errorf("the target's copy is from cluster %s to %s, and these are %s and %s",
				cmp.Or(h.SourceCluster, "(no id)"), h.TargetCluster, cmp.Or(m.source.ClusterID(), "(no id)"), m.target.ClusterID())
		}
	}
	return nil
}
