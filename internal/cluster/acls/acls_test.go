package acls_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/gregor/gregor/internal/cluster/acls"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/test/testenv/zktest"
	"github.com/gregor/gregor/zkmeta"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func mayRead(user, topic string) acls.Binding {
	return acls.Binding{
		Pattern: acls.Literal(kmsg.ACLResourceTypeTopic, topic),
		Entry:   acls.Entry{Principal: "User:" + user, Host: "*", Operation: kmsg.ACLOperationRead, Permission: kmsg.ACLPermissionTypeAllow},
	}
}

func TestAZnodeThatLacksAFieldDeniesEveryone(t *testing.T) {
	conn, _ := zktest.NewCluster(t)
	for _, content := range []string{
		`{"version":1}`, `{"version":1,"acls":[{"principal":"User:a","permissionType":"Deny","operation":"Read"}]}`,
	} {
		zktest.Put(t, conn, "/kafka-acl/Topic/t", content)
		listed, err := acls.List(t.Context(), conn.Reader, acls.Everything)
		if !errors.Is(err, zkmeta.ErrMalformed) || len(listed) != 1 || listed[0].Principal != acls.AnyUser {
			t.Errorf("%s gave %v and %v", content, listed, err)
		}
	}
}

func TestWritersLoseNothingOfEachOtherNorOfWhatTheyCannotRead(t *testing.T) {
	ctx := testenv.Context(t)
	conn, _ := zktest.NewCluster(t)
	var writers errgroup.Group
	for i := range 10 {
		writers.Go(func() error { return acls.Add(ctx, conn, mayRead(fmt.Sprint(i%5), "t")) })
	}
	testenv.Must(t, writers.Wait())
	for _, name := range []string{"", "..", "a/b"} {
		testenv.WantErrorIs(t, acls.Add(ctx, conn, mayRead("a", name)), kerr.InvalidRequest)
	}
	zktest.Put(t, conn, "/kafka-acl/Topic/bad", "{")
	testenv.WantErrorIs(t, acls.Add(ctx, conn, mayRead("a", "bad")), zkmeta.ErrMalformed)

	removed, err := acls.Remove(ctx, conn, acls.Everything)
	testenv.WantErrorIs(t, err, zkmeta.ErrMalformed)
	testenv.WantEqual(t, "the ACLs removed", len(removed), 5)
	left, err := conn.Children(ctx, "/kafka-acl/Topic")
	testenv.Must(t, err)
	testenv.WantEqual(t, "the znodes left", left, []string{"bad"})

	for _, step := range []struct {
		after time.Duration
		want  int
	}{{0, 6}, {time.Hour, 0}} {
		testenv.Must(t, acls.PurgeNotices(ctx, conn, time.Now().Add(step.after)))
		notices, err := conn.Children(ctx, "/kafka-acl-changes")
		testenv.Must(t, err)
		testenv.WantEqual(t, "the notices", len(notices), step.want)
	}
}
