package authorizer

import (
	"net/netip"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/internal/cluster/acls"
	"github.com/gregor/gregor/test/testenv"
)

func TestAHostMatchesHoweverItIsSpelledAndDecidingAllocatesNothing(t *testing.T) {
	entry := func(host string, permission kmsg.ACLPermissionType) []acls.Entry {
		return []acls.Entry{{Principal: acls.AnyUser, Host: host, Operation: kmsg.ACLOperationRead, Permission: permission}}
	}
	topic := acls.Literal(kmsg.ACLResourceTypeTopic, "orders")
	r := newRules(acls.Set{
		{Type: topic.Type, Name: "ord", PatternType: kmsg.ACLResourcePatternTypePrefixed}: entry(acls.Wildcard, kmsg.ACLPermissionTypeAllow),
		topic: entry("0:0:0:0:0:0:0:1", kmsg.ACLPermissionTypeDeny),
	}, false)
	for host, want := range map[string]bool{"::1": false, "::2": true} {
		client := Client{Principal: "User:alice", Host: netip.MustParseAddr(host)}
		var allowed bool
		allocations := testing.AllocsPerRun(10, func() { allowed = r.allow(client, kmsg.ACLOperationRead, topic) })
		testenv.WantEqual(t, "whether "+host+" may read", allowed, want)
		testenv.WantEqual(t, "the allocations", allocations, 0)
	}
}
