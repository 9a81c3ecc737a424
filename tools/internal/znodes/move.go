package znodes

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/gregor/gregor/internal/kafka/znode"
	"github.com/gregor/gregor/zkmeta"
)

// Move names a stopped cluster's znodes, and where they are to go. Nothing writes to the source.
type Move struct {
	Source, Target *zkmeta.Conn
	// HasDigest says that both sessions have presented credentials.
	HasDigest bool
	// Exclude lists subtrees that are left alone on both sides.
	Exclude []string
	// ResetVersions lists subtrees, besides /consumers, whose versions and counters need not be kept.
	ResetVersions []string
	// Progress, if set, hears how many of a copy's writes are done.
	Progress func(done, total int64)
}

const clusterPath = "/cluster"

// clustersOwn are the subtrees without which a copy would be another cluster, or would hide a running one.
var clustersOwn = []string{"/admin", "/brokers", clusterPath, znode.ConfigPath, znode.ControllerPath, znode.ControllerEpochPath, znode.ProducerIDBlockPath}

// Validate checks the paths.
func (m Move) Validate() error {
	for _, path := range slices.Concat(m.Exclude, m.ResetVersions) {
		if err := znode.ValidatePath(path); err != nil {
			return err
		}
	}
	for _, path := range m.Exclude {
		if path == "/" || znode.Within(path, clustersOwn...) {
			return fmt.Errorf("%s cannot be excluded: the cluster needs it", path)
		}
	}
	return nil
}

// sides brings both sessions up to date, and checks that the source is a cluster and not the target.
func (m Move) sides(ctx context.Context) (source, target side, err error) {
	if err := m.Validate(); err != nil {
		return source, target, err
	}
	source, err = openSide(ctx, "the source", m.Source, m.Exclude)
	if err != nil {
		return source, target, err
	}
	target, err = openSide(ctx, "the target", m.Target, m.Exclude)
	if err != nil {
		return source, target, err
	}
	topics, err := m.Source.Stat(ctx, znode.TopicsPath)
	if errors.Is(err, zkmeta.ErrNoNode) {
		return source, target, fmt.Errorf("the source has no %s, so it is not a cluster; check its chroot", znode.TopicsPath)
	} else if err != nil {
		return source, target, source.failed(err)
	}
	// An error here means that they are not the same, or comes again when the target is read.
	if other, err := m.Target.Stat(ctx, znode.TopicsPath); err == nil && other == topics {
		return source, target, errors.New("the source and the target are the same znodes, or a copy of the same server's files")
	}
	return source, target, nil
}

// keepsCounts is false where the counts would be dear to keep. A write raises a version by one, and
// an offset may have been committed millions of times.
func (m Move) keepsCounts(path string) bool {
	return !znode.Within(path, znode.ConsumersPath) && !znode.Within(path, m.ResetVersions...)
}

// version is the data version that a node's copy is to have. That of /brokers/seqid counts the
// broker ids that were given out, so it is always kept.
func (m Move) version(node record) uint32 {
	switch {
	case node.Path == "/":
		return uint32(min(len(node.Data), 1))
	case node.Path == znode.ClusterIDPath:
		return 0
	case m.keepsCounts(node.Path) || strings.HasSuffix(node.Path, znode.BrokerSequencePath):
		return uint32(node.Stat.Version)
	default:
		return min(uint32(node.Stat.Version), 1) // One write is left, to keep its place in the order.
	}
}

// nextSequence is the least number that the next sequential child of a node's copy may get. Kafka
// ignores a change of settings whose notice has a lower number than one that it has seen.
func (m Move) nextSequence(node record) uint32 {
	var next uint32
	for _, name := range node.children {
		const digits = 10
		number, err := strconv.ParseUint(name[max(0, len(name)-digits):], 10, 32)
		// ZooKeeper 3.3 numbers them by the cversion. A larger number is just part of a name.
		if err == nil && len(name) >= digits && number < min(uint64(uint32(node.Stat.ChildVersion)), math.MaxInt32) {
			next = max(next, uint32(number)+1)
		}
	}
	if next > 0 || m.keepsCounts(node.Path) {
		return max(next, node.creations())
	}
	return 0
}

// checkMovable refuses a node of the source that a copy could not stand for.
func checkMovable(node record, target side) error {
	const mostBytes = 990_000 // A write has to fit in a multi, with the marker's.
	switch {
	case node.Stat.EphemeralOwner != 0:
		return fmt.Errorf("the source is in use: %s is ephemeral. Stop every broker and consumer, wait out their sessions, "+
			"and --exclude the znodes of other programs", node.Path)
	case node.Path != "/" && node.Stat == target.root:
		return fmt.Errorf("the target is inside the source, at %s; --exclude it", node.Path)
	case node.Path == znode.ClusterIDPath && (isMarker(node.Data) || len(node.children) > 0):
		return fmt.Errorf("the source's %s is not a cluster's id: it is an unfinished copy, or has children", node.Path)
	case len(node.Path)+len(node.Data) > mostBytes:
		return fmt.Errorf("%s holds %d bytes, and the most that can be copied is %d; --exclude it", node.Path, len(node.Data), mostBytes)
	}
	for _, entry := range node.acl {
		switch {
		case entry.Scheme == "digest" && strings.HasSuffix(entry.ID, ":x"):
			return fmt.Errorf("the source hides the ACL of %s; give its owner's zookeeper.digest in --command-config", node.Path)
		case !slices.Contains([]string{"world", "digest", "ip"}, entry.Scheme):
			return fmt.Errorf("the ACL of %s has the scheme %q, which Gregor cannot authenticate with; change it first", node.Path, entry.Scheme)
		}
	}
	return nil
}
