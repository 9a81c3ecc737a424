//go:build bench && linux

package bench

import (
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sys/unix"
)

// recovery kills a lone broker that has synced nothing: no partition has filled its first segment.
func recovery(t *trial) {
	s, lone := stream{size: 1000, megabytes: 5000, batch: largeBatch}, t.brokers[0]
	t.measureAtMost(1, func() {
		t.withTopic(partitions, func(topic string) {
			t.produce(topic, s)
			lone.kill()
			t.awaitExpiry(t.session(), 1)
			const workload = "Recover 5 GB after `kill -9`"
			t.record(Figure{workload, "s", Goal{AtMost: 0.5}}, t.timeStart(topic).Seconds())
			t.record(Figure{Workload: workload, Unit: "CPU s"}, t.cpu().Seconds())
			t.readBack(topic, s)
		})
	})
}

// catchUp moves a topic from broker to broker. A reassignment gives a blank replica without a restart, which would chill a JVM.
func catchUp(t *trial) {
	s := stream{size: 1000, megabytes: 1500}
	t.withTopic(partitions, func(topic string) {
		holder := int32(1)
		t.reassign(topic, holder)
		t.produce(topic, s)
		t.measure(func() {
			blank := holder%int32(len(t.brokers)) + 1
			unix.Sync() // Or Linux starts to write back in mid-run, and ZooKeeper waits for the disk.
			t.touchMemory(s.records() * s.size)
			usedBefore, began := t.cpu(), time.Now()
			t.reassign(topic, holder, blank)
			const workload = "A blank replica catches up on 1.5 GB"
			t.record(Figure{workload, "s", Goal{AtMost: 0.5}}, time.Since(began).Seconds())
			t.record(Figure{Workload: workload, Unit: "CPU s"}, (t.cpu() - usedBefore).Seconds())
			t.reassign(topic, blank)
			t.readBack(topic, s)
			t.awaitRemoved(t.brokers[holder-1], topic)
			holder = blank
		})
	}, "min.insync.replicas=1")
}

// reassign returns once the replicas are each partition's ISR, and the first of them leads.
func (t *trial) reassign(topic string, replicas ...int32) {
	client := t.client()
	defer client.Close()
	var request kadm.AlterPartitionAssignmentsReq
	for partition := range int32(partitions) {
		request.Assign(topic, partition, replicas)
	}
	response, err := kadm.NewClient(client).AlterPartitionAssignments(t.Context(), request)
	t.must(err)
	t.must(response.Error())
	for via := range t.brokers {
		t.awaitServed(client, int32(via+1), []string{topic}, func(p kmsg.MetadataResponseTopicPartition) bool {
			return slices.Equal(p.Replicas, replicas) && len(p.ISR) == len(replicas) && p.Leader == replicas[0]
		})
	}
}

// deleteTopics sets Gregor against itself. The topics are empty, with one partition that is on every broker.
func deleteTopics(t *trial) {
	if t.side != Gregor {
		return
	}
	workload := fmt.Sprintf("Delete 10,000 topics of replication factor %d, against creating them", len(t.brokers))
	timed := func(column Side, work func()) {
		usedBefore, began := t.cpu(), time.Now()
		work()
		t.results.Add(Figure{workload, "s", Goal{AtMost: 2}}, column, time.Since(began).Seconds())
		t.results.Add(Figure{Workload: workload, Unit: "CPU s"}, column, (t.cpu() - usedBefore).Seconds())
	}
	t.measureAtMost(1, func() {
		var topics []string
		timed(Peer, func() { topics = t.createTopics(scaled(10_000), 1) })
		timed(Gregor, func() {
			t.delete(topics...) // The answer comes once the names are free.
			for _, b := range t.brokers {
				t.awaitRemoved(b, topics...)
			}
		})
	})
}
