package roles_test

import (
	"testing"

	"github.com/gregor/gregor/internal/cluster/roles"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/test/testenv/zktest"
	"github.com/gregor/gregor/zkmeta"
)

func TestOwnershipGoesBySessionAndNotByData(t *testing.T) {
	t.Parallel()
	ctx := testenv.Context(t)
	first, config := zktest.NewCluster(t)
	twin := zktest.Dial(t, config)
	member := zkmeta.Member{ID: "g_c", Pattern: zkmeta.PatternStatic, Subscription: map[string]int{"t": 1}}
	testenv.Must(t, roles.RegisterMember(ctx, first, "g", member))
	testenv.Must(t, roles.Claim(ctx, first, "g", tp("t", 0), "g_c-0"))

	testenv.WantErrorIs(t, roles.RegisterMember(ctx, twin, "g", member), zkmeta.ErrNodeExists)
	testenv.WantErrorIs(t, roles.Claim(ctx, twin, "g", tp("t", 0), "g_c-0"), zkmeta.ErrNodeExists, "g_c-0")
	testenv.Must(t, roles.Release(ctx, twin, "g", tp("t", 0)))
	owners, err := twin.Owners(ctx, "g")
	testenv.Must(t, err)
	testenv.WantEqual(t, "owners", owners, map[zkmeta.TopicPartition]string{tp("t", 0): "g_c-0"})

	member.Pattern, member.Subscription = zkmeta.PatternWhiteList, map[string]int{"t.*|<u>": 2}
	testenv.Must(t, roles.RegisterMember(ctx, first, "g", member))
	members, err := twin.Members(ctx, "g")
	testenv.Must(t, err)
	testenv.WantEqual(t, "members", members, []zkmeta.Member{member})

	testenv.Must(t, roles.Release(ctx, first, "g", tp("t", 0)))
	testenv.Must(t, roles.Claim(ctx, twin, "g", tp("t", 0), "g_d-0"))
}
