package fault

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"
)

const partitions = 3

// The ways in which a cluster can break its promises.
var (
	errLost       = errors.New("acknowledged record lost")
	errRepeated   = errors.New("record repeated")
	errReordered  = errors.New("records reordered")
	errChanged    = errors.New("consumed record changed")
	errSkipped    = errors.New("record never consumed")
	errWentBack   = errors.New("committed offset went back")
	errSendFailed = errors.New("send failed")
)

// stamp is a record's value: who sent it, and how many it had sent to that partition before.
type stamp struct {
	producer string
	number   int
}

func (s stamp) String() string { return s.producer + ":" + strconv.Itoa(s.number) }

func parseStamp(value []byte) stamp {
	producer, digits, _ := strings.Cut(string(value), ":")
	number, err := strconv.Atoi(digits)
	if err != nil {
		return stamp{producer: string(value), number: -1} // It matches nothing that was sent.
	}
	return stamp{producer, number}
}

// sighting is a record at the place where a client was told it is.
type sighting struct {
	partition int32
	offset    int64
	stamp     stamp
}

// commit is one attempt to commit an offset. Times are ticks of the history's clock.
type commit struct {
	offset           int64
	sentAt, answerAt int64 // answerAt stays at never unless it succeeded
}

const never = math.MaxInt64

type groupPartition struct {
	group     string
	partition int32
}

// history is what the clients of a run were told. It is safe for concurrent use.
type history struct {
	mu           sync.Mutex
	clock        int64
	acknowledged []sighting
	consumed     map[string][]sighting // by group
	commits      map[groupPartition][]*commit
	breaches     []error // those that show at once
	// latestStarts is for new groups that start at the log's end: by partition, an offset at which all had started.
	latestStarts []int64
	// mayRepeat allows for producers without idempotence, whose retries are stored again.
	mayRepeat bool
}

func newHistory() *history {
	return &history{consumed: map[string][]sighting{}, commits: map[groupPartition][]*commit{}}
}

func (h *history) now() int64 {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.clock++
	return h.clock
}

func (h *history) sent(s sighting, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if err != nil {
		h.breaches = append(h.breaches, fmt.Errorf("%w: %v to partition %d: %w", errSendFailed, s.stamp, s.partition, err))
	} else {
		h.acknowledged = append(h.acknowledged, s)
	}
}

func (h *history) received(group string, s sighting) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.consumed[group] = append(h.consumed[group], s)
}

// committing notes an attempt. Call the result if it succeeds.
func (h *history) committing(at groupPartition, offset int64) (succeeded func()) {
	c := &commit{offset: offset, sentAt: h.now(), answerAt: never}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.commits[at] = append(h.commits[at], c)
	return func() {
		now := h.now()
		h.mu.Lock()
		defer h.mu.Unlock()
		c.answerAt = now
	}
}

// fetchedOffset checks a committed offset that was asked for at a time. It may be
// below the last successful commit only if a client sent that value in a commit that can be later.
func (h *history) fetchedOffset(at groupPartition, offset, askedAt int64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	commits := h.commits[at]
	for _, last := range slices.Backward(commits) {
		if last.answerAt > askedAt {
			continue
		}
		explains := func(c *commit) bool { return c.offset == offset && c.answerAt > last.sentAt }
		if offset < last.offset && !slices.ContainsFunc(commits, explains) {
			h.breaches = append(h.breaches, fmt.Errorf("%w: %s has %d for partition %d, after %d", errWentBack, at.group, offset, at.partition, last.offset))
		}
		return
	}
}

// check compares the history with the final logs, which are indexed by partition and offset.
func (h *history) check(logs [][]stamp) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	breaches := slices.Clone(h.breaches)
	breaches = append(breaches, checkSightings(errLost, h.acknowledged, logs)...)
	for partition, log := range logs {
		breaches = append(breaches, h.checkOrder(partition, log)...)
	}
	for group, sightings := range h.consumed {
		breaches = append(breaches, checkSightings(errChanged, sightings, logs)...)
		breaches = append(breaches, h.checkCoverage(group, sightings, logs)...)
	}
	return summarize(breaches)
}

func checkSightings(kind error, sightings []sighting, logs [][]stamp) (breaches []error) {
	for _, s := range sightings {
		log, holds := logs[s.partition], "nothing"
		// A broker may confirm a batch that was sent again without saying where it is.
		if s.offset < 0 && slices.Contains(log, s.stamp) {
			continue
		}
		if s.offset >= 0 && s.offset < int64(len(log)) {
			if log[s.offset] == s.stamp {
				continue
			}
			holds = log[s.offset].String()
		}
		breaches = append(breaches, fmt.Errorf("%w: partition %d has %s at offset %d, not %v", kind, s.partition, holds, s.offset, s.stamp))
	}
	return breaches
}

func (h *history) checkOrder(partition int, log []stamp) (breaches []error) {
	seen, latest := map[stamp]bool{}, map[string]int{}
	for offset, s := range log {
		switch {
		case seen[s] && h.mayRepeat:
		case seen[s]:
			breaches = append(breaches, fmt.Errorf("%w: partition %d has %v again at offset %d", errRepeated, partition, s, offset))
		case s.number < latest[s.producer]:
			breaches = append(breaches, fmt.Errorf("%w: partition %d has %v at offset %d, after number %d", errReordered, partition, s, offset, latest[s.producer]))
		}
		seen[s], latest[s.producer] = true, max(latest[s.producer], s.number)
	}
	return breaches
}

// checkCoverage requires that a group saw every record from where it started.
func (h *history) checkCoverage(group string, sightings []sighting, logs [][]stamp) (breaches []error) {
	seen := make(map[sighting]bool, len(sightings))
	for _, s := range sightings {
		seen[s] = true
	}
	for partition, log := range logs {
		started := false
		for offset, s := range log {
			wasSeen := seen[sighting{int32(partition), int64(offset), s}]
			started = started || wasSeen || h.latestStarts == nil || int64(offset) >= h.latestStarts[partition]
			if started && !wasSeen {
				breaches = append(breaches, fmt.Errorf("%w: %s missed offset %d of partition %d", errSkipped, group, offset, partition))
			}
		}
	}
	return breaches
}

// summarize keeps the first few breaches of each kind.
func summarize(breaches []error) error {
	const shownOfEach = 3
	var shown []error
	for _, kind := range []error{errLost, errRepeated, errReordered, errChanged, errSkipped, errWentBack, errSendFailed, errAbortedRead, errCommitLost, errTorn} {
		ofKind := slices.DeleteFunc(slices.Clone(breaches), func(err error) bool { return !errors.Is(err, kind) })
		shown = append(shown, ofKind[:min(len(ofKind), shownOfEach)]...)
		if more := len(ofKind) - shownOfEach; more > 0 {
			shown = append(shown, fmt.Errorf("and %d more like that", more))
		}
	}
	return errors.Join(shown...)
}

// forgetCommits allows for a group whose offsets were put back with the ZooKeeper that holds them.
func (h *history) forgetCommits(group string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	maps.DeleteFunc(h.commits, func(at groupPartition, _ []*commit) bool { return at.group == group })
}
