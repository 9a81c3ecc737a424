package fault

import (
	"errors"
	"fmt"
	"slices"
	"sync"
)

// The ways in which transactions can break their promises.
var (
	errAbortedRead = errors.New("record of an open or aborted transaction read")
	errCommitLost  = errors.New("committed transaction lost")
	errTorn        = errors.New("transaction torn")
	errHanging     = errors.New("transaction left hanging")
)

// outcome is what a client knows of its transaction.
type outcome int

const (
	uncommitted outcome = iota // It is open or aborted: the client has not asked to commit.
	inDoubt                    // The client has asked, and was not told that it succeeded.
	committed
)

// transaction is one attempt to process some input. Its number is its index in the history.
type transaction struct {
	application string
	// results is how many it writes. It also writes its number under key to the compacted topic.
	results int
	key     string
	outcome outcome
}

// position is the place of a record in the input.
type position struct {
	partition int32
	offset    int64
}

// result is what a transaction made of one input, and where a reader found that.
type result struct {
	at          position
	transaction int
	input       position
}

func (r result) value() []byte {
	return fmt.Append(nil, r.transaction, r.input.partition, r.input.offset)
}

func parseResult(at position, value []byte) result {
	r := result{at: at}
	if _, err := fmt.Sscan(string(value), &r.transaction, &r.input.partition, &r.input.offset); err != nil {
		r.transaction = -1 // It matches nothing that was written.
	}
	return r
}

// results has each partition's, in the order that they were read.
type results map[int32][]result

// output is what a reader of committed records finds in the end.
type output struct {
	results results
	// latest has the number of the transaction that last wrote each key of the compacted topic.
	latest map[string]int
}

// txnHistory is what the transactional clients of a run did and read. It is safe for concurrent use.
type txnHistory struct {
	mu           sync.Mutex
	transactions []transaction
	read         map[string]results // by live reader
	breaches     []error            // those that show at once
}

func (h *txnHistory) begin(t transaction) (number int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.transactions = append(h.transactions, t)
	return len(h.transactions) - 1
}

func (h *txnHistory) count() int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return len(h.transactions)
}

func (h *txnHistory) learn(number int, o outcome) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.transactions[number].outcome = o
}

// saw checks a record at the moment that it is read, since a commit may yet follow.
func (h *txnHistory) saw(reader string, number int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if number < 0 || number >= len(h.transactions) || h.transactions[number].outcome == uncommitted {
		h.breaches = append(h.breaches, fmt.Errorf("%w: %s got one of transaction %d", errAbortedRead, reader, number))
	}
}

func (h *txnHistory) received(reader string, r result) {
	h.saw(reader, r.transaction)
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.read == nil {
		h.read = map[string]results{}
	}
	if h.read[reader] == nil {
		h.read[reader] = results{}
	}
	h.read[reader][r.at.partition] = append(h.read[reader][r.at.partition], r)
}

// hasReached reports whether a live reader has come as far as the last of these results.
func (h *txnHistory) hasReached(reader string, final results) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	for partition, want := range final {
		got := h.read[reader][partition]
		if len(got) == 0 || got[len(got)-1].at.offset < want[len(want)-1].at.offset {
			return false
		}
	}
	return true
}

func (h *txnHistory) outcomes() map[outcome]int {
	h.mu.Lock()
	defer h.mu.Unlock()
	counts := map[outcome]int{}
	for _, t := range h.transactions {
		counts[t.outcome]++
	}
	return counts
}

// breachesSoFar are those that need no final read.
func (h *txnHistory) breachesSoFar() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	return summarize(h.breaches)
}

// check compares the history with the output. Each application must have processed the input up to its ends.
func (h *txnHistory) check(final output, applications []string, inputEnds []int64) error {
	found := map[int]int{}
	for _, inPartition := range final.results {
		for _, r := range inPartition {
			h.saw("the final read", r.transaction)
			found[r.transaction]++
		}
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	breaches := slices.Concat(h.breaches, h.checkWhole(found), h.checkLatest(found, final.latest))
	for _, application := range applications {
		breaches = append(breaches, h.checkOnce(application, final.results, inputEnds)...)
	}
	for reader, read := range h.read {
		breaches = append(breaches, checkSameResults(reader, read, final.results)...)
	}
	return summarize(breaches)
}

func (h *txnHistory) checkWhole(found map[int]int) (breaches []error) {
	for number, t := range h.transactions {
		switch count := found[number]; {
		case count == 0 && t.outcome == committed:
			breaches = append(breaches, fmt.Errorf("%w: number %d of %s", errCommitLost, number, t.application))
		case count != 0 && count != t.results:
			breaches = append(breaches, fmt.Errorf("%w: number %d of %s has %d of its %d results", errTorn, number, t.application, count, t.results))
		}
	}
	return breaches
}

// checkLatest relies on a key belonging to one transactional id, whose transactions commit in the order of their numbers.
func (h *txnHistory) checkLatest(found map[int]int, latest map[string]int) (breaches []error) {
	want := map[string]int{}
	for number, t := range h.transactions {
		if found[number] > 0 {
			want[t.key] = number
		}
	}
	for key, number := range want {
		if got, has := latest[key]; !has || got != number {
			breaches = append(breaches, fmt.Errorf("%w: number %d is not the latest of key %s in the compacted topic", errTorn, number, key))
		}
	}
	for key, number := range latest {
		if found[number] == 0 {
			breaches = append(breaches, fmt.Errorf("%w: number %d has key %s in the compacted topic, and no results", errTorn, number, key))
		}
	}
	return breaches
}

func (h *txnHistory) checkOnce(application string, final results, inputEnds []int64) (breaches []error) {
	processedBy := map[position][]int{}
	for _, inPartition := range final {
		for _, r := range inPartition {
			if r.transaction >= 0 && r.transaction < len(h.transactions) && h.transactions[r.transaction].application == application {
				processedBy[r.input] = append(processedBy[r.input], r.transaction)
			}
		}
	}
	for partition, end := range inputEnds {
		for offset := range end {
			switch numbers := processedBy[position{int32(partition), offset}]; {
			case len(numbers) == 0:
				breaches = append(breaches, fmt.Errorf("%w: %s has no result for offset %d of partition %d", errSkipped, application, offset, partition))
			case len(numbers) > 1:
				breaches = append(breaches, fmt.Errorf("%w: %s processed offset %d of partition %d in transactions %v", errRepeated, application, offset, partition, numbers))
			}
		}
	}
	return breaches
}

// checkSameResults gives the first difference in each partition.
func checkSameResults(reader string, read, final results) (breaches []error) {
	for partition := range int32(partitions) {
		got, want := read[partition], final[partition]
		for len(got) > 0 && len(want) > 0 && got[0] == want[0] {
			got, want = got[1:], want[1:]
		}
		switch {
		case len(got) > 0 && (len(want) == 0 || got[0].at.offset <= want[0].at.offset):
			breaches = append(breaches, fmt.Errorf("%w: %s got %+v, which the final read has not in that place", errChanged, reader, got[0]))
		case len(want) > 0:
			breaches = append(breaches, fmt.Errorf("%w: %s missed %+v", errSkipped, reader, want[0]))
		}
	}
	return breaches
}
