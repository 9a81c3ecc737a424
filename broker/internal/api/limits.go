package api

import (
	"errors"

	"github.com/gregor/gregor/internal/cluster/topics"
	"github.com/gregor/gregor/internal/kafka/znode"
	"github.com/gregor/gregor/zkmeta"
)

// topicOptions has this broker's limits on topics and partitions.
func (h *Handler) topicOptions(validateOnly bool) topics.Options {
	view := h.Metadata.View()
	return topics.Options{
		ValidateOnly: validateOnly, MaxTopics: h.Config.MaxTopics, MaxClusterPartitions: h.Config.MaxPartitions,
		KnownPartitions: func(name string) (int, bool) {
			if topic, known := view.Topic(name); known {
				return len(topic.Partitions), true
			}
			return 0, false
		},
	}
}

// checkRoomInZooKeeper refuses a commit that would add one group too many under /consumers.
func (h *Handler) checkRoomInZooKeeper(c *call, group string) error {
	ctx, cancel := c.within(zooKeeperPatience)
	defer cancel()
	conn, err := h.zooKeeperFor(ctx, group)
	if err != nil {
		return err
	}
	if _, err := conn.Stat(ctx, znode.Child(znode.ConsumersPath, group)); !errors.Is(err, zkmeta.ErrNoNode) {
		return retriableIfLost(err)
	}
	consumers, err := conn.Stat(ctx, znode.ConsumersPath)
	if err != nil && !errors.Is(err, zkmeta.ErrNoNode) {
		return retriableIfLost(err)
	}
	return h.Groups.CheckRoom(group, int(consumers.NumChildren))
}
