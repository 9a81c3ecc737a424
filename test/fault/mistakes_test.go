//go:build interop

package fault

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gregor/gregor/internal/cluster/topics"
	"github.com/gregor/gregor/internal/commitlog/format"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/localcluster"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/zkmeta"
)

// The faults here are those of disks and operators.

func (t *trial) killAll() []*localcluster.Broker {
	all := t.Brokers()
	t.random.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
	for _, broker := range all {
		testenv.Must(t.t, broker.Kill())
	}
	return all
}

// unmountAll brings the real disks back one at a time.
func (t *trial) unmountAll() {
	all := t.killAll()
	for _, broker := range all {
		testenv.Must(t.t, os.Rename(broker.LogDir, broker.LogDir+".unmounted"))
	}
	t.start(all...)
	for _, broker := range all {
		t.linger(quickTiming.sessionTimeout)
		testenv.Must(t.t, broker.Stop())
		testenv.Must(t.t, errors.Join(os.RemoveAll(broker.LogDir), os.Rename(broker.LogDir+".unmounted", broker.LogDir)))
		t.start(broker)
	}
}

// restoreZooKeeper goes back to before a failover, under running brokers or, as the manual advises, stopped ones.
func (t *trial) restoreZooKeeper() {
	data, before := t.zooKeeper.DataDir(), t.state(0).UncleanEpoch
	testenv.Must(t.t, os.CopyFS(data+".backup", os.DirFS(data)))
	t.kill()
	t.load.awaitProgress()
	var stopped []*localcluster.Broker
	if t.random.IntN(2) == 0 {
		stopped = t.killAll()
	}
	testenv.Must(t.t, t.zooKeeper.Kill())
	t.load.history.forgetCommits(zooKeeperGroup)
	testenv.Must(t.t, errors.Join(os.RemoveAll(data), os.Rename(data+".backup", data), t.zooKeeper.Start()))
	if t.session != nil {
		t.session.Close()
		t.session = nil
	}
	t.start(stopped...)
	// The backup's own ISRs are whole, so they do not show that the cluster has come round.
	t.withZooKeeper("the brokers to notice", func(ctx context.Context, zk *zkmeta.Conn) error {
		state, err := zk.PartitionState(ctx, kafka.TopicPartition{Topic: topic})
		if err == nil && state.UncleanEpoch <= before {
			return fmt.Errorf("the state is %+v", state)
		}
		return err
	})
}

// flipBit waits for the byte to be put right, which takes the background check.
func (t *trial) flipBit() {
	dir := filepath.Join(t.victim().LogDir, kafka.TopicPartition{Topic: t.victimTopic(), Partition: t.random.Int32N(partitions)}.String())
	segments, err := filepath.Glob(filepath.Join(dir, "*.log"))
	testenv.Must(t.t, err)
	var path string
	var good []byte
	for len(good) == 0 {
		path = segments[t.random.IntN(len(segments))]
		good, err = os.ReadFile(path)
		testenv.Must(t.t, err)
	}
	at := t.random.IntN(len(good)*3/4 + 1) // The newest records may yet be cut.
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	testenv.Must(t.t, err)
	_, err = file.WriteAt([]byte{good[at] ^ 1<<t.random.IntN(8)}, int64(at))
	testenv.Must(t.t, errors.Join(err, file.Close()))
	testenv.Eventually(t.t, fmt.Sprintf("byte %d of %s to be mended", at, path), func() error {
		now, err := os.ReadFile(path)
		if err == nil && !bytes.HasPrefix(now, good[:at+1]) {
			return errors.New("it is not")
		}
		return err
	})
}

// fillDisk makes every write to a file fail, through the process's limit on their size.
func (t *trial) fillDisk() {
	victim := t.victim()
	limit := func(bytes string) {
		output, err := exec.CommandContext(t.t.Context(), "prlimit", "--pid", strconv.Itoa(victim.PID()), "--fsize="+bytes+":").CombinedOutput()
		if err != nil {
			t.t.Fatalf("prlimit: %v: %s", err, output)
		}
	}
	limit("0")
	progress := t.load.progress(1, func(*flow) bool { return true })
	t.withZooKeeper("acknowledgements", func(ctx context.Context, zk *zkmeta.Conn) error {
		// The others' sessions may just have expired. A partition then waits for room on its one replica in sync.
		for partition := range int32(partitions) {
			state, err := zk.PartitionState(ctx, kafka.TopicPartition{Topic: topic, Partition: partition})
			if err != nil || state.Leader == zkmeta.NoLeader && slices.Equal(state.ISR, []int32{victim.ID}) {
				return err
			}
		}
		return progress()
	})
	t.linger(t.maxLag)
	limit("unlimited")
}

func (t *trial) reassign() {
	name, partition, order := t.victimTopic(), t.random.Int32N(partitions), t.random.Perm(brokers)
	for _, count := range []int{brokers - 1, brokers} {
		target := move{Topic: name, Partition: partition}
		for _, index := range order[:count] {
			target.Replicas = append(target.Replicas, index+1)
		}
		plan, err := json.Marshal(map[string][]move{"partitions": {target}})
		testenv.Must(t.t, err)
		file := testenv.WriteFile(t.t, "plan.json", string(plan))
		t.gregor("reassign-partitions", "--execute", "--reassignment-json-file", file)
		t.gregor("reassign-partitions", "--verify", "--reassignment-json-file", file)
	}
}

type move struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Replicas  []int  `json:"replicas"`
}

// recreateTopic checks that no replica keeps a record of the earlier topic.
func (t *trial) recreateTopic() {
	const name = "phoenix"
	fill := func(value string) {
		t.gregor("topics", "--create", "--if-not-exists", "--topic", name, "--replica-assignment", "1:2:3")
		client := testenv.NewClient(t.t, t.Bootstrap(), t.idempotence(), kgo.UnknownTopicRetries(-1), kgo.MetadataMinAge(50*time.Millisecond))
		defer client.Close()
		testenv.Must(t.t, client.ProduceSync(testenv.Context(t.t), &kgo.Record{Topic: name, Value: []byte(value)}).FirstErr())
	}
	fill("of the earlier topic")
	victim := t.victim()
	testenv.Must(t.t, victim.Kill())
	if t.takenOver { // The name is freed only once every replica has gone.
		t.withZooKeeper("the mark", func(ctx context.Context, zk *zkmeta.Conn) error { return topics.Delete(ctx, zk, name) })
		t.start(victim)
		t.gregor("topics", "--delete", "--if-exists", "--topic", name)
	} else {
		t.gregor("topics", "--delete", "--if-exists", "--topic", name)
		t.start(victim)
	}
	fill("of the later topic")
	t.gregor("replica-verification", "--topic", name)
	for _, broker := range t.Brokers() {
		held, err := os.ReadFile(filepath.Join(broker.LogDir, name+"-0", format.FileName(0, format.Log)))
		if err != nil || bytes.Contains(held, []byte("earlier")) {
			t.t.Errorf("broker %d holds %q, %v", broker.ID, held, err)
		}
	}
	t.gregor("topics", "--delete", "--if-exists", "--topic", name)
}
