package controller

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/gregor/gregor/internal/base/wait"
	"github.com/gregor/gregor/internal/client/wire"
	"github.com/gregor/gregor/internal/cluster/roles"
	"github.com/gregor/gregor/zkmeta"
)

// pauseAfterFault keeps a fault that every controller would meet from causing a storm of elections.
const pauseAfterFault = time.Second

// Options are what a Controller needs from its broker.
type Options struct {
	Config
	BrokerID int32
	// UncleanByDefault is the broker's unclean.leader.election.enable, which a topic can override.
	UncleanByDefault bool
	// MinISRByDefault is the same for min.insync.replicas.
	MinISRByDefault int32
	// Listener names the listener that brokers reach each other on. Empty is the default one.
	Listener string
	Dialer   wire.Dialer
	// ZooKeeper returns the present session, through which requests reach a controller elsewhere.
	ZooKeeper func(context.Context) (*zkmeta.Conn, error)
	Log       logrus.FieldLogger
}

// Controller is one broker's part in controlling the cluster. It is safe for concurrent use.
type Controller struct {
	options Options
	term    atomic.Pointer[term] // nil unless this broker is the controller
}

// New returns a controller that does nothing until Run.
func New(options Options) *Controller { return &Controller{options: options} }

// Run stands for election whenever there is no controller, and serves when elected. It returns
// when ctx ends or the session is lost. Closing the session ends the term.
func (c *Controller) Run(ctx context.Context, conn *zkmeta.Conn) error {
	election := conn.Watch()
	defer election.Close()
	for {
		err := c.campaign(ctx, conn, election)
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case errors.Is(err, zkmeta.ErrSessionLost):
			return err
		case errors.Is(err, zkmeta.ErrFenced):
			c.options.Log.Info("No longer the controller")
		case err != nil:
			c.options.Log.Errorf("Cannot serve as the controller: %v", err)
			wait.Sleep(ctx, pauseAfterFault)
		}
	}
}

// campaign serves one term, or waits for another broker's to end.
func (c *Controller) campaign(ctx context.Context, conn *zkmeta.Conn, election *zkmeta.Watcher) error {
	if _, err := election.Controller(ctx); err != nil && !errors.Is(err, zkmeta.ErrMalformed) {
		return err
	}
	zk, err := roles.ElectController(ctx, conn, c.options.BrokerID)
	if errors.Is(err, zkmeta.ErrNodeExists) {
		select {
		case <-election.Changed():
		case <-conn.Lost():
		case <-ctx.Done():
		}
		return nil
	} else if err != nil {
		return err
	}

	c.options.Log.Infof("Elected controller in epoch %d", zk.Epoch())
	t := newTerm(c.options, conn, zk)
	c.term.Store(t)
	err = t.serve(ctx)
	c.term.Store(nil)
	if ctx.Err() != nil || errors.Is(err, zkmeta.ErrSessionLost) {
		return err
	}
	return errors.Join(err, zk.Resign(ctx))
}

// Stats returns the figures of at most a second ago. It never waits.
func (c *Controller) Stats() Stats {
	if t := c.term.Load(); t != nil {
		return *t.stats.Load()
	}
	return Stats{}
}
