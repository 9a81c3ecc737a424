// Package perf is the load behind producer-perf-test and consumer-perf-test. It prints the lines
// that Kafka's tools print, so that scripts which read those keep working.
package perf

import (
	"math"
	"time"
)

// megabyte is Kafka's MB.
const megabyte = 1 << 20

// tally counts records over a span of time.
type tally struct {
	since          time.Time
	records, bytes int64
	latencySum     float64 // Milliseconds, since a Duration would overflow in a long run.
	slowest        time.Duration
}

func (t *tally) add(bytes int, latency time.Duration) {
	t.records++
	t.bytes += int64(bytes)
	t.latencySum += millis(latency)
	t.slowest = max(t.slowest, latency)
}

func (t *tally) megabytes() float64 { return float64(t.bytes) / megabyte }

func (t *tally) meanLatency() float64 { return t.latencySum / float64(max(t.records, 1)) }

func millis(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

func perSecond[N int64 | float64](amount N, took time.Duration) float64 {
	if took <= 0 {
		return 0
	}
	return float64(amount) / took.Seconds()
}

// histogram counts latencies by whole milliseconds. Its size depends on the slowest, not on how many.
type histogram struct {
	counts []int64
	total  int64
}

// histogramLimit is where longer latencies are counted.
const histogramLimit = 10 * time.Minute

func (h *histogram) add(latency time.Duration) {
	bucket := int(min(latency, histogramLimit).Milliseconds())
	if missing := bucket + 1 - len(h.counts); missing > 0 {
		h.counts = append(h.counts, make([]int64, missing)...)
	}
	h.counts[bucket]++
	h.total++
}

// quantile returns the least milliseconds within which that share of the latencies fell.
func (h *histogram) quantile(share float64) int {
	left := int64(math.Ceil(share * float64(h.total)))
	for bucket, count := range h.counts {
		if left -= count; left <= 0 {
			return bucket
		}
	}
	return 0
}
