package znodes

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"

	"go.etcd.io/bbolt"

	"github.com/gregor/gregor/internal/kafka/znode"
	"github.com/gregor/gregor/zkmeta"
)

// A client cannot choose a znode's zxids, but it can choose their order. That is what tells an
// offset of an earlier topic of the same name from a live one, and a broker's new disks from its
// old. So a copy replays each node's creation, and its last change, in the order that they had.

// step is the creation of a node, or all the changes of its data.
type step struct {
	Path string
	Data []byte
	ACL  []zkmeta.ACL
	// Create is false for a change, and for a node that is there before the first step.
	Create bool
	// Children is how many to create and delete, to raise the node's counter. Sets is how often to set its data.
	Children, Sets uint32
	// Alone keeps it out of the transactions of other steps, whose zxid it must not share.
	Alone bool
}

func (s step) writes() int64 {
	count := 2*int64(s.Children) + int64(s.Sets)
	if s.Create {
		count++
	}
	return count
}

// plan holds a copy's steps in order, in a temporary file.
type plan struct {
	db *bbolt.DB
	// cluster and id are /cluster and /cluster/id, which the marker stands in for.
	cluster, id record
}

var stepsBucket = []byte("steps")

// newPlan reads the whole source. The caller closes the plan.
func (m Move) newPlan(ctx context.Context, source, target side) (*plan, error) {
	file, err := os.CreateTemp("", "gregor-zk-copy-")
	if err != nil {
		return nil, err
	}
	// It holds credentials, so it has no name, and goes with the process however that ends.
	if err := os.Remove(file.Name()); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	p := &plan{}
	p.db, err = bbolt.Open(file.Name(), 0o600, &bbolt.Options{
		NoSync: true, NoGrowSync: true, NoFreelistSync: true, FreelistType: bbolt.FreelistMapType,
		OpenFile: func(string, int, os.FileMode) (*os.File, error) { return file, nil },
	})
	if err != nil {
		return nil, fmt.Errorf("open a temporary file: %w", err)
	}
	err = source.walk(ctx, []string{"/"}, func(nodes []record) error {
		return p.db.Update(func(tx *bbolt.Tx) error { return p.add(tx, m, nodes, target) })
	})
	if err != nil {
		return nil, errors.Join(err, p.close())
	}
	return p, nil
}

func (p *plan) close() error { return p.db.Close() }

func (p *plan) add(tx *bbolt.Tx, m Move, nodes []record, target side) error {
	bucket, err := tx.CreateBucketIfNotExists(stepsBucket)
	if err != nil {
		return err
	}
	for _, node := range nodes {
		if err := checkMovable(node, target); err != nil {
			return err
		}
		switch node.Path {
		case clusterPath:
			p.cluster = node
		case znode.ClusterIDPath:
			p.id = node
		}
		creation, change := m.stepsOf(node)
		err := put(bucket, node.Stat.Czxid, creation)
		if err == nil && change.Sets > 0 {
			err = put(bucket, node.Stat.Mzxid, change)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (m Move) stepsOf(node record) (creation, change step) {
	parent, names := znode.Parent(node.Path), strings.Split(node.Path, "/")
	next, children := m.nextSequence(node), uint32(len(node.children))
	creation = step{
		Path: node.Path, ACL: node.acl, Children: max(next, children) - children,
		Create: node.Path != "/" && node.Path != clusterPath && node.Path != znode.ClusterIDPath,
		Alone:  parent == znode.TopicsPath || parent == znode.WitnessesPath,
	}
	change = step{Path: node.Path, Data: node.Data, Sets: m.version(node)}
	// `migrate --prefer newer` compares these with the nodes under offsets.
	if len(names) > 4 && znode.Within(node.Path, znode.ConsumersPath) && names[3] == "offset" {
		creation.Alone, change.Alone = true, true
	}
	if change.Sets == 0 {
		creation.Data = node.Data
	}
	return creation, change
}

// put sorts the steps of one transaction by depth, and then as they came, so a node's creation
// follows its parent's and comes before its change.
func put(bucket *bbolt.Bucket, zxid int64, s step) error {
	arrival, err := bucket.NextSequence()
	if err != nil {
		return err
	}
	value, err := json.Marshal(s)
	if err != nil {
		return err
	}
	key := binary.BigEndian.AppendUint64(nil, uint64(zxid))
	key = binary.BigEndian.AppendUint32(key, uint32(strings.Count(s.Path, "/")))
	return bucket.Put(binary.BigEndian.AppendUint64(key, arrival), value)
}

func (p *plan) each(visit func(step) error) error {
	return p.db.View(func(tx *bbolt.Tx) error {
		return tx.Bucket(stepsBucket).ForEach(func(_, value []byte) error {
			var s step
			if err := json.Unmarshal(value, &s); err != nil {
				return err
			}
			return visit(s)
		})
	})
}

// summarize counts the writes, and gives a digest that any other plan differs in.
func (p *plan) summarize() (writes int64, digest string, err error) {
	hash := sha256.New()
	encoder := json.NewEncoder(hash)
	err = p.each(func(s step) error {
		writes += s.writes()
		return encoder.Encode(s)
	})
	return writes, hex.EncodeToString(hash.Sum(nil)), err
}
