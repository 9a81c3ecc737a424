// Package clients reads and writes what Kafka keeps about users and client ids under /config:
// quotas, and SCRAM credentials.
package clients

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/base/errs"
	"github.com/gregor/gregor/internal/cluster/hold"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/znode"
	"github.com/gregor/gregor/zkmeta"
)

// The types of zkmeta.Entity that this package is about.
const (
	TypeUsers   = "users"
	TypeClients = "clients"
)

const defaultNode = "<default>"

// Name is a user or a client id, or the default for those without settings of their own. The zero Name is none.
type Name struct {
	Text      string
	IsDefault bool
}

// Default is that name.
var Default = Name{IsDefault: true}

// IsSet reports whether there is a name, or the default.
func (n Name) IsSet() bool { return n != Name{} }

func (n Name) String() string {
	if n.IsDefault {
		return defaultNode
	}
	return n.Text
}

// node escapes a name as Kafka does, which is by Java's URL encoding.
func (n Name) node() string {
	if n.IsDefault {
		return defaultNode
	}
	return strings.NewReplacer("+", "%20", "~", "%7E").Replace(url.QueryEscape(n.Text))
}

// NameOfNode undoes the escaping of a znode's name.
func NameOfNode(node string) Name {
	if node == defaultNode {
		return Default
	}
	if text, err := url.PathUnescape(node); err == nil {
		return Name{Text: text}
	}
	return Name{Text: node}
}

// Entity is a user, a client id, or a client id of one user.
type Entity struct{ User, Client Name }

// User is the entity that holds a user's credentials.
func User(name string) Entity { return Entity{User: Name{Text: name}} }

// Stored gives the entity's place under /config.
func (e Entity) Stored() zkmeta.Entity {
	switch {
	case !e.User.IsSet():
		return zkmeta.Entity{Type: TypeClients, Name: e.Client.node()}
	case !e.Client.IsSet():
		return zkmeta.Entity{Type: TypeUsers, Name: e.User.node()}
	}
	return zkmeta.Entity{Type: TypeUsers, Name: e.User.node() + "/" + TypeClients + "/" + e.Client.node()}
}

// Configs has the settings of entities.
type Configs map[Entity]map[string]string

// Entities lists them in order.
func (c Configs) Entities() []Entity {
	return slices.SortedFunc(maps.Keys(c), func(a, b Entity) int {
		return cmp.Or(cmp.Compare(a.User.node(), b.User.node()), cmp.Compare(a.Client.node(), b.Client.node()))
	})
}

// ReadAll gives the settings of every entity that has any, along with an error for malformed znodes.
func ReadAll(ctx context.Context, r zkmeta.Reader) (Configs, error) {
	entities, err := list(ctx, r)
	if err != nil {
		return nil, err
	}
	stored, err := r.Configs(ctx, slices.Collect(maps.Keys(entities)))
	configs := Configs{}
	for place, config := range stored {
		if len(config) > 0 {
			configs[entities[place]] = config
		}
	}
	return configs, err
}

func list(ctx context.Context, r zkmeta.Reader) (map[zkmeta.Entity]Entity, error) {
	ids, idsErr := r.Children(ctx, znode.ClientConfigsPath)
	users, usersErr := r.ChildNodes(ctx, znode.UserConfigsPath)
	if err := cmp.Or(errs.Unless(idsErr, zkmeta.ErrNoNode), errs.Unless(usersErr, zkmeta.ErrNoNode)); err != nil {
		return nil, err
	}
	entities := map[zkmeta.Entity]Entity{}
	for _, id := range ids {
		entities[zkmeta.Entity{Type: TypeClients, Name: id}] = Entity{Client: NameOfNode(id)}
	}
	for _, node := range users {
		user := path.Base(node.Path)
		entities[zkmeta.Entity{Type: TypeUsers, Name: user}] = Entity{User: NameOfNode(user)}
		if node.Stat.NumChildren == 0 {
			continue
		}
		ids, err := r.Children(ctx, znode.Child(node.Path, TypeClients))
		if errs.Unless(err, zkmeta.ErrNoNode) != nil {
			return nil, err
		}
		for _, id := range ids {
			entities[zkmeta.Entity{Type: TypeUsers, Name: path.Join(user, TypeClients, id)}] = Entity{NameOfNode(user), NameOfNode(id)}
		}
	}
	return entities, nil
}

// Edit lets edit change an entity's settings, perhaps more than once, and writes the result.
func Edit(ctx context.Context, conn *zkmeta.Conn, entity Entity, edit func(config map[string]string) error) error {
	if err := entity.Validate(); err != nil {
		return err
	}
	held, err := hold.Read(ctx, conn.Reader)
	if err != nil {
		return err
	}
	if held.Release.Before(hold.Kafka0101) {
		return kafka.Refuse(kerr.InvalidRequest, "the cluster keeps the formats of Kafka %s, which could not read the notice of this change; %s",
			held.Release, kafka.RaiseAdvice)
	}
	if err = conn.UpdateConfig(ctx, entity.Stored(), edit); errors.Is(err, zkmeta.ErrTooLarge) {
		return kafka.Refuse(kerr.InvalidRequest, "the settings would not fit in a znode")
	}
	return err
}

// Validate refuses an entity that can have no znode.
func (e Entity) Validate() error {
	if e == (Entity{}) {
		return kafka.Refuse(kerr.InvalidRequest, "name a user or a client id")
	}
	for _, name := range []Name{e.User, e.Client} {
		if err := znode.ValidateName("the", name.node()); name.IsSet() && err != nil {
			return kafka.Refuse(kerr.InvalidRequest, "%v", err)
		}
	}
	return nil
}
