package api

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/broker/internal/auth"
	"github.com/gregor/gregor/broker/internal/authorizer"
	"github.com/gregor/gregor/internal/cluster/acls"
	"github.com/gregor/gregor/internal/kafka"
)

// The operations and the types of resource, short enough for the table of routes.
const (
	read, write, create, remove   = kmsg.ACLOperationRead, kmsg.ACLOperationWrite, kmsg.ACLOperationCreate, kmsg.ACLOperationDelete
	describe, alter               = kmsg.ACLOperationDescribe, kmsg.ACLOperationAlter
	describeConfigs, alterConfigs = kmsg.ACLOperationDescribeConfigs, kmsg.ACLOperationAlterConfigs
	clusterAction                 = kmsg.ACLOperationClusterAction
	idempotentWrite               = kmsg.ACLOperationIdempotentWrite

	aTopic, aGroup, theCluster = kmsg.ACLResourceTypeTopic, kmsg.ACLResourceTypeGroup, kmsg.ACLResourceTypeCluster
	aTransactionalID           = kmsg.ACLResourceTypeTransactionalId
)

// needs is what a client must be allowed to do to each topic, group and transactional id that a request
// names or lists, and to the cluster. A route with the zero value is not served.
type needs struct {
	topic, group, transactionalID, cluster kmsg.ACLOperation
	// nothing marks a request that is part of logging in, or that everyone is refused.
	nothing bool
	// broker marks a request that only brokers send.
	broker bool
}

var needsNothing, needsBroker = needs{nothing: true}, needs{broker: true}

func (c *call) identify(principal string) {
	c.login, c.bareTokens, c.loggedIn, c.principal = nil, false, true, principal
	if c.acls != nil {
		c.client = authorizer.Client{Principal: "User:" + c.user(), Host: c.conn.Host(), Super: c.policy.IsSuperUser(principal)}
	}
	c.conn.Establish()
}

// user is the name that ACLs and quotas know the peer by.
func (c *call) user() string { return cmp.Or(c.principal, auth.Anonymous) }

// may is for what is left out of an answer. The checks below are for what is refused, and log it.
func (c *call) may(operation kmsg.ACLOperation, kind kmsg.ACLResourceType, name string) bool {
	return c.acls == nil || c.acls.Allows(c.client, operation, kind, name)
}

func (c *call) check(operation kmsg.ACLOperation, kind kmsg.ACLResourceType, name string) error {
	if c.acls == nil {
		return nil
	}
	return c.acls.Check(c.client, operation, kind, name)
}

func (c *call) mayTopic(name string) bool { return c.may(c.needs.topic, aTopic, name) }
func (c *call) mayGroup(id string) bool   { return c.may(c.needs.group, aGroup, id) }
func (c *call) mayCluster() bool          { return c.may(c.needs.cluster, theCluster, acls.ClusterName) }

// CheckTopic is a replica.Guard.
func (c *call) CheckTopic(name string) error { return c.check(c.needs.topic, aTopic, name) }
func (c *call) checkGroup(id string) error   { return c.check(c.needs.group, aGroup, id) }
func (c *call) checkCluster() error          { return c.check(c.needs.cluster, theCluster, acls.ClusterName) }

func (c *call) mayTransactionalID(id string) bool {
	return c.may(c.needs.transactionalID, aTransactionalID, id)
}

func (c *call) checkTransactionalID(id string) error {
	return c.check(c.needs.transactionalID, aTransactionalID, id)
}

// checkCreation takes the right to create this topic, or any.
func (c *call) checkCreation(topic string) error {
	if c.may(create, theCluster, acls.ClusterName) {
		return nil
	}
	return c.check(create, aTopic, topic)
}

// checkResource is for requests about settings. Those of brokers count as the cluster's.
func (c *call) checkResource(r resource) error {
	if r.kind == kmsg.ConfigResourceTypeTopic {
		return c.CheckTopic(r.name)
	}
	return c.checkCluster()
}

// operations lists all that can be done to each type of resource.
var operations = map[kmsg.ACLResourceType][]kmsg.ACLOperation{
	aTopic:     {read, write, create, remove, describe, alter, describeConfigs, alterConfigs},
	aGroup:     {read, remove, describe},
	theCluster: {create, describe, alter, describeConfigs, alterConfigs, clusterAction, idempotentWrite},
}

// authorizedOperations answers a client that asks what it may do (KIP-430), with a bit for each operation.
func (c *call) authorizedOperations(kind kmsg.ACLResourceType, name string) (bits int32) {
	for _, operation := range operations[kind] {
		if c.may(operation, kind, name) {
			bits |= 1 << operation
		}
	}
	return bits
}

func (c *call) clusterOperations() int32 {
	if !c.mayCluster() {
		return 0
	}
	return c.authorizedOperations(theCluster, acls.ClusterName)
}

// isBroker reports whether the peer may act as controller or follower. Under ACLs it is never enough to have connected.
func (c *call) isBroker() bool {
	if c.acls == nil {
		return c.policy.IsBroker(c.principal)
	}
	return c.policy.InterBroker && c.may(clusterAction, theCluster, acls.ClusterName)
}

// isBrokerAsClient reports whether a broker asks as a consumer would, to mend a log or to measure lag.
// It needs no ACL on the topic, which it could read as a follower, and has no quota.
func (c *call) isBrokerAsClient() bool {
	return strings.HasPrefix(c.clientID, kafka.BrokerClientID) && c.isBroker()
}

// actAsBroker lets the peer go on as controller or follower, if it may.
func (c *call) actAsBroker() error {
	switch {
	case c.isBroker():
		c.conn.MarkAsBroker()
		return nil
	case !c.policy.InterBroker:
		return fmt.Errorf("only brokers send this %s, and %s is not the inter-broker listener: %w",
			c.key.Name(), c.listener, kerr.ClusterAuthorizationFailed)
	}
	return fmt.Errorf("only brokers send this %s, and %q is neither this broker's own name nor in super.users: %w",
		c.key.Name(), "User:"+c.user(), kerr.ClusterAuthorizationFailed)
}
