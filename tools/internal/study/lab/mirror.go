package lab

import (
	"fmt"

	"github.com/gregor/gregor/internal/localcluster"
	"github.com/gregor/gregor/tools/internal/admin"
)

func mirror(x *experiment) {
	const records, expired, read = 100, 30, 50
	x.step("A group has read half of a topic whose oldest records are gone")
	x.start(setup{brokers: 1})
	x.create(topic, 1, nil, 1)
	x.fill(numbered(0, records))
	reader := x.reader(x.oldConsumer(group), first)
	last := x.take(reader, read)[read-1]
	x.must(reader.CommitAndClose(x.ctx))
	x.must(admin.DeleteRecords(x.ctx, x.routes, first, expired))
	x.Say("The log holds offsets %d to %d. The group's last record was %s, so its offset is %d.", expired, records-1, last.Value, read)

	x.step("Copy the records to a new cluster")
	target, err := localcluster.Start(x.ctx, localcluster.Config{Brokers: 1, Binary: x.options.Binary})
	x.must(err)
	x.atClose(target.Close)
	x.variables["NEW"] = target.Bootstrap()[0]
	x.Say("The new cluster is Gregor too, which could keep the offsets. Here it is told to number the records as Kafka would, from 0.")
	x.Quote("export NEW=" + x.variables["NEW"] + "\n")
	const both = "--zookeeper $ZK --target-bootstrap-server $NEW"
	x.gregor("mirror run %s --topic %s --topic-config gregor.mirrored=false --until-caught-up", both, topic)
	// resume gives the number of the order that a group reads first there.
	resume := func(name string) (order int) {
		config := x.newConsumer(name)
		config.Bootstrap = target.Bootstrap()
		_, err := fmt.Sscanf(string(x.take(x.reader(config, first), 1)[0].Value), "order-%d", &order)
		x.must(err)
		return order
	}

	x.step("Copy the number")
	x.gregor("migrate apply --zookeeper $ZK --bootstrap-server $NEW --different-cluster --trust-offsets --group %s --target-group by-number --quiet-period 0s --journal $DATA/number.journal", group)
	byNumber := resume("by-number")
	x.check(byNumber == read+expired, "Offset %d now holds order %d, so the group skips %d records, with no error. Without --trust-offsets, migrate would have refused.", read, byNumber, byNumber-read)

	x.step("Translate it")
	x.gregor("mirror cutover %s --group %s --quiet-period 0s --journal $DATA/mirror.journal", both, group)
	translated := resume(group)
	x.conclude(translated == read, "An offset is a place in one log, and a copy has its own. The mirror keeps a map of where each record went, "+
		"so the group goes on at order %d. With the copied number it went on at order %d.", translated, byNumber)
}
