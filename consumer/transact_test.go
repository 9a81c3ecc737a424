package consumer_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gregor/gregor/consumer"
	"github.com/gregor/gregor/producer"
	"github.com/gregor/gregor/test/testenv"
)

// copier copies a partition to another in transactions.
type copier struct {
	*testing.T
	site
	ctx      context.Context
	group    string
	from, to consumer.TopicPartition
}

func TestTransactions(t *testing.T) {
	t.Parallel()
	s, _ := startGregor(t, 1)
	transacts(t, s)
}

func transacts(t *testing.T, s site) {
	s = s.through(consumer.CoordinatorMembership)
	for name, scenario := range map[string]func(copier){
		"aborts": copier.aborts, "unknown outcome": copier.unknownOutcome, "zombie": copier.zombie, "stable offsets": copier.stableOffsets,
		"first start": copier.firstStart,
	} {
		t.Run("transactions: "+name, func(t *testing.T) {
			scenario(copier{T: t, site: s, ctx: testenv.Context(t), group: unique("g"), from: s.newPartition(t, 0), to: s.newPartition(t, 0)})
		})
	}
}

func (c copier) reading() consumer.Config {
	config := c.config(c, c.group)
	config.AutoCommit, config.MaxPollRecords = false, 2
	return config
}

func (c copier) producer() *producer.Producer {
	config := producer.DefaultConfig()
	config.Bootstrap, config.TransactionalID, config.Logger = c.bootstrap, unique("copier"), testenv.Logger(c)
	p, err := producer.New(c.ctx, config)
	testenv.Must(c, err)
	testenv.Cleanup(c, func() error { return p.Close(context.Background()) })
	return p
}

// copyThen writes the records out, and then does something more.
func (c copier) copyThen(p *producer.Producer, then func() error) func([]consumer.Record) error {
	return func(records []consumer.Record) error {
		for _, record := range records {
			testenv.Must(c, p.Send(c.ctx, producer.Record{Topic: c.to.Topic, Value: record.Value}, nil))
		}
		testenv.Must(c, p.Flush(c.ctx))
		return then()
	}
}

func nothing() error { return nil }

// wantCopies requires the source's records between two offsets, each once, and no other.
func (c copier) wantCopies(from, to int64) {
	c.Helper()
	c.produce(c, &kgo.Record{Topic: c.to.Topic, Value: []byte("end")})
	var got, want []string
	for offset := from; offset < to; offset++ {
		want = append(want, valueAt(c.from, offset))
	}
	want = append(want, "end")
	for _, record := range poll(c, assigned(c, c.config(c, ""), c.to), len(want)) {
		got = append(got, string(record.Value))
	}
	wantEqual(c, "the copies", got, want)
}

func (c copier) aborts() {
	c.fill(c, 0, 3, c.from)
	config := c.reading()
	config.Reset = consumer.Latest // Going back must not ask for the end anew.
	reader, p := assigned(c, config, c.from), c.producer()
	_, err := reader.Position(c.ctx, c.from)
	testenv.Must(c, err)
	c.fill(c, 3, 7, c.from)
	errJam := errors.New("jammed")
	for range 2 {
		wantError(c, reader.Transact(c.ctx, p, c.copyThen(p, func() error { return errJam })), errJam)
		wantError(c, reader.Transact(c.ctx, p, c.copyThen(p, func() error {
			wantError(c, p.Send(c.ctx, producer.Record{Topic: c.to.Topic, Value: make([]byte, 2<<20)}, nil), producer.ErrTooLarge)
			return nil // As one would who ignores the error.
		})), producer.ErrTooLarge)
		poll(c, reader, 1)
		reader.SeekToCommitted()
		testenv.Must(c, reader.Transact(c.ctx, p, c.copyThen(p, nothing)))
	}
	c.wantCopies(3, 7)
	wantEqual(c, "the commit", committed(c, reader), consumer.Offsets{c.from: 7})
}

// firstStart has a new group, which starts at the log's end, die in its first transaction.
func (c copier) firstStart() {
	c.fill(c, 0, 3, c.from)
	config := c.reading()
	config.Reset = consumer.NoSkip
	first, p := subscribed(c, config, c.from.Topic), c.producer()
	c.fill(c, 3, 5, c.from)
	errCrash := errors.New("crashed")
	wantError(c, first.Transact(c.ctx, p, c.copyThen(p, func() error { return errCrash })), errCrash)
	testenv.Must(c, first.Close(c.ctx))
	wantNext(c, subscribed(c, config, c.from.Topic), c.from, 3, 5)
}

// doubtful ends a transaction either way, and cannot say which.
type doubtful struct {
	*producer.Producer
	end func(context.Context) error
}

func (d doubtful) CommitTransaction(ctx context.Context) error {
	return errors.Join(d.end(ctx), producer.ErrUnknownOutcome)
}

func (c copier) unknownOutcome() {
	c.fill(c, 0, 6, c.from)
	reader, p := subscribed(c, c.reading(), c.from.Topic), c.producer()
	for _, end := range []func(context.Context) error{p.AbortTransaction, p.CommitTransaction, p.AbortTransaction, p.CommitTransaction} {
		wantError(c, reader.Transact(c.ctx, doubtful{p, end}, c.copyThen(p, nothing)), producer.ErrUnknownOutcome)
	}
	testenv.Must(c, reader.Transact(c.ctx, p, c.copyThen(p, nothing)))
	c.wantCopies(0, 6)
}

// zombie has a member put out of its group in the middle of a transaction, while another copies the same records.
func (c copier) zombie() {
	c.fill(c, 0, 4, c.from)
	config := c.reading()
	config.MaxPollInterval = 500 * time.Millisecond
	slow, p, successor := subscribed(c, config, c.from.Topic), c.producer(), c.producer()
	var stale consumer.GroupMetadata
	calls := 0
	testenv.Must(c, slow.Transact(c.ctx, p, c.copyThen(p, func() (err error) {
		if calls++; calls > 1 {
			return nil
		}
		stale, err = slow.GroupMetadata(consumer.Offsets{c.from: 2})
		testenv.Must(c, err)
		quick := subscribed(c, c.reading(), c.from.Topic)
		testenv.Must(c, quick.Transact(c.ctx, successor, c.copyThen(successor, nothing)))
		return quick.Close(c.ctx)
	})))
	c.wantCopies(0, 4)

	testenv.Must(c, p.BeginTransaction(c.ctx))
	wantError(c, p.SendOffsetsToTransaction(c.ctx, consumer.Offsets{c.from: 2}, stale), kerr.UnknownMemberID)
	wantError(c, p.CommitTransaction(c.ctx), producer.ErrAborted)
	_, err := slow.GroupMetadata(consumer.Offsets{c.to: 0})
	if !errors.Is(err, consumer.ErrNotAssigned) && !errors.Is(err, consumer.ErrFenced) {
		c.Errorf("for a partition that it does not hold: %v", err)
	}
}

// stableOffsets has a member wait for the partition whose offset is pending, and for no other.
func (c copier) stableOffsets() {
	c.fill(c, 0, 4, c.from)
	other, p := c.newPartition(c, 1), c.producer()
	testenv.Must(c, p.BeginTransaction(c.ctx))
	testenv.Must(c, p.SendOffsetsToTransaction(c.ctx, consumer.Offsets{c.from: 2}, consumer.GroupMetadata{Group: c.group, Generation: -1}))
	config := c.reading()
	config.Reset = consumer.NoSkip // Which reads the offsets before it joins, too.
	testenv.Must(c, assigned(c, config, other).CommitSync(c.ctx, consumer.Offsets{other: 0}))
	reader := subscribed(c, config, c.from.Topic, other.Topic)
	wantNext(c, reader, other, 0, 1)
	moment, cancel := context.WithTimeout(c.ctx, 100*time.Millisecond)
	defer cancel()
	if offsets, err := reader.Committed(moment, c.from); err == nil {
		c.Errorf("Committed gives %v while a transaction is open", offsets)
	}
	testenv.Must(c, p.CommitTransaction(c.ctx))
	wantEqual(c, "the commit", committed(c, reader, c.from), consumer.Offsets{c.from: 2})
	wantNext(c, reader, c.from, 2, 4)
}

func TestAConsumerThatCannotBeExactIsRefused(t *testing.T) {
	s, _ := startGregor(t, 1)
	for phrase, spoil := range map[string]func(*consumer.Config){
		"set group.id":                 func(c *consumer.Config) { c.Group = "" },
		"group.membership=coordinator": func(c *consumer.Config) { c.Membership = consumer.ZooKeeperMembership },
		"offsets.storage=kafka":        func(c *consumer.Config) { c.Storage = consumer.DualStorage },
		"enable.auto.commit=false":     func(c *consumer.Config) { c.AutoCommit = true },
		"isolation.level":              func(c *consumer.Config) { c.Isolation = consumer.ReadUncommitted },
		"TrackDone":                    func(c *consumer.Config) { c.TrackDone = true },
	} {
		config := s.config(t, unique("g"))
		config.Membership, config.AutoCommit = consumer.CoordinatorMembership, false
		spoil(&config)
		testenv.WantError(t, subscribed(t, config, "t").Transact(t.Context(), nil, nil), phrase)
	}
}
