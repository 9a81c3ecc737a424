package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/localcluster"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/test/testenv/zktest"
	"github.com/gregor/gregor/zkmeta"
)

func TestProduceWithDefaultsLosesAndRepeatsNothingWhenTheLeaderEnds(t *testing.T) {
	for name, signal := range map[string]syscall.Signal{"SIGTERM": syscall.SIGTERM, "SIGKILL": syscall.SIGKILL} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ctx := testenv.Context(t)
			cluster, err := localcluster.Start(ctx, localcluster.Config{Brokers: 3, Binary: testenv.Binary(t), Dir: t.TempDir(), Logger: testenv.Logger(t)})
			testenv.Must(t, err)
			testenv.Cleanup(t, cluster.Close)
			// The leader is the controller, so that it can hand over while the others are paused.
			zk := zktest.Dial(t, zkmeta.Config{Connect: cluster.ZooKeeper})
			controller, err := zk.Controller(ctx)
			testenv.Must(t, err)
			leader := cluster.Broker(controller)
			followers := slices.DeleteFunc(slices.Clone(cluster.Brokers()), func(b *localcluster.Broker) bool { return b == leader })
			replicas := fmt.Sprintf("%d:%d:%d", leader.ID, followers[0].ID, followers[1].ID)
			mustGregor(t, "topics", "--zookeeper", cluster.ZooKeeper, "--create", "--topic", "t", "--replica-assignment", replicas)

			var stderr testenv.Buffer
			command := exec.CommandContext(ctx, cluster.Binary(), "produce", "--bootstrap-server", strings.Join(cluster.Bootstrap(), ","), "--topic", "t")
			command.Stderr = &stderr
			input, err := command.StdinPipe()
			testenv.Must(t, errors.Join(err, command.Start()))
			var lines strings.Builder
			// feed writes more lines, and waits until the leader has the first of them on disk.
			feed := func(name string) {
				for i := range 1000 {
					_, err := fmt.Fprintf(io.MultiWriter(input, &lines), "%s-%d\n", name, i)
					testenv.Must(t, err)
				}
				awaitInLog(t, leader, name+"-0")
			}

			feed("before")
			awaitInLog(t, followers[0], "before-999")
			awaitInLog(t, followers[1], "before-999")
			testenv.Must(t, errors.Join(followers[0].Pause(), followers[1].Pause()))
			feed("paused") // The followers' open fetches may carry the first of these, but no more.
			for i := range 1000 {
				_, err := fmt.Fprintf(io.MultiWriter(input, &lines), "later-%d\n", i)
				testenv.Must(t, err)
			}
			time.Sleep(time.Second)
			testenv.Must(t, syscall.Kill(leader.PID(), signal))
			if signal == syscall.SIGTERM { // Resumed any sooner, the followers could still copy all that it has.
				testenv.Eventually(t, "the leader to hand over", func() error {
					state, err := zk.PartitionState(ctx, kafka.TopicPartition{Topic: "t"})
					if err == nil && state.Leader == leader.ID {
						return errors.New("it still leads")
					}
					return err
				})
			}
			testenv.Must(t, errors.Join(followers[0].Resume(), followers[1].Resume()))
			if signal == syscall.SIGKILL {
				testenv.Must(t, leader.ExpireSession(ctx))
			}
			testenv.Must(t, input.Close())
			if err := command.Wait(); err != nil {
				t.Fatalf("%v: %s", err, &stderr)
			}

			mustProduce(t, "end\n", "--zookeeper", cluster.ZooKeeper, "--topic", "t")
			reader := testenv.NewClient(t, []string{followers[0].Addr, followers[1].Addr}, kgo.ConsumeTopics("t"))
			var stored strings.Builder
			for !strings.HasSuffix(stored.String(), "end\n") {
				fetches := reader.PollFetches(ctx)
				testenv.Must(t, ctx.Err())
				fetches.EachRecord(func(r *kgo.Record) { fmt.Fprintf(&stored, "%s\n", r.Value) })
			}
			if stored.String() != lines.String()+"end\n" {
				t.Errorf("the log has %d lines, and they are not the 3000 that were sent", strings.Count(stored.String(), "\n")-1)
			}
		})
	}
}

func awaitInLog(t *testing.T, broker *localcluster.Broker, value string) {
	t.Helper()
	testenv.Eventually(t, value+" in a log", func() error {
		segment, err := os.ReadFile(filepath.Join(broker.LogDir, "t-0", "00000000000000000000.log"))
		if err == nil && !bytes.Contains(segment, []byte(value)) {
			return errors.New("not yet")
		}
		return err
	})
}
