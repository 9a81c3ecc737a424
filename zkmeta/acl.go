package zkmeta

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-zookeeper/zk"

	"github.com/gregor/gregor/internal/base/errs"
	"github.com/gregor/gregor/internal/base/wait"
	"github.com/gregor/gregor/internal/kafka/znode"
)

// rights are the ACLs of the znodes that a session creates.
type rights struct {
	enforced bool
	// owner may do anything to the cluster's znodes.
	owner []zk.ACL
}

func (config Config) rights() (rights, error) {
	user, password, wellFormed := strings.Cut(config.Digest, ":")
	switch {
	case config.Digest != "" && (!wellFormed || user == ""):
		return rights{}, errors.New("ZooKeeper digest credentials must have the form user:password")
	case config.SetACL && config.Digest == "":
		return rights{}, errors.New("zookeeper.set.acl needs digest credentials")
	}
	return rights{config.SetACL, zk.DigestACL(zk.PermAll, user, password)}, nil
}

// at leaves /consumers open, since old consumers have no credentials, and hides the settings that
// may hold some.
func (r rights) at(path string) []zk.ACL {
	switch {
	case !r.enforced || path == znode.ConsumersPath || strings.HasPrefix(path, znode.ConsumersPath+"/"):
		return zk.WorldACL(zk.PermAll)
	case strings.HasPrefix(path, znode.UserConfigsPath+"/") || strings.HasPrefix(path, znode.BrokerConfigsPath+"/"):
		return r.owner
	}
	return slices.Concat(r.owner, zk.WorldACL(zk.PermRead))
}

// secureExisting gives our ACL to the znodes of a cluster that ran without one. It does /brokers
// last, and takes that one's ACL as the sign that the job was finished.
func (c *Conn) secureExisting(ctx context.Context) error {
	const brokersPath = "/brokers"
	acl, err := retry(ctx, c, func() ([]zk.ACL, error) {
		acl, _, err := c.client.GetACL(c.absolute(brokersPath))
		return acl, err
	})
	if err != nil || !slices.Equal(acl, zk.WorldACL(zk.PermAll)) {
		return err
	}
	c.log.Info("Making the cluster's existing znodes writable only with its credentials")
	roots := []string{znode.ConfigPath, "/admin", "/cluster", znode.ControllerEpochPath, znode.ISRChangesPath, znode.LogDirEventsPath, znode.ProducerIDBlockPath, brokersPath}
	if c.chroot != "" { // Without a chroot, the root is not ours alone.
		if err := c.secure(ctx, "/"); err != nil {
			return err
		}
	}
	for _, root := range roots {
		paths, err := c.descendants(ctx, root)
		if err != nil {
			return err
		}
		paths = slices.DeleteFunc(paths, func(path string) bool { return path == brokersPath })
		if err := wait.Pipeline(ctx, len(paths), znode.PipelineDepth, func(ctx context.Context, i int) error { return c.secure(ctx, paths[i]) }); err != nil {
			return err
		}
	}
	return c.secure(ctx, brokersPath)
}

func (c *Conn) secure(ctx context.Context, path string) error {
	_, err := retry(ctx, c, func() (*zk.Stat, error) { return c.client.SetACL(c.absolute(path), c.rights.at(path), AnyVersion) })
	if errs.Unless(err, ErrNoNode) != nil {
		return fmt.Errorf("set the ACL of %s: %w", path, err)
	}
	return nil
}

// ACL is one entry of a znode's access list.
type ACL struct {
	Permissions int32  `json:"permissions"`
	Scheme      string `json:"scheme"`
	ID          string `json:"id"`
}

// ACLs reads a znode's access list. It is nil if anyone may do anything.
func (c *Conn) ACLs(ctx context.Context, path string) (list []ACL, err error) {
	stored, err := retry(ctx, c, func() ([]zk.ACL, error) {
		acl, _, err := c.client.GetACL(c.absolute(path))
		return acl, err
	})
	if err != nil {
		return nil, fmt.Errorf("read the ACL of %s: %w", path, err)
	}
	if slices.Equal(stored, zk.WorldACL(zk.PermAll)) {
		return nil, nil
	}
	for _, entry := range stored {
		list = append(list, ACL{entry.Perms, entry.Scheme, entry.ID})
	}
	return list, nil
}

func storedACLs(list []ACL) (stored []zk.ACL) {
	for _, entry := range list {
		stored = append(stored, zk.ACL{Perms: entry.Permissions, Scheme: entry.Scheme, ID: entry.ID})
	}
	return stored
}

// SetACLs replaces a znode's access list.
func (c *Conn) SetACLs(ctx context.Context, path string, list []ACL) error {
	stored := storedACLs(list)
	if _, err := retry(ctx, c, func() (*zk.Stat, error) { return c.client.SetACL(c.absolute(path), stored, AnyVersion) }); err != nil {
		return fmt.Errorf("set the ACL of %s: %w", path, err)
	}
	return nil
}
