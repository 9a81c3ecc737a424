package mirror

import (
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/record"
	"github.com/gregor/gregor/internal/kafka/topicconfig"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/tools/internal/admin"
	"github.com/gregor/gregor/tools/internal/migrate"
)

func TestEveryRecordIsCopiedAsItIs(t *testing.T) {
	inBothModes(t, func(t *testing.T, p *pair) {
		p.source.create("orders", 3, "retention.ms=-1")
		for i, codec := range []kgo.CompressionCodec{kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression()} {
			client := p.source.newClient(kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchCompression(codec), kgo.ProducerLinger(time.Second))
			testenv.Must(t, client.ProduceSync(p.ctx, orders("orders", 0, i*3000, (i+1)*3000)...).FirstErr())
		}
		p.source.send(&kgo.Record{Topic: "orders", Partition: 1}, &kgo.Record{Topic: "orders", Partition: 1, Key: []byte{}, Value: []byte{}})
		p.source.dropBefore("orders", 0, 3017)
		p.source.compacted("state")
		testenv.Must(t, p.catchUp())
		for partition := range int32(3) {
			p.wantCopy("orders", partition)
		}
		p.wantCopy("state", 0)
		testenv.Must(t, p.verify())
		testenv.WantEqual(t, "settings", p.target.setting("orders", "retention.ms")+p.target.setting("state", "cleanup.policy"), "-1compact")
		if start, _ := p.target.span("orders", 0); p.keeps != (start == 3017) {
			t.Errorf("the copy starts at %d", start)
		}
		codecs := map[uint8]bool{}
		for _, r := range p.target.read("orders", 0, kgo.ReadUncommitted()) {
			codecs[r.Attrs.CompressionType()] = true
		}
		testenv.WantEqual(t, "codecs", codecs, map[uint8]bool{1: true, 2: true, 3: true, 4: true})

		p.source.send(orders("orders", 2, 0, 10)...)
		wantCode(t, p.verify(), migrate.CodeNotCopied, "orders-2")
		testenv.Must(t, p.catchUp())
		p.wantCopy("orders", 0)
		p.wantCopy("orders", 2)
	})
}

func TestTwoMirrorsShareTheWorkAndFollowNewTopicsAndPartitions(t *testing.T) {
	p := newPair(t, false)
	first, _ := p.background()
	second, stopSecond := p.background()
	p.source.create("orders", shards)
	next := 0
	testenv.Eventually(t, "both to copy", func() error {
		for partition := range int32(shards) {
			p.source.send(orders("orders", partition, next, next+1)...)
		}
		if next++; first().Records == 0 || second().Records == 0 {
			return errors.New("one has copied nothing")
		}
		return nil
	})
	stopSecond()
	_, err := p.source.admin.UpdatePartitions(p.ctx, shards+1, "orders")
	testenv.Must(t, err)
	sideAt(t, "", p.source.bootstrap).send(orders("orders", shards, 0, 5)...)
	p.awaitStates(map[State]int{CaughtUp: shards + 1})
	for partition := range int32(shards + 1) {
		p.wantCopy("orders", partition)
	}
}

// Their selections differ, so they are in two groups, and each takes every shard for its own.
func TestMirrorsThatRaceForAPartitionCopyItOnce(t *testing.T) {
	inBothModes(t, func(t *testing.T, p *pair) {
		p.source.create("orders", 2)
		p.background()
		p.options.Topics = []string{"orders"}
		p.background()
		p.awaitStates(map[State]int{CaughtUp: 2})
		for i := range 300 {
			p.source.send(orders("orders", int32(i%2), i*3, i*3+1+i%3)...)
		}
		p.awaitStates(map[State]int{CaughtUp: 2})
		p.wantCopy("orders", 0)
		p.wantCopy("orders", 1)
	})
}

func TestARecordThatIsRefusedStopsItsPartitionByName(t *testing.T) {
	inBothModes(t, func(t *testing.T, p *pair) {
		p.source.create("orders", 2)
		records := slices.Concat(orders("orders", 0, 0, 200), orders("orders", 1, 0, 200))
		records[120].Value = []byte(strings.Repeat(rand.Text(), 200))
		p.source.client = p.source.newClient(kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchCompression(kgo.NoCompression()))
		p.source.send(records...)
		p.options.TopicConfig = map[string]string{"max.message.bytes": "2000", topicconfig.MirroredSetting: fmt.Sprint(p.keeps)}
		plans, err := p.open().Plan(p.ctx, true)
		wantCode(t, errors.Join(err, FirstObjection(plans)), CodeRecordRefused, "orders-0 would stop at offset 120")
		wantCode(t, p.catchUp(), CodeRecordRefused, "orders-0", "offset 120")
		p.wantCopy("orders", 1)
		testenv.WantEqual(t, "records before it", len(p.target.read("orders", 0, kgo.ReadUncommitted())), 120)
		p.awaitStates(map[State]int{CaughtUp: 1, Stopped: 1})

		p.target.set("orders", "max.message.bytes", "1000000")
		testenv.Must(t, p.catchUp())
		p.wantCopy("orders", 0)
		p.awaitStates(map[State]int{CaughtUp: 2})
	})
}

func TestASourceThatWasMadeAgainIsNotBridged(t *testing.T) {
	inBothModes(t, func(t *testing.T, p *pair) {
		p.source.create("orders", 2)
		p.source.send(slices.Concat(orders("orders", 0, 0, 10), orders("orders", 1, 0, 10))...)
		testenv.Must(t, p.catchUp())
		p.source.delete("orders")
		p.source.create("orders", 2)
		p.source.send(slices.Concat(orders("orders", 0, 100, 150), orders("orders", 1, 100, 105))...)
		wantCode(t, p.verify(), CodeSourceChanged, "deleted and made again")
		p.source.zooKeeper = "" // The map has only the znode's age, so now the records must tell.
		wantCode(t, p.catchUp(), CodeSourceChanged, "2 of 2 partitions")
		testenv.WantEqual(t, "records", len(p.target.read("orders", 0, kgo.ReadUncommitted())), 10)

		p.target.delete("orders")
		testenv.Must(t, p.catchUp())
		p.wantCopy("orders", 0)
		testenv.Must(t, p.verify())
	})
}

func TestASourceThatRetentionHasOvertakenStopsUntilTheGapIsAccepted(t *testing.T) {
	inBothModes(t, func(t *testing.T, p *pair) {
		p.source.create("orders", 1)
		p.source.send(orders("orders", 0, 0, 10)...)
		testenv.Must(t, p.catchUp())
		p.source.send(orders("orders", 0, 10, 30)...)
		p.source.dropBefore("orders", 0, 25)
		wantCode(t, p.catchUp(), CodeSourceOvertaken, "offsets 10 to 24")
		p.options.AcceptGaps = true
		testenv.Must(t, p.catchUp())
		copied := p.target.read("orders", 0, kgo.ReadUncommitted())
		testenv.WantEqual(t, "after the gap", contents(copied[10:], p.keeps), contents(p.source.read("orders", 0, kgo.ReadCommitted()), p.keeps))
		testenv.Must(t, p.verify())
	})
}

func TestAnotherWriterIsRefusedByGregorAndElsewhereStopsThePartition(t *testing.T) {
	inBothModes(t, func(t *testing.T, p *pair) {
		p.source.create("orders", 1)
		p.source.send(orders("orders", 0, 0, 10)...)
		p.background()
		p.awaitStates(map[State]int{CaughtUp: 1})
		err := p.target.client.ProduceSync(p.ctx, orders("orders", 0, 0, 1)...).FirstErr()
		if p.keeps {
			testenv.WantErrorIs(t, err, kerr.PolicyViolation)
			return
		}
		testenv.Must(t, err)
		p.source.send(orders("orders", 0, 10, 20)...)
		wantCode(t, p.catchUp(), CodeOtherWriter, "offset 10")
	})
}

func TestPlanChangesNothingAndRunRefusesWhatItWarnsOf(t *testing.T) {
	p := newPair(t, true)
	for _, topic := range []string{"fine", "old", "taken"} {
		p.source.create(topic, 1, "retention.ms=-1")
		p.source.send(&kgo.Record{Topic: topic, Value: []byte("v"), Timestamp: time.Now().AddDate(-1, 0, 0)})
	}
	p.target.create("old", 1)
	p.target.create("taken", 1, "retention.ms=-1")
	p.target.send(orders("taken", 0, 0, 1)...)
	plans, err := p.open().Plan(p.ctx, false)
	testenv.Must(t, err)
	testenv.WantEqual(t, "the new topic", fmt.Sprint(plans[0].Offsets, plans[0].Settings, plans[0].Problems), "1 map[gregor.mirrored:true retention.ms:-1] []")
	wantCode(t, FirstObjection(plans[1:]), CodeRetention, "old", "at once")
	wantCode(t, FirstObjection(plans[2:]), CodeTargetHasRecords, "taken-0")
	listed, err := p.target.admin.ListTopicsWithInternal(p.ctx)
	testenv.Must(t, err)
	testenv.WantEqual(t, "the target's topics", listed.Names(), []string{"old", "taken"})

	wantCode(t, p.catchUp(), CodeRetention, "2 of 3")
	p.wantCopy("fine", 0)
	p.target.set("old", "retention.ms", "-1")
	p.options.Topics = []string{"old"}
	testenv.Must(t, p.catchUp())
	p.wantCopy("old", 0)
	p.options.Topics = []string{"mistyped"}
	wantCode(t, p.catchUp(), migrate.CodeTopicMissing)
}

func TestAClusterIsNotMirroredOntoItselfNorOverAnothersCopy(t *testing.T) {
	p := newPair(t, true)
	_, err := Open(p.ctx, p.sourceConfig(), map[string]string{"bootstrap.servers": p.source.bootstrap[0]}, Options{})
	wantCode(t, err, migrate.CodeOtherCluster)
	for _, source := range []*side{p.source, gregorSide(t)} {
		p.source = source
		source.create("orders", 1)
		source.send(orders("orders", 0, 0, 1)...)
		err = p.catchUp()
	}
	wantCode(t, err, migrate.CodeOtherCluster)
}

func TestAGapOfBillionsOfOffsetsIsKept(t *testing.T) {
	p := newPair(t, true)
	const start = 5_000_000_000
	p.source.create("orders", 1, "cleanup.policy=compact", "gregor.mirrored=true")
	far, err := pack(packing{keepsOffsets: true}, new(record.Builder), route.Fetched{}, start, 0)
	testenv.Must(t, err)
	m, tp := p.open(), kafka.TopicPartition{Topic: "orders"}
	testenv.Eventually(t, "a log that starts far on", func() error {
		d := &delivery{tp: tp, numbering: &numbering{}, batches: far.batches, keepsOffsets: true}
		newCourier(m.source).deliver(p.ctx, []*delivery{d}, time.Now().Add(time.Hour))
		return errors.Join(d.err, admin.DeleteRecords(p.ctx, m.source, tp, start))
	})
	p.source.set("orders", topicconfig.MirroredSetting, "false")
	testenv.Eventually(t, "the topic to open", func() error { return p.source.client.ProduceSync(p.ctx, orders("orders", 0, 0, 3)...).FirstErr() })
	testenv.Must(t, p.catchUp())
	p.wantCopy("orders", 0)
	first, end := p.target.span("orders", 0)
	testenv.WantEqual(t, "the copy's ends", [2]int64{first, end}, [2]int64{start, start + 3})
}
