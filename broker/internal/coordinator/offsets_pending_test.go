package coordinator

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/broker/internal/replica"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/offsetlog"
	"github.com/gregor/gregor/internal/kafka/record"
	"github.com/gregor/gregor/internal/kafka/txnlog"
	"github.com/gregor/gregor/test/testenv"
)

func (r rig) send(producerID int64, caller Caller, partition kafka.TopicPartition, offset int64) error {
	return r.CommitPending(r.ctx, "g", PendingCommit{
		Caller: caller, Sender: Sender{txnlog.Producer{ID: producerID}, time.Now()},
		Offsets: map[kafka.TopicPartition]offsetlog.Offset{partition: {Offset: offset, CommitTime: time.Now()}},
	})
}

func (r rig) mark(producerID int64, commit bool) {
	r.t.Helper()
	synctest.Wait()
	_, err := r.appendMarker(0, record.Marker{ProducerID: producerID, Commit: commit}, 0, replica.AppendOptions{})
	r.wantErr(err, nil)
}

// wantAlsoAfterALoad checks the offsets of g, and which of them are pending.
func (r rig) wantAlsoAfterALoad(want positions, wantUnstable ...kafka.TopicPartition) {
	r.t.Helper()
	for range 2 {
		r.wantOffsets("g", want)
		_, unstable, err := r.Offsets(r.ctx, "g", nil)
		r.wantErr(err, nil)
		testenv.WantEqual(r.t, "the unstable partitions", unstable, wantUnstable)
		r.failover()
	}
}

func TestOfTwoCommittedOffsetsTheLaterRecordCounts(t *testing.T) {
	withRig(t, func(r rig) {
		for producer := range int64(4) {
			r.wantErr(r.send(producer, outsider, t0, 10+producer), nil)
		}
		r.wantAlsoAfterALoad(positions{}, t0)
		r.mark(1, true)
		r.mark(0, true)
		r.mark(3, false)
		r.wantAlsoAfterALoad(positions{t0: 11}, t0)

		r.wantErr(r.send(2, outsider, u0, 20), nil)
		r.wantErr(r.commit("g", outsider, positions{t0: 5}), nil)
		r.mark(2, true)
		r.wantAlsoAfterALoad(positions{t0: 5, u0: 20})
	})
}

func TestAMarkerThatIsNotReplicatedShowsNoOffset(t *testing.T) {
	withRig(t, func(r rig) {
		r.wantErr(r.send(1, outsider, t0, 1), nil)
		r.stall(true)
		r.mark(1, true)
		_, _, err := r.Offsets(r.ctx, "g", nil)
		r.wantErr(err, kerr.CoordinatorNotAvailable)
		r.failover()
		r.wantAlsoAfterALoad(positions{}, t0)
	})
}

func TestPendingOffsetsOutlastExpiryButNotTheirTopic(t *testing.T) {
	withRig(t, func(r rig) {
		r.wantErr(r.commit("g", outsider, positions{t0: 1}), nil)
		r.wantErr(r.send(1, outsider, t0, 2), nil)
		r.wantErr(r.send(1, outsider, u0, 2), nil)
		advance(2 * r.config.Retention)
		r.TopicDeleted("u")
		r.wantAlsoAfterALoad(positions{t0: 1}, t0)
		r.mark(1, true)
		r.wantAlsoAfterALoad(positions{t0: 2})
	})
}

func TestAFormerMemberCannotSendOffsets(t *testing.T) {
	withRig(t, func(r rig) {
		member := r.enter("g")
		r.wantErr(r.send(1, Caller{member.Identity, member.Generation - 1}, t0, 1), kerr.IllegalGeneration)
		r.wantErr(r.send(1, Caller{Identity{MemberID: "gone"}, member.Generation}, t0, 1), kerr.UnknownMemberID)
		r.wantErr(r.send(1, member, t0, 1), nil)
		r.wantErr(r.send(1, outsider, t0, 1), nil)
	})
}
