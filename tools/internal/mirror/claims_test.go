package mirror

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"pgregory.net/rapid"

	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/record"
	"github.com/gregor/gregor/test/testenv"
)

// A write that was under way when its claim was given up may land all the same.
func TestWhicheverOfTwoRivalClaimsWasWrittenIsFoundFromTheRecords(t *testing.T) {
	for _, lateWriteLands := range []bool{true, false} {
		t.Run(fmt.Sprint(lateWriteLands), func(t *testing.T) {
			p := newPair(t, false)
			p.source.create("state", 1, "cleanup.policy=compact,delete", "segment.ms=1", "min.cleanable.dirty.ratio=0", "min.compaction.lag.ms=86400000")
			testenv.Must(t, p.catchUp())
			records := orders("state", 0, 0, 6)
			records[1].Key = records[4].Key
			p.source.send(records...)
			m, tp := p.open(), kafka.TopicPartition{Topic: "state"}
			l := newLedger(m.target, shardOf(tp))
			claimAll := func() parcel {
				var fetched route.Fetched
				for batch, err := range m.source.Batches(p.ctx, tp, 0, 6, route.ReadCommitted) {
					testenv.Must(t, err)
					fetched.Records = append(fetched.Records, batch...)
				}
				made, err := pack(packing{oneBatch: true, maxBytes: 1 << 20, maxRuns: 99, maxBatches: 99}, new(record.Builder), fetched, 0, 0)
				testenv.Must(t, errors.Join(err, l.catchUp(p.ctx)))
				h, _ := l.heads[tp].extended(0, made.claim)
				testenv.Must(t, l.write(p.ctx, []entry{{tp: tp, head: h}}))
				return made
			}
			before := claimAll()
			p.source.set("state", "min.compaction.lag.ms", "0")
			p.source.send(&kgo.Record{Topic: "state", Key: []byte("last"), Value: []byte("v"), Timestamp: time.Now().Add(time.Minute)})
			testenv.Eventually(t, "compaction", func() error {
				if len(p.source.read("state", 0, kgo.ReadCommitted())) != 6 {
					return errors.New("offset 1 is still there")
				}
				return nil
			})
			written, want := claimAll(), 6
			testenv.WantEqual(t, "rivals", len(l.heads[tp].Rivals), 1)
			if lateWriteLands {
				written, want = before, 7
			}
			d := &delivery{tp: tp, numbering: &numbering{}, batches: written.batches}
			newCourier(m.target).deliver(p.ctx, []*delivery{d}, time.Now().Add(time.Hour))
			p.source.dropBefore("state", 0, 6) // So the source has nothing left to tell by.
			testenv.Must(t, errors.Join(d.err, p.catchUp(), p.verify()))
			testenv.WantEqual(t, "records", len(p.target.read("state", 0, kgo.ReadUncommitted())), want)
		})
	}
}

// logOf makes a seeded log of every kind of batch that a fetch can hold, and says which offsets a consumer is to see.
func logOf(t *rapid.T) (batches []record.Batch, visible []int64) {
	for next := rapid.Int64Range(0, 3).Draw(t, "start"); len(batches) < 12; {
		var builder record.Builder
		span := int64(0)
		for range rapid.IntRange(0, 5).Draw(t, "records") {
			span += rapid.SampledFrom([]int64{0, 0, 0, 2}).Draw(t, "gap")
			builder.AddAt(span, rapid.SampledFrom([]int64{7, 7, -1}).Draw(t, "time"), nil, fmt.Append(nil, next+span), nil)
			visible, span = append(visible, next+span), span+1
		}
		span = max(1, span+rapid.SampledFrom([]int64{0, 0, 1}).Draw(t, "tail"))
		batch, err := builder.FinishOver(int32(span), rapid.SampledFrom([]record.Codec{record.None, record.Snappy}).Draw(t, "codec"))
		if err != nil {
			t.Fatal(err)
		}
		batch.Stamp(next, 0)
		batches, next = append(batches, batch), next+span+rapid.SampledFrom([]int64{0, 0, 4, 3 * widestBatch}).Draw(t, "between")
	}
	return batches, visible
}

// Rounds fetch any amount, and any part of each lands.
func TestTheMapIsTrueHoweverRoundsAreCutShort(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		source, visible := logOf(t)
		keeps := rapid.Bool().Draw(t, "keeps")
		oneBatch := !keeps && rapid.Bool().Draw(t, "one batch")
		h := head{KeepsOffsets: keeps, claim: claim{Runs: runs{{0, 0, 0}}}}
		var paged runs
		var end int64
		var copied []int64
		places := map[int64]int64{}
		for rounds := 0; h.position(end) <= source[len(source)-1].LastOffset(); rounds++ {
			var fetched route.Fetched
			first := slices.IndexFunc(source, func(b record.Batch) bool { return b.LastOffset() >= h.position(end) })
			for _, batch := range source[first:min(len(source), first+rapid.IntRange(1, 4).Draw(t, "batches"))] {
				fetched.Records = append(fetched.Records, batch...)
			}
			how := packing{keepsOffsets: keeps, maxBytes: rapid.SampledFrom([]int{140, 9999}).Draw(t, "limit"), maxRuns: rapid.IntRange(1, 9).Draw(t, "runs"), maxBatches: 99, oneBatch: oneBatch}
			p, err := pack(how, new(record.Builder), fetched, h.position(end), end)
			var page runs
			if h, page = h.extended(end, p.claim); err != nil || !oneBatch && len(h.Rivals) > 0 || oneBatch && len(p.batches) > 1 {
				t.Fatalf("%v, with %d batches and rivals %v", err, len(p.batches), h.Rivals)
			}
			paged = append(paged, page...)
			if rounds < 20 {
				p.batches = p.batches[:rapid.IntRange(0, len(p.batches)).Draw(t, "landed")]
			}
			for _, batch := range p.batches {
				batch.SetProducer(record.MirrorProducerID, 0, 0)
				rules := record.Rules{ProduceVersion: 8, MaxBatchBytes: 9999, MaxDecompressed: 9999, Latest: 7, Mirrored: keeps}
				if _, err := record.Admit(slices.Clone(batch.Batch), rules); err != nil || batch.BaseOffset() != end {
					t.Fatalf("a batch for %d, at %d: %v", batch.BaseOffset(), end, err)
				}
				for r := range batch.Records(9999) {
					original, _ := strconv.ParseInt(string(r.Value), 10, 64)
					copied, places[original] = append(copied, original), r.Offset
				}
				end = batch.LastOffset() + 1
			}
		}
		if !slices.Equal(copied, visible) {
			t.Fatalf("copied %v of %v", copied, visible)
		}
		for original, place := range places {
			if target, exact := append(paged, h.Runs...).targetOf(original); !exact || target != place || keeps && place != original {
				t.Fatalf("%d is at %d, and the map says %d", original, place, target)
			}
		}
	})
}

func TestARecordThatOnlyAnotherReplicaHadCompactedIsNoDifference(t *testing.T) {
	for lenient, differs := range map[leniency]bool{noneMayLack: true, anyMayLack: false} {
		w := walk{mapped: runs{{0, 0, 1}, {2, 1, 1}}, lenient: lenient, next: &record.Record{Offset: 1}}
		testenv.WantEqual(t, "a difference", w.find(&record.Record{Offset: 1}) != nil, differs)
	}
}
