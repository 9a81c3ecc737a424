package consumer

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/gregor/gregor/internal/client/route"
)

// fetcher keeps one fetch in flight to each leader, and one lookup of starting positions.
// An answer counts only if its partition is still waiting at the offset that was asked for,
// so a seek, a rebalance or a change of leader never has to wait for a request to end.
type fetcher struct {
	*shared
	config     Config
	buffer     *buffer
	assignment *assignment
	commitSoon func()
	log        logrus.FieldLogger

	flights map[route.Broker]flight
	landed  chan landing
	workers sync.WaitGroup
}

// lookupKey is the lookup's key among the requests in flight. It is no broker, since a lookup may talk to several.
var lookupKey = route.Broker{ID: route.NoBroker}

type flight struct {
	offsets map[*cursor]int64
	abort   context.CancelFunc
}

type landing struct {
	broker   route.Broker
	outcomes []outcome
}

func (f *fetcher) run(ctx context.Context) {
	defer f.workers.Wait()
	f.flights, f.landed = map[route.Broker]flight{}, make(chan landing)
	routesChanged := f.cluster.Changed()
	for ctx.Err() == nil {
		changed := f.buffer.changed.Next()
		wanted := f.buffer.demand(time.Now())
		if !f.dispatch(ctx, wanted) {
			continue
		}
		var retry <-chan time.Time
		if !wanted.nextRetry.IsZero() {
			retry = time.After(time.Until(wanted.nextRetry))
		}
		select {
		case done := <-f.landed:
			delete(f.flights, done.broker)
			f.deliver(done.outcomes)
			if slices.ContainsFunc(done.outcomes, func(o outcome) bool { return o.uncommittedStart }) {
				f.commitSoon()
			}
		case <-routesChanged:
			routesChanged = f.cluster.Changed()
			f.buffer.hurry()
		case <-changed:
		case <-retry:
		case <-ctx.Done():
		}
	}
}

// dispatch reports false if some partition had no leader, which changes the demand.
func (f *fetcher) dispatch(ctx context.Context, wanted demand) bool {
	if _, busy := f.flights[lookupKey]; !busy && len(wanted.lookups) > 0 {
		f.launch(ctx, lookupKey, wanted.lookups, f.lookUp)
	}
	byLeader, leaderless := f.sortByLeader(ctx, wanted.reads)
	for leader, reads := range byLeader {
		current, busy := f.flights[leader]
		switch {
		case !busy:
			f.launch(ctx, leader, reads, func(ctx context.Context, reads []read) []outcome { return f.fetch(ctx, leader, reads) })
		case slices.ContainsFunc(reads, current.lacks):
			current.abort() // It may be a long poll, which the newcomer should not have to sit out.
		}
	}
	f.deliver(leaderless)
	return len(leaderless) == 0
}

func (f flight) lacks(r read) bool {
	offset, asked := f.offsets[r.cursor]
	return !asked || offset != r.offset
}

func (f *fetcher) sortByLeader(ctx context.Context, reads []read) (map[route.Broker][]read, []outcome) {
	ctx, cancel := context.WithTimeout(ctx, f.config.connection.RequestTimeout)
	defer cancel()
	byLeader := map[route.Broker][]read{}
	var leaderless []outcome
	for _, r := range reads {
		if leader, err := f.cluster.Leader(ctx, r.tp); err != nil {
			leaderless = append(leaderless, r.failed(err))
		} else {
			byLeader[leader] = append(byLeader[leader], r)
		}
	}
	return byLeader, leaderless
}

func (f *fetcher) launch(ctx context.Context, broker route.Broker, reads []read, work func(context.Context, []read) []outcome) {
	flightCtx, abort := context.WithCancel(ctx)
	offsets := make(map[*cursor]int64, len(reads))
	for _, r := range reads {
		offsets[r.cursor] = r.offset
	}
	f.flights[broker] = flight{offsets: offsets, abort: abort}
	f.workers.Go(func() {
		defer abort()
		silence := time.AfterFunc(f.config.FetchMaxWait+f.config.connection.Overdue(), func() {
			if broker == lookupKey {
				f.log.Warnf("Cannot find where to start in %s yet; still trying", reads[0].tp)
			} else {
				f.log.Warnf("The broker at %s is not answering; still waiting", broker.Addr)
			}
		})
		outcomes := work(flightCtx, reads)
		silence.Stop()
		if flightCtx.Err() != nil {
			outcomes = slices.DeleteFunc(outcomes, func(o outcome) bool { return o.err != nil })
		}
		select {
		case f.landed <- landing{broker: broker, outcomes: outcomes}:
		case <-ctx.Done():
		}
	})
}

func (f *fetcher) deliver(outcomes []outcome) {
	if slices.ContainsFunc(outcomes, func(o outcome) bool { return o.retry }) {
		f.cluster.Invalidate()
	}
	for _, o := range f.buffer.deliver(outcomes, time.Now()) {
		f.log.WithError(o.err).Warn("Cannot read a partition; still trying")
	}
}

func (r read) failed(err error) outcome {
	if r.offset == unknown {
		return outcome{read: r, err: fmt.Errorf("find where to start in %s: %w", r.tp, err), retry: transient(err)}
	}
	return outcome{read: r, err: fmt.Errorf("fetch %s at offset %d: %w", r.tp, r.offset, err), retry: transient(err)}
}
