package lab

import (
	"cmp"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"time"

	"github.com/gregor/gregor/internal/base/errs"
	"github.com/gregor/gregor/internal/cluster/topics"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/producer"
	"github.com/gregor/gregor/zkmeta"
)

// awaitController returns the controller and its epoch, once it is another broker than former.
func (x *experiment) awaitController(former int32) (id, epoch int32) {
	var err error
	x.until("a controller is elected", func() bool {
		id, err = x.conn.Controller(x.ctx)
		x.must(errs.Unless(err, zkmeta.ErrNoNode))
		return err == nil && id > 0 && id != former
	})
	epoch, err = x.conn.ControllerEpoch(x.ctx)
	x.must(err)
	return id, epoch
}

// others lists the brokers of three that are not the given one.
func others(id int32) []int32 {
	return slices.DeleteFunc([]int32{1, 2, 3}, func(other int32) bool { return other == id })
}

func controllerFailover(x *experiment) {
	const describe = "topics --zookeeper $ZK --describe --topic " + topic
	x.step("The controller is the broker that created /controller first")
	x.start(setup{brokers: 3})
	partitions := x.createAs(topics.Spec{Name: topic, Replicas: [][]int32{{1, 2, 3}, {2, 3, 1}, {3, 1, 2}}})
	founder, firstEpoch := x.awaitController(0)
	x.gregor("zk get /controller --zookeeper $ZK")
	x.Say("The znode is ephemeral: it lasts as long as broker %d's session. /controller_epoch is %d.", founder, firstEpoch)
	x.gregor(describe)

	x.step("It dies, and the others race for the znode")
	x.crash(founder)
	heir, secondEpoch := x.awaitController(founder)
	x.awaitAll("the dead broker leads nothing", partitions, func(s zkmeta.PartitionState) bool { return s.Leader > 0 && !slices.Contains(s.ISR, founder) })
	x.check(secondEpoch > firstEpoch, "We killed broker %d. Broker %d won, raised the epoch to %d, read the cluster's state from ZooKeeper, and replaced the dead leader from the ISR.", founder, heir, secondEpoch)
	x.gregor(describe)
	x.restart(founder)
	x.awaitAll("every replica is in sync", partitions, func(s zkmeta.PartitionState) bool { return len(s.ISR) == 3 })
	x.Say("Broker %d is back, as an ordinary broker.", founder)

	x.step("A controller that only seemed dead wakes up")
	sleeper := x.cluster.Broker(heir)
	x.must(sleeper.Pause())
	x.must(sleeper.ExpireSession(x.ctx))
	third, thirdEpoch := x.awaitController(heir)
	x.awaitAll("the frozen broker leads nothing", partitions, func(s zkmeta.PartitionState) bool { return !slices.Contains(s.ISR, heir) })
	x.Say("We freeze broker %d until its session has expired. Broker %d takes over in epoch %d. We thaw broker %d, which still believes that it is the controller.", heir, third, thirdEpoch, heir)
	x.must(sleeper.Resume())
	x.awaitAll("the thawed broker is in sync", partitions, func(s zkmeta.PartitionState) bool { return len(s.ISR) == 3 })
	x.gregor("zk get /brokers/topics/%s/partitions/0/state --zookeeper $ZK", topic)
	final, finalEpoch := x.awaitController(0)
	x.conclude(final == third && finalEpoch == thirdEpoch && x.state(first).ControllerEpoch == thirdEpoch,
		"One broker, the controller, picks all leaders, and any other can take its place, since the state is in ZooKeeper. "+
			"Its writes and orders carry its epoch, so one from the past changes nothing: broker %d still controls, in epoch %d.", final, finalEpoch)
}

func partitionCosts(x *experiment) {
	x.step("Give one broker more and more partitions to lead, and kill it each time")
	x.start(setup{brokers: 3})
	controller, _ := x.awaitController(0)
	pair := others(controller)
	x.Say("Each partition has one record and two replicas. Failover is timed from the end of the dead broker's session until ZooKeeper names a new leader for all.")
	var all []kafka.TopicPartition
	var files []int
	rows := []string{"PARTITIONS\tLEADER'S FILES AND DIRECTORIES\tITS MEMORY\tFAILOVER"}
	totals := []int{10, 100, 1000}
	for _, total := range totals {
		leader, follower := pair[0], pair[1]
		if len(all) > 0 {
			x.restart(follower)
			x.awaitAll("both replicas are in sync", all, func(s zkmeta.PartitionState) bool { return len(s.ISR) == 2 })
		}
		all = append(all, addPartitions(x, total-len(all), pair)...)
		files = append(files, countFiles(x, leader))
		// Not every system tells the resident size.
		memory := fmt.Sprint(cmp.Or(x.metric(leader, "process_resident_memory_bytes"), x.metric(leader, "go_memstats_sys_bytes"))>>20, " MiB")
		x.must(x.cluster.Broker(leader).Kill())
		began := time.Now()
		x.must(x.cluster.Broker(leader).ExpireSession(x.ctx))
		x.awaitAll("the follower leads everything", all, func(s zkmeta.PartitionState) bool { return s.Leader == follower })
		rows = append(rows, row(total, files[len(files)-1], memory, time.Since(began).Round(time.Millisecond)))
		slices.Reverse(pair)
	}
	x.table(rows...)
	x.Say("A real crash adds the session timeout, some seconds, before anyone notices.")
	x.suggest("topics --zookeeper $ZK --describe --under-replicated-partitions")
	each := float64(files[2]-files[0]) / float64(totals[2]-totals[0])
	x.conclude(each >= 2, "Each replica of a partition took %.1f files and directories, and each failover rewrote one znode for every partition: %d the last time. "+
		"Partitions buy parallel consumers, and are paid for in files, memory and time without a leader.", each, len(all))
}

func addPartitions(x *experiment, count int, replicas []int32) []kafka.TopicPartition {
	added := x.create(fmt.Sprintf("%s-%d", topic, count), count, nil, replicas...)
	var records []producer.Record
	for _, tp := range added {
		records = append(records, producer.Record{Topic: tp.Topic, Partition: &tp.Partition, Value: []byte("hello")})
	}
	x.fill(records)
	return added
}

func countFiles(x *experiment, id int32) (count int) {
	x.must(filepath.WalkDir(x.cluster.Broker(id).LogDir, func(_ string, _ fs.DirEntry, err error) error {
		count++
		return err
	}))
	return count
}
