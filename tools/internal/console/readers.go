package console

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gregor/gregor/consumer"
	"github.com/gregor/gregor/internal/base/logging"
	"github.com/gregor/gregor/internal/base/wait"
)

const (
	maxReaders = 16
	// A reader takes 50 records a second, slowly enough for its lag to be watched.
	readerBatch, readerRest = 10, 200 * time.Millisecond
)

// reader is a consumer that was added from the page.
type reader struct {
	Name       string              `json:"name"`
	Group      string              `json:"group"`
	Topic      string              `json:"topic"`
	Membership consumer.Membership `json:"membership"`

	stop context.CancelFunc
	left chan error
}

func (p *playground) addReader(ctx context.Context, a action) error {
	r := &reader{Group: a.Group, Topic: a.Topic, Membership: consumer.Membership(a.Membership), left: make(chan error, 1)}
	subscription := consumer.Subscription{Topics: []string{a.Topic}}
	switch err := subscription.Validate(); {
	case err != nil:
		return badRequest("%v", err)
	case r.Group == "":
		return badRequest("a consumer needs a group")
	case r.Membership != consumer.ZooKeeperMembership && r.Membership != consumer.CoordinatorMembership:
		return badRequest("membership %q is not zookeeper or coordinator", r.Membership)
	}
	if err := p.checkTopicExists(ctx, a.Topic); err != nil {
		return err
	}
	config, err := p.nameReader(r)
	if err != nil {
		return err
	}
	c, err := consumer.New(ctx, config)
	if err != nil {
		return err
	}
	if err := c.Subscribe(subscription); err != nil {
		return errors.Join(err, c.Close(ctx))
	}
	if !p.startReader(r, c) {
		return errors.Join(badRequest("the console runs at most %d consumers", maxReaders), c.Close(ctx))
	}
	p.board.note(eventf(toneAction, "you added consumer %s to group %s", r.Name, r.Group))
	return nil
}

// nameReader gives the reader the next name, which is also its lane's in a trace, and returns its settings.
func (p *playground) nameReader(r *reader) (consumer.Config, error) {
	r.Name = fmt.Sprintf("c%d", p.readersMade.Add(1))
	zooKeeper, err := p.cluster.ZooKeeperFor(r.Name)
	config := consumer.DefaultConfig()
	config.Logger = logging.Silent()
	config.ZooKeeper, config.Group, config.Membership = zooKeeper, r.Group, r.Membership
	config.ClientID, config.Reset, config.MaxPollRecords = r.Name, consumer.Earliest, readerBatch
	config.AutoCommit, config.AutoCommitInterval, config.PrefetchBytes = true, time.Second, 1<<20
	if r.Membership == consumer.ZooKeeperMembership {
		config.ConsumerID = r.Name
	}
	return config, err
}

func (p *playground) startReader(r *reader, c *consumer.Consumer) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.readers) >= maxReaders {
		return false
	}
	ctx, stop := context.WithCancel(context.Background())
	r.stop, p.readers = stop, append(p.readers, r)
	go func() { r.left <- p.read(ctx, r.Name, c) }()
	return true
}

// read polls until ctx ends, and then leaves the group. It tells of each run of failures once.
func (p *playground) read(ctx context.Context, name string, c *consumer.Consumer) error {
	for failing := false; wait.Sleep(ctx, readerRest); {
		_, err := c.Poll(ctx)
		if err != nil && !failing && ctx.Err() == nil {
			p.board.note(eventf(toneWarn, "consumer %s: %s", name, explain(err)))
		}
		failing = err != nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
	defer cancel()
	return c.CommitAndClose(ctx)
}

func (p *playground) removeReader(name string) error {
	p.mu.Lock()
	i := slices.IndexFunc(p.readers, func(r *reader) bool { return r.Name == name })
	if i < 0 {
		p.mu.Unlock()
		return badRequest("the console has no consumer %q", name)
	}
	r := p.readers[i]
	p.readers = slices.Delete(p.readers, i, i+1)
	p.mu.Unlock()

	p.board.note(eventf(toneAction, "you removed consumer %s from group %s", r.Name, r.Group))
	r.stop()
	return <-r.left
}

// close ends the readers. No action may be under way.
func (p *playground) close() {
	readers := p.view().Consumers
	for _, r := range readers {
		r.stop()
	}
	for _, r := range readers {
		if err := <-r.left; err != nil {
			p.board.log.WithError(err).Warnf("console: consumer %s did not leave cleanly", r.Name)
		}
	}
}
