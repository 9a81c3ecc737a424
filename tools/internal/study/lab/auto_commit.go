package lab

import (
	"time"

	"github.com/gregor/gregor/consumer"
	"github.com/gregor/gregor/internal/base/wait"
	"github.com/gregor/gregor/internal/kafka/znode"
	"github.com/gregor/gregor/tools/internal/study/narrate"
	"github.com/gregor/gregor/tools/internal/study/trace"
)

const (
	workPerRecord = 10 * time.Millisecond
	shortInterval = 100 * time.Millisecond
)

// shift is what became of one consumer's work.
type shift struct {
	reader            *consumer.Consumer
	handled, repeated int64
	commits           exchanges
}

func autoCommit(x *experiment) {
	x.step("Two consumers crash, one with a long interval and one with a short")
	x.start(setup{brokers: 1, traced: true})
	x.create(topic, 1, nil, 1)
	x.fill(numbered(0, 1000))
	x.Say("Each has enable.auto.commit=true, takes %v over a record, and stops dead. Then a successor starts from the group's commit.", workPerRecord)
	began := time.Now()
	rare, frequent := workAndCrash(x, "rare", time.Hour), workAndCrash(x, "frequent", shortInterval)
	x.table("AUTO.COMMIT.INTERVAL.MS\tRECORDS HANDLED\tCOMMITS\tHANDLED AGAIN BY THE SUCCESSOR",
		row(time.Hour.Milliseconds(), rare.handled, len(rare.commits), rare.repeated),
		row(shortInterval.Milliseconds(), frequent.handled, len(frequent.commits), frequent.repeated))
	x.draw(frequent.commits[:min(len(frequent.commits), 5)])
	x.check(len(frequent.commits) > 0 && len(frequent.commits) <= int(time.Since(began)/shortInterval),
		"Commits go by the clock, not by the record: at most one in each interval.")

	x.step("No poll, no commit")
	last := frequent.handled - 1
	x.Say("Suppose that the second consumer had not crashed, but was stuck in offset %d. We wait for three intervals.", last)
	wait.Sleep(x.ctx, 3*shortInterval)
	x.gregor("zk get /consumers/frequent/offsets/%s/0 --zookeeper $ZK", topic)
	x.check(x.committed(frequent.reader, first) <= last, "The commit has not passed that record. The clock is read only inside Poll, and calling Poll says that the last records are dealt with.")
	x.Say("Kafka 0.8's consumer committed from a timer thread, once a minute by default. That could commit a record that was still being worked on, and a crash then lost it.")
	x.conclude(rare.repeated == rare.handled && frequent.repeated > 0 && frequent.repeated < frequent.handled,
		"In a poll, once the interval has passed. A crash repeats all since the last commit: %d of %d records with the long interval, and %d of %d with the short, which cost %s to ZooKeeper.",
		rare.repeated, rare.handled, frequent.repeated, frequent.handled, narrate.Count(len(frequent.commits), "write"))
}

func workAndCrash(x *experiment, name string, interval time.Duration) (s shift) {
	const least = 45
	config := x.oldConsumer(name)
	config.ClientID, config.AutoCommit, config.AutoCommitInterval = name, true, interval
	mark := x.mark()
	s.reader = x.reader(config, first)
	// On a slow machine the first commit may take longer than the work.
	for s.handled < least || interval == shortInterval && x.committed(s.reader, first) < 1 {
		s.handled += int64(len(x.take(s.reader, 1)))
		wait.Sleep(x.ctx, workPerRecord)
	}
	// Commits land in order, so an empty one waits out any that is on its way.
	x.must(s.reader.CommitSync(x.ctx, consumer.Offsets{}))
	path, err := znode.OffsetPath(name, first)
	x.must(err)
	s.commits = x.since(mark).by(name, "multi", "create", "setData").at(path).where(func(e trace.Exchange) bool { return e.Error == "" })
	s.repeated = s.handled - x.take(x.reader(x.oldConsumer(name), first), 1)[0].Offset
	return s
}
