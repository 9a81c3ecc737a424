package wait

import (
	"context"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
)

// Pipeline calls do for 0 to count-1, depth at a time, and stops at the first error.
// Requests that share a socket then cost about one round trip per depth.
func Pipeline(ctx context.Context, count, depth int, do func(ctx context.Context, i int) error) error {
	if count == 1 {
		return do(ctx, 0)
	}
	group, ctx := errgroup.WithContext(ctx)
	var taken atomic.Int64
	for range min(count, depth) {
		group.Go(func() error {
			for i := int(taken.Add(1)) - 1; i < count; i = int(taken.Add(1)) - 1 {
				if err := do(ctx, i); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}
