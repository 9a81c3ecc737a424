package migrate

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/client/offsets"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/offsetlog"
)

// commitTimes tells when consumers' offsets were committed, which only __consumer_offsets itself shows.
// It reads a partition of that when first asked, and again if an offset has moved since.
type commitTimes struct {
	mu   sync.Mutex
	read map[offsetlog.Key]timedOffset
}

type timedOffset struct {
	offset Offset
	at     time.Time
}

func (c *commitTimes) of(ctx context.Context, store offsets.Kafka, group string, tp kafka.TopicPartition, offset Offset) (time.Time, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	key := offsetlog.Key{Kind: offsetlog.KindOffset, Group: group, Partition: tp}
	if known, found := c.read[key]; found && known.offset == offset {
		return known.at, nil
	}
	commits, err := store.CommitsBeside(ctx, group)
	if errors.Is(err, kerr.UnknownTopicOrPartition) { // It holds the commit, so it is there.
		return time.Time{}, fmt.Errorf("this user may not see %s", kafka.OffsetsTopic)
	} else if err != nil {
		return time.Time{}, err
	}
	if c.read == nil {
		c.read = map[offsetlog.Key]timedOffset{}
	}
	for key, commit := range commits {
		if !IsCopy(commit.Metadata) {
			c.read[key] = timedOffset{Offset(commit.Offset), commit.CommitTime}
		}
	}
	if known, found := c.read[key]; found && known.offset == offset {
		return known.at, nil
	}
	return time.Time{}, fmt.Errorf("the last commit in %s is another", kafka.OffsetsTopic)
}

// compareAges looks at a consumer's commit that copying would raise, and of which no journal tells. Clocks are
// weaker evidence than a journal, so one that seems newer than the znode is left to the user to judge.
func (s surveyor) compareAges(ctx context.Context, j *job, tp kafka.TopicPartition, f *facts) {
	znode, isZnode := j.Source.Writes[tp]
	if !isZnode || f.ours || f.superseded || !f.wouldRaise() || s.options.AllowRewind {
		return
	}
	switch committed, err := s.kafka.times.of(ctx, s.kafka.Offsets, j.TargetName, tp, f.target); {
	case err == nil && committed.UnixMilli() <= znode.Millis:
	case s.options.Prefer == PreferKafka:
		f.superseded = true
	case err != nil:
		f.mayBeNewer = fmt.Sprintf("its time is not known: %v", err)
	default:
		f.mayBeNewer = "was committed after the znode was written"
	}
}
