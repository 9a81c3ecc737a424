package migrate

import (
	"context"
	"errors"
	"path"
	"slices"

	"github.com/gregor/gregor/zkmeta"
)

// checksPerMulti keeps a request of the longest paths under ZooKeeper's limit of 1 MB.
const checksPerMulti = 500

// znodeVersion is enough to tell whether an offset's znode has been written since it was read.
type znodeVersion struct {
	path    string
	version int32
	czxid   int64
}

func versionsOf(nodes []zkmeta.Offset) []znodeVersion {
	versions := make([]znodeVersion, len(nodes))
	for i, node := range nodes {
		versions[i] = znodeVersion{node.Path, node.Stat.Version, node.Stat.Czxid}
	}
	return versions
}

// surelyUnchanged confirms a group's offsets in a few requests, where reading them takes one
// each: a multi of checks covers their data, and each directory's last change of children
// covers znodes that came or were recreated. False means only that they must be read again,
// which will also report whatever error made it false.
func surelyUnchanged(ctx context.Context, conn *zkmeta.Conn, versions []znodeVersion) bool {
	if len(versions) == 0 {
		return false
	}
	newestChild := map[string]int64{}
	for batch := range slices.Chunk(versions, checksPerMulti) {
		checks := make([]zkmeta.Op, len(batch))
		for i, node := range batch {
			checks[i] = zkmeta.CheckOp(node.path, node.version)
			topic, _ := path.Split(node.path)
			newestChild[topic] = max(newestChild[topic], node.czxid)
		}
		if conn.Multi(ctx, checks...) != nil {
			return false
		}
	}
	var newestTopic int64
	for topic, czxid := range newestChild {
		stat, err := conn.Stat(ctx, path.Clean(topic))
		if err != nil || stat.Pzxid != czxid {
			return false
		}
		newestTopic = max(newestTopic, stat.Czxid)
	}
	offsets := path.Dir(path.Dir(versions[0].path))
	if stat, err := conn.Stat(ctx, offsets); err != nil || stat.Pzxid != newestTopic {
		return false
	}
	_, err := conn.Stat(ctx, path.Join(path.Dir(offsets), "offset"))
	return errors.Is(err, zkmeta.ErrNoNode)
}
