package lab

import "github.com/gregor/gregor/consumer"

func migration(x *experiment) {
	const records, readEarly = 50, 20
	x.step("Three groups have read part of a topic, and keep their offsets in ZooKeeper")
	x.start(setup{brokers: 1})
	x.create(topic, 1, nil, 1)
	x.fill(numbered(0, records))
	work := func(config consumer.Config, count int) []consumer.Record {
		reader := x.reader(config, first)
		read := x.take(reader, count)
		x.must(reader.CommitSync(x.ctx, nil))
		x.must(reader.Close(x.ctx))
		return read
	}
	for _, name := range []string{"careless", "copied", "dual"} {
		work(x.oldConsumer(name), readEarly)
	}
	x.gregor("consumer-groups --zookeeper $ZK --describe --all-groups")
	// resume is where a consumer of the next era, with Kafka's default reset, would go on.
	resume := func(name string) int64 {
		config := x.newConsumer(name)
		config.Reset = consumer.Latest
		at, err := x.reader(config, first).Position(x.ctx, first)
		x.must(err)
		return at
	}

	x.step("Just switch")
	careless := resume("careless")
	x.check(careless == records, "The new consumer asks Kafka, which has no offset for the group, so auto.offset.reset=latest starts it at %d. It skips %d records, with no error.", careless, careless-readEarly)

	x.step("Stop, copy, and switch")
	x.gregor("migrate apply --zookeeper $ZK --group copied --quiet-period 0s --journal $DATA/copied.journal")
	copied := resume("copied")
	x.check(copied == readEarly, "The new consumer starts at %d.", copied)

	x.step("Or commit to both for a while, and switch")
	config := x.oldConsumer("dual")
	x.must(config.Apply(settings{"offsets.storage": "kafka", "dual.commit.enabled": "true"}))
	between := work(config, 10)
	x.Say("With offsets.storage=kafka and dual.commit.enabled=true, the old consumer resumes from the larger of the two offsets, reads %s, and commits to both stores.", span(between))
	x.gregor("consumer-groups --zookeeper $ZK --bootstrap-server $KAFKA --describe --group dual")
	dual := resume("dual")
	x.conclude(between[0].Offset == readEarly && dual == consumer.After(between)[first], "The two stores never see each other, so something must carry the offset across. "+
		"A copy resumed at %d and dual commit at %d, each where it had stopped. With neither, %d records were skipped.", copied, dual, careless-readEarly)
}
