package zkmeta_test

import (
	"strings"
	"testing"

	"github.com/gregor/gregor/internal/cluster/roles"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/test/testenv/zktest"
	"github.com/gregor/gregor/zkmeta"
)

func TestSetACLProtectsTheClusterButNotConsumers(t *testing.T) {
	t.Parallel()
	ctx, connect := testenv.Context(t), zktest.Connect(t)+"/kafka"
	config, proxy := zktest.BehindProxy(t, zkmeta.Config{Connect: connect, CreateChroot: true, Digest: "kafka:s3:cret", SetACL: true})
	broker := zktest.Dial(t, config)
	_, err := broker.InitCluster(ctx, "")
	testenv.Must(t, err)
	testenv.Must(t, broker.CreateTopic(ctx, zkmeta.Topic{Name: "t", Replicas: [][]int32{{1}}}, nil))
	testenv.Must(t, broker.CommitOffsets(ctx, "g", "", map[zkmeta.TopicPartition]int64{tp("t", 0): 1}))
	zktest.Put(t, broker, "/config/users/alice", "{}")

	for _, digest := range []string{"", "kafka:wrong"} {
		stranger := zktest.Dial(t, zkmeta.Config{Connect: connect, Digest: digest})
		_, err := stranger.Topic(ctx, "t")
		testenv.Must(t, err)
		testenv.WantErrorIs(t, stranger.Put(ctx, "/brokers/topics/t", nil), zkmeta.ErrNoAuth, "Kerberos")
		testenv.WantErrorIs(t, stranger.RequestDelete(ctx, "t"), zkmeta.ErrNoAuth)
		testenv.WantErrorIs(t, stranger.Put(ctx, "/controller", nil), zkmeta.ErrNoAuth)
		_, _, err = stranger.Get(ctx, "/config/users/alice")
		testenv.WantErrorIs(t, err, zkmeta.ErrNoAuth)
		testenv.Must(t, stranger.CommitOffsets(ctx, "g", "", map[zkmeta.TopicPartition]int64{tp("t", 0): 2, tp("t", 1): 2}))
		testenv.Must(t, roles.Claim(ctx, stranger, "new"+digest, tp("t", 0), "c-0"))
	}

	proxy.Cut()
	proxy.Heal()
	zktest.Put(t, broker, "/brokers/topics/t", "the credentials outlive a reconnect")

	_, err = zkmeta.Dial(ctx, zkmeta.Config{Connect: connect, SetACL: true})
	testenv.WantError(t, err, "needs digest")
	if _, err = zkmeta.Dial(ctx, zkmeta.Config{Connect: connect, Digest: "hunter2"}); err == nil || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("got %v; want a refusal that keeps the secret", err)
	}
}

func TestTurningOnSetACLProtectsWhatExists(t *testing.T) {
	t.Parallel()
	ctx := testenv.Context(t)
	stranger, config := zktest.NewCluster(t)
	testenv.Must(t, stranger.CreateTopic(ctx, zkmeta.Topic{Name: "t", Replicas: [][]int32{{1}}}, nil))
	zktest.Put(t, stranger, "/someone-else", "")

	config.Digest, config.SetACL = "kafka:secret", true
	_, err := zktest.Dial(t, config).InitCluster(ctx, "")
	testenv.Must(t, err)
	for _, path := range []string{"/brokers/topics/t", "/brokers/topics/new", "/config/topics/t", "/admin/reassign_partitions", "/cluster/id"} {
		testenv.WantErrorIs(t, stranger.Put(ctx, path, nil), zkmeta.ErrNoAuth)
	}
	zktest.Put(t, stranger, "/consumers/g", "")
	zktest.Put(t, stranger, "/someone-else", "")
}
