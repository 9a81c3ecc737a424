package offsets

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/internal/base/errs"
	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/kafka"
)

// Kafka is the store in __consumer_offsets, reached through each group's coordinator. Looking for
// a coordinator creates that topic; a store from Inspect avoids this.
type Kafka struct {
	Cluster *route.Cluster
	// Member is who commits. Its zero value is nobody, which only an empty group accepts.
	Member route.Member
	// Once makes Write give up at the first failure, for a commit that a later one will overtake.
	Once bool
	// Isolation, if route.ReadCommitted, makes an offset Unknown while a transaction has another pending.
	Isolation route.Isolation

	topic *offsetsTopic
}

// Read implements Store.
func (k Kafka) Read(ctx context.Context, group string, partitions []kafka.TopicPartition) Results {
	results := make(Results, len(partitions))
	if len(partitions) == 0 {
		return results
	}
	commits, err := k.fetch(ctx, group, partitions)
	for _, tp := range partitions {
		commit, found := commits[tp]
		switch failure := ErrorOf(err, tp); {
		case failure != nil:
			results[tp] = unknown(failure)
		case found:
			results[tp] = committed(commit)
		default:
			results[tp] = noCommit
		}
	}
	return results
}

// ReadAll reads every partition that has an offset. Brokers leave out the topics that the user
// may not see; Read says so of a partition that it is asked about.
func (k Kafka) ReadAll(ctx context.Context, group string) (Results, error) {
	commits, err := k.fetch(ctx, group, nil)
	failed, partial := errors.AsType[route.PartitionErrors](err)
	// Before 0.10.2, brokers report the whole group's failure in each partition.
	if err != nil && (!partial || route.Retriable(err) || errors.Is(err, kerr.GroupAuthorizationFailed)) {
		return nil, fmt.Errorf("read the offsets of group %q in kafka: %w", group, err)
	}
	results := make(Results, len(commits))
	for tp, commit := range commits {
		results[tp] = committed(commit)
	}
	for tp, failure := range failed {
		results[tp] = unknown(failure)
	}
	return results, nil
}

func committed(commit route.Committed) Result {
	return Result{State: Committed, Offset: commit.Offset, Metadata: commit.Metadata}
}

func (k Kafka) fetch(ctx context.Context, group string, partitions []kafka.TopicPartition) (Commits, error) {
	if mayExist, err := k.MayExist(ctx); !mayExist {
		return nil, err
	}
	return k.Cluster.FetchOffsets(ctx, group, partitions, k.Isolation)
}

// Write implements Store. A commit is one batch of __consumer_offsets, so one that passes
// message.max.bytes is halved until its parts fit.
func (k Kafka) Write(ctx context.Context, group string, commits Commits) error {
	err := k.commit(ctx, group, commits)
	if len(commits) < 2 || !mayBeTooLarge(err) {
		return err
	}
	failed := route.PartitionErrors{}
	pending := kafka.Sorted(commits)
	for size := len(pending) / 2; len(pending) > 0; {
		size = min(size, len(pending))
		part := make(Commits, size)
		for _, tp := range pending[:size] {
			part[tp] = commits[tp]
		}
		err := k.commit(ctx, group, part)
		if mayBeTooLarge(err) && size > 1 {
			size /= 2
			continue
		}
		if mayBeTooLarge(err) { // Not even one fits, so the rest are not tried.
			err, size = ErrorOf(err, pending[0]), len(pending)
		}
		for _, tp := range pending[:size] {
			if failure := ErrorOf(err, tp); failure != nil {
				failed[tp] = failure
			}
		}
		pending = pending[size:]
	}
	return failed.OrNil()
}

// mayBeTooLarge includes the "unknown server error" that Kafka 4's coordinator gives for it.
func mayBeTooLarge(err error) bool {
	return errs.IsAny(err, kerr.InvalidCommitOffsetSize, kerr.MessageTooLarge, kerr.RecordListTooLarge, kerr.UnknownServerError)
}

func (k Kafka) commit(ctx context.Context, group string, commits Commits) error {
	member, send := k.Member, k.Cluster.CommitOffsets
	if member == (route.Member{}) {
		member = route.NoMember
	}
	if k.Once {
		send = k.Cluster.CommitOffsetsOnce
	}
	if k.topic != nil && len(commits) > 0 {
		k.topic.mayExist.Store(true)
	}
	return send(ctx, group, member, commits)
}

// Delete removes offsets, retrying until ctx ends. It gives kerr.GroupIDNotFound if there is no
// such group. Before Kafka 2.4 it commits -1, which clients read as no offset.
func (k Kafka) Delete(ctx context.Context, group string, partitions []kafka.TopicPartition) error {
	mayExist, err := k.MayExist(ctx)
	if err != nil {
		return err
	}
	if !mayExist {
		return kerr.GroupIDNotFound
	}
	err = k.Cluster.Retry(ctx, func() error {
		return k.Cluster.OnCoordinator(ctx, group, func(conn *route.Conn) error { return deleteAt(ctx, conn, group, partitions) })
	})
	if !errors.Is(err, kerr.UnsupportedVersion) {
		return err
	}
	none := make(Commits, len(partitions))
	for _, tp := range partitions {
		none[tp] = route.Committed{Offset: route.NoOffset}
	}
	return k.Write(ctx, group, none)
}

func deleteAt(ctx context.Context, conn *route.Conn, group string, partitions []kafka.TopicPartition) error {
	request := &kmsg.OffsetDeleteRequest{Group: group}
	for name, ids := range kafka.ByTopic(slices.SortedFunc(slices.Values(partitions), kafka.TopicPartition.Compare)) {
		topic := kmsg.OffsetDeleteRequestTopic{Topic: name}
		for _, id := range ids {
			topic.Partitions = append(topic.Partitions, kmsg.OffsetDeleteRequestTopicPartition{Partition: id})
		}
		request.Topics = append(request.Topics, topic)
	}
	response, err := route.Ask[*kmsg.OffsetDeleteResponse](ctx, conn, request, 0)
	if err != nil {
		return err
	}
	failed := route.PartitionErrors{}
	for _, topic := range response.Topics {
		for _, partition := range topic.Partitions {
			if refusal := kerr.ErrorForCode(partition.ErrorCode); refusal != nil {
				failed[kafka.TopicPartition{Topic: topic.Topic, Partition: partition.Partition}] = refusal
			}
		}
	}
	return cmp.Or(kerr.ErrorForCode(response.ErrorCode), failed.OrNil())
}
