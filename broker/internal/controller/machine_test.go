package controller_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/broker/internal/controller"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/zkmeta"
)

func TestMain(m *testing.M) { testenv.Main(m) }

var t0 = tp("t", 0)

// withTopic has five brokers, and t-0 with one record on the first three.
func withTopic(t *testing.T) *world {
	w := newWorld(t, 5)
	w.writeTopic("t", []int32{1, 2, 3})
	expect(t, "the first offset", w.produce(t0), 1)
	return w
}

func expect[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func expectError(t testing.TB, what string, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func TestANewPartitionWaitsForOneOfItsReplicas(t *testing.T) {
	w := newWorld(t, 3)
	w.kill(2, 3)
	w.writeTopic("t", []int32{2, 1}, []int32{2, 3})
	w.expect(t0, "leader 1, isr [1], replicas [2 1]")
	expect(t, "leader in the metadata", w.brokers[1].metadata[tp("t", 1)].State.Leader, zkmeta.NoLeader)
	w.start(3)
	w.expect(tp("t", 1), "leader 3, isr [3], replicas [2 3]")
	expect(t, "offline replicas", w.brokers[1].metadata[tp("t", 1)].Offline, []int32{2})
}

func TestFailoverFollowsTheISRInZooKeeper(t *testing.T) {
	w := withTopic(t)
	w.changeISR(t0, 1, 3)
	w.kill(1)
	w.expect(t0, "leader 3, isr [3], replicas [1 2 3]")
}

func TestAChangedEpochIsADeathAndAStart(t *testing.T) {
	for name, seen := range map[string]bool{"between two reads": true, "between two controllers": false} {
		t.Run(name, func(t *testing.T) {
			w := withTopic(t)
			if !seen {
				w.machine = nil
			}
			if w.start(1); !seen {
				w.elect()
			}
			w.expect(t0, "leader 2, isr [2 3], replicas [1 2 3]")
			if !w.acts(1, t0) {
				t.Error("the restarted broker was not told its role")
			}
		})
	}
}

func TestANewControllerLeavesAHealthyPartitionAlone(t *testing.T) {
	w := withTopic(t)
	before := w.states[t0]
	w.elect()
	expect(t, "state", w.states[t0], before)
}

func TestOnlyTheISRLeadsUnlessUncleanElectionIsAllowed(t *testing.T) {
	w := withTopic(t)
	w.kill(2)
	w.produce(t0)
	w.kill(3)
	w.produce(t0)
	w.kill(1)
	w.start(2)
	w.start(3)
	w.expect(t0, "leader -1, isr [1], replicas [1 2 3]")
	expect(t, "offline", w.machine.Stats().Offline, 1)

	w.tell(func() { w.machine.SetRules("t", true, 0) })
	w.expect(t0, "leader 3, isr [3], replicas [1 2 3]") // It has the longer log.
	w.start(1)
	expect(t, "the unclean epoch that the old leader hears of", w.brokers[1].roles[t0].UncleanEpoch, w.states[t0].LeaderEpoch-1)
	expect(t, "unclean elections", w.machine.Stats().UncleanElections, 1)
}

func TestAnyOfAnISRThatDiedTogetherMayLead(t *testing.T) {
	w := withTopic(t)
	w.kill(1, 2, 3)
	w.startEmpty(1)
	w.expect(t0, "leader -1, isr [1 2 3], replicas [1 2 3]")
	w.start(3)
	w.expect(t0, "leader 3, isr [3], replicas [1 2 3]")
	expect(t, "unclean epoch", w.states[t0].UncleanEpoch, 0)
}

func TestTheLastOfTheISRDoesNotLeadFromAnEmptyDisk(t *testing.T) {
	for name, unclean := range map[string]bool{"clean": false, "unclean": true} {
		t.Run(name, func(t *testing.T) {
			w := withTopic(t)
			w.machine.SetRules("t", unclean, 0)
			w.kill(2)
			w.produce(t0)
			w.kill(3)
			w.leaders[t0] = nil
			w.startEmpty(1)
			w.expect(t0, "leader -1, isr [1], replicas [1 2 3]")
			if !unclean {
				w.start(2)
				w.elect()
				w.expect(t0, "leader -1, isr [1], replicas [1 2 3]") // Broker 3 may have more.
			}
			w.start(3)
			w.expect(t0, "leader 3, isr [3], replicas [1 2 3]")
			if slices.Contains(w.leaders[t0], 1) {
				t.Errorf("the leaders were %v", w.leaders[t0])
			}
		})
	}
}

func TestASoleReplicaThatLostItsLogStartsAgain(t *testing.T) {
	w := newWorld(t, 1)
	w.writeTopic("t", []int32{1})
	w.produce(t0)
	w.startEmpty(1)
	expect(t, "the first offset", w.produce(t0), 1)
}

func TestAFailedDiskGivesUpLeadingUntilItRecovers(t *testing.T) {
	w := withTopic(t)
	w.setDisk(1, true)
	w.expect(t0, "leader 2, isr [2 3], replicas [1 2 3]")
	w.kill(3)
	w.setDisk(2, true)
	w.expect(t0, "leader -1, isr [2], replicas [1 2 3]")
	w.setDisk(1, false)
	w.expect(t0, "leader -1, isr [2], replicas [1 2 3]")
	w.setDisk(2, false)
	w.expect(t0, "leader 2, isr [2], replicas [1 2 3]")
}

func TestADamagedReplicaLeadsOnlyIfNoSoundOneCan(t *testing.T) {
	w := withTopic(t)
	w.setDamaged(1, true)
	w.expect(t0, "leader 2, isr [1 2 3], replicas [1 2 3]")
	expectError(t, "a preferred election", w.machine.ElectPreferred(t0), kerr.PreferredLeaderNotAvailable)
	w.kill(2)
	w.expect(t0, "leader 3, isr [1 3], replicas [1 2 3]")
	w.kill(3)
	w.expect(t0, "leader 1, isr [1], replicas [1 2 3]")
}

func TestControlledShutdownWaitsForASuccessor(t *testing.T) {
	w := withTopic(t)
	w.writeTopic("alone", []int32{1})
	w.changeISR(t0, 1)
	expectError(t, "an old epoch", w.machine.ShutDown(1, 0), kerr.StaleBrokerEpoch)
	w.tell(func() { testenv.Must(t, w.machine.ShutDown(1, w.brokers[1].epoch)) })
	expect(t, "still led", w.machine.StillLed(1), []kafka.TopicPartition{t0})

	w.catchUp(t0)
	w.expect(t0, "leader 2, isr [2 3], replicas [1 2 3]")
	w.expect(tp("alone", 0), "leader 1, isr [1], replicas [1]")
	expect(t, "still led", len(w.machine.StillLed(1)), 0)
	expect(t, "follows, and keeps its log", []bool{w.acts(1, t0), w.brokers[1].logs[t0] != nil}, []bool{false, true})
}

func TestPreferredElection(t *testing.T) {
	w := withTopic(t)
	expectError(t, "already preferred", w.machine.ElectPreferred(t0), kerr.ElectionNotNeeded)
	expectError(t, "unknown", w.machine.ElectPreferred(tp("t", 1)), kerr.UnknownTopicOrPartition)
	w.start(1)
	expectError(t, "out of sync", w.machine.ElectPreferred(t0), kerr.PreferredLeaderNotAvailable)
	w.catchUp(t0)
	w.tell(func() { testenv.Must(t, w.machine.ElectPreferred(t0)) })
	w.expect(t0, "leader 1, isr [2 3 1], replicas [1 2 3]")
}

func TestLeadersGoBackOnlyPastTheImbalanceLimit(t *testing.T) {
	for percent, leader := range map[int]int32{49: 1, 50: 2} {
		w := newWorld(t, 2)
		w.config.ImbalancePercent = percent
		w.elect()
		w.writeTopic("t", []int32{1, 2}, []int32{1})
		w.start(1)
		w.catchUp(t0)
		start := time.Now()
		w.tell(func() { w.machine.Tick(start) })
		expect(t, "the leader before a check is due", w.states[t0].Leader, 2)
		w.tell(func() { w.machine.Tick(start.Add(w.config.RebalanceInterval)) })
		expect(t, "the leader after it", w.states[t0].Leader, leader)
	}
}

func TestAnOverwrittenTopicKeepsItsIDAndItsReplicas(t *testing.T) {
	for name, seen := range map[string]bool{"under a controller": true, "between two controllers": false} {
		t.Run(name, func(t *testing.T) {
			w := withTopic(t)
			id := w.topics["t"].ID
			if !seen {
				w.machine = nil
			}
			if w.writeTopic("t", []int32{4}, []int32{5}); seen {
				w.expect(t0, "leader 1, isr [1 2 3], replicas [1 2 3]")
			} else { // Nobody remembers the old replicas, so the records move to the new one.
				w.elect()
				w.expect(t0, "leader 1, isr [1 2 3], replicas [4 1 2 3]")
				w.catchUp(t0)
				w.expect(t0, "leader 4, isr [4], replicas [4]")
			}
			w.expect(tp("t", 1), "leader 5, isr [5], replicas [5]")
			expect(t, "id", w.topics["t"].ID, id)
			expect(t, "the next offset", w.produce(t0), 2)
		})
	}
}

func TestAMoveOutlivesItsController(t *testing.T) {
	for fuel := 0; ; fuel++ {
		w := withTopic(t)
		w.fuel = fuel
		w.requestMove(t0, 4, 5, 3)
		w.catchUp(t0)
		survived := w.machine != nil
		w.fuel = -1
		w.elect()
		w.catchUp(t0)
		if state := w.states[t0]; state.Leader != 4 || len(state.ISR) != 3 || w.moves != nil || len(w.machine.Moves()) > 0 {
			t.Fatalf("after dying at step %d: %+v, with %v requested", fuel, state, w.moves)
		}
		expect(t, "holders", w.holders(t0), []int32{3, 4, 5})
		expect(t, "the next offset", w.produce(t0), 2)
		if survived {
			return
		}
	}
}

func TestAMoveCanBeRedirectedAndCancelled(t *testing.T) {
	w := withTopic(t)
	reassign := func(target ...int32) { w.tell(func() { testenv.Must(t, w.machine.Reassign(t0, target)) }) }
	expectError(t, "nothing to cancel", w.machine.Reassign(t0, nil), kerr.NoReassignmentInProgress)
	expectError(t, "a dead broker", w.machine.Reassign(t0, []int32{9}), kerr.InvalidReplicaAssignment)
	expectError(t, "a broker twice", w.machine.Reassign(t0, []int32{4, 4}), kerr.InvalidReplicaAssignment)

	reassign(4, 3)
	expect(t, "moves", w.machine.Moves(), []controller.Move{{TopicPartition: t0, Replicas: []int32{4, 3, 1, 2}, Adding: []int32{4}, Removing: []int32{1, 2}}})
	reassign(5, 2)
	w.kill(3)
	reassign()
	w.expect(t0, "leader 1, isr [1 2], replicas [1 2 3]")
	expect(t, "holders", w.holders(t0), []int32{1, 2, 3})
}

func TestCancellingNeverDropsTheOnlyCopy(t *testing.T) {
	w := newWorld(t, 3)
	w.writeTopic("t", []int32{1})
	w.kill(3)
	w.requestMove(t0, 2, 3)
	w.catchUp(t0)
	w.kill(1)
	w.produce(t0)
	w.tell(func() { testenv.Must(t, w.machine.Reassign(t0, nil)) })
	w.expect(t0, "leader 2, isr [2], replicas [1 2 3]")
	w.start(1)
	w.catchUp(t0)
	w.expect(t0, "leader 1, isr [1], replicas [1]")
	expect(t, "the next offset", w.produce(t0), 2)
}

func TestADeadReplicaDeletesItsLogWhenItReturns(t *testing.T) {
	w := withTopic(t)
	w.kill(3)
	w.requestDelete("t")
	expect(t, "topics, requests and partitions in the metadata", len(w.topics)+len(w.doomed)+len(w.brokers[4].metadata), 0)
	expect(t, "holders", w.holders(t0), []int32{3})

	w.writeTopic("t", []int32{1, 3})
	w.elect()
	w.start(3)
	expect(t, "records on its new log", w.brokers[3].logs[t0].end, 0)
	expect(t, "strays and records of deletion", w.brokers[3].strays+len(w.deleted), 0)
}

func TestDeletionThatIsNotAllowedIsDropped(t *testing.T) {
	w := withTopic(t)
	w.writeTopic(kafka.OffsetsTopic, []int32{1})
	w.requestDelete(kafka.OffsetsTopic)
	w.requestDelete("missing")
	w.config.DeleteTopics = false
	w.elect()
	w.requestDelete("t")
	expect(t, "topics and requests", []int{len(w.topics), len(w.doomed)}, []int{2, 0})
}

func TestATopicRemovedByHandIsSetAsideAndNotDeleted(t *testing.T) {
	w := withTopic(t)
	w.removeTopic("t")
	w.tell(func() { w.machine.RemoveTopic("t") })
	expect(t, "strays", w.brokers[1].strays, 1)
	expect(t, "partitions in the metadata", len(w.brokers[1].metadata), 0)
}

func TestALostStateIsWrittenAnewWithOnlyTheLeaderInSync(t *testing.T) {
	w := withTopic(t)
	epoch := w.states[t0].LeaderEpoch
	delete(w.states, t0)
	w.tell(func() { w.machine.StateMissing(t0) })
	w.expect(t0, "leader 1, isr [1], replicas [1 2 3]")
	expect(t, "epoch", w.states[t0].LeaderEpoch, epoch+1)
}

func TestByDefaultLeadershipReturnsWithinSecondsOfASlowRestart(t *testing.T) {
	w := withTopic(t)
	w.kill(1)
	now := time.Now()
	pass := func(seconds int) {
		for range seconds {
			now = now.Add(time.Second)
			w.tell(func() { w.machine.Tick(now) })
		}
	}
	pass(20)
	w.start(1)
	w.catchUp(t0)
	pass(5)
	expect(t, "the leader", w.states[t0].Leader, 1)
}
