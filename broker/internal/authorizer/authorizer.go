// Package authorizer decides what a client may do, by the cluster's ACLs. It answers from memory,
// so losing ZooKeeper changes nothing.
package authorizer

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/sirupsen/logrus"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/time/rate"

	"github.com/gregor/gregor/internal/base/settings"
	"github.com/gregor/gregor/internal/cluster/acls"
	"github.com/gregor/gregor/internal/kafka"
)

// classes are the authorizers that have come with Kafka. They all decide alike.
var classes = []string{
	"kafka.security.authorizer.AclAuthorizer", "kafka.security.auth.SimpleAclAuthorizer",
	"org.apache.kafka.metadata.authorizer.StandardAuthorizer",
}

// Config is the authorizer's settings.
type Config struct {
	Class         string
	OpenByDefault bool
}

// Enabled reports whether ACLs are enforced.
func (c Config) Enabled() bool { return c.Class != "" }

// Settings binds the config to its keys.
func (c *Config) Settings() settings.Table {
	return settings.Table{
		{
			Name: "authorizer.class.name", Accepts: strings.Join(classes, ", "),
			Doc: "Any of these turns on ACLs, which need zookeeper.set.acl. Unset: every client may do everything.",
			Get: func() string { return c.Class }, Set: c.setClass,
		},
		settings.Bool("allow.everyone.if.no.acl.found", &c.OpenByDefault, "Whether a resource without any ACL is open to everyone, and not only to super.users."),
	}
}

func (c *Config) setClass(name string) error {
	if name != "" && !slices.Contains(classes, name) {
		return errors.New("want " + classes[0] + ", as other Java classes cannot be loaded")
	}
	c.Class = name
	return nil
}

// Authorizer is safe for concurrent use. It allows only super users anything until Load has returned.
type Authorizer struct {
	config Config
	log    logrus.FieldLogger
	// denials keeps a client that retries from flooding the log.
	denials *rate.Limiter
	rules   atomic.Pointer[rules]
	// reading is held from a read of ZooKeeper until its result is stored, so that an older
	// result never replaces a newer one.
	reading sync.Mutex
}

// New returns nil unless the config enables an authorizer.
func New(config Config, log logrus.FieldLogger) *Authorizer {
	if !config.Enabled() {
		return nil
	}
	a := &Authorizer{config: config, log: log, denials: rate.NewLimiter(1, 20)}
	a.rules.Store(newRules(acls.Set{}, false))
	return a
}

// Allows decides without a word in the log, as suits a listing.
func (a *Authorizer) Allows(client Client, operation kmsg.ACLOperation, kind kmsg.ACLResourceType, name string) bool {
	return client.Super || a.rules.Load().allow(client, operation, acls.Literal(kind, name))
}

// AllowsSome reports whether the client may do this to any resource of a type, existing or not.
func (a *Authorizer) AllowsSome(client Client, operation kmsg.ACLOperation, kind kmsg.ACLResourceType) bool {
	return client.Super || a.rules.Load().allowSome(client, operation, kind)
}

var refusals = map[kmsg.ACLResourceType]*kerr.Error{
	kmsg.ACLResourceTypeTopic: kerr.TopicAuthorizationFailed, kmsg.ACLResourceTypeGroup: kerr.GroupAuthorizationFailed,
	kmsg.ACLResourceTypeCluster: kerr.ClusterAuthorizationFailed, kmsg.ACLResourceTypeTransactionalId: kerr.TransactionalIDAuthorizationFailed,
}

// Check is Allows for a resource that the client has named. It logs a denial, and gives it as an error.
func (a *Authorizer) Check(client Client, operation kmsg.ACLOperation, kind kmsg.ACLResourceType, name string) error {
	if a.Allows(client, operation, kind, name) {
		return nil
	}
	denial := fmt.Sprintf("%q at %s is denied %s on %s %.300q", client.Principal, client.Host, operation, strings.ToLower(kind.String()), name)
	if a.denials.Allow() {
		a.log.Info(denial)
	}
	return kafka.Refuse(refusals[kind], "%s", denial)
}

// Select lists the ACLs in force that pass a filter.
func (a *Authorizer) Select(filter acls.Filter) []acls.Binding {
	return a.rules.Load().set.Select(filter)
}
