package roles

import (
	"context"
	"errors"
	"fmt"

	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/znode"
	"github.com/gregor/gregor/zkmeta"
)

// RegisterMember joins a group for as long as the session lasts, or changes this session's
// subscription. It gives ErrNodeExists while another session has the member's id.
func RegisterMember(ctx context.Context, conn *zkmeta.Conn, group string, member zkmeta.Member) error {
	path, err := znode.MemberPath(group, member.ID)
	if err != nil {
		return err
	}
	data, err := member.Encode()
	if err != nil {
		return err
	}
	_, err = hold(ctx, conn, path, data)
	return err
}

// Claim makes one of this session's streams the owner of a partition. It gives ErrNodeExists
// while another session owns it: read Owner through a Watcher to hear when that ends.
func Claim(ctx context.Context, conn *zkmeta.Conn, group string, tp kafka.TopicPartition, threadID string) error {
	path, err := znode.OwnerPath(group, tp)
	if err != nil {
		return err
	}
	node, err := hold(ctx, conn, path, []byte(threadID))
	if errors.Is(err, zkmeta.ErrNodeExists) {
		return fmt.Errorf("%s is owned by %.200q: %w", tp, node.Data, zkmeta.ErrNodeExists)
	}
	return err
}

// Release gives up a partition. Another session's claim is left alone.
func Release(ctx context.Context, conn *zkmeta.Conn, group string, tp kafka.TopicPartition) error {
	path, err := znode.OwnerPath(group, tp)
	if err != nil {
		return err
	}
	return release(ctx, conn, path)
}
