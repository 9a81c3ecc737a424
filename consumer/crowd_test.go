package consumer_test

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"testing"

	"github.com/gregor/gregor/consumer"
	"github.com/gregor/gregor/test/testenv"
)

// crowd polls the members of one group, each on a goroutine, and keeps the books: it fails the
// test if two of them ever hold one partition.
type crowd struct {
	t *testing.T

	mu      sync.Mutex
	members map[*consumer.Consumer]func() // stops the member's polling
	owners  map[consumer.TopicPartition]*consumer.Consumer
	taken   map[consumer.TopicPartition]int // how often it was revoked or lost
	reads   map[string]int                  // by value
}

func newCrowd(t *testing.T) *crowd {
	return &crowd{
		t: t, members: map[*consumer.Consumer]func(){}, owners: map[consumer.TopicPartition]*consumer.Consumer{},
		taken: map[consumer.TopicPartition]int{}, reads: map[string]int{},
	}
}

func (g *crowd) listener() consumer.Listener {
	gain := func(_ context.Context, c *consumer.Consumer, partitions []consumer.TopicPartition) error {
		g.mu.Lock()
		defer g.mu.Unlock()
		for _, tp := range partitions {
			if g.owners[tp] != nil {
				g.t.Errorf("%s was assigned %s, which %s still holds", c.MemberID(), tp, g.owners[tp].MemberID())
			}
			g.owners[tp] = c
		}
		return nil
	}
	loss := func(_ context.Context, _ *consumer.Consumer, partitions []consumer.TopicPartition) error {
		g.mu.Lock()
		defer g.mu.Unlock()
		for _, tp := range partitions {
			delete(g.owners, tp)
			g.taken[tp]++
		}
		return nil
	}
	return consumer.Listener{Assigned: gain, Revoked: loss, Lost: loss}
}

func (g *crowd) join(config consumer.Config, topics ...string) *consumer.Consumer {
	g.t.Helper()
	return g.joinFor(config, consumer.Subscription{Topics: topics})
}

func (g *crowd) joinFor(config consumer.Config, subscription consumer.Subscription) *consumer.Consumer {
	g.t.Helper()
	c := open(g.t, config)
	subscription.Listener = g.listener()
	testenv.Must(g.t, c.Subscribe(subscription))
	g.keepPolling(c)
	return c
}

func (g *crowd) keepPolling(c *consumer.Consumer) {
	ctx, cancel := context.WithCancel(context.Background())
	var polling sync.WaitGroup
	polling.Go(func() {
		for {
			records, err := c.Poll(ctx)
			if err != nil {
				if ctx.Err() == nil {
					g.t.Errorf("poll: %v", err)
				}
				return
			}
			for _, record := range records {
				g.count(string(record.Value))
			}
		}
	})
	stop := func() { cancel(); polling.Wait() }
	g.t.Cleanup(stop)
	g.mu.Lock()
	defer g.mu.Unlock()
	g.members[c] = stop
}

func (g *crowd) count(value string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.reads[value]++
}

func (g *crowd) leave(c *consumer.Consumer) {
	g.t.Helper()
	g.mu.Lock()
	stop := g.members[c]
	delete(g.members, c)
	g.mu.Unlock()
	stop()
	testenv.Must(g.t, c.Close(testenv.Context(g.t)))
}

// awaitShares waits until the members hold so many partitions each, the largest share first.
func (g *crowd) awaitShares(want ...int) {
	g.t.Helper()
	testenv.Eventually(g.t, "the group to settle", func() error { return differs(g.shares(), want) })
}

func (g *crowd) shares() []int {
	g.mu.Lock()
	defer g.mu.Unlock()
	var sizes []int
	for member := range g.members {
		size := 0
		for _, owner := range g.owners {
			if owner == member {
				size++
			}
		}
		sizes = append(sizes, size)
	}
	slices.Sort(sizes)
	slices.Reverse(sizes)
	return sizes
}

func (g *crowd) timesTaken() map[consumer.TopicPartition]int {
	g.mu.Lock()
	defer g.mu.Unlock()
	return maps.Clone(g.taken)
}

// awaitEachOnce waits until every record below an offset has been read, and requires that none was read twice.
func (g *crowd) awaitEachOnce(end int64, partitions ...consumer.TopicPartition) {
	g.t.Helper()
	testenv.Eventually(g.t, "every record", func() error {
		g.mu.Lock()
		defer g.mu.Unlock()
		for _, tp := range partitions {
			for offset := range end {
				switch value := valueAt(tp, offset); g.reads[value] {
				case 0:
					return fmt.Errorf("nobody has read %s", value)
				case 1:
				default:
					g.t.Fatalf("%s was read %d times", value, g.reads[value])
				}
			}
		}
		return nil
	})
}
