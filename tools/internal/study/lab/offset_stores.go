package lab

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/gregor/gregor/consumer"
	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/cluster/topics"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/offsetlog"
)

const (
	storePartitions, storeCommits = 20, 100
	// offsetsPartitions is the default of offsets.topic.num.partitions.
	offsetsPartitions = 50
)

// offsetsHome is the partition that holds the group's commits.
var offsetsHome = kafka.TopicPartition{Topic: kafka.OffsetsTopic, Partition: kafka.PartitionByHashCode(group, offsetsPartitions)}

func offsetStores(x *experiment) {
	x.step("Commit to each store, as fast as it answers")
	x.start(setup{brokers: 3, quorum: 3})
	partitions := x.create(topic, storePartitions, nil, 1)
	x.Say("A consumer commits its %d partitions %d times over. Either store keeps three copies: the znodes are on three servers, as in a ZooKeeper ensemble.", storePartitions, storeCommits)
	zooKeeperRate, zooKeeperWrites := timeCommits(x, x.oldConsumer(group), partitions)
	topicRate, topicWrites := timeCommits(x, x.newConsumer(group), partitions)
	x.table("STORE\tCOMMITS A SECOND\tZNODE WRITES", row("ZooKeeper", zooKeeperRate, zooKeeperWrites), row(kafka.OffsetsTopic, topicRate, topicWrites))
	appended := x.offsetAt(offsetsHome, route.Latest)
	x.check(zooKeeperWrites >= storePartitions*storeCommits && topicWrites == 0 && appended >= storePartitions*storeCommits,
		"The first rewrote a znode %d times. The second appended to %s, and left ZooKeeper alone.", zooKeeperWrites, offsetsHome)
	x.Say("A znode write passes through one leader, and is synced to the disks of a majority. An append is only copied to the followers' memory. The rates depend on your disk.")
	x.suggest("consumer-groups --zookeeper $ZK --bootstrap-server $KAFKA --describe --group %s", group)

	x.step("The topic's partitions, and so the groups, are spread over the brokers")
	spread := showOffsetsLeaders(x)
	x.check(len(spread) == 3, "A group belongs to partition abs(name.hashCode()) %% %d, for %s number %d, whose leader is its coordinator.", offsetsPartitions, group, offsetsHome.Partition)

	x.step("Unless only one broker was up when the topic was created")
	x.start(setup{brokers: 1})
	x.committed(x.reader(x.newConsumer(group)), first)
	x.Say("A group asks for its offsets, which creates the topic. Then two more brokers start.")
	for range 2 {
		_, err := x.cluster.AddBroker(x.ctx)
		x.must(err)
	}
	alone := showOffsetsLeaders(x)
	x.conclude(alone[1] == offsetsPartitions, "Every group's commits went through the one ZooKeeper that the brokers depend on too. "+
		"A topic spreads them, here over %d brokers, but only over those that were up when it was created.", len(spread))
}

func timeCommits(x *experiment, config consumer.Config, partitions []kafka.TopicPartition) (perSecond, znodeWrites int) {
	reader := x.reader(config)
	commit := func(offset int64) {
		offsets := consumer.Offsets{}
		for _, tp := range partitions {
			offsets[tp] = offset
		}
		x.must(reader.CommitSync(x.ctx, offsets))
	}
	versions := func() (total int) {
		x.catchUp()
		offsets, err := x.conn.GroupOffsets(x.ctx, group)
		x.must(err)
		for _, offset := range offsets {
			total += int(offset.Stat.Version)
		}
		return total
	}
	commit(0) // The first creates the znodes or the topic.
	before, began := versions(), time.Now()
	for i := range int64(storeCommits) {
		commit(i + 1)
	}
	return int(storeCommits / time.Since(began).Seconds()), versions() - before
}

func showOffsetsLeaders(x *experiment) map[int32]int {
	x.must(topics.AwaitLeaders(x.ctx, x.conn, kafka.OffsetsTopic))
	offsets, err := x.conn.Topic(x.ctx, kafka.OffsetsTopic)
	x.must(err)
	led := map[int32]int{}
	for _, tp := range offsets.Partitions() {
		led[x.state(tp).Leader]++
	}
	rows := []string{"BROKER\tPARTITIONS THAT IT LEADS"}
	for _, broker := range x.cluster.Brokers() {
		rows = append(rows, row(broker.ID, led[broker.ID]))
	}
	x.table(rows...)
	x.suggest("topics --zookeeper $ZK --describe --topic %s", kafka.OffsetsTopic)
	return led
}

func compaction(x *experiment) {
	const commits = 100
	x.step("Each commit is a record, whose key is group, topic and partition")
	x.start(setup{brokers: 1, settings: settings{
		"offsets.topic.segment.bytes": "500", "log.cleaner.backoff.ms": "50", "log.cleaner.min.cleanable.ratio": "0",
		"log.cleaner.min.compaction.lag.ms": "86400000",
	}})
	quiet := x.create(topic, 2, nil, 1)[1]
	reader := x.reader(x.newConsumer(group))
	x.must(reader.CommitSync(x.ctx, consumer.Offsets{quiet: 7}))
	for i := range int64(commits) {
		x.must(reader.CommitSync(x.ctx, consumer.Offsets{first: i + 1}))
	}
	before := x.readAll(offsetsHome)
	x.Say("The group commits once for partition 1, and then %d times for partition 0. Compaction is held back so far.", commits)
	x.check(len(before) == commits+1, "%s holds %d records, in %d small segments.", offsetsHome, len(before), len(x.segments(1, offsetsHome)))
	latest, _ := replay(x, before)

	x.step("The cleaner keeps the last record of each key")
	x.gregor("configs --zookeeper $ZK --alter --entity-type topics --entity-name %s --add-config min.compaction.lag.ms=0", kafka.OffsetsTopic)
	all := x.segments(1, offsetsHome)
	x.until("the closed segments are compacted", func() bool {
		closed := slices.DeleteFunc(x.readAll(offsetsHome), func(r consumer.Record) bool { return r.Offset >= all[len(all)-1].base })
		return len(closed) <= len(latest)
	})
	after := x.readAll(offsetsHome)
	kept, rows := replay(x, after)
	x.table(rows...)
	x.check(maps.Equal(kept, latest) && after[0].Offset == 0, "%d records are left, at their old offsets. The oldest of all stays, as the last of its key. The segment being written is never compacted.", len(after))

	x.step("A coordinator that starts reads what is left")
	x.Say("We hold compaction back again. After a crash it would start over, and replace the files as we look at them.")
	x.gregor("configs --zookeeper $ZK --alter --entity-type topics --entity-name %s --delete-config min.compaction.lag.ms", kafka.OffsetsTopic)
	x.crash(1)
	x.restart(1)
	busy, rested := x.committed(reader, first), x.committed(reader, quiet)
	x.Say("We crash the broker, and start it again. It says that the group is at %d and %d.", busy, rested)
	x.suggest("dump-log %s --offsets-decoder", x.typed(x.segments(1, offsetsHome)[0].path))
	x.conclude(busy == commits && rested == 7, "Only a key's last record matters, so compaction drops the others: %d of %d here. "+
		"The topic's size follows the number of groups and partitions, not the number of commits.", len(before)-len(after), len(before))
}

// replay returns the last commit of each key, and a table of all.
func replay(x *experiment, records []consumer.Record) (latest map[offsetlog.Key]int64, rows []string) {
	latest, rows = map[offsetlog.Key]int64{}, []string{"OFFSET\tKEY\tCOMMIT"}
	for _, record := range records {
		entry, err := offsetlog.Decode(record.Key, record.Value)
		x.must(err)
		if entry.Offset == nil {
			x.must(fmt.Errorf("offset %d of %s is no commit", record.Offset, offsetsHome))
		}
		latest[entry.Key] = entry.Offset.Offset
		rows = append(rows, row(record.Offset, entry.Key, entry.Offset.Offset))
	}
	return latest, rows
}
