package lab

import "github.com/gregor/gregor/zkmeta"

const oldEra, today = "0.8", "current"

func uncleanElection(x *experiment) {
	const acknowledged = 8
	strand := func(era string) {
		x.start(setup{brokers: 2, settings: settings{"gregor.era": era}})
		x.create(topic, 1, nil, 1, 2)
		x.fill(numbered(0, 3))
		x.crash(2)
		x.awaitISR(1)
		x.fill(numbered(3, acknowledged))
		x.crash(1)
		x.Say("We send 3 records with acks=all, kill the follower, send 5 more, and kill the leader. Only the follower comes back.")
		x.showReplicas(1, 2)
		x.restart(2)
	}
	rejoin := func() int {
		x.Say("Broker 1 comes back too.")
		x.restart(1)
		x.awaitISR(1, 2)
		x.showReplicas(1, 2)
		return len(x.readAll(first))
	}

	x.step("Kafka 0.8 elects whoever is there (gregor.era=0.8)")
	strand(oldEra)
	x.awaitLeader(2)
	x.gregor("topics --zookeeper $ZK --describe --topic %s", topic)
	then := rejoin()
	x.check(then < acknowledged && len(x.stored(1)) == then, "Broker 2 led at once, and broker 1 had to cut its log to match. %d of %d acknowledged records are gone.", acknowledged-then, acknowledged)

	x.step("Today only a member of the ISR is elected")
	strand(today)
	x.awaitLeader(zkmeta.NoLeader)
	x.gregor("topics --zookeeper $ZK --describe --topic %s", topic)
	x.Say("The partition has no leader: nobody can read it or write to it.")
	now := rejoin()
	x.conclude(now == acknowledged, "It is a choice, made by unclean.leader.election.enable. Electing it kept the partition open and lost %d records. Waiting closed it for a while and lost %d.",
		acknowledged-then, acknowledged-now)
}

func truncation(x *experiment) {
	const acknowledged = 3
	x.step("In Kafka 0.8, a follower that restarts cuts its log to the high watermark (gregor.era=0.8)")
	restartFollower(x, oldEra, acknowledged)
	x.awaitStored(2, 0)
	x.Say("It cannot tell which records above its high watermark were committed, so it drops them all, meaning to fetch them again.")
	then := loseLeader(x)
	x.check(then < acknowledged, "%d of %d records are gone, though both replicas had them, and no disk failed.", acknowledged-then, acknowledged)

	x.step("Today it first asks the leader where their logs part")
	restartFollower(x, today, acknowledged)
	x.Say("Each batch carries the epoch of the leader that wrote it. A follower cuts only what the leader says is not of its history, and with no answer it cuts nothing.")
	now := loseLeader(x)
	x.suggest("dump-log %s", x.typed(x.segments(2, first)[0].path))
	x.conclude(now == acknowledged, "A follower's own high watermark is always late, so cutting to it throws away committed records. "+
		"The same two crashes lost %d records that way, and %d with leader epochs, which came in Kafka 0.11.", acknowledged-then, acknowledged-now)
}

func restartFollower(x *experiment, era string, records int) {
	// Both eras may elect broker 2, so that they differ only in how it truncates. It saves no
	// checkpoint, as if the crash came within the usual five seconds between two.
	x.start(setup{brokers: 2, cuttable: true, settings: settings{
		"gregor.era": era, "unclean.leader.election.enable": "true",
		"replica.high.watermark.checkpoint.interval.ms": "86400000", "log.retention.check.interval.ms": "86400000",
	}})
	x.create(topic, 1, nil, 1, 2)
	x.fill(numbered(0, records))
	x.Say("%d records are acknowledged with acks=all.", records)
	x.showReplicas(1, 2)
	x.crash(2)
	x.awaitISR(1)
	x.brokerLink.Cut()
	x.restart(2)
	x.until("broker 2 follows again", func() bool { return x.metric(2, "gregor_replicas") == 1 })
	x.Say("The follower, broker 2, crashes before it has saved the new high watermark. It restarts, and has not reached the leader yet.")
}

// loseLeader returns how many records are left when broker 2 has taken over.
func loseLeader(x *experiment) int {
	x.showReplicas(1, 2)
	x.crash(1)
	x.awaitLeader(2)
	x.brokerLink.Heal()
	x.restart(1)
	x.awaitISR(1, 2)
	x.Say("Just then the leader crashes. Broker 2 is elected, as this cluster allows, and broker 1 returns as its follower.")
	x.showReplicas(1, 2)
	return len(x.readAll(first))
}
