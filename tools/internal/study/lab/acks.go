package lab

import (
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/producer"
	"github.com/gregor/gregor/tools/internal/study/narrate"
)

func acks(x *experiment) {
	x.step("The leader dies with three records that no follower has")
	x.start(setup{brokers: 3, cuttable: true})
	x.create(topic, 1, nil, 1, 2, 3)
	careful := x.producer(x.producerConfig(producer.AcksAll))
	x.send(careful, text("before"))
	x.Say("Followers are always a moment behind. We stretch that moment by cutting them off, and three producers each send a record.")
	x.brokerLink.Cut()
	x.send(x.producer(x.producerConfig(producer.AcksNone)), text("acks=0"))
	x.awaitStored(1, 2)
	x.send(x.producer(x.producerConfig(producer.AcksLeader)), text("acks=1"))
	answer := x.sendAsync(careful, text("acks=all"))
	x.awaitStored(1, 4)
	x.showReplicas(1, 2, 3)
	x.check(answer.pending(), "The producers with acks=0 and acks=1 have reported success. The one with acks=all is still waiting.")
	x.Say("We kill broker 1.")
	x.crash(1)
	x.must(x.await(answer))

	x.step("A follower leads, with what it has")
	x.gregor("topics --zookeeper $ZK --describe --topic %s", topic)
	x.Say("The waiting producer has lost its connection, sent its record again, and had its answer from the new leader.")
	survivors := values(x.readAll(first))
	x.gregor("consume --zookeeper $ZK --topic %s --from-beginning --max-messages %d", topic, len(survivors))

	x.step("The old leader's return brings nothing back")
	x.brokerLink.Heal()
	x.restart(1)
	x.awaitISR(1, 2, 3)
	x.showReplicas(1, 2, 3)
	x.conclude(slices.Equal(survivors, []string{"before", "acks=all"}) && slices.Equal(x.stored(1), survivors),
		"acks=0 and acks=1 each lost a record that they had reported as sent; acks=0 would not even have noticed a refusal. "+
			"acks=all reported nothing until its record was safe. What is left: %s.", list(survivors))
}

func isr(x *experiment) {
	const describe = "topics --zookeeper $ZK --describe --topic " + topic
	x.step("All three replicas are in sync")
	x.start(setup{brokers: 3, settings: settings{"replica.lag.time.max.ms": "700", "replica.fetch.wait.max.ms": "100"}})
	x.create(topic, 1, settings{"min.insync.replicas": "2"}, 1, 2, 3)
	careful := x.producer(x.producerConfig(producer.AcksAll))
	x.send(careful, text("one"))
	x.awaitISR(1, 2, 3)
	x.gregor(describe)

	x.step("Followers fall behind, and the ISR shrinks")
	x.Say("We freeze broker 3, and send with acks=all. The leader waits replica.lag.time.max.ms (here 0.7 s) for it, and then takes it out of the ISR.")
	x.must(x.cluster.Broker(3).Pause())
	sendUntilBehind(x, careful, "two", 3)
	x.gregor(describe)
	behind := len(x.stored(3))
	x.check(!slices.Contains(x.state(first).ISR, 3), "The record is acknowledged, though broker 3 does not have it.")

	x.Say("We freeze broker 2 too, and send with acks=1, which does not wait.")
	x.must(x.cluster.Broker(2).Pause())
	sendUntilBehind(x, x.producer(x.producerConfig(producer.AcksLeader)), "three", 2)
	x.awaitISR(1)
	x.showReplicas(1, 2, 3)
	x.until("the leader acts on the new ISR", func() bool { return x.metric(1, "gregor_under_min_isr_partitions") == 1 })
	config := x.producerConfig(producer.AcksAll)
	config.Retries = 0
	_, refusal := x.producer(config).SendSync(x.ctx, text("refused"))
	x.check(errors.Is(refusal, kerr.NotEnoughReplicas), "The ISR is the leader alone, below min.insync.replicas=2, so acks=all now gets %s.", kerr.NotEnoughReplicas.Message)
	x.Say("We thaw both.")
	x.must(errors.Join(x.cluster.Broker(2).Resume(), x.cluster.Broker(3).Resume()))

	x.step("They catch up, and rejoin")
	x.awaitISR(1, 2, 3)
	x.showReplicas(1, 2, 3)
	x.gregor(describe)
	x.conclude(slices.Equal(x.stored(3), x.stored(1)), "No: it waits for all of the ISR, which shrinks to those that keep up. min.insync.replicas says how small is too small. "+
		"Broker 3 was let in again once it had fetched the %s that it lacked.", narrate.Count(len(x.stored(3))-behind, "record"))
}

// sendUntilBehind sends once, unless the follower was slow to freeze and got that record too.
func sendUntilBehind(x *experiment, sender *producer.Producer, value string, frozen int32) {
	x.until("the frozen broker lacks a record", func() bool {
		x.send(sender, text(value))
		return len(x.stored(frozen)) < len(x.stored(1))
	})
}
