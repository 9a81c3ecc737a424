package zkmeta

import (
	"context"
	"slices"

	"github.com/go-zookeeper/zk"

	"github.com/gregor/gregor/internal/base/errs"
	"github.com/gregor/gregor/internal/base/wait"
	"github.com/gregor/gregor/internal/kafka/znode"
)

const brokersPath = "/brokers"

var (
	// authorizerRoots hold what clients may do.
	authorizerRoots = []string{znode.ACLsPath, znode.ExtendedACLsPath, znode.ACLChangesPath, znode.ExtendedACLChangesPath}
	// smallRoots hold no znode for each partition.
	smallRoots = slices.Concat(authorizerRoots, []string{
		znode.ConfigPath, "/admin", "/cluster", znode.ControllerPath, znode.ControllerEpochPath,
		znode.ISRChangesPath, znode.LogDirEventsPath, znode.ProducerIDBlockPath,
	})
	// clusterRoots hold all of a cluster's znodes but those of old consumers.
	clusterRoots = slices.Concat(smallRoots, []string{brokersPath})
)

// adoptProtection keeps a tool that has a protected cluster's credentials from leaving open znodes in it.
func (c *Conn) adoptProtection(ctx context.Context) error {
	acl, err := c.storedACL(ctx, brokersPath)
	c.rights.adopted = slices.Contains(acl, c.rights.owner[0]) && !isOpen(acl, zk.PermRead)
	return errs.Unless(err, ErrNoNode, ErrNoAuth)
}

// isOpen reports whether everyone has more than the given permissions.
func isOpen(acl []zk.ACL, permitted int32) bool {
	return slices.ContainsFunc(acl, func(entry zk.ACL) bool { return isWorld(entry) && entry.Perms&^permitted != 0 })
}

func isWorld(entry zk.ACL) bool { return entry.Scheme == "world" }

// secureExisting closes the cluster's znodes that are open. The root is among them with or without
// a chroot, since the right to create or delete /controller is a right to the root.
//
// The znodes of partitions are many, and only brokers make them. So they are done once: /brokers
// comes last, and its ACL is the sign that the job was finished.
func (c *Conn) secureExisting(ctx context.Context) error {
	acl, err := c.storedACL(ctx, brokersPath)
	if err != nil {
		return err
	}
	roots, first := smallRoots, isOpen(acl, zk.PermRead)
	if first {
		c.log.Info("Making the cluster's existing znodes writable only with its credentials")
		roots = clusterRoots
	}
	if err := c.secure(ctx, []string{"/"}, false); err != nil {
		return err
	}
	for _, root := range roots {
		paths, err := c.descendants(ctx, root)
		if err != nil {
			return err
		}
		paths = slices.DeleteFunc(paths, func(path string) bool { return path == brokersPath })
		if err := c.secure(ctx, paths, first || znode.Within(root, authorizerRoots...)); err != nil {
			return err
		}
	}
	topics, err := c.childPaths(ctx, []string{znode.TopicsPath})
	if err != nil {
		return err
	}
	if err := c.secure(ctx, topics, false); err != nil {
		return err
	}
	return c.secure(ctx, []string{brokersPath}, first)
}

// secure gives our ACL to those of the znodes that are open to everyone, beside what others have been
// granted by name. With exactly, it takes that away too.
func (c *Conn) secure(ctx context.Context, paths []string, exactly bool) error {
	return wait.Pipeline(ctx, len(paths), znode.PipelineDepth, func(ctx context.Context, i int) error {
		want, permitted := c.rights.at(paths[i]), int32(0)
		if slices.ContainsFunc(want, isWorld) {
			permitted = zk.PermRead
		}
		acl, err := c.storedACL(ctx, paths[i])
		switch {
		case err != nil && !exactly:
			return errs.Unless(err, ErrNoNode, ErrNoAuth) // One that we may not read is not open.
		case err != nil, slices.Equal(acl, want), !exactly && !isOpen(acl, permitted):
			return errs.Unless(err, ErrNoNode)
		case !exactly:
			want = slices.Concat(want, slices.DeleteFunc(acl, func(entry zk.ACL) bool { return isWorld(entry) || slices.Contains(want, entry) }))
		}
		return errs.Unless(c.setACL(ctx, paths[i], want), ErrNoNode)
	})
}
