package consumer

import (
	"context"

	"github.com/gregor/gregor/internal/base/wait"
	"github.com/gregor/gregor/internal/client/route"
)

// soloReader stands in for a membership when there is no group: it takes every partition of its
// topics as they come and go, and leaves no trace in the cluster.
type soloReader struct {
	topicView
	assignment *assignment
}

func (s soloReader) run(ctx context.Context) {
	var owned []TopicPartition
	for failures := 0; ctx.Err() == nil; {
		routesChanged := s.cluster.Changed()
		all, err := s.allPartitions(ctx)
		if err != nil {
			failures++
			if ctx.Err() == nil && !route.Retriable(err) {
				s.assignment.report(err)
			}
			wait.Sleep(ctx, backoff.After(failures))
			continue
		}
		s.assignment.awaitRevocation(ctx, without(owned, all))
		s.assignment.grant(without(all, owned))
		owned, failures = all, 0
		select {
		case <-routesChanged:
		case <-ctx.Done():
		}
	}
}
