package lab

import (
	"strconv"
	"time"

	"github.com/gregor/gregor/internal/base/wait"
	"github.com/gregor/gregor/internal/kafka/znode"
	"github.com/gregor/gregor/producer"
)

const (
	// burstSize is above Kafka 0.8's default for replica.lag.max.messages.
	burstSize, lagMessages = 5000, 4000
	lagTime                = 4 * time.Second
	// lagCheck is how often a leader looks for followers that lag.
	lagCheck = lagTime / 4
)

// burst is what became of the ISR when a follower fell a burst behind.
type burst struct {
	behindFor time.Duration
	dropped   bool
}

func isrFlapping(x *experiment) {
	const bursts = 3
	x.step("Kafka 0.8 counts how many messages a follower is behind (gregor.era=0.8)")
	sender := startForBursts(x, oldEra)
	x.Say("A burst of %d messages puts the healthiest follower more than replica.lag.max.messages=%d behind, until it has fetched them. "+
		"On a busy topic the leader's next check soon falls in such a moment. We make sure of it, by holding the follower's fetch back until then.", burstSize, lagMessages)
	before := stateVersion(x)
	rows := []string{"BURST\tTHE FOLLOWER LEFT THE ISR AFTER\tAND THEN"}
	for i := range bursts {
		rows = append(rows, row(i+1, sendBurst(x, sender, true).behindFor.Round(time.Millisecond), "fetched, and rejoined"))
	}
	x.table(rows...)
	writes := stateVersion(x) - before
	x.check(writes >= 2*bursts, "It was never behind for as long as replica.lag.time.max.ms, %v. Yet the leader wrote a new ISR to ZooKeeper %d times, and in between acks=all meant one copy.", lagTime, writes)

	x.step("Since 0.9, only the time counts")
	sender = startForBursts(x, today)
	now := sendBurst(x, sender, false)
	x.Say("The same burst, and the follower is behind for %v, which is longer than from one check to the next.", now.behindFor.Round(time.Millisecond))
	x.gregor("topics --zookeeper $ZK --describe --topic %s", topic)
	x.conclude(!now.dropped, "A count of messages cannot tell a slow follower from a large burst, and one number had to suit every topic. "+
		"%d bursts changed the ISR %d times in Kafka 0.8. Asking only how long ago a follower was last caught up, a burst changed nothing.", bursts, writes)
}

// stateVersion counts the writes to the znode with the leader and the ISR.
func stateVersion(x *experiment) int32 {
	stat, err := x.conn.Stat(x.ctx, znode.StatePath(first))
	x.must(err)
	return stat.Version
}

func startForBursts(x *experiment, era string) *producer.Producer {
	values := settings{"gregor.era": era, "replica.lag.time.max.ms": strconv.FormatInt(lagTime.Milliseconds(), 10)}
	if era == oldEra {
		values["replica.lag.max.messages"] = strconv.Itoa(lagMessages)
	}
	x.start(setup{brokers: 2, cuttable: true, settings: values})
	x.create(topic, 1, nil, 1, 2)
	x.fill(numbered(0, 1))
	config := x.lingering()
	config.Acks, config.BatchSize = producer.AcksLeader, 512<<10
	return x.producer(config)
}

// sendBurst holds the follower back until it has left the ISR or, if that is not expected, for one check. It tries
// again if the machine was so slow that the follower was behind for replica.lag.time.max.ms.
func sendBurst(x *experiment, sender *producer.Producer, expectDrop bool) (b burst) {
	shrinks := func() int64 { return x.metric(1, "gregor_isr_shrinks_total") }
	x.until("a burst is over within replica.lag.time.max.ms", func() bool {
		x.awaitISR(1, 2)
		before, began := shrinks(), time.Now()
		x.brokerLink.Stall()
		for _, record := range numbered(0, burstSize) {
			x.must(sender.Send(x.ctx, record, nil))
		}
		x.must(sender.Flush(x.ctx))
		if expectDrop {
			x.awaitISR(1)
			b.behindFor = time.Since(began)
		} else {
			wait.Sleep(x.ctx, lagCheck+lagCheck/4)
		}
		x.brokerLink.Heal()
		x.awaitISR(1, 2)
		x.fill(numbered(0, 1)) // With acks=all, this waits for the follower.
		if !expectDrop {
			b.behindFor = time.Since(began)
		}
		b.dropped = shrinks() > before
		return b.behindFor < lagTime
	})
	return b
}
