package zkmeta_test

import (
	"testing"

	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/test/testenv/zktest"
	"github.com/gregor/gregor/zkmeta"
	"github.com/gregor/gregor/zkmeta/keeper"
)

func TestSetACLProtectsTheControllerWithoutAChroot(t *testing.T) {
	t.Parallel()
	server, err := keeper.Start(keeper.Config{Listen: "127.0.0.1:0", InMemory: true})
	testenv.Must(t, err)
	testenv.Cleanup(t, server.Close)
	ctx, stranger := testenv.Context(t), zktest.Dial(t, zkmeta.Config{Connect: server.Addr()})
	zktest.Put(t, stranger, "/someone-else", "")
	broker := zktest.Dial(t, zkmeta.Config{Connect: server.Addr(), Digest: "kafka:secret", SetACL: true})
	_, err = broker.InitCluster(ctx, "")
	testenv.Must(t, err)

	testenv.WantErrorIs(t, stranger.Put(ctx, "/controller", nil), zkmeta.ErrNoAuth)
	zktest.Put(t, broker, "/controller", "")
	testenv.WantErrorIs(t, stranger.DeleteTree(ctx, "/controller"), zkmeta.ErrNoAuth)
	testenv.WantErrorIs(t, stranger.SetACLs(ctx, "/", everyone), zkmeta.ErrNoAuth)
	zktest.Put(t, stranger, "/someone-else/child", "")
	zktest.Put(t, stranger, "/consumers/g", "")
}

var everyone = []zkmeta.ACL{{Permissions: 31, Scheme: "world", ID: "anyone"}}

func TestAProtectedClusterIsLeftWithNoOpenZnodes(t *testing.T) {
	t.Parallel()
	ctx := testenv.Context(t)
	stranger, config := zktest.NewCluster(t)
	config.Digest, config.SetACL = "kafka:secret", true
	broker := zktest.Dial(t, config)
	start := func() {
		_, err := broker.InitCluster(ctx, "")
		testenv.Must(t, err)
	}
	start()
	config.SetACL = false
	tool := zktest.Dial(t, config)
	for _, path := range []string{"/config/users/bob", "/brokers/topics/t", "/config/topics/t", "/kafka-acl/Topic/t"} {
		zktest.Put(t, tool, path, "")
		testenv.WantErrorIs(t, stranger.Put(ctx, path, nil), zkmeta.ErrNoAuth)

		testenv.Must(t, tool.SetACLs(ctx, path, everyone)) // As another program may leave it.
		start()
		testenv.WantErrorIs(t, stranger.Put(ctx, path, nil), zkmeta.ErrNoAuth)
	}
	_, _, err := stranger.Get(ctx, "/config/users/bob")
	testenv.WantErrorIs(t, err, zkmeta.ErrNoAuth)
}
