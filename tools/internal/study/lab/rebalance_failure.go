package lab

import (
	"slices"
	"time"

	"github.com/gregor/gregor/consumer"
	"github.com/gregor/gregor/producer"
	"github.com/gregor/gregor/tools/internal/study/trace"
)

func rebalanceFailure(x *experiment) {
	x.step("A newcomer finds its partition taken, four times")
	x.start(setup{brokers: 1, traced: true})
	partitions := x.create(topic, 2, nil, 1)
	config := x.oldConsumer(group)
	config.Rebalance, config.RebalanceBackoff = consumer.Kafka08Rebalance, 100*time.Millisecond
	slow := x.join("c2", config, topic)
	x.settle([]*member{slow}, 1, len(partitions))
	slow.stopPolling()
	x.Say("These consumers have rebalance.protocol=kafka-0.8. c2 owns both partitions, and stalls, as in a long garbage collection. "+
		"c1 joins, and has %d tries, %v apart; Kafka 0.8 waited 2 s.", config.RebalanceMaxRetries, config.RebalanceBackoff)
	mark := x.mark()
	newcomer := x.join("c1", config, topic)
	x.until("c1 gives up", func() bool { return newcomer.seen().gaveUp != nil })
	talk := groupTraffic(x.since(mark), group)
	x.draw(talk)
	refused := talk.where(func(e trace.Exchange) bool { return e.From == "c1" && e.Error == "NodeExists" })
	x.check(len(refused) == config.RebalanceMaxRetries, "After %d refusals, c1's Poll returns: %q.", len(refused), newcomer.seen().gaveUp)

	x.step("The slow member lets go, too late")
	mark = x.mark()
	slow.startPolling()
	x.until("c2 holds only its own share", func() bool { return slices.Equal(slow.seen().held, partitions[1:]) })
	x.draw(groupTraffic(x.since(mark), group))
	x.fill([]producer.Record{{Topic: topic, Partition: new(int32(0)), Value: []byte("stranded")}, {Topic: topic, Partition: new(int32(1)), Value: []byte("served")}})
	x.until("c2 has read its record", func() bool { return len(slow.seen().records) > 0 })
	x.Say("We send a record to each partition, and c2 reads the one in its own.")
	x.gregor("zk tree /consumers/%s --zookeeper $ZK", group)
	owners, err := x.conn.Owners(x.ctx, group)
	x.must(err)
	ids, err := x.conn.MemberIDs(x.ctx, group)
	x.must(err)
	x.check(len(ids) == 2 && owners[first] == "" && len(newcomer.seen().records) == 0,
		"c1 is still registered, so c2 leaves it partition 0. But c1 has stopped trying, and nothing wakes it: that partition has no owner, and its record is unread.")

	x.step("Only the next change to the group mends it")
	x.Say("c2 leaves, which fires c1's watch.")
	x.leave(slow)
	x.until("c1 reads the stranded record", func() bool { return slices.Contains(values(newcomer.seen().records), "stranded") })
	x.conclude(slices.Equal(newcomer.seen().held, partitions), "It gave up, and stayed registered, so its partitions went unread until a member came or went: here, until c2 left. "+
		"The cure was to raise rebalance.max.retries × rebalance.backoff.ms above the session timeout, and in the end a coordinator, which waits for all.")
}

// groupTraffic keeps what tells the story of a rebalance in ZooKeeper: the list of members, its watches, and the claims.
func groupTraffic(all exchanges, name string) exchanges {
	members := "/consumers/" + name + "/ids"
	return all.where(func(e trace.Exchange) bool {
		writes := slices.Contains([]string{"create", "delete", "multi"}, e.Name)
		return !e.Routine && e.Group == name && (writes || e.Path == members)
	})
}
