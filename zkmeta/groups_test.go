package zkmeta_test

import (
	"fmt"
	"testing"

	"github.com/gregor/gregor/internal/cluster/roles"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/test/testenv/zktest"
	"github.com/gregor/gregor/zkmeta"
)

type offsets = map[zkmeta.TopicPartition]int64

func TestACommitNeedsItsMember(t *testing.T) {
	t.Parallel()
	ctx := testenv.Context(t)
	conn, _ := zktest.NewCluster(t)
	testenv.Must(t, roles.RegisterMember(ctx, conn, "g", zkmeta.Member{ID: "c", Pattern: zkmeta.PatternStatic}))
	testenv.Must(t, conn.CommitOffsets(ctx, "g", "c", offsets{tp("t", 0): 1}))
	committed := offsets{tp("t", 0): 0, tp("t", 1): 2, tp("u", 0): 3}
	testenv.Must(t, conn.CommitOffsets(ctx, "g", "c", committed))

	testenv.Must(t, conn.DeleteTree(ctx, "/consumers/g/ids/c"))
	testenv.WantErrorIs(t, conn.CommitOffsets(ctx, "g", "c", offsets{tp("t", 0): 9, tp("t", 2): 9}), zkmeta.ErrFenced)
	got, err := conn.Offsets(ctx, "g", []zkmeta.TopicPartition{tp("t", 0), tp("t", 1), tp("t", 2), tp("u", 0)})
	testenv.Must(t, err)
	testenv.WantEqual(t, "offsets", got, committed)
}

func TestEachMalformedOffsetIsNamed(t *testing.T) {
	t.Parallel()
	ctx := testenv.Context(t)
	conn, _ := zktest.NewCluster(t)
	const dir = "/consumers/g/offsets/t/"
	for name, data := range map[string]string{"0": "0", "1": "", "2": "-2", "5": "-1", "3": "abc", "10": "40\n", "1-0": "7"} {
		zktest.Put(t, conn, dir+name, data)
	}
	testenv.Must(t, conn.Put(ctx, dir+"4", nil))
	found, err := conn.GroupOffsets(ctx, "g")
	testenv.Must(t, err)
	var got []string
	for _, offset := range found {
		if offset.Err != nil {
			testenv.WantErrorIs(t, offset.Err, zkmeta.ErrMalformed, offset.Path)
		}
		got = append(got, fmt.Sprint(offset.Partition, offset.Offset, offset.Err == nil))
	}
	testenv.WantEqual(t, "offsets", got, []string{"-1 -1 false", "0 0 true", "1 -1 false", "2 -1 false", "3 -1 false", "4 -1 false", "10 40 true"})
	testenv.WantError(t, found[4].Err, `"abc"`)
}

func TestOnlyAGroupWithoutMembersIsDeleted(t *testing.T) {
	t.Parallel()
	ctx := testenv.Context(t)
	conn, _ := zktest.NewCluster(t)
	testenv.Must(t, roles.RegisterMember(ctx, conn, "g", zkmeta.Member{ID: "c", Pattern: zkmeta.PatternStatic}))
	testenv.Must(t, conn.CommitOffsets(ctx, "g", "c", offsets{tp("t", 0): 1}))
	testenv.WantErrorIs(t, conn.DeleteGroup(ctx, "g"), zkmeta.ErrNotEmpty)
	testenv.WantEqual(t, "offset", zktest.Get(t, conn, "/consumers/g/offsets/t/0"), "1")

	testenv.Must(t, conn.DeleteTree(ctx, "/consumers/g/ids/c"))
	testenv.Must(t, conn.DeleteGroup(ctx, "g"))
	groups, err := conn.Groups(ctx)
	testenv.Must(t, err)
	testenv.WantEqual(t, "groups", len(groups), 0)
}
