//go:build interop

package assign_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gregor/gregor/consumer/internal/assign"
	"github.com/gregor/gregor/test/testenv"
)

func TestInteropOwnersThatScalaConsumersChose(t *testing.T) {
	data, err := os.ReadFile(testenv.Reference(t, "kafka-0.8.2.2/assignments.json"))
	if err != nil {
		t.Fatal(err)
	}
	var observed []struct {
		Strategy string
		Topics   map[string]int32
		Members  map[string]int
		Owners   map[string]string
	}
	if err := json.Unmarshal(data, &observed); err != nil || len(observed) == 0 {
		t.Fatalf("read %d assignments: %v", len(observed), err)
	}
	for _, real := range observed {
		var threads []assign.Member
		for id, streams := range real.Members {
			for stream := range streams {
				threads = append(threads, assign.Member{ID: assign.ThreadID(id, stream), Topics: slices.Collect(maps.Keys(real.Topics))})
			}
		}
		owners := map[string]string{}
		for thread, partitions := range eager["scala "+real.Strategy](threads, real.Topics) {
			for _, tp := range partitions {
				owners[fmt.Sprintf("%s/%d", tp.Topic, tp.Partition)] = thread
			}
		}
		if diff := cmp.Diff(real.Owners, owners); diff != "" {
			t.Errorf("%s over %v (-Kafka +ours):\n%s", real.Strategy, real.Members, diff)
		}
	}
}
