package migrate

import (
	"context"
	"slices"

	"github.com/gregor/gregor/zkmeta"
)

// checksPerMulti keeps a request of the longest paths under ZooKeeper's limit of 1 MB.
const checksPerMulti = 500

// znodeVersion is enough to tell whether a znode has been written since it was read.
type znodeVersion struct {
	Path    string
	Version int32
	// Pzxid is the last change of its children. It is 0 for a znode that holds one partition's offset.
	Pzxid int64
}

func versionOf(node treeNode, holdsOffsets bool) znodeVersion {
	if holdsOffsets && len(node.steps) > 2 {
		return znodeVersion{Path: node.Path, Version: node.Stat.Version}
	}
	return znodeVersion{node.Path, node.Stat.Version, node.Stat.Pzxid}
}

// surelyUnchanged confirms a group's znodes in a few requests, where reading them takes one
// each. A multi of checks covers their data, and brings the server up to date as a sync would.
// Each directory's last change of children covers znodes that came or were recreated. False means
// only that they must be read again, which will also report whatever error made it false.
func surelyUnchanged(ctx context.Context, conn *zkmeta.Conn, versions []znodeVersion) bool {
	var directories []string
	var changes []int64
	for batch := range slices.Chunk(versions, checksPerMulti) {
		checks := make([]zkmeta.Op, len(batch))
		for i, node := range batch {
			if checks[i] = zkmeta.CheckOp(node.Path, node.Version); node.Pzxid != 0 {
				directories, changes = append(directories, node.Path), append(changes, node.Pzxid)
			}
		}
		if conn.Multi(ctx, checks...) != nil {
			return false
		}
	}
	nodes, err := conn.GetAll(ctx, directories)
	return err == nil && len(nodes) > 0 && slices.EqualFunc(nodes, changes, func(node zkmeta.Node, pzxid int64) bool { return node.Stat.Pzxid == pzxid })
}
