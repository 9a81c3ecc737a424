package role_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/broker/internal/replica/role"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/zkmeta"
)

const maxLag = 10 * time.Second

// subject is broker 1's replica of a partition on brokers 1, 2 and 3.
type subject struct {
	*role.Replica
	t   *testing.T
	log *memLog
	now time.Time
}

func newSubject(t *testing.T, log *memLog, state zkmeta.PartitionState) *subject {
	s := &subject{Replica: role.New(role.Options{BrokerID: 1, MaxLag: maxLag}, log), t: t, log: log, now: time.Unix(0, 0)}
	s.assign(state)
	return s
}

func leading(epoch int32, isr ...int32) zkmeta.PartitionState {
	return zkmeta.PartitionState{Leader: 1, LeaderEpoch: epoch, ISR: isr, Version: 10 * epoch}
}

func (s *subject) assign(state zkmeta.PartitionState) {
	s.t.Helper()
	_, err := s.Assign(state, []int32{1, 2, 3}, s.now)
	testenv.Must(s.t, err)
}

func (s *subject) append() {
	s.log.append(entry{epoch: s.LeaderEpoch()})
	s.Appended(s.log.EndOffset()-1, s.now)
}

func (s *subject) fetch(follower int32, offset int64) {
	s.t.Helper()
	_, err := s.FollowerFetched(follower, role.Position{LeaderEpoch: s.LeaderEpoch(), Offset: offset, LastEpoch: role.NoEpoch}, s.now)
	testenv.Must(s.t, err)
}

func (s *subject) pass(d time.Duration) {
	s.now = s.now.Add(d)
	s.CheckLag(s.now)
}

func (s *subject) wantWatermark(want int64) {
	s.t.Helper()
	if got := s.log.HighWatermark(); got != want {
		s.t.Fatalf("the high watermark is %d, want %d", got, want)
	}
}

func (s *subject) wantProposal(isr ...int32) zkmeta.PartitionState {
	s.t.Helper()
	proposal, _ := s.Propose()
	if !slices.Equal(proposal.ISR, isr) {
		s.t.Fatalf("it proposes the ISR %v, want %v", proposal.ISR, isr)
	}
	return proposal
}

func (s *subject) written(state zkmeta.PartitionState) {
	state.Version++
	s.Learn(state, s.now)
}

func (s *subject) wantAnswer(epoch int32, nextOffset int64, wantSettled bool, want error) {
	s.t.Helper()
	if settled, err := s.Acknowledge(epoch, nextOffset, 2); settled != wantSettled || !errors.Is(err, want) {
		s.t.Fatalf("the answer is %v, %v; want %v, %v", settled, err, wantSettled, want)
	}
}

func TestWatermarkIsTheLeastEndInTheISR(t *testing.T) {
	s := newSubject(t, logOf(0, 0, 0), leading(1, 1, 2, 3))
	s.fetch(2, 3)
	s.wantWatermark(0)
	s.fetch(3, 2)
	s.wantWatermark(2)
	s.wantAnswer(1, 2, true, nil)
	s.wantAnswer(1, 3, false, nil)
	s.fetch(3, 1) // A late copy of an earlier fetch.
	s.wantWatermark(2)
}

func TestRemovalCountsOnlyOnceWritten(t *testing.T) {
	s := newSubject(t, logOf(), leading(1, 1, 2))
	s.append()
	s.pass(maxLag + 1)
	proposal := s.wantProposal(1)
	s.wantAnswer(1, 1, false, nil)
	s.written(proposal)
	s.wantWatermark(1)
	s.wantAnswer(1, 1, true, kerr.NotEnoughReplicasAfterAppend)
	if err := s.CheckAppend(2); !errors.Is(err, kerr.NotEnoughReplicas) {
		t.Errorf("an append below the minimum ISR gave %v", err)
	}
	s.wantProposal()
}

func TestAdditionCountsUntilItsWriteIsRuledOut(t *testing.T) {
	s := newSubject(t, logOf(), leading(1, 1))
	s.fetch(2, 0)
	s.append()
	s.wantWatermark(0)
	s.wantProposal(1, 2) // Its outcome is never learnt.
	s.pass(maxLag + 1)
	s.wantWatermark(0)
	s.written(s.wantProposal(1))
	s.wantWatermark(1)
}

func TestFollowerRejoinsOnlyWithAllThatEarlierLeadersMayHaveCommitted(t *testing.T) {
	s := newSubject(t, logOf(0, 0, 0), leading(1, 1, 2))
	s.fetch(3, 2)
	s.wantWatermark(0)
	s.wantProposal()
	s.fetch(3, 3)
	s.wantProposal(1, 2, 3)
}

func TestIdleAndSteadilyTrailingFollowersStayInSync(t *testing.T) {
	s := newSubject(t, logOf(), leading(1, 1, 2))
	s.fetch(2, 0)
	s.pass(100 * maxLag)
	for offset := range int64(10) {
		s.append()
		s.pass(maxLag / 3)
		s.fetch(2, offset)
		s.wantProposal()
	}
	s.pass(maxLag)
	s.wantProposal(1)
}

// A producer that pipelines keeps the log's end many fetches ahead of the followers.
func TestAFollowerIsJudgedByTimeAndNotByFetches(t *testing.T) {
	const backlog, step = 8, maxLag / 20
	s := newSubject(t, logOf(), leading(1, 1, 2))
	for range backlog {
		s.append()
	}
	for offset := range int64(100) {
		s.append()
		s.fetch(2, offset)
		s.pass(step)
		s.wantProposal()
	}
	for halves := int64(200); halves < 300 && !s.NeedsWrite(); halves++ { // Now it falls ever further behind.
		s.append()
		s.fetch(2, halves/2)
		s.pass(step)
	}
	s.wantProposal(1)
}

func TestDeposedLeaderCannotShrinkItsWayToAnAcknowledgement(t *testing.T) {
	s := newSubject(t, logOf(), leading(1, 1, 2))
	s.append()
	s.pass(maxLag + 1)
	s.wantProposal(1)
	s.written(zkmeta.PartitionState{Leader: 2, LeaderEpoch: 2, ISR: []int32{2}, Version: 10})
	s.wantProposal()
	s.wantAnswer(1, 1, false, nil)
}

func TestAppendIsAnsweredOnlyWithinItsEpoch(t *testing.T) {
	s := newSubject(t, logOf(), leading(1, 1, 2))
	s.append()
	s.assign(leading(3, 1, 2))
	s.fetch(2, 1)
	s.wantAnswer(1, 1, true, kerr.NotLeaderForPartition)
}

func TestEpochsFence(t *testing.T) {
	s := newSubject(t, logOf(), leading(5, 1, 2))
	for epoch, want := range map[int32]error{4: kerr.FencedLeaderEpoch, 5: nil, 6: kerr.UnknownLeaderEpoch, role.NoEpoch: nil} {
		if err := s.CheckLeader(epoch); !errors.Is(err, want) {
			t.Errorf("epoch %d gave %v, want %v", epoch, err, want)
		}
	}
	if _, err := s.Assign(zkmeta.PartitionState{Leader: 2, LeaderEpoch: 4}, nil, s.now); !errors.Is(err, kerr.FencedLeaderEpoch) || s.Stop(4) || !s.Leads() {
		t.Errorf("requests from an earlier epoch took effect: %v", err)
	}
	if _, err := s.FollowerFetched(9, role.Position{LeaderEpoch: 5}, s.now); !errors.Is(err, kerr.NotLeaderForPartition) {
		t.Errorf("a broker that is no replica gave %v", err)
	}
}

func TestFollowerCutsWhereTheLogsPart(t *testing.T) {
	for name, c := range map[string]struct {
		leader, follower *memLog
		watermark        int64
		uncleanEpoch     int32
		want             int64
		wantErr          error
	}{
		"a prefix is kept above the watermark":    {leader: logOf(0, 0, 0), follower: logOf(0, 0), want: 2},
		"a longer tail of the same epoch":         {leader: logOf(0, 0, 2), follower: logOf(0, 0, 0, 0), want: 2},
		"an epoch that the leader never saw":      {leader: logOf(0, 0, 0, 2), follower: logOf(0, 1, 1), want: 1},
		"epochs that interleave":                  {leader: logOf(0, 2, 2, 4), follower: logOf(0, 1, 3, 3), want: 1},
		"a leader that came back empty":           {leader: logOf(), follower: logOf(0, 0), watermark: 2, want: 2, wantErr: role.ErrWouldLoseCommitted},
		"an unclean election":                     {leader: logOf(0), follower: logOf(0, 0), watermark: 2, uncleanEpoch: 9, want: 1},
		"an unclean election before those epochs": {leader: logOf(0), follower: logOf(0, 3), watermark: 2, uncleanEpoch: 3, want: 2, wantErr: role.ErrWouldLoseCommitted},
	} {
		t.Run(name, func(t *testing.T) {
			leader := newSubject(t, c.leader, leading(9, 1))
			c.follower.watermark = c.watermark
			follower := newSubject(t, c.follower, zkmeta.PartitionState{Leader: 2, LeaderEpoch: 9, UncleanEpoch: c.uncleanEpoch})
			err := reconcile(leader, follower)
			if got := c.follower.EndOffset(); got != c.want || !errors.Is(err, c.wantErr) {
				t.Errorf("the follower ends at %d with %v; want %d with %v", got, err, c.want, c.wantErr)
			}
		})
	}
}

func reconcile(leader, follower *subject) error {
	for {
		diverging, err := leader.FollowerFetched(2, follower.Position(), leader.now)
		if err != nil || diverging == role.NoDivergence {
			return err
		}
		cut, err := follower.Diverged(diverging)
		if err != nil {
			return err
		}
		follower.log.truncate(cut.Offset)
	}
}

func TestOnlyOldErasAndOldRecordsAreCutToTheWatermark(t *testing.T) {
	for _, c := range []struct {
		oldEra bool
		epoch  int32
		want   bool
	}{{false, 0, false}, {true, 0, true}, {false, role.NoEpoch, true}} {
		log := logOf(c.epoch, c.epoch)
		log.watermark = 1
		follower := role.New(role.Options{BrokerID: 1, TruncateToHighWatermark: c.oldEra}, log)
		_, err := follower.Assign(zkmeta.PartitionState{Leader: 2, LeaderEpoch: 1}, nil, time.Time{})
		testenv.Must(t, err)
		if offset, cut := follower.CutBeforeFetch(); cut != c.want || offset != 1 {
			t.Errorf("%+v: got %d, %v", c, offset, cut)
		}
		follower.Replicated(1)
		if _, cut := follower.CutBeforeFetch(); cut {
			t.Errorf("%+v: it cuts again after a fetch", c)
		}
	}
}

func TestTwoLeadersOfOneEpochAreToldApartAfterARestore(t *testing.T) {
	theirs, ours := logOf(0, 1, 1), logOf(0, 1)
	ours.entries[1].value, ours.watermark = 7, 2
	follower := newSubject(t, ours, zkmeta.PartitionState{Leader: 2, LeaderEpoch: 9, UncleanEpoch: 9})
	testenv.Must(t, reconcile(newSubject(t, theirs, leading(9, 1)), follower))
	testenv.WantEqual(t, "the follower's end", ours.EndOffset(), 1)
}

// kafkasLog has a record without a leader epoch for each value, and then those of epoch 9 that are negative.
func kafkasLog(values ...int) *memLog {
	log := logOf()
	for _, value := range values {
		epoch := role.NoEpoch
		if value < 0 {
			epoch = 9
		}
		log.append(entry{epoch, value})
	}
	return log
}

func withEpoch(epoch int32, log *memLog) *memLog {
	changed := logOf()
	for _, e := range log.entries {
		changed.append(entry{epoch, e.value})
	}
	return changed
}

func TestAFollowerWithoutEpochsComparesItsLastMessage(t *testing.T) {
	for name, c := range map[string]struct {
		leader, follower *memLog
		watermark        int64
		uncleanEpoch     int32
		want             int64
	}{
		"the same records above a stale watermark": {leader: kafkasLog(1, 2, 3, -4), follower: kafkasLog(1, 2, 3), watermark: 1, want: 3},
		"another tail": {leader: kafkasLog(1, 2, 3), follower: kafkasLog(1, 7, 8), watermark: 1, want: 1},
		"a tail that the leader has written over": {leader: kafkasLog(1, 2, -3, -4), follower: kafkasLog(1, 7, 8), watermark: 1, want: 1},
		"an unclean election":                     {leader: kafkasLog(1, -2, -3, -4), follower: kafkasLog(1, 7, 8), watermark: 3, uncleanEpoch: 9, want: 1},
		"a tail past what the two share":          {leader: kafkasLog(1, 2, 3, -4), follower: kafkasLog(1, 2, 3, 7), watermark: 1, want: 3},
		"an equal last message of another writer": {leader: kafkasLog(1, -3, -5), follower: withEpoch(role.NoEpoch, kafkasLog(1, 7, -5)), watermark: 1, want: 1},
		"epochs that the leader has dropped":      {leader: kafkasLog(1, 2, 3, -4), follower: withEpoch(2, kafkasLog(1, 2, 3)), watermark: 1, want: 3},
		"another tail with such epochs":           {leader: kafkasLog(1, 2, 3, -4), follower: withEpoch(2, kafkasLog(1, 7)), watermark: 1, want: 1},
		"replicas that Kafka left different":      {leader: kafkasLog(1, 2), follower: kafkasLog(1, 7), watermark: 2, want: 2},
	} {
		t.Run(name, func(t *testing.T) {
			leader := newSubject(t, c.leader, leading(9, 1))
			c.follower.watermark = c.watermark
			follower := newSubject(t, c.follower, zkmeta.PartitionState{Leader: 2, LeaderEpoch: 9, ISR: []int32{1, 2}, UncleanEpoch: c.uncleanEpoch})
			if _, cut := follower.CutBeforeFetch(); cut {
				t.Error("a member of the ISR cuts before it has heard from the leader")
			}
			testenv.Must(t, reconcile(leader, follower))
			testenv.WantEqual(t, "the follower's end", c.follower.EndOffset(), c.want)
		})
	}
}

func TestAFollowerThatIsTooManyMessagesBehindLeavesTheISR(t *testing.T) {
	log := logOf()
	s := &subject{Replica: role.New(role.Options{BrokerID: 1, MaxLag: maxLag, MaxLagMessages: 2}, log), t: t, log: log, now: time.Unix(0, 0)}
	s.assign(leading(1, 1, 2, 3))
	for range 3 {
		s.append()
	}
	s.fetch(2, 1)
	s.fetch(3, 0)
	s.pass(time.Millisecond)
	s.wantProposal(1, 2)
}
