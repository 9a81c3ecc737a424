package coordinator

import (
	"context"
	"errors"
	"maps"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/broker/internal/metadata"
	"github.com/gregor/gregor/internal/cluster/topics"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/offsetlog"
	"github.com/gregor/gregor/test/testenv"
)

// rig is a coordinator on a fake clock, leading the only partition of a fake journal.
type rig struct {
	*Coordinator
	t   *testing.T
	ctx context.Context
	log *fakeJournal
}

func withRig(t *testing.T, test func(r rig)) {
	synctest.Test(t, func(t *testing.T) {
		config, journal := DefaultConfig(), newFakeJournal()
		config.InitialRebalanceDelay = 0
		c := newCoordinator(config, journal, testenv.Logger(t))
		defer c.Close()
		c.Lead(0, 0)
		test(rig{c, t, t.Context(), journal})
	})
}

var (
	outsider = Caller{Generation: NoGeneration}
	t0       = kafka.TopicPartition{Topic: "t"}
	u0       = kafka.TopicPartition{Topic: "u"}
)

type positions = map[kafka.TopicPartition]int64

func (r rig) commit(group string, caller Caller, at positions) error {
	offsets := map[kafka.TopicPartition]offsetlog.Offset{}
	for partition, offset := range at {
		offsets[partition] = offsetlog.Offset{Offset: offset, CommitTime: time.Now()}
	}
	return r.Commit(r.ctx, group, caller, offsets)
}

func (r rig) wantErr(got, want error) {
	r.t.Helper()
	if !errors.Is(got, want) {
		r.t.Fatalf("got %v, want %v", got, want)
	}
}

func (r rig) wantOffsets(group string, want positions) {
	r.t.Helper()
	got, _, err := r.Offsets(r.ctx, group, nil)
	if err != nil || !maps.EqualFunc(got, want, func(g offsetlog.Offset, w int64) bool { return g.Offset == w }) {
		r.t.Fatalf("offsets are %v (%v), want %v", got, err, want)
	}
}

func (r rig) wantState(group string, want State) {
	r.t.Helper()
	if got, err := r.Describe(r.ctx, group); err != nil || got.State != want {
		r.t.Fatalf("the group is %s (%v), want %s", got.State, err, want)
	}
}

// failover reloads the groups from what had been replicated.
func (r rig) failover() {
	r.Resign(0)
	r.Lead(0, r.log.failOver())
}

func (r rig) stall(stalled bool) { r.log.change(func() { r.log.stalled = stalled }) }

// background starts a request, and returns once it has finished or is blocked.
func background(request func() error) <-chan error {
	done := make(chan error, 1)
	go func() { done <- request() }()
	synctest.Wait()
	return done
}

// advance moves the fake clock.
func advance(duration time.Duration) {
	<-time.After(duration)
	synctest.Wait()
}

func joining() JoinRequest {
	return JoinRequest{
		SessionTimeout: 10 * time.Second, RebalanceTimeout: time.Minute,
		ProtocolType: "consumer", Protocols: []Protocol{{"range", subscribing("t")}},
	}
}

// enter makes a stable group of one member, who reads topic t.
func (r rig) enter(group string) Caller {
	r.t.Helper()
	joined := r.Join(r.ctx, group, joining())
	r.wantErr(joined.Err, nil)
	caller := Caller{Identity{MemberID: joined.MemberID}, joined.Generation}
	r.wantErr(r.Sync(r.ctx, group, SyncRequest{Caller: caller}).Err, nil)
	return caller
}

func TestCommitsWaitForTheReplicasSideBySide(t *testing.T) {
	withRig(t, func(r rig) {
		r.wantErr(r.commit("idle", outsider, positions{t0: 7}), nil)
		r.stall(true)
		first := background(func() error { return r.commit("g", outsider, positions{t0: 1}) })
		second := background(func() error { return r.commit("g", outsider, positions{t0: 2}) })
		read := background(func() error { r.wantOffsets("g", positions{t0: 2}); return nil })
		if r.log.length() != 3 || len(first)+len(second)+len(read) > 0 {
			r.t.Fatalf("want both commits appended and nothing answered; the log has %d records", r.log.length())
		}
		r.wantOffsets("idle", positions{t0: 7})
		r.stall(false)
		r.wantErr(errors.Join(<-first, <-second, <-read), nil)
	})
}

func TestAnUnreplicatedCommitIsNeverSeen(t *testing.T) {
	withRig(t, func(r rig) {
		r.wantErr(r.commit("g", outsider, positions{t0: 1}), nil)
		r.stall(true)
		r.wantErr(r.commit("g", outsider, positions{t0: 2}), kerr.CoordinatorNotAvailable)
		_, _, err := r.Offsets(r.ctx, "g", nil)
		r.wantErr(err, kerr.CoordinatorNotAvailable)

		// Nor by a new leader that has it in its log.
		r.Resign(0)
		r.Lead(0, 0)
		_, _, err = r.Offsets(r.ctx, "g", nil)
		r.wantErr(err, kerr.CoordinatorNotAvailable)

		waiting := background(func() error { return r.commit("g", outsider, positions{t0: 3}) })
		r.failover()
		r.wantErr(<-waiting, kerr.NotCoordinator)
		r.wantOffsets("g", positions{t0: 1})
	})
}

func TestARefusedAppendChangesNothing(t *testing.T) {
	withRig(t, func(r rig) {
		for cause, want := range map[error]error{
			kerr.NotEnoughReplicas: kerr.CoordinatorNotAvailable,
			kerr.KafkaStorageError: kerr.NotCoordinator,
			kerr.MessageTooLarge:   kerr.InvalidCommitOffsetSize,
		} {
			r.log.change(func() { r.log.appendErr = cause })
			r.wantErr(r.commit("g", outsider, positions{t0: 1}), want)
			r.wantState("g", Dead)
		}
	})
}

func TestANewEpochUnderTheSameLeaderKeepsARebalanceGoing(t *testing.T) {
	withRig(t, func(r rig) {
		first := r.enter("g")
		second := background(func() error { return r.Join(r.ctx, "g", joining()).Err })
		r.log.change(func() { r.log.epoch = 1 })
		r.Lead(0, 1)
		r.wantErr(r.commit("g", first, positions{t0: 1}), nil)
		advance(10 * time.Second) // The first member's session.
		r.wantErr(<-second, nil)
	})
}

func TestResigningReleasesWaitersAndTheGroupSurvives(t *testing.T) {
	withRig(t, func(r rig) {
		member := r.enter("g")
		waiting := background(func() error { return r.Join(r.ctx, "g", joining()).Err })
		r.Resign(0)
		r.wantErr(<-waiting, kerr.NotCoordinator)
		r.wantErr(r.Heartbeat(r.ctx, "g", member), kerr.NotCoordinator)

		r.failover()
		r.wantErr(r.Heartbeat(r.ctx, "g", member), nil)
		advance(10 * time.Second)
		r.wantState("g", Empty)
		r.failover()
		r.wantState("g", Empty)
	})
}

func TestLoadingIsRetriedAndSkipsWhatItCannotRead(t *testing.T) {
	withRig(t, func(r rig) {
		member := r.enter("g")
		r.log.plant([]byte{0, 1, 9}, nil)
		r.log.plant([]byte{0, 7}, []byte{0, 0})
		r.wantErr(r.commit("g", member, positions{t0: 1, u0: 2}), nil)
		r.log.change(func() { r.log.replayErr = errors.New("bad disk") })
		r.failover()

		r.wantErr(r.commit("g", member, positions{t0: 5}), kerr.CoordinatorLoadInProgress)
		r.wantErr(r.Heartbeat(r.ctx, "g", member), nil)
		r.wantErr(r.Sync(r.ctx, "g", SyncRequest{Caller: member}).Err, kerr.RebalanceInProgress)
		_, err := r.List(r.ctx)
		r.wantErr(err, kerr.CoordinatorLoadInProgress)
		r.TopicDeleted("u")

		r.log.change(func() { r.log.replayErr = nil })
		advance(time.Minute)
		r.wantOffsets("g", positions{t0: 1})
	})
}

func TestExpiryIsStored(t *testing.T) {
	withRig(t, func(r rig) {
		r.wantErr(r.commit("g", r.enter("g"), positions{t0: 1}), nil)
		advance(r.config.Retention)
		r.wantOffsets("g", positions{t0: 1})
		advance(r.config.RetentionCheckInterval)
		r.wantState("g", Dead)
		r.failover()
		r.wantState("g", Dead)
	})
}

func TestDeletion(t *testing.T) {
	withRig(t, func(r rig) {
		r.wantErr(r.Delete(r.ctx, "g"), kerr.GroupIDNotFound)
		member := r.enter("g")
		r.wantErr(r.commit("g", member, positions{t0: 1, u0: 2}), nil)
		r.wantErr(r.Delete(r.ctx, "g"), kerr.NonEmptyGroup)
		inUse, err := r.DeleteOffsets(r.ctx, "g", []kafka.TopicPartition{t0, u0})
		if err != nil || len(inUse) != 1 || inUse[0] != t0 {
			r.t.Fatalf("in use: %v, %v", inUse, err)
		}
		r.failover()
		r.wantOffsets("g", positions{t0: 1})

		_, err = r.Leave(r.ctx, "g", []Identity{member.Identity})
		r.wantErr(errors.Join(err, r.Delete(r.ctx, "g")), nil)
		r.wantState("g", Dead)
		r.failover()
		r.wantState("g", Dead)
	})
}

func TestAGroupTooLargeForOneBatchCanBeDeleted(t *testing.T) {
	withRig(t, func(r rig) {
		group := strings.Repeat("g", 30_000)
		for partition := range int32(100) {
			r.wantErr(r.commit(group, outsider, positions{{Topic: "t", Partition: partition}: 1}), nil)
		}
		r.wantErr(r.Delete(r.ctx, group), nil)
		r.failover()
		r.wantOffsets(group, nil)
	})
}

func TestAskingLeavesNoGroupBehind(t *testing.T) {
	withRig(t, func(r rig) {
		r.wantOffsets("a", nil)
		r.wantErr(r.Heartbeat(r.ctx, "b", Caller{}), kerr.UnknownMemberID)
		r.wantErr(r.commit("c", Caller{Generation: 3}, positions{t0: 1}), kerr.IllegalGeneration)
		r.wantErr(r.Join(r.ctx, "", joining()).Err, kerr.InvalidGroupID)
		r.wantErr(r.commit(strings.Repeat("d", 1<<15), outsider, positions{t0: 1}), kerr.InvalidGroupID)
		invited := joining()
		invited.ConfirmsID = true
		r.wantErr(r.Join(r.ctx, "e", invited).Err, kerr.MemberIDRequired)
		advance(invited.SessionTimeout)

		r.wantErr(r.commit("real", outsider, positions{t0: 4}), nil)
		if got := r.Committed(); len(got) != 1 || got["real"][t0] != 4 || r.log.length() != 1 {
			r.t.Fatalf("groups %v, with %d records", got, r.log.length())
		}
	})
}

func TestTheOffsetsTopicWaitsForEnoughBrokers(t *testing.T) {
	withRig(t, func(r rig) {
		r.config.TopicReplicationFactor = 3
		cache, created := metadata.NewCache(), 0
		create := func(_ context.Context, spec topics.Spec) error {
			created++
			if spec.Name != kafka.OffsetsTopic || spec.Partitions != 50 || spec.ReplicationFactor != 3 || spec.Config["cleanup.policy"] != "compact" {
				r.t.Errorf("created %+v", spec)
			}
			return nil
		}
		r.locator = newLocator(r.config.topic(), Deps{Metadata: cache, CreateTopic: create, Log: testenv.Logger(r.t)})
		r.wantErr(r.EnsureTopic(r.ctx), kerr.LeaderNotAvailable)
		update := kmsg.NewPtrUpdateMetadataRequest()
		for id, wantCreated := range []int{0, 0, 1} {
			update.LiveBrokers = append(update.LiveBrokers, kmsg.UpdateMetadataRequestLiveBroker{ID: int32(id)})
			_, err := cache.Update(update, false)
			r.wantErr(err, nil)
			_, _, err = r.Locate(r.ctx, "g", "PLAINTEXT")
			r.wantErr(err, kerr.CoordinatorNotAvailable)
			if created != wantCreated || strings.Contains(err.Error(), "offsets.topic.replication.factor") != (created == 0) {
				r.t.Fatalf("with %d brokers: created %d times, and said %v", id+1, created, err)
			}
		}
	})
}
