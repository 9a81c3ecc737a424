package lab

import (
	"bytes"
	"slices"
	"time"

	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/kafka/znode"
	"github.com/gregor/gregor/producer"
	"github.com/gregor/gregor/tools/internal/study/trace"
)

func writePath(x *experiment) {
	x.step("The producer looks up the leader in ZooKeeper")
	x.start(setup{brokers: 3, cuttable: true, traced: true})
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
			"pass the record, which answers the producer and shows it to consumers. Being flushed is not enough for that, though it was in Kafka 0.7.", len(log(1)))
}

// compareLookups sends a record in the way of each era, and returns the producer of the first.
func compareLookups(x *experiment) *producer.Producer {
	x.Say("A producer that is given ZooKeeper's address sends a record with acks=all. This is from the trace:")
	config, mark := x.producerConfig(producer.AcksAll), x.mark()
	old := x.producer(config)
	x.send(old, text("by-zookeeper"))
	lookups, dial := routeTaken(x, mark, producerID)
	x.draw(lookups, exchanges{dial}, x.since(mark).by(producerID, "Produce"), replication(x, mark, 2), replication(x, mark, 3))
	x.check(len(x.since(mark).by(producerID, "Metadata")) == 0, "It read who leads before it dialed, and asked no broker. The leader answered once both followers had asked for the next offset.")

	x.Say("Another is given the brokers' addresses:")
	config.ZooKeeper, config.Bootstrap, config.ClientID = "", x.cluster.Bootstrap(), "newer"
	mark = x.mark()
	x.send(x.producer(config), text("by-metadata"))
	x.draw(x.since(mark).by("newer", trace.Dial, "Metadata", "Produce"))
	x.check(len(x.since(mark).by("newer", "Metadata")) > 0, "It asked a broker who leads.")
	x.Say("Kafka 0.7's producer did find its brokers in ZooKeeper. Kafka 0.8's used no ZooKeeper, and its consumer used it for brokers, its group and its offsets, but asked a broker for leaders.")
	return old
}

// routeTaken finds a client's reads of the leader and its address, and requires that they came before its first dial.
func routeTaken(x *experiment, mark int64, client string) (lookups exchanges, dial trace.Exchange) {
	reads := x.since(mark).by(client, "getData")
	lookups = exchanges{reads.at(znode.StatePath(first))[0], reads.at(znode.Child(znode.BrokerIDsPath, "1"))[0]}
	dial = x.since(mark).by(client, trace.Dial)[0]
	x.require(lookups[0].Answered.Before(dial.Time) && lookups[1].Answered.Before(dial.Time) && dial.To == trace.BrokerName(1),
		"%s dials the leader, and only after it has read where that is", client)
	return lookups, dial
}

// replication finds the fetch that brought a follower the record, and its next, which told the leader so.
func replication(x *experiment, mark int64, follower int32) (pair exchanges) {
	x.until("the follower's next fetch is answered", func() bool {
		fetches := x.since(mark).by(trace.BrokerName(follower), "Fetch")
		pair = fetches[slices.IndexFunc(fetches, func(e trace.Exchange) bool { return e.Records > 0 }):]
		return len(pair) >= 2
	})
	acknowledged := x.since(mark).by(producerID, "Produce")[0].Answered
	x.require(pair[1].Time.Before(acknowledged), "broker %d fetches again before the producer has its answer", follower)
	pair[1].Answered, pair[1].Outcome = time.Time{}, "" // Its answer belongs to what comes next.
	return pair[:2]
}
