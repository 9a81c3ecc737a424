package lab

import (
	"bytes"
	"slices"

	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/producer"
)

func writePath(x *experiment) {
	x.step("The producer looks up the leader in ZooKeeper")
	x.start(setup{brokers: 3, cuttable: true})
	x.create(topic, 1, settings{"flush.messages": "1"}, 1, 2, 3)
	x.Say("One znode names the partition's leader, and another gives that broker's address.")
	x.gregor("zk get /brokers/topics/%s/partitions/0/state --zookeeper $ZK", topic)
	x.suggest("zk get /brokers/ids/%d --zookeeper $ZK", x.state(first).Leader)
	sender := compareLookups(x)

	x.step("The leader writes the record, and then waits for its followers")
	x.Say("We cut the followers off from the leader, and send \"waiting\" with acks=all. This topic flushes every record to disk as it is written.")
	x.brokerLink.Cut()
	answer := x.sendAsync(sender, text("waiting"))
	x.awaitStored(1, 3)
	x.showReplicas(1, 2, 3)
	watermark, visible := x.offsetAt(first, route.Latest), values(x.readAll(first))
	x.check(answer.pending() && !slices.Contains(visible, "waiting"),
		"The leader's log ends at %d, but the high watermark is %d. The producer has no answer, and a consumer gets only: %s.",
		len(x.stored(1)), watermark, list(visible))
	x.Say("We mend the link. The followers fetch, and their next fetch tells the leader how far they are.")
	x.brokerLink.Heal()
	x.must(x.await(answer))
	x.showReplicas(1, 2, 3)
	watermark, visible = x.offsetAt(first, route.Latest), values(x.readAll(first))
	x.check(slices.Contains(visible, "waiting"), "The high watermark is %d. The producer has its answer, and a consumer gets: %s.", watermark, list(visible))
	x.suggest("dump-log %s --print-data-log", x.typed(x.segments(2, first)[0].path))

	log := func(id int32) []byte { return x.segments(id, first)[0].data }
	x.conclude(bytes.Equal(log(1), log(2)) && bytes.Equal(log(1), log(3)),
		"The leader appends, and the followers copy: all three files hold the same %d bytes. Only then does the high watermark "+
			"pass the record, which answers the producer and shows it to consumers. Being flushed has no part in that.", len(log(1)))
}

// compareLookups sends a record in the way of each era, and returns the producer of the first.
func compareLookups(x *experiment) *producer.Producer {
	asked := func() (total int64) {
		for _, broker := range x.cluster.Brokers() {
			total += x.metric(broker.ID, `gregor_request_duration_seconds_count{request="Metadata"}`)
		}
		return total
	}
	x.Say("Two producers each send a record. One is given ZooKeeper's address, and the other the brokers'.")
	config := x.producerConfig(producer.AcksAll)
	atStart, old := asked(), x.producer(config)
	x.send(old, text("by-zookeeper"))
	afterOld := asked()

	config.ZooKeeper, config.Bootstrap = "", x.cluster.Bootstrap()
	x.send(x.producer(config), text("by-metadata"))
	afterNew := asked()
	x.table("PRODUCER GIVEN\tMETADATA REQUESTS THAT THE BROKERS COUNTED", row("zookeeper.connect", afterOld-atStart), row("bootstrap.servers", afterNew-afterOld))
	x.check(afterOld == atStart && afterNew > afterOld, "Given ZooKeeper, Gregor's producer asked no broker who leads.")
	x.Say("Kafka's own clients asked a broker even in 0.8: that producer used no ZooKeeper, and that consumer used it for brokers, its group and its offsets.")
	return old
}
