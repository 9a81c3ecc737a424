package migrate

import (
	"context"
	"sync"

	"github.com/gregor/gregor/internal/base/errs"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/znode"
	"github.com/gregor/gregor/zkmeta"
)

// births remembers, for one pass over the groups, the transaction of ZooKeeper that made each topic.
// An offset's znode outlives its topic, and only its age shows that it belongs to an earlier one of the name.
type births struct {
	conn *zkmeta.Conn

	mu    sync.Mutex
	zxids map[string]int64
}

// predates reports whether a reading's offset was written before its topic was made.
func (b *births) predates(ctx context.Context, r reading, tp kafka.TopicPartition) (bool, error) {
	written, known := r.Writes[tp]
	if !known {
		return false, nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	made, asked := b.zxids[tp.Topic]
	if !asked {
		stat, err := b.conn.Stat(ctx, znode.TopicPath(tp.Topic))
		if errs.Unless(err, zkmeta.ErrNoNode) != nil {
			return false, err
		}
		made, b.zxids[tp.Topic] = stat.Czxid, stat.Czxid
	}
	return written.Zxid < made, nil
}
