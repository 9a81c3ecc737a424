package lab

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gregor/gregor/consumer"
)

func groups(x *experiment) {
	const partitions, records = 4, 40
	x.step("Members of one group divide the partitions")
	x.start(setup{brokers: 1})
	x.create(topic, partitions, nil, 1)
	x.Say("The topic has %d partitions. We start more and more members of %s, and note what each holds.", partitions, group)
	var members []*member
	var held shares
	// Every row has a cell for each of the five, or the columns would not line up.
	rows := []string{"MEMBERS\tc1\tc2\tc3\tc4\tc5\t"}
	for _, size := range []int{1, 2, 4, 5} {
		members = append(members, x.joinAll(len(members)+1, size, x.oldConsumer(group), topic)...)
		held = x.settle(members, 1, partitions)
		rows = append(rows, row(size, held.cells())+strings.Repeat("\t", 6-size))
	}
	x.table(rows...)
	x.check(held.idle() == 1, "A partition has one owner, so of %d members %d has nothing to do.", len(members), held.idle())
	x.gregor("zk tree /consumers/%s/owners --zookeeper $ZK", group)

	x.step("Another group gets everything again")
	auditor := x.join("c1", x.oldConsumer("audit"), topic)
	sent := numbered(0, records)
	for i := range sent {
		sent[i].Partition = new(int32(i % partitions))
	}
	x.fill(sent)
	x.Say("The group audit has one member. We send %d records.", records)
	var shared []consumer.Record
	x.until("both groups have read everything", func() bool {
		shared = nil
		for _, m := range members {
			shared = append(shared, m.seen().records...)
		}
		return len(shared) >= records && len(auditor.seen().records) >= records
	})
	rows = []string{"GROUP\tMEMBER\tRECORDS"}
	for _, m := range members {
		rows = append(rows, row(group, m.name, len(m.seen().records)))
	}
	x.table(append(rows, row("audit", auditor.name, len(auditor.seen().records)))...)
	x.suggest("consumer-groups --zookeeper $ZK --describe --all-groups")
	sorted := func(records []consumer.Record) []string { return slices.Sorted(slices.Values(values(records))) }
	x.conclude(slices.Equal(sorted(shared), sorted(auditor.seen().records)) && len(slices.Compact(sorted(shared))) == records,
		"Each group got all %d records, and within a group each went to one member. Members beyond the number of partitions are spares.", len(shared))
}

// departure is what a member's leaving did to those who stayed.
type departure struct{ moved, stopped int }

func assignors(x *experiment) {
	x.step("Three members share 7 partitions, and then c1 leaves")
	x.start(setup{brokers: 1})
	x.create(topic, 7, nil, 1)
	x.Say("A group of each strategy. The table has each member's partitions, before and after.")
	rows, cost := []string{"STRATEGY\tc1\tc2\tc3\t\tc2\tc3\tMOVED\tSTOPPED"}, map[consumer.Strategy]departure{}
	for _, strategy := range []consumer.Strategy{consumer.Range, consumer.RoundRobin, consumer.Sticky, consumer.CooperativeSticky} {
		before, after, paid := depart(x, strategy)
		rows, cost[strategy] = append(rows, row(strategy, before.cells(), "->", after.cells(), paid.moved, paid.stopped)), paid
	}
	x.table(rows...)
	x.Say("MOVED counts the partitions that went between c2 and c3, which nothing called for. STOPPED counts those that c2 and c3 had to give up, if only to get them back.")
	x.check(cost[consumer.Range].moved > 0 && cost[consumer.RoundRobin].moved > 0 && cost[consumer.Sticky].moved == 0,
		"Range and round-robin plan from nothing each time. Sticky hands out only what c1 left.")
	x.suggest("consumer-groups --bootstrap-server $KAFKA --describe --group sticky --members --verbose")

	x.step("Range favours the same members in every topic")
	var topics []string
	for i := range 6 {
		topics = append(topics, fmt.Sprintf("topic-%d", i))
		x.create(topics[i], 4, nil, 1)
	}
	x.Say("Three members read %d topics of 4 partitions. They hold this many:", len(topics))
	share := func(strategy consumer.Strategy) shares {
		config := x.newConsumer("wide-" + string(strategy))
		config.Strategy = strategy
		return x.settle(x.joinAll(1, 3, config, topics...), len(topics), 4*len(topics))
	}
	ranged, dealt := share(consumer.Range), share(consumer.RoundRobin)
	x.table("STRATEGY\tc1, c2, c3", row(consumer.Range, ranged.sizes()), row(consumer.RoundRobin, dealt.sizes()))
	x.check(ranged.skew() == len(topics) && dealt.skew() == 0, "Range divides each topic alone, and c1 takes the remainder %d times.", ranged.skew())
	x.conclude(cost[consumer.CooperativeSticky] == departure{} && cost[consumer.Sticky].stopped > 0,
		"Round-robin is even where range is not. Sticky also moves the least, but still stopped %d partitions to do so; cooperative-sticky stopped %d.",
		cost[consumer.Sticky].stopped, cost[consumer.CooperativeSticky].stopped)
}

func depart(x *experiment, strategy consumer.Strategy) (before, after shares, cost departure) {
	config := x.newConsumer(string(strategy))
	config.Strategy = strategy
	members := x.joinAll(1, 3, config, topic)
	before = x.settle(members, 1, 7)
	staying := members[1:]
	revoked := func() int { return staying[0].seen().revoked + staying[1].seen().revoked }
	earlier := revoked()
	x.leave(members[0])
	after = x.settle(staying, 1, 7)
	for i := range staying {
		for _, tp := range before[i+1] {
			if !slices.Contains(after[i], tp) {
				cost.moved++
			}
		}
	}
	cost.stopped = revoked() - earlier
	return before, after, cost
}
