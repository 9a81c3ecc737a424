package zkmeta

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-zookeeper/zk"

	"github.com/gregor/gregor/internal/kafka/znode"
)

// rights are the ACLs of the znodes that a session creates.
type rights struct {
	enforced bool
	// adopted is for a session that was not asked to protect anything, in a cluster that is protected.
	adopted bool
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
	return rights{enforced: config.SetACL, owner: zk.DigestACL(zk.PermAll, user, password)}, nil
}

// at leaves /consumers open, since old consumers have no credentials, and hides the settings that
// may hold some.
func (r rights) at(path string) []zk.ACL {
	switch {
	case znode.Within(path, znode.ConsumersPath), !r.enforced && (!r.adopted || !znode.Within(path, clusterRoots...)):
		return zk.WorldACL(zk.PermAll)
	case strings.HasPrefix(path, znode.UserConfigsPath+"/") || strings.HasPrefix(path, znode.BrokerConfigsPath+"/"):
		return r.owner
	}
	return slices.Concat(r.owner, zk.WorldACL(zk.PermRead))
}

// ACL is one entry of a znode's access list.
type ACL struct {
	Permissions int32  `json:"permissions"`
	Scheme      string `json:"scheme"`
	ID          string `json:"id"`
}

// ACLs reads a znode's access list. It is nil if anyone may do anything.
func (c *Conn) ACLs(ctx context.Context, path string) (list []ACL, err error) {
	stored, err := c.storedACL(ctx, path)
	if err != nil {
		return nil, err
	}
	if slices.Equal(stored, zk.WorldACL(zk.PermAll)) {
		return nil, nil
	}
	for _, entry := range stored {
		list = append(list, ACL{entry.Perms, entry.Scheme, entry.ID})
	}
	return list, nil
}

func (c *Conn) storedACL(ctx context.Context, path string) ([]zk.ACL, error) {
	stored, err := retry(ctx, c, func() ([]zk.ACL, error) {
		acl, _, err := c.client.GetACL(c.absolute(path))
		return acl, err
	})
	if err != nil {
		return nil, fmt.Errorf("read the ACL of %s: %w", path, err)
	}
	return stored, nil
}

func storedACLs(list []ACL) (stored []zk.ACL) {
	for _, entry := range list {
		stored = append(stored, zk.ACL{Perms: entry.Permissions, Scheme: entry.Scheme, ID: entry.ID})
	}
	return stored
}

// SetACLs replaces a znode's access list.
func (c *Conn) SetACLs(ctx context.Context, path string, list []ACL) error {
	return c.setACL(ctx, path, storedACLs(list))
}

func (c *Conn) setACL(ctx context.Context, path string, stored []zk.ACL) error {
	if _, err := retry(ctx, c, func() (*zk.Stat, error) { return c.client.SetACL(c.absolute(path), stored, AnyVersion) }); err != nil {
		return fmt.Errorf("set the ACL of %s: %w", path, err)
	}
	return nil
}
