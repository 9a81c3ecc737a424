package migrate

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"path"
	"regexp"
	"slices"
	"strconv"

	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/znode"
)

// stormLayouts are those found under --storm-root. Storm registers no members, so only its moving
// offsets show that it runs.
var stormLayouts = []layout{tridentLayout{}, spoutLayout{}}

// stormPartition ends a znode's name, which a wildcard spout may begin with the topic.
var stormPartition = regexp.MustCompile(`partition_(\d+)$`)

// stormState is the JSON of either layout.
type stormState struct {
	kafka.TopicPartition
	Offset     int64 `json:"offset"`
	NextOffset int64 `json:"nextOffset"`
}

func parseStormState(node treeNode, name string) (stormState, error) {
	state := stormState{kafka.TopicPartition{Partition: -1}, -1, -1}
	err := json.Unmarshal(znode.Text(node.Data), &state)
	switch {
	case err != nil || state.Partition < 0 || state.Offset < 0:
		return state, errors.New("want JSON with a topic, a partition and an offset")
	case stormPartition.FindStringSubmatch(name)[1] != znode.Decimal(state.Partition):
		return state, fmt.Errorf("want it to be named partition_%d", state.Partition)
	}
	return state, kafka.ValidateTopic(state.Topic)
}

var unknownPartition = kafka.TopicPartition{Partition: -1}

// spoutLayout is that of KafkaSpout: partition_<n>, or for a wildcard, <topic>/partition_<n>.
type spoutLayout struct{}

func (spoutLayout) name() string { return "storm" }

func (spoutLayout) read(node treeNode, _ tree) ([]heldOffset, bool) {
	name := path.Base(node.Path)
	if !stormPartition.MatchString(name) || node.blank() && (node.Stat.NumChildren > 0 || node.under("user")) {
		return nil, false
	}
	state, err := parseStormState(node, name)
	if err != nil {
		return []heldOffset{node.malformed(unknownPartition, err)}, true
	}
	return []heldOffset{{TopicPartition: state.TopicPartition, offset: state.Offset}}, true
}

// tridentLayout has a znode for each recent batch, user/partition_<n>/<txid>. Batches from
// coordinator/currtx on were sent out, and may not have been committed.
type tridentLayout struct{}

func (tridentLayout) name() string { return "trident" }

func (tridentLayout) read(node treeNode, in tree) ([]heldOffset, bool) {
	txid, isBatch := tridentBatch(node)
	if !isBatch {
		return nil, node.under("coordinator")
	}
	current, err := currentTransaction(in)
	state, stateErr := parseStormState(node, path.Base(path.Dir(node.Path)))
	if stateErr == nil && state.NextOffset < state.Offset {
		stateErr = errors.New("want a nextOffset")
	}
	if err = cmp.Or(err, stateErr); err != nil {
		return []heldOffset{node.malformed(unknownPartition, err)}, true
	}
	// The newest committed batch says where to go on. Failing that, the oldest of the others says where it began.
	for _, other := range in {
		if otherID, is := tridentBatch(other); is && path.Dir(other.Path) == path.Dir(node.Path) &&
			(txid < otherID && otherID < current || txid >= current && otherID < txid) {
			return nil, true
		}
	}
	if txid >= current {
		return []heldOffset{{TopicPartition: state.TopicPartition, offset: state.Offset}}, true
	}
	return []heldOffset{{TopicPartition: state.TopicPartition, offset: state.NextOffset}}, true
}

func tridentBatch(node treeNode) (txid int64, is bool) {
	if len(node.steps) < 3 || !node.under("user") {
		return 0, false
	}
	txid, err := strconv.ParseInt(node.steps[len(node.steps)-1], 10, 64)
	return txid, err == nil && stormPartition.MatchString(node.steps[len(node.steps)-2])
}

// currentTransaction takes every batch for committed if there is no coordinator.
func currentTransaction(in tree) (int64, error) {
	for _, node := range in {
		if slices.Equal(node.steps, []string{"coordinator", "currtx"}) {
			txid, err := strconv.ParseInt(string(bytes.TrimSpace(node.Data)), 10, 64)
			if err != nil {
				return 0, fmt.Errorf("%s holds %.40q, and not a transaction's number", node.Path, node.Data)
			}
			return txid, nil
		}
	}
	return math.MaxInt64, nil
}
