package mirror

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/tools/internal/migrate"
)

// transact commits two transactions in three, from two producers whose batches are interleaved.
func (s *side) transact(topic string) {
	var producers [2]*kgo.Client
	for i := range producers {
		producers[i] = s.newClient(kgo.TransactionalID(fmt.Sprint("t", i)), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchCompression(kgo.Lz4Compression()))
	}
	for round := range 15 {
		for i, producer := range producers {
			testenv.Must(s.t, producer.BeginTransaction())
			testenv.Must(s.t, producer.ProduceSync(s.ctx, orders(topic, 0, 1000+(round*2+i)*20, 1000+(round*2+i+1)*20)...).FirstErr())
		}
		for i, producer := range producers {
			testenv.Must(s.t, producer.EndTransaction(s.ctx, (round*2+i)%3 != 2))
		}
	}
}

func TestOnlyCommittedRecordsAreCopiedAndAnOpenTransactionIsWaitedFor(t *testing.T) {
	inBothModes(t, func(t *testing.T, p *pair) {
		p.source.create("payments", 1)
		p.source.transact("payments")
		slow := p.source.newClient(kgo.TransactionalID("slow"))
		testenv.Must(t, slow.BeginTransaction())
		testenv.Must(t, slow.ProduceSync(p.ctx, orders("payments", 0, 2000, 2003)...).FirstErr())
		p.background()
		_, end := p.source.span("payments", 0)
		testenv.Eventually(t, "the copy to reach the open transaction", func() error {
			partitions, err := p.open().Status(p.ctx)
			if err == nil && (partitions[0].State != Copying || partitions[0].Lag != 3) {
				return fmt.Errorf("it is %v with a lag of %v", partitions[0].State, partitions[0].Lag)
			}
			return err
		})
		testenv.Must(t, slow.EndTransaction(p.ctx, kgo.TryCommit))
		p.source.send(orders("payments", 0, 2003, 2004)...)
		p.awaitStates(map[State]int{CaughtUp: 1})
		p.wantCopy("payments", 0)
		testenv.Must(t, p.verify())

		const aMarker, anAbortedRecord = 40, 50
		offsets := []int64{aMarker, anAbortedRecord, end}
		for _, offset := range offsets {
			p.putZnode(fmt.Sprintf("at%d/offsets/payments/0", offset), fmt.Sprint(offset))
		}
		testenv.Must(t, p.cutOver(migrate.Options{}, func(migrate.Pass) {}))
		for _, offset := range offsets {
			want := contents(from(p.source.read("payments", 0, kgo.ReadCommitted()), offset), p.keeps)
			testenv.WantEqual(t, "what is unread", p.unread(fmt.Sprint("at", offset), "payments", 0), want)
		}
	})
}

func TestTheStateOfTransactionsIsNotMirrored(t *testing.T) {
	p := newPair(t, true)
	p.source.create("payments", 1)
	p.source.transact("payments")
	m := p.open()
	m.options.TopicPattern = regexp.MustCompile(".*")
	selected, err := m.topics(p.ctx)
	testenv.Must(t, err)
	testenv.WantEqual(t, "what a pattern selects", selected, []string{"payments"})
	m.options.Topics = []string{kafka.TransactionsTopic}
	if _, err := m.topics(p.ctx); err == nil || !strings.Contains(err.Error(), "cannot be mirrored") {
		t.Errorf("naming it gives %v", err)
	}
}
