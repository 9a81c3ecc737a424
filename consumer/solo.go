package consumer

import (
	"context"

	"github.com/gregor/gregor/consumer/internal/assign"
	"github.com/gregor/gregor/internal/base/wait"
	"github.com/gregor/gregor/internal/client/route"
)

// soloReader stands in for a membership when there is no group: it takes every partition of its
// topics as they come and go, and leaves no trace in the cluster.
type soloReader struct {
	topicView
	held *holdings
}

func (s soloReader) run(ctx context.Context) {
	var owned []TopicPartition
	for failures := 0; ctx.Err() == nil; {
		routesChanged := s.cluster.Changed()
		all, err := s.allPartitions(ctx)
		if err != nil {
			if failures++; ctx.Err() == nil && !route.Retriable(err) {
				s.held.report(err)
			}
			wait.Sleep(ctx, backoff(failures))
			continue
		}
		s.held.awaitRecall(ctx, without(owned, all))
		s.held.grant(without(all, owned))
		owned, failures = all, 0
		select {
		case <-routesChanged:
		case <-ctx.Done():
		}
	}
}

func (s soloReader) allPartitions(ctx context.Context) ([]TopicPartition, error) {
	topics, err := s.topics(ctx)
	if err != nil {
		return nil, err
	}
	counts, err := s.countPartitions(ctx, topics)
	return assign.Range([]assign.Member{{Topics: topics}}, counts)[""], err
}
