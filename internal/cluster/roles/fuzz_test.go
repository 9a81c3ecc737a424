package roles

import (
	"maps"
	"slices"
	"testing"

	"github.com/gregor/gregor/zkmeta"
)

// FuzzZnodes feeds one content to every decoder. What is accepted must be sound.
func FuzzZnodes(f *testing.F) {
	for _, seed := range []string{
		"", "null", "{}",
		`{"version":1,"partitions":[{"topic":"dingdan","partition":0,"replicas":[1,2]}]}`,
		`{"version":1,"topic":"t","partitions":3,"brokers":[2]}`,
		`{"version":1,"broker":1,"block_start":"3000","block_end":"3999"}`, `{"version":1,"topic_id":"qB0CbK0fSCSXVWMFHROV9w"}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		node := zkmeta.Node{Path: "/fuzz", Exists: true, Data: data}
		holds := func(what string, err error, sound bool) {
			if err == nil && !sound {
				t.Errorf("accepted an unsound %s", what)
			}
		}
		targets, err := decodeReassignment(node)
		sameTargets, _ := decodeReassignment(zkmeta.Node{Data: encodeReassignment(targets)})
		holds("reassignment", err, maps.EqualFunc(targets, sameTargets, slices.Equal))
		partitions, err := decodePartitions(node)
		samePartitions, _ := decodePartitions(zkmeta.Node{Data: encodePartitions(partitions, nil)})
		holds("list of partitions", err, slices.Equal(partitions, samePartitions))
		first, err := nextProducerID(node)
		holds("producer id block", err, first >= 0 && first+producerIDsPerBlock-1 > first)
		failed, err := decodeLogDirEvent(node)
		holds("log dir event", err, len(failed) == 1)
		record, err := decodeDeletedTopic("qB0CbK0fSCSXVWMFHROV9w", node)
		holds("deleted topic", err, record.Partitions > 0 && len(record.Brokers) > 0)
		id, err := decodeSavedID(node)
		holds("topic id", err, len(id.String()) == 22)
	})
}
