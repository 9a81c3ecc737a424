package localcluster

import (
	"context"
	"crypto/rand"
	"strings"
	"time"

	"github.com/gregor/gregor/zkmeta"
)

// ScratchChroot makes a new chroot in a ZooKeeper of the user's, so that a throwaway cluster
// cannot join or disturb a real one. Release deletes it; stop the cluster first.
func ScratchChroot(ctx context.Context, connect string) (scratch string, release func() error, err error) {
	conn, err := zkmeta.Dial(ctx, zkmeta.Config{Connect: connect, CreateChroot: true})
	if err != nil {
		return "", nil, err
	}
	chroot := "/gregor-" + strings.ToLower(rand.Text()[:8])
	if err := conn.Multi(ctx, zkmeta.CreateOp(chroot, nil)); err != nil {
		conn.Close()
		return "", nil, err
	}
	return strings.TrimSuffix(connect, "/") + chroot, func() error {
		defer conn.Close()
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
		defer cancel()
		return conn.DeleteTree(ctx, chroot)
	}, nil
}
