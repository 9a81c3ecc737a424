package api

import (
	"cmp"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/broker/internal/coordinator"
	"github.com/gregor/gregor/broker/internal/replica"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/offsetlog"
)

// txnOffsetCommit goes to the group's coordinator. v2 adds leader epochs, and v3 the member (KIP-447).
func (h *Handler) txnOffsetCommit(c *call, req *kmsg.TxnOffsetCommitRequest) *kmsg.TxnOffsetCommitResponse {
	now, requestDenial := time.Now(), cmp.Or(c.checkTransactionalID(req.TransactionalID), c.checkGroup(req.Group))
	accepted := map[kafka.TopicPartition]offsetlog.Offset{}
	resp := kmsg.NewPtrTxnOffsetCommitResponse()
	for _, topic := range req.Topics {
		answered, denial := kmsg.TxnOffsetCommitResponseTopic{Topic: topic.Topic}, cmp.Or(requestDenial, c.CheckTopic(topic.Topic))
		for _, p := range topic.Partitions {
			tp := kafka.TopicPartition{Topic: topic.Topic, Partition: p.Partition}
			offset := offsetlog.Offset{
				Offset: p.Offset, LeaderEpoch: max(p.LeaderEpoch, offsetlog.NoLeaderEpoch), Metadata: emptyIfNull(p.Metadata), CommitTime: now,
			}
			refusal := cmp.Or(denial, h.checkExists(tp), h.Groups.CheckMetadata(offset.Metadata))
			if refusal == nil {
				accepted[tp] = offset
			}
			answered.Partitions = append(answered.Partitions, kmsg.TxnOffsetCommitResponseTopicPartition{Partition: p.Partition, ErrorCode: h.code(refusal)})
		}
		resp.Topics = append(resp.Topics, answered)
	}
	if len(accepted) == 0 {
		return resp
	}
	err := h.commitPending(c, req, accepted)
	c.hangUpIfSuperseded(err)
	if c.version < 2 && errors.Is(err, kerr.CoordinatorLoadInProgress) { // Those clients would give up.
		err = kerr.CoordinatorNotAvailable
	}
	code := h.code(c.wordAbortable(err, 4))
	for _, topic := range resp.Topics {
		for i := range topic.Partitions {
			topic.Partitions[i].ErrorCode = cmp.Or(topic.Partitions[i].ErrorCode, code)
		}
	}
	return resp
}

// commitPending has the group's partition verified, if these offsets are the first of the transaction there.
func (h *Handler) commitPending(c *call, req *kmsg.TxnOffsetCommitRequest, offsets map[kafka.TopicPartition]offsetlog.Offset) error {
	commit := coordinator.PendingCommit{
		Caller: groupCaller(req.MemberID, req.InstanceID, req.Generation), Sender: c.sender(req.ProducerID, req.ProducerEpoch), Offsets: offsets,
	}
	for range verifications {
		err := h.Groups.CommitPending(c.ctx, req.Group, commit)
		unverified, is := errors.AsType[*replica.Unverified](err)
		if !is {
			return err
		}
		home, err := h.Groups.Home(c.ctx, req.Group)
		if err != nil {
			return err
		}
		claim := claimOf(req.TransactionalID, unverified)
		claim.Partitions = []kafka.TopicPartition{home}
		verdict := h.Transactions.Verify(c.ctx, claim)[home]
		if commit.Synced = errors.Is(verdict, coordinator.ErrOnlyIfSynced); verdict != nil && !commit.Synced {
			return verdict
		}
		commit.Verified = unverified.Verification
	}
	return kerr.CoordinatorNotAvailable
}
