package lab

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/sirupsen/logrus"

	"github.com/gregor/gregor/consumer"
	"github.com/gregor/gregor/internal/base/logging"
	"github.com/gregor/gregor/internal/kafka"
)

// member is a consumer in a group that polls by itself, and notes what happens to it.
type member struct {
	*consumer.Consumer
	name        string
	stopPolling func()

	mu    sync.Mutex
	notes notes
}

type notes struct {
	held    []kafka.TopicPartition
	revoked int
	records []consumer.Record
	logged  []string
	// gaveUp is the end of a rebalance of Kafka 0.8's kind, after which the member polls on.
	gaveUp, failure error
}

func (x *experiment) join(name string, config consumer.Config, topics ...string) *member {
	m := &member{name: name}
	logger := logging.Silent()
	logger.SetLevel(logrus.DebugLevel)
	logger.AddHook(m)
	config.ConsumerID, config.ClientID, config.Logger = name, name, logger
	m.Consumer = x.consumer(config)
	listener := consumer.Listener{Assigned: m.gain, Revoked: m.lose, Lost: m.lose}
	x.must(m.Subscribe(consumer.Subscription{Topics: topics, Listener: listener}))
	m.startPolling()
	x.atClose(func() error { m.stopPolling(); return m.seen().failure })
	return m
}

// joinAll starts the members c<from> to c<to>.
func (x *experiment) joinAll(from, to int, config consumer.Config, topics ...string) (members []*member) {
	for i := from; i <= to; i++ {
		members = append(members, x.join(fmt.Sprintf("c%d", i), config, topics...))
	}
	return members
}

func (x *experiment) leave(members ...*member) {
	for _, m := range members {
		m.stopPolling()
		x.must(m.Close(x.ctx))
	}
}

func (m *member) startPolling() {
	ctx, cancel := context.WithCancel(context.Background())
	var polling sync.WaitGroup
	m.stopPolling = func() { cancel(); polling.Wait() }
	polling.Go(func() {
		for {
			records, err := m.Poll(ctx)
			if errors.Is(err, context.Canceled) {
				return
			}
			if errors.Is(err, consumer.ErrRebalanceFailed) {
				m.note(func(n *notes) { n.gaveUp = err })
				continue
			}
			m.note(func(n *notes) { n.records, n.failure = append(n.records, records...), err })
			if err != nil {
				return
			}
		}
	})
}

func (m *member) note(change func(*notes)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change(&m.notes)
}

func (m *member) seen() (snapshot notes) {
	m.note(func(n *notes) { snapshot = *n })
	return snapshot
}

func (m *member) gain(_ context.Context, _ *consumer.Consumer, partitions []kafka.TopicPartition) error {
	m.note(func(n *notes) {
		n.held = slices.SortedFunc(slices.Values(slices.Concat(n.held, partitions)), kafka.TopicPartition.Compare)
	})
	return nil
}

func (m *member) lose(_ context.Context, _ *consumer.Consumer, partitions []kafka.TopicPartition) error {
	m.note(func(n *notes) {
		n.held = slices.DeleteFunc(slices.Clone(n.held), func(tp kafka.TopicPartition) bool { return slices.Contains(partitions, tp) })
		n.revoked += len(partitions)
	})
	return nil
}

// Levels implements logrus.Hook.
func (*member) Levels() []logrus.Level { return logrus.AllLevels }

// Fire implements logrus.Hook.
func (m *member) Fire(entry *logrus.Entry) error {
	m.note(func(n *notes) { n.logged = append(n.logged, entry.Message) })
	return nil
}

// lastLogged returns the member's latest message that has the phrase, or "".
func (m *member) lastLogged(phrase string) string {
	for _, message := range slices.Backward(m.seen().logged) {
		if strings.Contains(message, phrase) {
			return message
		}
	}
	return ""
}

// shares are the partitions of each member, in the members' order.
type shares [][]kafka.TopicPartition

// settle waits for the end of a rebalance: each partition has one owner, nobody is idle without
// need, and no share is ahead of another by more than one partition of each topic.
func (x *experiment) settle(members []*member, topics, partitions int) (held shares) {
	x.until("the group has settled", func() bool {
		held = nil
		for _, m := range members {
			seen := m.seen()
			if x.must(seen.failure); m.MemberID() == "" {
				return false
			}
			held = append(held, seen.held)
		}
		owned := slices.SortedFunc(slices.Values(slices.Concat(held...)), kafka.TopicPartition.Compare)
		return len(owned) == partitions && len(slices.Compact(owned)) == partitions &&
			held.idle() == max(0, len(members)-partitions) && held.skew() <= topics
	})
	return held
}

func (s shares) sizes() (sizes []int) {
	for _, share := range s {
		sizes = append(sizes, len(share))
	}
	return sizes
}

func (s shares) skew() int { return slices.Max(s.sizes()) - slices.Min(s.sizes()) }

func (s shares) idle() (count int) {
	for _, share := range s {
		if len(share) == 0 {
			count++
		}
	}
	return count
}

// cells gives each share as a table's cell of partition numbers.
func (s shares) cells() string {
	var cells []string
	for _, share := range s {
		var numbers []string
		for _, tp := range share {
			numbers = append(numbers, strconv.Itoa(int(tp.Partition)))
		}
		cells = append(cells, strings.ReplaceAll(list(numbers), ",", ""))
	}
	return strings.Join(cells, "\t")
}
