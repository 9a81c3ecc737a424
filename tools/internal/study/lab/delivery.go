package lab

import (
	"errors"
	"slices"

	"github.com/gregor/gregor/consumer"
)

const orders, ordersPerPoll, fatalOrder = 20, 5, 12

var errCrash = errors.New("the consumer crashed")

// billing bills one poll's orders, by calling enter for each.
type billing func(enter func(order int64) error) error

// handler deals with one poll's records, by billing and committing in some order.
type handler func(reader *consumer.Consumer, records []consumer.Record, bill billing) error

// ledger has an entry for each time that an order was billed, and by which method.
type ledger interface {
	// enter keeps one bill at once.
	enter(method string, order int64) error
	// resume moves a consumer to the offset that transact last kept.
	resume(reader *consumer.Consumer) error
	// transact keeps a poll's bills and the offset after it together, or neither.
	transact(method string, reader *consumer.Consumer, records []consumer.Record, bill billing) error
	// billed lists the orders of a method's bills.
	billed(method string) ([]int64, error)
}

func delivery(x *experiment) {
	x.step("At most once: commit, then work")
	x.start(setup{brokers: 1})
	x.create(topic, 1, nil, 1)
	x.fill(numbered(0, orders))
	open := openFileLedger
	if x.options.MySQL != "" {
		open = openSQLLedger
	}
	bills := open(x)
	x.Say("A consumer takes %d orders, %d at a time, and enters a bill for each. It crashes just before billing order %d, and another takes over.", orders, ordersPerPoll, fatalOrder)
	x.billThroughACrash("commit-first", nil, func(reader *consumer.Consumer, _ []consumer.Record, bill billing) error {
		x.must(reader.CommitSync(x.ctx, nil))
		return bill(func(order int64) error { return bills.enter("commit-first", order) })
	})
	gaps, repeats := x.audit(bills, "commit-first")
	x.check(len(gaps) > 0 && len(repeats) == 0, "The commit was ahead of the work: orders %v were never billed.", gaps)

	x.step("At least once: work, then commit")
	x.billThroughACrash("work-first", nil, func(reader *consumer.Consumer, _ []consumer.Record, bill billing) error {
		if err := bill(func(order int64) error { return bills.enter("work-first", order) }); err != nil {
			return err
		}
		return reader.CommitSync(x.ctx, nil)
	})
	gaps, repeats = x.audit(bills, "work-first")
	x.check(len(gaps) == 0 && len(repeats) > 0, "The work was ahead of the commit: orders %v were billed twice.", repeats)
	x.Say("Both groups look perfect from the outside:")
	x.gregor("consumer-groups --zookeeper $ZK --describe --all-groups")

	x.step("Exactly once: keep the offset in the work's own transaction")
	x.billThroughACrash("together", bills.resume, func(reader *consumer.Consumer, records []consumer.Record, bill billing) error {
		return bills.transact("together", reader, records, bill)
	})
	gaps, repeats = x.audit(bills, "together")
	x.conclude(len(gaps)+len(repeats) == 0, "With the work and the offset in two places, a crash between them leaves gaps or repeats, whichever comes first. "+
		"In one transaction, the crash undid both: %d gaps, %d repeats.", len(gaps), len(repeats))
}

// billThroughACrash lets one consumer of a group crash, and a second finish.
func (x *experiment) billThroughACrash(group string, prepare func(*consumer.Consumer) error, handle handler) {
	for _, crashes := range []bool{true, false} {
		reader := x.reader(x.oldConsumer(group), first)
		if prepare != nil {
			x.must(prepare(reader))
		}
		for done := false; !done; {
			records := x.take(reader, ordersPerPoll)
			err := handle(reader, records, billingOf(records, crashes))
			if errors.Is(err, errCrash) {
				break
			}
			x.must(err)
			done = consumer.After(records)[first] == orders
		}
		x.must(reader.Close(x.ctx)) // It commits nothing, so this is as good as a crash.
	}
}

func billingOf(records []consumer.Record, crashes bool) billing {
	return func(enter func(order int64) error) error {
		for _, record := range records {
			if crashes && record.Offset == fatalOrder {
				return errCrash
			}
			if err := enter(record.Offset); err != nil {
				return err
			}
		}
		return nil
	}
}

// audit shows a method's bills, and returns the orders billed never and more than once.
func (x *experiment) audit(bills ledger, method string) (gaps, repeats []int64) {
	billed, err := bills.billed(method)
	x.must(err)
	numbers, counts := "ORDER", "BILLS"
	for order := range int64(orders) {
		count := len(slices.DeleteFunc(slices.Clone(billed), func(other int64) bool { return other != order }))
		numbers, counts = row(numbers, order), row(counts, count)
		if count == 0 {
			gaps = append(gaps, order)
		} else if count > 1 {
			repeats = append(repeats, order)
		}
	}
	x.table(numbers, counts)
	return gaps, repeats
}
