package znodes

import (
	"context"
	"errors"
	"fmt"

	"github.com/gregor/gregor/internal/base/errs"
	"github.com/gregor/gregor/internal/cluster/roles"
	"github.com/gregor/gregor/internal/kafka/znode"
	"github.com/gregor/gregor/zkmeta"
)

const markerVersion = 1

// marker is in the target's /cluster/id until the copy has been verified. It has no id, so neither
// Gregor nor Kafka starts there, and it changes in each transaction, so a copy can be resumed.
type marker struct {
	// Notice is first, for the error of a broker that shows the start of the znode.
	Notice  string `json:"gregor_copy"`
	Version int    `json:"version"`
	// Plan is the plan's digest, and Written how many of its writes are done.
	Plan    string `json:"plan"`
	Written int64  `json:"written"`

	// zkVersion fences each transaction. It starts at 1, so it never matches a cluster's real id.
	zkVersion int32
}

func newMarker(digest string) marker {
	return marker{Notice: "unfinished; run `gregor zk copy` again", Version: markerVersion, Plan: digest}
}

func decodeMarker(data []byte) (m marker, found bool) {
	m, err := znode.DecodeObject[marker](data)
	return m, err == nil && m.Notice != ""
}

func isMarker(data []byte) bool {
	_, found := decodeMarker(data)
	return found
}

func readMarker(ctx context.Context, conn *zkmeta.Conn) (m marker, found bool, err error) {
	if err := conn.Sync(ctx); err != nil {
		return m, false, err
	}
	data, stat, err := conn.Get(ctx, znode.ClusterIDPath)
	if err != nil {
		return m, false, errs.Unless(err, zkmeta.ErrNoNode)
	}
	m, found = decodeMarker(data)
	m.zkVersion = stat.Version
	if found && m.Version != markerVersion {
		return m, found, fmt.Errorf("it holds an unfinished copy of format %d, and this release reads only %d", m.Version, markerVersion)
	}
	return m, found, nil
}

// advance applies the next writes of the plan exactly once, whatever becomes of the answer.
func (m *marker) advance(ctx context.Context, conn *zkmeta.Conn, ops []zkmeta.Op) error {
	next := *m
	next.Written += int64(len(ops))
	next.zkVersion++
	ops = append([]zkmeta.Op{zkmeta.FenceOp(znode.ClusterIDPath, m.zkVersion), zkmeta.SetOp(znode.ClusterIDPath, znode.Encode(next), m.zkVersion)}, ops...)
	err := roles.Repeat(ctx, conn, ops...)
	if errors.Is(err, zkmeta.ErrFenced) {
		var found marker
		found, _, err = readMarker(ctx, conn)
		if err == nil && found != next {
			err = errors.New("another copy is writing to it")
		}
	}
	if err == nil {
		*m = next
	}
	return err
}
