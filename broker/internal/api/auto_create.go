package api

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/cluster/topics"
	"github.com/gregor/gregor/internal/kafka"
)

// maxAutoCreations is how many topics one request creates. The client's next try creates more.
const maxAutoCreations = 100

// autoCreate returns the error to answer with: at best, that the new topic has no leaders yet.
func (h *Handler) autoCreate(ctx context.Context, name string) error {
	err := h.createWithDefaults(ctx, name)
	if err == nil || errors.Is(err, kerr.TopicAlreadyExists) {
		return kerr.LeaderNotAvailable
	}
	h.Log.WithField("topic", name).Warnf("cannot create the topic that a client asked for: %v", err)
	if _, refused := errors.AsType[*kerr.Error](err); refused && !kafka.IsInternal(name) {
		return err
	}
	return kerr.LeaderNotAvailable
}

func (h *Handler) createWithDefaults(ctx context.Context, name string) error {
	switch name {
	case kafka.OffsetsTopic:
		return h.Groups.EnsureTopic(ctx)
	case kafka.TransactionsTopic:
		if err := h.checkTransactionFormat(); err != nil {
			return err
		}
		return h.Transactions.EnsureTopic(ctx)
	}
	conn, err := h.ZooKeeper(ctx)
	if err != nil {
		return err
	}
	spec := topics.Spec{Name: name, Partitions: h.Config.NumPartitions, ReplicationFactor: h.Config.replicationFactor()}
	created := topics.CreateAll(ctx, conn, []topics.Spec{spec}, h.topicOptions(false))[0]
	if created.Err == nil {
		h.Log.WithField("topic", name).Infof("created a topic because a client asked for it, with replication factor %d", len(created.Topic.Replicas[0]))
	}
	return created.Err
}
