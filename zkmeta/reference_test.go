//go:build interop

package zkmeta_test

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/gregor/gregor/internal/cluster/roles"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/test/testenv/zktest"
	"github.com/gregor/gregor/zkmeta"
)

// loadZnodes copies what real Kafka wrote into a ZooKeeper, and returns the nodes that hold data.
func loadZnodes(t *testing.T, files ...string) (*zkmeta.Conn, map[string]string) {
	conn, contents := zktest.Dial(t, zkmeta.Config{Connect: zktest.Connect(t)}), map[string]string{}
	for _, file := range files {
		text, err := os.ReadFile(testenv.Reference(t, file))
		testenv.Must(t, err)
		var nodes []struct{ Path, Data string }
		testenv.Must(t, json.Unmarshal(text, &nodes))
		for _, node := range nodes {
			// Only an ephemeral znode is a member, or an owner.
			if strings.Contains(node.Path, "/owners/") && node.Data != "" || strings.Contains(node.Path, "/ids/") && strings.HasPrefix(node.Path, "/consumers/") {
				testenv.Must(t, conn.Multi(t.Context(), zkmeta.EphemeralOp(node.Path, []byte(node.Data))))
			} else {
				zktest.Put(t, conn, node.Path, node.Data)
			}
			if node.Data != "" {
				contents[node.Path] = node.Data
			}
		}
	}
	return conn, contents
}

// must passes on a result, and fails the test on an error.
func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		testenv.Must(t, err)
		return value
	}
}

// TestInteropRealZnodesAreReadAndWrittenAlike reads all that real Kafka wrote, writes the same
// things to an empty ZooKeeper, and compares each znode with the original.
func TestInteropRealZnodesAreReadAndWrittenAlike(t *testing.T) {
	for release, files := range map[string][]string{
		"0.8.2.2": {"kafka-0.8.2.2/znodes.json", "kafka-0.8.2.2/znodes-admin.json"},
		"2.4.1":   {"kafka-2.4.1/znodes.json"},
	} {
		t.Run(release, func(t *testing.T) {
			theirs, contents := loadZnodes(t, files...)
			ours := zktest.Dial(t, zkmeta.Config{Connect: zktest.Connect(t)})
			copyCluster(t, theirs, ours)
			copyGroups(t, theirs, ours)
			if release == "0.8.2.2" {
				copyRequests(t, theirs, ours)
			}
			for path, original := range contents {
				if err := agrees(path, original, zktest.Get(t, ours, path)); err != nil {
					t.Errorf("%s: %v", path, err)
				}
			}
			if len(contents) < 19 {
				t.Errorf("compared only %d znodes", len(contents))
			}
		})
	}
}

func copyCluster(t *testing.T, theirs, ours *zkmeta.Conn) {
	ctx := testenv.Context(t)
	clusterID, _ := theirs.ClusterID(ctx) // 0.8 has none, and then there is none to compare.
	must(ours.InitCluster(ctx, clusterID))(t)
	for _, broker := range must(theirs.Brokers(ctx))(t) {
		must(roles.RegisterBroker(ctx, ours, broker))(t)
	}
	term := must(roles.ElectController(ctx, ours, must(theirs.Controller(ctx))(t)))(t)
	testenv.WantEqual(t, "controller epoch", term.Epoch(), must(theirs.ControllerEpoch(ctx))(t))
	for _, topic := range must(theirs.Topics(ctx, must(theirs.TopicNames(ctx))(t)))(t) {
		testenv.Must(t, ours.CreateTopic(ctx, topic, must(theirs.Config(ctx, zkmeta.TopicEntity(topic.Name)))(t)))
		testenv.Must(t, term.SaveTopicID(ctx, topic.Name, topic.ID))
		states := must(theirs.PartitionStates(ctx, topic.Partitions()))(t)
		for tp, state := range states {
			state.Version = roles.NotWritten
			states[tp] = state
		}
		must(term.WriteStates(ctx, states))(t)
	}
	next, _, err := roles.NextProducerIDBlock(ctx, theirs, 1, 0)
	for last := int64(-1); err == nil && last+1 < next; {
		_, last, err = roles.NextProducerIDBlock(ctx, ours, 1, 0)
	}
	testenv.Must(t, err)
}

func copyGroups(t *testing.T, theirs, ours *zkmeta.Conn) {
	ctx := testenv.Context(t)
	for _, group := range must(theirs.Groups(ctx))(t) {
		for _, member := range must(theirs.Members(ctx, group))(t) {
			testenv.Must(t, roles.RegisterMember(ctx, ours, group, member))
		}
		for tp, owner := range must(theirs.Owners(ctx, group))(t) {
			testenv.Must(t, roles.Claim(ctx, ours, group, tp, owner))
		}
		for _, offset := range must(theirs.GroupOffsets(ctx, group))(t) {
			testenv.Must(t, offset.Err)
			testenv.Must(t, ours.CommitOffsets(ctx, group, "", offsets{offset.TopicPartition: offset.Offset}))
		}
	}
}

func copyRequests(t *testing.T, theirs, ours *zkmeta.Conn) {
	ctx := testenv.Context(t)
	testenv.WantEqual(t, "topics to delete", must(theirs.DeleteRequests(ctx))(t), []string{"doomed"})
	targets, _, err := roles.ReassignRequest(ctx, theirs.Reader)
	testenv.Must(t, err)
	testenv.Must(t, roles.RequestReassign(ctx, ours, targets))
	partitions, _, err := roles.ElectionRequest(ctx, theirs.Reader)
	testenv.Must(t, err)
	testenv.Must(t, roles.RequestElection(ctx, ours, partitions))
	changed, _, err := theirs.ConfigChanges(ctx, -1)
	testenv.Must(t, err)
	testenv.Must(t, ours.DeleteTree(ctx, "/config/clients"))
	for _, entity := range changed {
		testenv.Must(t, ours.UpdateConfig(ctx, entity, func(map[string]string) error { return nil }))
	}
}

// agrees requires each of the original's fields, with the same value. Timestamps and the versions
// of brokers and topics need only be of the same type.
func agrees(path, original, written string) error {
	var want, got map[string]json.RawMessage
	if original == written {
		return nil
	}
	if json.Unmarshal([]byte(original), &want) != nil || json.Unmarshal([]byte(written), &got) != nil {
		return fmt.Errorf("we wrote %s for %s", written, original)
	}
	delete(want, "listener_security_protocol_map") // It came with version 4, which Kafka 0.9 refuses.
	for field, value := range want {
		if strings.HasSuffix(field, "_replicas") && string(value) == "{}" && got[field] == nil {
			continue // A topic that is not moving is written in version 1, which every release and tool knows.
		}
		varies := field == "timestamp" || field == "version" && strings.HasPrefix(path, "/brokers/") && !strings.HasSuffix(path, "/state")
		same := canonical(value) == canonical(got[field])
		if varies && len(got[field]) > 0 {
			same = (value[0] == '"') == (got[field][0] == '"')
		}
		if !same {
			return fmt.Errorf("we wrote %s: %s for %s", field, got[field], value)
		}
	}
	return nil
}

// canonical sorts the keys of objects.
func canonical(value json.RawMessage) string {
	var decoded any
	if err := json.Unmarshal(value, &decoded); err != nil {
		return err.Error()
	}
	return fmt.Sprintf("%#v", decoded)
}
