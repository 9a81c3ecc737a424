package mirror

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/internal/base/errs"
	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/znode"
	"github.com/gregor/gregor/zkmeta"
)

// identity tells a topic of the source from a later one of its name. A field is zero if it is not known.
type identity struct {
	// Zxid is the transaction that made its znode.
	Zxid int64 `json:"zxid,omitempty"`
	// ID is told by brokers since Kafka 2.8.
	ID string `json:"id,omitempty"`
}

func (i identity) differs(other identity) bool {
	return i.Zxid != 0 && other.Zxid != 0 && i.Zxid != other.Zxid || i.ID != "" && other.ID != "" && i.ID != other.ID
}

func (i identity) matches(other identity) bool {
	return i.Zxid != 0 && i.Zxid == other.Zxid || i.ID != "" && i.ID == other.ID
}

// identities lets the partitions of a topic share one reading.
type identities struct {
	mu   sync.Mutex
	read map[string]identityAt
}

type identityAt struct {
	identity
	asked time.Time
}

// identify gives a topic's identity as it was when the source's ends were read, or later.
func (m *Mirror) identify(ctx context.Context, s sides) (identity, error) {
	m.identities.mu.Lock()
	defer m.identities.mu.Unlock()
	if known := m.identities.read[s.Topic]; known.asked.After(s.source.at) {
		return known.identity, nil
	}
	now := identityAt{asked: time.Now()}
	var err error
	if now.identity, err = m.readIdentity(ctx, s.Topic); err != nil {
		return identity{}, fmt.Errorf("the source: %w", err)
	}
	m.identities.read[s.Topic] = now
	return now.identity, nil
}

func (m *Mirror) readIdentity(ctx context.Context, topic string) (found identity, err error) {
	if m.zooKeeper != nil {
		err = m.zooKeeper.use(ctx, func(conn *zkmeta.Conn) error {
			stat, err := conn.Stat(ctx, znode.TopicPath(topic))
			found.Zxid = stat.Czxid
			return err
		})
		return found, err
	}
	return route.AskAny(ctx, m.source, func(ctx context.Context, conn *route.Conn) (found identity, err error) {
		const firstWithID, newest = 10, 12
		if _, tooOld := conn.Version(kmsg.Metadata, firstWithID, newest); tooOld != nil {
			return found, errs.Unless(tooOld, kerr.UnsupportedVersion)
		}
		response, err := route.Ask[*kmsg.MetadataResponse](ctx, conn, &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: &topic}}}, newest)
		if err != nil || len(response.Topics) == 0 {
			return found, cmp.Or(err, route.ErrLeftOut)
		}
		if id := kafka.ID(response.Topics[0].TopicID); !id.IsZero() {
			found.ID = id.String()
		}
		return found, kerr.ErrorForCode(response.Topics[0].ErrorCode)
	})
}
