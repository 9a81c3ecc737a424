package consumer

import (
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gregor/gregor/consumer/internal/assign"
	"github.com/gregor/gregor/internal/kafka/offsetlog"
)

var veteran = assign.Member{Topics: []string{"t", "u"}, Owned: modelPartitions, Generation: 7}

func TestMemberFormatRoundTrips(t *testing.T) {
	for strategy := range strategies {
		want := veteran
		if strategy == Range || strategy == RoundRobin {
			want.Owned, want.Generation = nil, -1
		}
		got, err := decodeSubscription(strategy, encodeSubscription(strategy, veteran))
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Errorf("%s: %v\n%s", strategy, err, diff)
		}
	}
	if got, err := offsetlog.Assignment(encodeAssignment(modelPartitions)); err != nil || !slices.Equal(got, modelPartitions) {
		t.Errorf("the assignment came back as %v, %v", got, err)
	}
}

func TestASubscriptionThatOverstatesItsVersionKeepsItsTopics(t *testing.T) {
	data := encodeSubscription(Range, veteran)
	data[1] = 1 // as sarama writes it, with no owned partitions
	if got, err := decodeSubscription(Range, data); err != nil || !slices.Equal(got.Topics, veteran.Topics) {
		t.Errorf("got %+v, %v", got, err)
	}
}

// FuzzSubscription checks that whatever one member sends, the leader still assigns for the rest.
func FuzzSubscription(f *testing.F) {
	for strategy := range strategies {
		f.Add(encodeSubscription(strategy, veteran))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, strategy := range []Strategy{Range, RoundRobin, Sticky} {
			stranger, _ := decodeSubscription(strategy, data)
			plan := strategies[strategy]([]assign.Member{stranger, {ID: "us", Topics: veteran.Topics}}, map[string]int32{"t": 2, "u": 1})
			if all := slices.SortedFunc(slices.Values(append(plan[""], plan["us"]...)), TopicPartition.Compare); !slices.Equal(all, modelPartitions) {
				t.Fatalf("%s: %+v led to %v", strategy, stranger, plan)
			}
		}
	})
}
