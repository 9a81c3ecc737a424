package api

import (
	"maps"
	"sync"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kerr"
)

type counters struct {
	producedBytes, fetchedBytes, convertedBytes atomic.Uint64

	mu     sync.Mutex
	errors map[string]uint64
}

func (c *counters) countError(err *kerr.Error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.errors == nil {
		c.errors = map[string]uint64{}
	}
	c.errors[err.Message]++
}

// Stats counts what was served since the broker started.
type Stats struct {
	// These are bytes of records, from producers and to consumers. FetchedBytes includes ConvertedBytes.
	ProducedBytes, FetchedBytes, ConvertedBytes uint64
	// Errors is keyed by the protocol's name, such as NOT_LEADER_FOR_PARTITION.
	Errors map[string]uint64
}

// Stats reads the counters.
func (h *Handler) Stats() Stats {
	c := &h.counters
	c.mu.Lock()
	defer c.mu.Unlock()
	return Stats{
		ProducedBytes: c.producedBytes.Load(), FetchedBytes: c.fetchedBytes.Load(), ConvertedBytes: c.convertedBytes.Load(),
		Errors: maps.Clone(c.errors),
	}
}
