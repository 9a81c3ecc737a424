package lab

import (
	"slices"

	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/producer"
)

func idempotence(x *experiment) {
	x.step("An acknowledgement is lost, and the producer tries again")
	x.start(setup{brokers: 2, cuttable: true})
	x.create(topic, 1, nil, 1, 2)
	x.Say("With acks=all, we break the producer's connection after the leader has written the record and before it answers. The producer cannot tell that from a record that never arrived.")
	plain := loseAcknowledgement(x, false, "plain")
	x.check(plain == 2, "One send, %d copies, and both are below the high watermark of %d.", plain, x.offsetAt(first, route.Latest))

	x.step("The same, with enable.idempotence=true")
	guarded := loseAcknowledgement(x, true, "idempotent")
	log := x.segments(1, first)[0]
	rows := []string{"OFFSET\tVALUE\tPRODUCER ID\tSEQUENCE"}
	for _, batch := range log.batches {
		rows = append(rows, row(batch.BaseOffset(), list(x.valuesIn(batch)), batch.ProducerID(), batch.BaseSequence()))
	}
	x.table(rows...)
	x.suggest("dump-log %s --print-data-log", x.typed(log.path))
	last := log.batches[len(log.batches)-1]
	x.conclude(guarded == 1 && last.ProducerID() >= 0, "Not the high watermark, but numbering. The leader had sequence %d of producer %d already, so it answered the retry without writing it.",
		last.BaseSequence(), last.ProducerID())
}

// loseAcknowledgement returns how many copies of the value a consumer then finds.
func loseAcknowledgement(x *experiment, idempotent bool, value string) (copies int) {
	config := x.producerConfig(producer.AcksAll)
	config.Idempotent = idempotent
	sender, before := x.producer(config), len(x.stored(1))
	x.brokerLink.Cut() // Without its follower, the leader cannot answer too soon.
	answer := x.sendAsync(sender, text(value))
	x.awaitStored(1, before+1)
	x.clientLink.Cut()
	x.clientLink.Heal()
	x.brokerLink.Heal()
	x.must(x.await(answer))
	read := values(x.readAll(first))
	x.Say("A consumer reads: %s.", list(read))
	return len(slices.DeleteFunc(read, func(other string) bool { return other != value }))
}
