package consumer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gregor/gregor/consumer/internal/assign"
	"github.com/gregor/gregor/internal/cluster/roles"
	"github.com/gregor/gregor/zkmeta"
)

// eagerRebalancer is Kafka08Rebalance for one session. Its faults are Kafka 0.8's, and on purpose.
type eagerRebalancer struct {
	*zkMember
	session *zkmeta.Conn
	group   *zkmeta.Watcher
	id      string
	held    [][]TopicPartition // by stream
}

// failedTry is a reason to try again, where any other error ends the session.
type failedTry struct{ error }

func (m *zkMember) rebalanceEagerly(ctx context.Context, session *zkmeta.Conn, id string) error {
	r := &eagerRebalancer{zkMember: m, session: session, group: session.Watch(), id: id, held: make([][]TopicPartition, len(m.streams))}
	defer r.group.Close()
	for {
		if err := r.tryRepeatedly(ctx); err != nil {
			return err
		}
		if err := await(ctx, session, r.group.Changed()); err != nil {
			return err
		}
	}
}

// await waits for an event, unless the membership ends first.
func await[T any](ctx context.Context, session *zkmeta.Conn, event <-chan T) error {
	select {
	case <-event:
		return nil
	case <-session.Lost():
		return zkmeta.ErrSessionLost
	case <-ctx.Done():
		return ctx.Err()
	}
}

// tryRepeatedly leaves the member registered when it gives up, so the others still plan a share for it.
func (r *eagerRebalancer) tryRepeatedly(ctx context.Context) error {
	tries := r.config.RebalanceMaxRetries
	var failure failedTry
	for try := 1; try <= tries; try++ {
		r.log.Infof("Rebalancing: try %d of %d", try, tries)
		if err := r.try(ctx); !errors.As(err, &failure) {
			return err
		}
		r.log.Infof("Try %d of %d failed: %v", try, tries, failure)
		if err := await(ctx, r.session, time.After(r.config.RebalanceBackoff)); err != nil {
			return err
		}
	}
	for _, stream := range r.streams {
		stream.report(fmt.Errorf("%s %w after %d retries: %w", r.id, ErrRebalanceFailed, tries, failure.error))
	}
	return nil
}

func (r *eagerRebalancer) try(ctx context.Context) error {
	if err := r.stopAndCommit(ctx); err != nil {
		return err
	}
	if err := r.releaseAll(ctx); err != nil {
		return err
	}
	plan, err := r.readPlan(ctx, r.group, r.id)
	if err != nil {
		return err
	}
	var share []TopicPartition
	for stream := range r.streams {
		share = append(share, plan[assign.ThreadID(r.id, stream)]...)
	}
	// The last owner may commit between this and the claim. Those records are then read again.
	// A partition whose offset cannot be read is left to the fetcher, which reports why.
	starts := r.store.read(ctx, r.streams[0].whoAmI(), share).Offsets()
	if err := r.claimAll(ctx, plan); err != nil {
		return err
	}
	for stream, assignment := range r.streams {
		assignment.grantFrom(r.held[stream], starts)
	}
	return nil
}

// stopAndCommit takes every partition from the streams, also those that will come back.
func (r *eagerRebalancer) stopAndCommit(ctx context.Context) error {
	stopped := make(chan struct{}, len(r.streams))
	for stream, assignment := range r.streams {
		assignment.revoke(r.held[stream], func() { stopped <- struct{}{} })
	}
	for range r.streams {
		if err := await(ctx, r.session, stopped); err != nil {
			return err
		}
	}
	return nil
}

func (r *eagerRebalancer) releaseAll(ctx context.Context) error {
	for _, tp := range slices.Concat(r.held...) {
		if err := roles.Release(ctx, r.session, r.config.Group, tp); err != nil {
			return err
		}
	}
	clear(r.held)
	return nil
}

// claimAll gets the whole share or none of it.
func (r *eagerRebalancer) claimAll(ctx context.Context, plan assign.Plan) error {
	for stream := range r.streams {
		thread := assign.ThreadID(r.id, stream)
		for _, tp := range plan[thread] {
			switch err := roles.Claim(ctx, r.session, r.config.Group, tp, thread); {
			case errors.Is(err, zkmeta.ErrNodeExists):
				if err := r.releaseAll(ctx); err != nil {
					return err
				}
				return failedTry{err}
			case err != nil:
				return err
			}
			r.held[stream] = append(r.held[stream], tp)
		}
	}
	return nil
}

// requireSameTopics is what Kafka 0.8's round-robin asks of a group: that each thread reads every topic.
func requireSameTopics(threads []assign.Member, topics int) error {
	for _, thread := range threads {
		if len(thread.Topics) < topics {
			return failedTry{fmt.Errorf("round-robin needs every thread to read the same topics, and %s reads %d of %d", thread.ID, len(thread.Topics), topics)}
		}
	}
	return nil
}
