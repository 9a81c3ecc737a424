package mirror

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/test/testenv/zktest"
	"github.com/gregor/gregor/tools/internal/migrate"
	"github.com/gregor/gregor/zkmeta"
)

func (p *pair) putZnode(path, data string) {
	p.t.Helper()
	zktest.Put(p.t, zktest.Dial(p.t, zkmeta.Config{Connect: p.source.zooKeeper}), "/consumers/"+path, data)
}

func (p *pair) cutOver(options migrate.Options, onPass func(migrate.Pass)) error {
	m := p.open()
	target, err := m.TargetConfig()
	testenv.Must(p.t, err)
	options.Journal = cmp.Or(options.Journal, filepath.Join(p.t.TempDir(), "journal"))
	migration, err := migrate.OpenMirrored(p.ctx, p.sourceConfig(), target, m.NewTranslator(), options)
	testenv.Must(p.t, err)
	defer migration.Close()
	report, err := migration.Follow(p.ctx, 10*time.Millisecond, onPass)
	return cmp.Or(err, report.Err())
}

// unread gives what a group has yet to read of one partition in the target.
func (p *pair) unread(group, topic string, partition int32) []string {
	p.t.Helper()
	committed, err := p.target.admin.FetchOffsets(p.ctx, group)
	testenv.Must(p.t, err)
	at, found := committed.Lookup(topic, partition)
	if !found {
		p.t.Fatalf("group %s has no offset in %s-%d", group, topic, partition)
	}
	return contents(from(p.target.read(topic, partition, kgo.ReadUncommitted()), at.At), p.keeps)
}

func from(records []*kgo.Record, offset int64) []*kgo.Record {
	return slices.DeleteFunc(slices.Clone(records), func(r *kgo.Record) bool { return r.Offset < offset })
}

func TestEveryOffsetOfACompactedLogIsTranslatedToItsRecord(t *testing.T) {
	inBothModes(t, func(t *testing.T, p *pair) {
		p.source.compacted("state")
		p.options.BytesPerSecond = 8 << 10 // The map so gets several pages.
		testenv.Must(t, p.catchUp())
		originals, copies := p.source.read("state", 0, kgo.ReadCommitted()), p.target.read("state", 0, kgo.ReadUncommitted())
		translator := p.open().NewTranslator()
		for offset := range int64(61) {
			got := translator.Translate(p.ctx, kafka.TopicPartition{Topic: "state"}, migrate.Offset(offset))
			testenv.WantEqual(t, "the problem", got.Problem, migrate.Problem{})
			testenv.WantEqual(t, fmt.Sprint("what follows ", offset), contents(from(copies, int64(got.Offset)), false), contents(from(originals, offset), false))
			if p.keeps && int64(got.Offset) != offset {
				t.Errorf("%d became %d", offset, got.Offset)
			}
		}
	})
}

func TestACutoverWaitsForTheCopyAndMovesGroupsOfBothStores(t *testing.T) {
	inBothModes(t, func(t *testing.T, p *pair) {
		p.source.create("orders", 2)
		p.source.send(slices.Concat(orders("orders", 0, 0, 50), orders("orders", 1, 0, 50))...)
		p.source.dropBefore("orders", 0, 20)
		p.putZnode("old/offsets/orders/0", "70")
		p.putZnode("spark/offsets/orders", "0:33,1:50")
		wantCode(t, p.cutOver(migrate.Options{}, func(migrate.Pass) {}), migrate.CodeNotMirrored)
		testenv.Must(t, p.catchUp())
		p.source.send(orders("orders", 0, 50, 80)...)
		testenv.Eventually(t, "a commit", func() error {
			return p.source.admin.CommitAllOffsets(p.ctx, "new", kadm.Offsets{"orders": {0: {Topic: "orders", At: 45, LeaderEpoch: -1}}})
		})
		waited := 0
		testenv.Must(t, p.cutOver(migrate.Options{}, func(pass migrate.Pass) {
			if waited += pass.Waiting; waited == 3 && pass.Waiting > 0 {
				testenv.Must(t, p.catchUp())
			}
		}))
		for group, offsets := range map[string][2]int64{"old": {70, 0}, "spark": {33, 50}, "new": {45, 0}} {
			for partition, offset := range offsets {
				want := contents(from(p.source.read("orders", int32(partition), kgo.ReadCommitted()), offset), p.keeps)
				testenv.WantEqual(t, group, p.unread(group, "orders", int32(partition)), want)
			}
		}
	})
}

func TestACutoverRefusesWhatMigrateWould(t *testing.T) {
	p := newPair(t, false)
	p.source.create("orders", 1)
	p.source.send(orders("orders", 0, 0, 50)...)
	p.source.dropBefore("orders", 0, 20)
	testenv.Must(t, p.catchUp())
	for offset, code := range map[string]migrate.Code{"5": migrate.CodeTargetMissing, "51": migrate.CodeTargetMissing, "x": migrate.CodeMalformed} {
		p.putZnode("g/offsets/orders/0", offset)
		wantCode(t, p.cutOver(migrate.Options{}, func(migrate.Pass) {}), code)
	}
	p.putZnode("g/offsets/orders/0", "5")
	testenv.Must(t, p.cutOver(migrate.Options{Policy: migrate.Policy{OutOfRange: migrate.ClampOutOfRange}}, func(migrate.Pass) {}))
	testenv.WantEqual(t, "records left", len(p.unread("g", "orders", 0)), 30)

	p.source.delete("orders")
	p.source.create("orders", 1)
	p.source.send(orders("orders", 0, 100, 200)...)
	p.putZnode("h/offsets/orders/0", "30")
	wantCode(t, p.cutOver(migrate.Options{Selection: migrate.Selection{Groups: []string{"h"}}}, func(migrate.Pass) {}), CodeSourceChanged)
}

func TestATopicOpensOnceItIsQuietAndCopied(t *testing.T) {
	inBothModes(t, func(t *testing.T, p *pair) {
		p.source.create("orders", 2, "message.timestamp.type=LogAppendTime")
		p.source.send(orders("orders", 0, 0, 10)...)
		testenv.Must(t, p.catchUp())
		p.source.send(orders("orders", 1, 0, 10)...)
		passes, announced := 0, ""
		partitions, err := p.open().OpenTopics(p.ctx, 0, func(message string) { announced += message }, func([]Partition) {
			if passes++; passes == 3 {
				p.background()
			}
		})
		testenv.Must(t, errors.Join(err, FirstProblem(partitions)))
		testenv.WantPhrases(t, announced, "Topic orders is quiet")
		p.wantCopy("orders", 0)
		p.wantCopy("orders", 1)
		testenv.WantEqual(t, "the time's type", p.target.setting("orders", timestampType), "LogAppendTime")
		p.target.send(orders("orders", 0, 10, 11)...)
		testenv.Must(t, p.verify())

		p.source.send(orders("orders", 0, 11, 13)...)
		wantCode(t, p.verify(), CodeLeftBehind, "offsets 10 to 11")
		wantCode(t, p.catchUp(), CodeLeftBehind)
		testenv.WantEqual(t, "records", len(p.target.read("orders", 0, kgo.ReadUncommitted())), 11)
	})
}
