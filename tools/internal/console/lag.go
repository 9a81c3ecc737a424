package console

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/base/errs"
	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/tools/internal/groups"
)

// standing is where a group stands in one partition, by one store.
type standing struct {
	Offset *int64 `json:"offset"`
	// Lag is nil if it is unknown, and Why then gives the reason.
	Lag *int64 `json:"lag"`
	Why string `json:"why,omitempty"`
}

// totalLag sums the partitions whose lag is known. If Partial, the true lag may be any larger number.
type totalLag struct {
	Records int64 `json:"records"`
	Partial bool  `json:"partial"`
}

type place struct {
	group string
	store groups.StoreName
	kafka.TopicPartition
}

// logEnds is read after the groups' offsets, so that one past the end truly is. The picture would
// not do: it is older, and may lack a topic.
type logEnds struct {
	positions  map[place]groups.Position
	watermarks map[kafka.TopicPartition]int64
	// sizes counts the partitions of each topic.
	sizes map[string]int
}

// readLogEnds gives what it could read beside an error.
func readLogEnds(ctx context.Context, logs groups.Logs, stored []storedGroup) (logEnds, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	ends := logEnds{map[place]groups.Position{}, map[kafka.TopicPartition]int64{}, map[string]int{}}
	var sizeErr, positionsErr error
	partitions := partitionsRead(func(topic string) int {
		found, err := logs.Partitions(ctx, topic)
		ends.sizes[topic], sizeErr = len(found), cmp.Or(sizeErr, errs.Unless(err, kerr.UnknownTopicOrPartition))
		return len(found)
	}, stored...)
	described := make([]groups.Group, len(stored))
	for i, g := range stored {
		described[i] = g.Group
	}
	// Positions leaves out the partitions that a group neither owns nor has an offset in.
	var positions []groups.Position
	var asking sync.WaitGroup
	asking.Go(func() { positions, positionsErr = groups.Positions(ctx, logs, described...) })
	existing := slices.DeleteFunc(partitions, func(tp kafka.TopicPartition) bool { return int(tp.Partition) >= ends.sizes[tp.Topic] })
	watermarks, err := logs.ListOffsets(ctx, existing, route.Latest)
	asking.Wait()
	maps.Copy(ends.watermarks, watermarks)
	for _, found := range positions {
		ends.positions[place{found.Group, found.Store, found.TopicPartition}] = found
		if found.LogEnd != nil {
			ends.watermarks[found.TopicPartition] = *found.LogEnd
		}
	}
	return ends, cmp.Or(positionsErr, sizeErr, err)
}

func (l logEnds) sizeOf(topic string) int { return l.sizes[topic] }

func (l logEnds) highWatermark(tp kafka.TopicPartition) int64 {
	if offset, known := l.watermarks[tp]; known {
		return offset
	}
	return unknownOffset
}

func (l logEnds) standingOf(g storedGroup, tp kafka.TopicPartition) standing {
	found := l.positions[place{g.Name, g.Store, tp}]
	s := standing{Offset: found.Offset}
	switch {
	case g.failure != nil:
		s.Why = "out of date"
	case g.Results[tp].Err != nil:
		s.Why = "unreadable"
	case found.Offset == nil && l.highWatermark(tp) == 0: // Nothing can be unread in an empty log.
		s.Lag = new(int64(0))
	case found.Offset == nil:
		s.Why = "no commit"
	case found.Lag == nil || l.sizeOf(tp.Topic) == 0:
		s.Why = "no log end"
	case *found.Lag < 0:
		s.Why = "past the end"
	default:
		s.Lag = found.Lag
	}
	return s
}

// measureLag sets the group's totals, and gives its standings in the stores that it uses.
func (g *group) measureLag(logs logEnds) map[kafka.TopicPartition]map[groups.StoreName]standing {
	inZooKeeper, inKafka := g.in(groups.InZooKeeper), g.in(groups.InKafka)
	read := map[groups.StoreName][]storedGroup{groups.InZooKeeper: {inZooKeeper}, groups.InKafka: {inKafka}}
	// Old consumers with offsets.storage=kafka are members in one store, and commit to the other.
	if len(inZooKeeper.Results) == 0 && len(inKafka.Offsets) > 0 && len(inKafka.Members) == 0 {
		read = map[groups.StoreName][]storedGroup{groups.InKafka: {inKafka, inZooKeeper}}
	}
	g.Lag = map[groups.StoreName]totalLag{}
	standings := map[kafka.TopicPartition]map[groups.StoreName]standing{}
	for _, store := range g.Stores {
		partitions := partitionsRead(logs.sizeOf, read[store.Store]...)
		total := totalLag{Partial: store.failure != nil || len(store.Unreadable) > 0 && len(store.Offsets) == 0}
		for _, tp := range partitions {
			s := logs.standingOf(store, tp)
			if s.Lag == nil {
				total.Partial = true
			} else {
				total.Records += *s.Lag
			}
			if standings[tp] == nil {
				standings[tp] = map[groups.StoreName]standing{}
			}
			standings[tp][store.Store] = s
		}
		if len(partitions) > 0 || total.Partial {
			g.Lag[store.Store] = total
		}
	}
	return standings
}
