package main

import (
	"context"
	"errors"
	"io"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/sirupsen/logrus"

	"github.com/gregor/gregor/internal/localcluster"
	"github.com/gregor/gregor/test/testcluster"
	"github.com/gregor/gregor/test/testenv"
)

func TestABrokerThatEndsUnaskedIsReported(t *testing.T) {
	t.Parallel()
	var log testenv.Buffer
	logger := logrus.New()
	logger.SetOutput(&log)
	cluster, err := localcluster.Start(testenv.Context(t), localcluster.Config{Brokers: 2, Binary: testenv.Binary(t), Logger: logger})
	testenv.Must(t, err)
	defer func() { testenv.Must(t, cluster.Close()) }()
	testenv.Must(t, errors.Join(cluster.Broker(1).Kill(), syscall.Kill(cluster.Broker(2).PID(), syscall.SIGKILL)))
	awaitPhrase(t, &log, "Broker 2 has ended")
	if strings.Contains(log.String(), "Broker 1 has ended") {
		t.Errorf("a kill that was asked for is reported:\n%s", log.String())
	}
}

func TestTimingOutOnADeadClusterIsAFailure(t *testing.T) {
	t.Parallel()
	cluster := testcluster.Start(t, 1, nil)
	cluster.CreateTopic("t", 1, 1, nil)
	mustProduce(t, "one\n", "--topic", "t", "--broker-list", cluster.Addr(1))
	var stderr testenv.Buffer
	args := strings.Fields("consume --topic t --from-beginning --timeout-ms 3000 --bootstrap-server " + cluster.Addr(1))
	code := run(testenv.Context(t), args, nil, onWrite(func() { cluster.Stop(1) }), &stderr)
	outcome{code: code, stderr: stderr.String()}.wantFailure(t, exitFailed, "records may be left unread")
}

func TestTooFewBrokersForGroupsIsExplained(t *testing.T) {
	t.Parallel()
	cluster := testcluster.Start(t, 1, map[string]string{"offsets.topic.replication.factor": "3"})
	ctx, interrupt := context.WithCancel(t.Context())
	var stderr testenv.Buffer
	var command sync.WaitGroup
	defer command.Wait()
	defer interrupt()
	command.Go(func() {
		run(ctx, strings.Fields("consume --topic t --group g --bootstrap-server "+cluster.Addr(1)), nil, io.Discard, &stderr)
	})
	awaitPhrase(t, &stderr, "offsets.topic.replication.factor is 3")
}

// onWrite is called in place of writing.
type onWrite func()

func (call onWrite) Write(p []byte) (int, error) {
	call()
	return len(p), nil
}

func TestAnInterruptionIsNamedPlainly(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	interrupt()
	var stderr testenv.Buffer
	code := run(ctx, []string{"topics", "--list", "--bootstrap-server", testenv.FreeAddr(t)}, nil, io.Discard, &stderr)
	outcome{code: code, stderr: stderr.String()}.wantFailure(t, exitFailed, "interrupted")
}

func TestABrokerThatFallsSilentIsReported(t *testing.T) {
	t.Parallel()
	cluster, err := localcluster.Start(testenv.Context(t), localcluster.Config{
		Brokers: 1, Binary: testenv.Binary(t), Settings: map[string]string{"zookeeper.session.timeout.ms": "60000"},
	})
	testenv.Must(t, err)
	mustGregor(t, "topics", "--create", "--topic", "t", "--zookeeper", cluster.ZooKeeper)

	ctx, interrupt := context.WithCancel(t.Context())
	input, typing := io.Pipe()
	var printed, consumerLog, producerLog testenv.Buffer
	var commands sync.WaitGroup
	defer func() {
		interrupt()
		testenv.Must(t, typing.Close())
		commands.Wait()
		testenv.Must(t, cluster.Close())
	}()
	common := " --topic t --command-property request.timeout.ms=8000 --zookeeper " + cluster.ZooKeeper
	commands.Go(func() { run(ctx, strings.Fields("consume --from-beginning"+common), nil, &printed, &consumerLog) })
	commands.Go(func() { run(ctx, strings.Fields("produce"+common), input, io.Discard, &producerLog) })
	send := func(line string) {
		_, err := io.WriteString(typing, line)
		testenv.Must(t, err)
	}

	send("one\n")
	awaitPhrase(t, &printed, "one")
	testenv.Must(t, cluster.Broker(1).Pause())
	awaitPhrase(t, &consumerLog, "is not answering")
	send("two\n")
	awaitPhrase(t, &producerLog, "is not answering")
	testenv.Must(t, cluster.Broker(1).Resume())
	awaitPhrase(t, &printed, "two")
}
