package lab

import (
	"slices"

	"github.com/gregor/gregor/tools/internal/study/narrate"
	"github.com/gregor/gregor/tools/internal/study/trace"
)

const rebalancePartitions = 6

func rebalance(x *experiment) {
	x.step("In ZooKeeper, every member plans for itself, and claims can collide")
	x.start(setup{brokers: 1, traced: true})
	x.create(topic, rebalancePartitions, nil, 1)
	herd := rebalanceInZooKeeper(x)

	x.step("With a coordinator, all wait at one barrier, and one member plans")
	leaders := rebalanceAtCoordinator(x)
	x.conclude(len(herd) == 4 && len(leaders) == 1, "One newcomer made %d members read ZooKeeper and plan, each by its own view, and their claims collided. "+
		"The reading grows with the square of the group, and Kafka 0.8 gave up on a claim after four tries. With a coordinator, %d member planned, and nobody competed.", len(herd), len(leaders))
}

// planners names those whose log says that they have worked out a plan for all the members.
func planners(members []*member) (names []string) {
	for _, m := range members {
		if m.lastLogged("Planning for "+narrate.Count(len(members), "member")) != "" {
			names = append(names, m.name)
		}
	}
	return names
}

func rebalanceInZooKeeper(x *experiment) (herd []string) {
	members := x.joinAll(2, 4, x.oldConsumer("old"), topic)
	x.Say("Three members share %d partitions.", rebalancePartitions)
	x.table("c2\tc3\tc4", x.settle(members, 1, rebalancePartitions).cells())
	busy := members[0]
	busy.stopPolling()
	mark := x.mark()
	newcomer := x.join("c1", x.oldConsumer("old"), topic)
	members = slices.Insert(members, 0, newcomer)
	x.Say("c2 is busy with a record, and does not poll. c1 joins by creating a znode under /consumers/old/ids, which all members watch.")
	x.until("every member has planned", func() bool { return len(planners(members)) == len(members) })
	herd = planners(members)
	x.Say("Woken, to read every registration and work out the plan: %s. That is the herd effect.", list(herd))

	const contested = "to release " + topic + "-0"
	x.until("c1 finds its partition taken", func() bool { return newcomer.lastLogged(contested) != "" })
	x.gregor("zk get /consumers/old/owners/%s/0 --zookeeper $ZK", topic)
	owner, err := x.conn.Owner(x.ctx, "old", first)
	x.must(err)
	x.check(owner == busy.MemberID(), "The plan gives partition 0 to c1, but the claim is still c2's. c1 logs: %q.", newcomer.lastLogged(contested))
	x.Say("c2 polls again, and lets go.")
	busy.startPolling()
	x.table("c1\tc2\tc3\tc4", x.settle(members, 1, rebalancePartitions).cells())
	x.Say("The list of members, its watches and the claims, from the trace:")
	talk := groupTraffic(x.since(mark), "old")
	x.draw(talk)
	woken := talk.by(trace.ZooKeeperName, trace.WatchEvent)
	x.check(len(woken) >= len(members)-1, "One new znode fired %d watches.", len(woken))
	return herd
}

func rebalanceAtCoordinator(x *experiment) (leaders []string) {
	members := x.joinAll(2, 4, x.newConsumer("new"), topic)
	x.settle(members, 1, rebalancePartitions)
	busy := members[0]
	busy.stopPolling()
	mark := x.mark()
	members = slices.Insert(members, 0, x.join("c1", x.newConsumer("new"), topic))
	x.Say("The same again: c2 is busy, and c1 joins. The coordinator, a broker, asks everyone to give up their partitions and join anew.")
	x.until("c3 and c4 have stopped", func() bool { return len(members[2].seen().held)+len(members[3].seen().held) == 0 })
	x.gregor("consumer-groups --bootstrap-server $KAFKA --describe --group new --state")
	x.check(len(planners(members)) == 0, "c3 and c4 hold nothing, and there is no plan yet: the whole group waits for c2.")
	x.Say("c2 polls again.")
	busy.startPolling()
	x.table("c1\tc2\tc3\tc4", x.settle(members, 1, rebalancePartitions).cells())
	x.draw(x.since(mark).where(func(e trace.Exchange) bool {
		return e.Group == "new" && !e.Routine && slices.Contains([]string{"Heartbeat", "JoinGroup", "SyncGroup"}, e.Name)
	}))
	leaders = planners(members)
	x.Say("The plan came from the group's leader, %s. The coordinator only passed it on.", list(leaders))
	return leaders
}
