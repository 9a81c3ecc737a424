// Package acls has Kafka's ACLs, and reads and writes them in the znodes of Kafka's own authorizer.
package acls

import (
	"cmp"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/znode"
)

const (
	// Wildcard stands for every resource of a type, or for every host.
	Wildcard = "*"
	// AnyUser is the principal that stands for everyone.
	AnyUser = "User:*"
	// ClusterName is the name of the one resource whose type is the cluster.
	ClusterName = "kafka-cluster"
)

var (
	resourceTypes = []kmsg.ACLResourceType{
		kmsg.ACLResourceTypeTopic, kmsg.ACLResourceTypeGroup, kmsg.ACLResourceTypeCluster,
		kmsg.ACLResourceTypeTransactionalId, kmsg.ACLResourceTypeDelegationToken, kmsg.ACLResourceTypeUser,
	}
	patternTypes = []kmsg.ACLResourcePatternType{kmsg.ACLResourcePatternTypeLiteral, kmsg.ACLResourcePatternTypePrefixed}
)

// Pattern names the resources that an ACL is about.
type Pattern struct {
	Type        kmsg.ACLResourceType        `json:"resourceType"`
	Name        string                      `json:"name"`
	PatternType kmsg.ACLResourcePatternType `json:"patternType"`
}

// Literal is the pattern for exactly one resource, unless its name is Wildcard.
func Literal(kind kmsg.ACLResourceType, name string) Pattern {
	return Pattern{kind, name, kmsg.ACLResourcePatternTypeLiteral}
}

// IsPrefixed reports whether the name is only how the resources' names begin.
func (p Pattern) IsPrefixed() bool { return p.PatternType == kmsg.ACLResourcePatternTypePrefixed }

// Covers reports whether the pattern applies to the resource of its type that has this name.
func (p Pattern) Covers(name string) bool {
	if p.IsPrefixed() {
		return strings.HasPrefix(name, p.Name)
	}
	return p.Name == name || p.Name == Wildcard
}

// Entry allows or denies one operation to a principal, such as User:alice, who connects from a host.
type Entry struct {
	Principal  string                 `json:"principal"`
	Host       string                 `json:"host"`
	Operation  kmsg.ACLOperation      `json:"operation"`
	Permission kmsg.ACLPermissionType `json:"permissionType"`
}

// Binding is one ACL.
type Binding struct {
	Pattern
	Entry
}

func compareBindings(a, b Binding) int {
	return cmp.Or(cmp.Compare(a.Type, b.Type), cmp.Compare(a.Name, b.Name), cmp.Compare(a.PatternType, b.PatternType),
		cmp.Compare(a.Principal, b.Principal), cmp.Compare(a.Host, b.Host), cmp.Compare(a.Operation, b.Operation), cmp.Compare(a.Permission, b.Permission))
}

func invalid(format string, args ...any) error {
	return kafka.Refuse(kerr.InvalidRequest, format, args...)
}

func (p Pattern) validate() error {
	switch {
	case !slices.Contains(resourceTypes, p.Type):
		return invalid("an ACL cannot be about resources of type %s", p.Type)
	case !slices.Contains(patternTypes, p.PatternType):
		return invalid("an ACL's pattern is LITERAL or PREFIXED, not %s", p.PatternType)
	case p.Type == kmsg.ACLResourceTypeCluster && p.Name != ClusterName:
		return invalid("the cluster's name in an ACL is %s", ClusterName)
	}
	if err := znode.ValidateName("resource", p.Name); err != nil {
		return invalid("%v", err)
	}
	return nil
}

func (e Entry) validate() error {
	switch {
	case !strings.Contains(e.Principal, ":"):
		return invalid("principal %q is not of the form User:name", e.Principal)
	case e.Operation < kmsg.ACLOperationAll || e.Operation > kmsg.ACLOperationDescribeTokens:
		return invalid("an ACL cannot be about the operation %s", e.Operation)
	case e.Permission != kmsg.ACLPermissionTypeAllow && e.Permission != kmsg.ACLPermissionTypeDeny:
		return invalid("an ACL's permission is ALLOW or DENY, not %s", e.Permission)
	}
	return nil
}

// Filter selects ACLs. A nil text matches any, as does each type's value Any.
type Filter struct {
	Type            kmsg.ACLResourceType
	Name            *string
	PatternType     kmsg.ACLResourcePatternType
	Principal, Host *string
	Operation       kmsg.ACLOperation
	Permission      kmsg.ACLPermissionType
}

// Everything is the filter that every ACL passes.
var Everything = Filter{
	Type: kmsg.ACLResourceTypeAny, PatternType: kmsg.ACLResourcePatternTypeAny,
	Operation: kmsg.ACLOperationAny, Permission: kmsg.ACLPermissionTypeAny,
}

// Filter selects all the ACLs of the pattern.
func (p Pattern) Filter() Filter {
	filter := Everything
	filter.Type, filter.Name, filter.PatternType = p.Type, &p.Name, p.PatternType
	return filter
}

// Filter selects this ACL.
func (b Binding) Filter() Filter {
	return Filter{b.Type, &b.Name, b.PatternType, &b.Principal, &b.Host, b.Operation, b.Permission}
}

// Validate refuses a filter with a value that the protocol calls unknown.
func (f Filter) Validate() error {
	const unknown = "UNKNOWN"
	if slices.Contains([]string{f.Type.String(), f.PatternType.String(), f.Operation.String(), f.Permission.String()}, unknown) {
		return invalid("the filter has an unknown resource type, pattern type, operation or permission")
	}
	return nil
}

func (f Filter) matchesPattern(p Pattern) bool {
	switch {
	case f.Type != kmsg.ACLResourceTypeAny && f.Type != p.Type:
		return false
	case f.PatternType == kmsg.ACLResourcePatternTypeMatch:
		return f.Name == nil || p.Covers(*f.Name)
	}
	return (f.PatternType == kmsg.ACLResourcePatternTypeAny || f.PatternType == p.PatternType) && nilOr(f.Name, p.Name)
}

func (f Filter) matchesEntry(e Entry) bool {
	return nilOr(f.Principal, e.Principal) && nilOr(f.Host, e.Host) &&
		(f.Operation == kmsg.ACLOperationAny || f.Operation == e.Operation) &&
		(f.Permission == kmsg.ACLPermissionTypeAny || f.Permission == e.Permission)
}

func nilOr(wanted *string, text string) bool { return wanted == nil || *wanted == text }
