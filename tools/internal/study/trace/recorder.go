package trace

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sync/semaphore"
)

// tailLength is how many exchanges stay in memory. Routine ones have as many places again, so
// that they push no others out.
const tailLength = 10_000

// Config is all optional.
type Config struct {
	// File gets every exchange. The Recorder does not close it.
	File *File
	// Chroot is the cluster's. The data of znodes outside it is never recorded.
	Chroot string
	// Observers are the names of parties that only watch, and whose reads are therefore routine.
	Observers []string
}

// Recorder owns relays, and keeps what they have seen. It is safe for concurrent use.
type Recorder struct {
	config  Config
	ctx     context.Context // Ends at Close.
	stop    context.CancelFunc
	running sync.WaitGroup
	// largeFrames bounds the memory that all connections hold for decoding.
	largeFrames *semaphore.Weighted
	topicNames  topicNames

	mu               sync.Mutex
	last             int64
	notable, routine []Exchange
	parties          map[string]*lane
	// declared has the clients that were given a relay of their own.
	declared map[string]bool
	// brokerPIDs has each broker's latest process.
	brokerPIDs map[int32]int
}

// lane is a party, for as long as an exchange in memory names it.
type lane struct {
	Party
	firstSeq int64
	uses     int
}

// New makes a Recorder that has no relays yet.
func New(config Config) *Recorder {
	r := &Recorder{config: config, largeFrames: semaphore.NewWeighted(frameBudget)}
	r.parties, r.declared, r.brokerPIDs = map[string]*lane{}, map[string]bool{}, map[int32]int{}
	r.ctx, r.stop = context.WithCancel(context.Background())
	return r
}

// Close ends every relay and its connections. Since still works afterwards.
func (r *Recorder) Close() {
	r.stop()
	r.running.Wait()
}

// Tail is the end of a trace.
type Tail struct {
	// Exchanges are in the order of Seq. They share memory with the Recorder, and must not be changed.
	Exchanges []Exchange `json:"exchanges"`
	// Last is the argument for the next call of Since.
	Last int64 `json:"last"`
	// Dropped counts the exchanges that were asked for and are no longer in memory.
	Dropped int64 `json:"dropped"`
	// Parties are those of all exchanges in memory, in the order of their first appearance.
	Parties []Party `json:"parties"`
}

// Since returns the exchanges after the one numbered seq. 0 asks for all.
func (r *Recorder) Since(seq int64) Tail {
	r.mu.Lock()
	defer r.mu.Unlock()
	seq = min(max(seq, 0), r.last)
	tail := Tail{Exchanges: slices.Concat(after(r.notable, seq), after(r.routine, seq)), Last: r.last}
	slices.SortFunc(tail.Exchanges, func(a, b Exchange) int { return cmp.Compare(a.Seq, b.Seq) })
	tail.Dropped = r.last - seq - int64(len(tail.Exchanges))
	byAppearance := func(a, b *lane) int { return cmp.Or(cmp.Compare(a.firstSeq, b.firstSeq), cmp.Compare(a.Name, b.Name)) }
	for _, lane := range slices.SortedFunc(maps.Values(r.parties), byAppearance) {
		tail.Parties = append(tail.Parties, lane.Party)
	}
	return tail
}

// Last is the sequence number of the latest exchange.
func (r *Recorder) Last() int64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.last
}

func after(exchanges []Exchange, seq int64) []Exchange {
	i, _ := slices.BinarySearchFunc(exchanges, seq+1, func(e Exchange, seq int64) int { return cmp.Compare(e.Seq, seq) })
	return exchanges[i:]
}

func (r *Recorder) record(e Exchange, from, to Party) {
	e.From, e.To = from.Name, to.Name
	observed := slices.Contains(r.config.Observers, e.From) || slices.Contains(r.config.Observers, e.To)
	e.Routine = e.Routine || observed && !e.changesSomething()

	r.mu.Lock()
	defer r.mu.Unlock()
	r.last++
	e.Seq = r.last
	r.enter(from)
	r.enter(to)
	if e.Routine {
		r.routine = r.keep(r.routine, e)
	} else {
		r.notable = r.keep(r.notable, e)
	}
	if r.config.File != nil {
		r.config.File.add(e)
	}
}

func (r *Recorder) keep(kept []Exchange, e Exchange) []Exchange {
	if len(kept) == tailLength {
		r.leave(kept[0].From)
		r.leave(kept[0].To)
		kept = kept[1:]
	}
	return append(kept, e)
}

func (r *Recorder) enter(party Party) {
	known := r.parties[party.Name]
	if known == nil {
		known = &lane{Party: party, firstSeq: r.last}
		r.parties[party.Name] = known
	}
	known.Client = cmp.Or(known.Client, party.Client)
	known.uses++
}

func (r *Recorder) leave(name string) {
	known := r.parties[name]
	known.uses--
	if known.uses == 0 {
		delete(r.parties, name)
	}
}
