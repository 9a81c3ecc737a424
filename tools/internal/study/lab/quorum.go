package lab

import (
	"context"
	"time"

	"github.com/gregor/gregor/consumer"
	"github.com/gregor/gregor/tools/internal/quorum"
	"github.com/gregor/gregor/zkmeta/keeper"
)

// awaitRaftLeader returns the quorum's status once another voter than former leads.
func (x *experiment) awaitRaftLeader(former int32) (status keeper.Status) {
	x.until("the voters have a leader", func() bool {
		var err error
		status, err = quorum.Describe(x.ctx, x.cluster.ZooKeeper, nil)
		return err == nil && status.Leader >= 0 && status.Leader != former
	})
	return status
}

// catchUp makes the next read see all that others have written. A voter may be behind, but
// never behind a session's own write.
func (x *experiment) catchUp() { x.must(x.conn.Put(x.ctx, "/lab", nil)) }

func raftQuorum(x *experiment) {
	x.step("Three brokers keep the znodes themselves, in a log that Raft replicates")
	x.start(setup{brokers: 3, quorum: 3})
	before := x.awaitRaftLeader(0)
	x.gregor("quorum --zookeeper $ZK")
	survivors := others(before.Leader)
	x.create(topic, 1, nil, survivors...)
	x.fill(numbered(0, 10))
	reader := x.join("c1", x.oldConsumer(group), topic)
	x.until("the consumer has read everything", func() bool { return len(reader.seen().records) >= 10 })
	x.Say("There is no ZooKeeper, but each voter speaks its protocol. A consumer of Kafka 0.8's kind has joined a group and read %d records.", len(reader.seen().records))
	session := func() int64 {
		x.catchUp()
		claim, err := x.conn.Stat(x.ctx, "/consumers/"+group+"/owners/"+topic+"/0")
		x.must(err)
		return claim.EphemeralOwner
	}
	claimedBy := session()

	x.step("The Raft leader dies")
	x.must(x.cluster.Broker(before.Leader).Kill())
	after := x.awaitRaftLeader(before.Leader)
	x.gregor("quorum --zookeeper $ZK")
	x.check(after.Term > before.Term, "We killed node %d. The other two are a majority, and elected node %d in term %d.", before.Leader, after.Leader, after.Term)
	x.fill(numbered(10, 20))
	x.until("the consumer has read on", func() bool { return len(reader.seen().records) >= 20 })
	x.must(reader.CommitSync(x.ctx, consumer.After(reader.seen().records)))
	x.check(session() == claimedBy && reader.seen().revoked == 0, "The consumer kept its session and its claim, with no rebalance. It read on, and committed to a znode:")
	x.gregor("zk get /consumers/%s/offsets/%s/0 --zookeeper $ZK", group, topic)

	x.step("One voter alone can decide nothing")
	frozen := x.cluster.Broker(survivors[0])
	if frozen.ID == after.Leader {
		frozen = x.cluster.Broker(survivors[1])
	}
	x.must(frozen.Pause())
	x.until("a write goes unanswered", func() bool {
		briefly, cancel := context.WithTimeout(x.ctx, time.Second)
		defer cancel()
		return x.conn.Put(briefly, "/lab", []byte("minority")) != nil
	})
	x.Say("We freeze node %d as well, and a write to a znode gets no acknowledgement. We thaw it, and write again.", frozen.ID)
	x.must(frozen.Resume())
	x.must(x.conn.Put(x.ctx, "/lab", []byte("majority")))
	written := x.gregor("zk get /lab --zookeeper $ZK")
	x.conclude(written == "majority\n" && x.committed(reader.Consumer, first) == 20, "Yes, while a majority of its voters is up: 2 of %d here. "+
		"That is the idea of Kafka's KRaft, though not its protocol, and unlike KRaft it keeps the znodes that old clients need.", len(after.Voters))
}
