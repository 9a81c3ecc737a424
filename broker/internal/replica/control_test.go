package replica

import (
	"fmt"
	"path/filepath"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/broker/internal/control"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/test/testenv"
)

func TestLateOrdersAreRefused(t *testing.T) {
	withHarness(t, func(t *testing.T, h *harness) {
		former, present := control.Header{ControllerEpoch: 1, Sequence: 9}, control.Header{ControllerEpoch: 2, Sequence: 1}
		testenv.Must(t, h.request(control.LeaderAndISR{Header: present, Partitions: []control.Partition{assignment(0, 1, 5, 1)}}))
		wantError(t, h.request(control.LeaderAndISR{Header: former, Full: true}), kerr.StaleControllerEpoch)
		wantError(t, h.request(control.LeaderAndISR{Header: control.Header{ControllerEpoch: 2}, Full: true}), kerr.StaleControllerEpoch)
		wantError(t, h.request(control.StopReplica{Header: former, Partitions: []control.Stop{{TopicPartition: part(0), LeaderEpoch: 9, Delete: true}}}), kerr.StaleControllerEpoch)
		wantError(t, h.request(control.LeaderAndISR{Header: present, Partitions: []control.Partition{assignment(0, 2, 4, 2)}}), kerr.FencedLeaderEpoch)
		wantError(t, h.request(control.StopReplica{Header: present, Partitions: []control.Stop{{TopicPartition: part(0), LeaderEpoch: 4, Delete: true}}}), kerr.FencedLeaderEpoch)
		h.append(0, 1)
	})
}

func TestReplicaWithoutItsLogTakesNoRole(t *testing.T) {
	withHarness(t, func(t *testing.T, h *harness) {
		known := assignment(0, 1, 5, 1)
		known.IsNew = false
		wantError(t, h.request(control.LeaderAndISR{Partitions: []control.Partition{known}}), kerr.LogDirNotFound)
		if replicas, logs := h.Stats().Partitions, len(h.parts.Logs.Logs()); replicas+logs > 0 {
			t.Errorf("it has %d replicas and %d logs", replicas, logs)
		}
	})
}

func TestTopicNameCannotLeaveTheLogDirectory(t *testing.T) {
	withHarness(t, func(t *testing.T, h *harness) {
		escape := assignment(0, 1, 0, 1)
		escape.Topic = "../t"
		wantError(t, h.request(control.LeaderAndISR{Partitions: []control.Partition{escape}}), kerr.InvalidTopicException)
	})
}

func (h *harness) wantSegments(pattern string, want int) {
	h.t.Helper()
	if found, err := filepath.Glob(filepath.Join(h.dir, pattern, "*.log")); err != nil || len(found) != want {
		h.t.Errorf("%s has the segments %v, want %d (%v)", pattern, found, want, err)
	}
}

func TestLogsThatDoNotMatchAreSetAside(t *testing.T) {
	withHarness(t, func(t *testing.T, h *harness) {
		h.leadAlone(2)
		h.append(0, 1)
		h.append(1, 1)
		recreated := assignment(0, 1, 0, 1)
		recreated.TopicID = kafka.ID{2}
		testenv.Must(t, h.request(control.LeaderAndISR{Full: true, Partitions: []control.Partition{recreated}}))
		h.wantSegments("gregor-set+aside-0/t-0.*-stray", 1)
		h.wantSegments("gregor-set+aside-0/t-1.*-stray", 1)
		if stats, end := h.Stats(), h.log(0).EndOffset(); stats != (Stats{Partitions: 1, Leaders: 1, UnderReplicated: 1}) || end != 0 {
			t.Errorf("it should lead one empty log, but that ends at %d; %+v", end, stats)
		}
	})
}

func TestStopKeepsTheLogUnlessToldToDelete(t *testing.T) {
	withHarness(t, func(t *testing.T, h *harness) {
		h.assign(assignment(0, 1, 0, 1, 2))
		answer := watch(h.append(0, 1), maxWait)
		stop := control.Stop{TopicPartition: part(0)}
		testenv.Must(t, h.request(control.StopReplica{Partitions: []control.Stop{stop}}))
		answer.want(t, kerr.NotLeaderForPartition)
		h.wantSegments("t-0", 1)
		stop.LeaderEpoch, stop.Delete = control.EpochDeleting, true
		for range 2 {
			testenv.Must(t, h.request(control.StopReplica{Partitions: []control.Stop{stop}}))
		}
		h.wantSegments("t-0", 0)
	})
}

func TestCoordinatorHearsOfEachEpochThatItLeads(t *testing.T) {
	withHarness(t, func(t *testing.T, h *harness) {
		var heard []string
		h.parts.OnLeadership = func(_ kafka.TopicPartition, epoch int32, leads bool) { heard = append(heard, fmt.Sprint(epoch, leads)) }
		h.leadAlone(1)
		for _, term := range [][2]int32{{2, 0}, {1, 1}, {1, 1}, {1, 2}, {2, 3}, {3, 4}} {
			offsets := assignment(0, term[0], term[1], 1, 2, 3)
			offsets.Topic = kafka.OffsetsTopic
			h.assign(offsets)
		}
		if want := []string{"1 true", "2 true", "3 false"}; !slices.Equal(heard, want) {
			t.Errorf("it heard %q, want %q", heard, want)
		}
	})
}
