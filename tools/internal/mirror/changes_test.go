package mirror

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/topicconfig"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/tools/internal/migrate"
)

// The tests here change a log behind the mirror's back.

func (p *pair) status() error {
	partitions, err := p.open().Status(p.ctx)
	return errors.Join(err, FirstProblem(partitions))
}

func (p *pair) openTopics() error {
	partitions, err := p.open().OpenTopics(p.ctx, 0, func(string) {}, func([]Partition) {})
	return errors.Join(err, FirstProblem(partitions))
}

// copied gives the topic "orders" some records, and copies them.
func (p *pair) copied(partitions int32, records int) {
	p.t.Helper()
	p.source.create("orders", partitions)
	p.source.send(orders("orders", 0, 0, records)...)
	testenv.Must(p.t, p.catchUp())
}

func (p *pair) awaitStop(code migrate.Code) {
	p.t.Helper()
	mapped := p.open().newOffsetMap(false)
	testenv.Eventually(p.t, "a mirror to stop", func() error {
		err := mapped.catchUp(p.ctx)
		if h := mapped.head(kafka.TopicPartition{Topic: "orders"}); err == nil && !h.stoppedFor(code) {
			return fmt.Errorf("the head is %+v, %+v", h, h.Stopped)
		}
		return err
	})
}

func TestASourceThatWasEmptyAndIsMadeAgainIsNotBridged(t *testing.T) {
	for name, viaZooKeeper := range map[string][2]bool{"by its znode": {true, true}, "by its id": {false, false}, "by its start": {true, false}} {
		t.Run(name, func(t *testing.T) {
			p := newPair(t, false)
			zooKeeper := map[bool]string{true: p.source.zooKeeper}
			p.source.create("orders", 1)
			p.source.send(orders("orders", 0, 0, 20)...)
			p.source.dropBefore("orders", 0, 20)
			p.source.zooKeeper = zooKeeper[viaZooKeeper[0]]
			testenv.Must(t, p.catchUp())
			p.source.delete("orders")
			p.source.create("orders", 1)
			p.source.send(orders("orders", 0, 100, 130)...)
			p.source.zooKeeper = zooKeeper[viaZooKeeper[1]]
			wantCode(t, p.catchUp(), CodeSourceChanged)
			p.source.dropBefore("orders", 0, 20) // Its ends no longer show it.
			for _, err := range []error{p.catchUp(), p.verify(), p.openTopics()} {
				wantCode(t, err, CodeSourceChanged)
			}
		})
	}
}

func TestASourceThatIsMadeAgainBetweenTwoFetchesIsNotBridged(t *testing.T) {
	p := newPair(t, true)
	p.copied(1, 5)
	m, tp := p.open(), kafka.TopicPartition{Topic: "orders"}
	s := m.newRunner().newShard(shardOf(tp))
	s.adopt([]assigned{{tp, topicRules{keepsOffsets: true, maxBytes: 1 << 20}}})
	round := func() {
		_, err := s.round(p.ctx, true)
		testenv.Must(t, errors.Join(err, s.recordStops(p.ctx)))
	}
	round()
	p.source.delete("orders")
	p.source.create("orders", 1)
	p.source.send(orders("orders", 0, 100, 110)...)
	s.known[tp].fetchedAt = time.Now().Add(-time.Minute)
	round()
	p.awaitStop(CodeSourceChanged)
	testenv.WantEqual(t, "records", len(p.target.read("orders", 0, kgo.ReadUncommitted())), 5)
}

// A new log takes a first batch with any sequence, and so at the wrong offset.
func TestABatchThatLandedInATargetThatWasMadeAgainIsFound(t *testing.T) {
	p := newPair(t, false)
	p.copied(1, 5)
	p.source.send(orders("orders", 0, 5, 15)...)
	m, tp := p.open(), kafka.TopicPartition{Topic: "orders"}
	s := m.newRunner().newShard(shardOf(tp))
	s.adopt([]assigned{{tp, topicRules{maxBytes: 1 << 20}}})
	s.targetsSeen = time.Now().Add(time.Hour)
	testenv.Must(t, s.resumeAll(p.ctx))
	p.target.delete("orders")
	p.target.create("orders", 1)
	p.target.span("orders", 0)
	testenv.Must(t, m.target.Refresh(p.ctx))
	_, err := s.round(p.ctx, true)
	testenv.Must(t, err)
	testenv.WantEqual(t, "records", len(p.target.read("orders", 0, kgo.ReadUncommitted())), 10)
	for _, err := range []error{p.status(), p.catchUp(), p.openTopics()} {
		wantCode(t, err, migrate.CodeRecordsDiffer)
	}
}

func TestATargetThatLosesRecordsWhileTheSourceIsIdleIsNoticed(t *testing.T) {
	p := newPair(t, false)
	p.copied(1, 5)
	p.background()
	p.source.send(orders("orders", 0, 5, 10)...)
	p.awaitStates(map[State]int{CaughtUp: 1})
	p.target.delete("orders")
	p.target.create("orders", 1)
	wantCode(t, p.openTopics(), CodeTargetLost)
	p.awaitStop(CodeTargetLost)
}

func TestCopiesThatTheTargetHasDroppedAreMissed(t *testing.T) {
	p := newPair(t, false)
	p.copied(1, 10)
	p.target.dropBefore("orders", 0, 6)
	wantCode(t, p.verify(), CodeRetention, "offsets 0 to 5")
	wantCode(t, p.openTopics(), CodeRetention)
	p.source.dropBefore("orders", 0, 6)
	testenv.Must(t, p.verify())
}

func TestADeletionThatWasNeverCopiedStopsThePartition(t *testing.T) {
	inBothModes(t, func(t *testing.T, p *pair) {
		p.source.create("state", 1, "cleanup.policy=compact", "segment.ms=1", "min.cleanable.dirty.ratio=0", "delete.retention.ms=1")
		tp, at := kafka.TopicPartition{Topic: "state"}, time.Now()
		send := func(key string, value []byte) {
			at = at.Add(time.Second)
			p.source.send(&kgo.Record{Topic: "state", Key: []byte(key), Value: value, Timestamp: at})
		}
		compactAway := func(key string) {
			testenv.Eventually(t, key+" to go", func() error {
				if send("filler", []byte("v")); slices.ContainsFunc(p.source.read("state", 0, kgo.ReadCommitted()), func(r *kgo.Record) bool { return string(r.Value) == key || r.Value == nil }) {
					return errors.New("it is there")
				}
				return nil
			})
		}
		send("kept", []byte("replaced"))
		send("user", []byte("secret"))
		p.options.TopicConfig = map[string]string{"cleanup.policy": "delete", topicconfig.MirroredSetting: fmt.Sprint(p.keeps)}
		testenv.Must(t, p.catchUp())
		send("kept", []byte("new"))
		compactAway("replaced")
		testenv.Must(t, errors.Join(p.catchUp(), p.verify()))
		send("user", nil)
		compactAway("secret")
		copyAndDie := p.open().newRunner().newShard(shardOf(tp))
		copyAndDie.adopt([]assigned{{tp, topicRules{keepsOffsets: p.keeps, maxBytes: 1 << 20, compacted: true}}})
		testenv.Eventually(t, "the copy to pass the gap", func() error {
			_, err := copyAndDie.round(p.ctx, true)
			if _, end := p.source.span("state", 0); copyAndDie.known[tp].position < end {
				return errors.Join(err, errors.New("it is behind"))
			}
			return err
		})
		wantCode(t, p.verify(), migrate.CodeRecordsDiffer, "1 key", "offset 1")
		wantCode(t, p.openTopics(), migrate.CodeRecordsDiffer)
		for _, err := range []error{p.catchUp(), p.status(), p.catchUp()} {
			wantCode(t, err, migrate.CodeRecordsDiffer, "1 key", "offset 1", "copy the topic anew")
		}
	})
}

// The copy was made from a replica that had dropped the tombstone. The one that leads now has it still.
func TestADeletionThatOnlyAnotherReplicaHadDroppedIsFound(t *testing.T) {
	p := newPair(t, false)
	m, at := p.open(), time.Now()
	for i, c := range []struct {
		source, target string // a word is a key and its value
		mapped         runs
		read           int64
		differs        bool
	}{
		{"a1 b1 a c1", "a1 b1 c1", runs{{0, 0, 2}, {3, 2, 1}}, 4, true},
		{"a1 b1 a", "a1 b1", runs{{0, 0, 2}}, 3, true},
		{"a1 b1 a", "a1 b1", runs{{0, 0, 2}}, 2, false},
		{"a1 b1 a a c1", "a1 b1 c1", runs{{0, 0, 2}, {4, 2, 1}}, 5, true},
		{"b1 a1 a c1", "b1 c1", runs{{0, 0, 1}, {3, 1, 1}}, 4, false},
		{"a1 a a c1", "a1 a c1", runs{{0, 0, 2}, {3, 2, 1}}, 4, false},
		{"a1 b1 a a2", "a1 b1 a2", runs{{0, 0, 2}, {3, 2, 1}}, 4, false},
		{"a1 b1 a c1 a2", "a1 b1 c1", runs{{0, 0, 2}, {3, 2, 1}}, 4, false},
	} {
		tp := kafka.TopicPartition{Topic: fmt.Sprint("state", i)}
		for s, words := range map[*side]string{p.source: c.source, p.target: c.target} {
			s.create(tp.Topic, 1)
			for word := range strings.FieldsSeq(words) {
				s.send(&kgo.Record{Topic: tp.Topic, Key: []byte(word[:1]), Value: append([]byte(nil), word[1:]...), Timestamp: at})
			}
		}
		only := []kafka.TopicPartition{tp}
		both := sides{tp, spansOf(p.ctx, m.source, only, route.ReadUncommitted)[tp], spansOf(p.ctx, m.target, only, route.ReadUncommitted)[tp]}
		h := head{claim: claim{Runs: c.mapped, Read: c.read}}
		_, err := m.compare(p.ctx, both, h.withTail(c.mapped), 0, c.mapped.end(), supersededMayLack)
		if c.differs {
			wantCode(t, err, migrate.CodeRecordsDiffer, "1 key", "offset 0")
		} else if err != nil {
			t.Errorf("%q and %q: %v", c.source, c.target, err)
		}
	}
}

func TestAPartitionThatComesAfterTheCutoverIsLeftBehind(t *testing.T) {
	p := newPair(t, true)
	p.copied(1, 5)
	testenv.Must(t, p.openTopics())
	_, err := p.source.admin.UpdatePartitions(p.ctx, 2, "orders")
	testenv.Must(t, err)
	p.source.span("orders", 1)
	testenv.Must(t, errors.Join(p.openTopics(), p.catchUp()))
	sideAt(t, "", p.source.bootstrap).send(orders("orders", 1, 0, 5)...)
	for _, err := range []error{p.status(), p.verify(), p.openTopics(), p.catchUp()} {
		wantCode(t, err, CodeLeftBehind, "orders-1")
	}
}

func TestAGroupDoesNotMoveIntoAnAcceptedGapNorOntoABrokenCopy(t *testing.T) {
	p := newPair(t, false)
	p.copied(1, 10)
	p.source.send(orders("orders", 0, 10, 50)...)
	p.source.dropBefore("orders", 0, 40)
	p.options.AcceptGaps = true
	testenv.Must(t, p.catchUp())
	p.putZnode("g/offsets/orders/0", "15")
	testenv.WantError(t, p.cutOver(migrate.Options{}, func(migrate.Pass) {}), "below the start")

	p.target.send(orders("orders", 0, 900, 901)...)
	p.putZnode("g/offsets/orders/0", "50")
	wantCode(t, p.cutOver(migrate.Options{}, func(migrate.Pass) {}), CodeOtherWriter)
}

func TestStartingAtTheLatestWaitsForTheCopy(t *testing.T) {
	p := newPair(t, false)
	p.copied(2, 10)
	p.source.send(orders("orders", 1, 0, 50)...)
	p.putZnode("g/offsets/orders/0", "10")
	testenv.Must(t, p.cutOver(migrate.Options{Policy: migrate.Policy{Uncommitted: migrate.LatestUncommitted}}, func(pass migrate.Pass) {
		if pass.Waiting > 0 {
			testenv.Must(t, p.catchUp())
		}
	}))
	testenv.Must(t, p.catchUp())
	testenv.WantEqual(t, "old records left", len(p.unread("g", "orders", 1)), 0)
}

func TestAFileIsNotTranslatedTwice(t *testing.T) {
	p := newPair(t, false)
	p.copied(1, 10)
	m := p.open()
	sourceID, targetID := m.ClusterIDs()
	translate := func(text string) (string, error) {
		var translated strings.Builder
		err := migrate.TranslateFile(p.ctx, testenv.WriteFile(t, "offsets", text), m.NewTranslator(), sourceID, targetID, &translated, func(string) {})
		return translated.String(), err
	}
	once, err := translate(`{"version":1,"cluster":"` + sourceID + `","offsets":[{"group":"g","topic":"orders","partition":0,"offset":7}]}`)
	testenv.Must(t, err)
	_, err = translate(once)
	wantCode(t, err, migrate.CodeOtherCluster)
}
