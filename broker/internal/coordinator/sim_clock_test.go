package coordinator

import (
	"iter"
	"math/rand/v2"
	"slices"
	"sort"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
)

// scheduler runs processes one at a time on a clock of its own, so that a seed decides everything.
type scheduler struct {
	*rand.Rand
	now    time.Time
	events []event // by time, the next one last
	// suspend parks the running process until resume is called.
	suspend, resume func()
	// healed ends the network's faults.
	healed bool
}

type event struct {
	at  time.Time
	run func()
}

const requestTimeout = 60 * time.Millisecond

func (s *scheduler) after(delay time.Duration, run func()) {
	at := s.now.Add(delay)
	i := sort.Search(len(s.events), func(i int) bool { return !s.events[i].at.After(at) })
	s.events = slices.Insert(s.events, i, event{at, run})
}

// drain returns when nothing is left to happen.
func (s *scheduler) drain() {
	for len(s.events) > 0 {
		next := s.events[len(s.events)-1]
		s.events = s.events[:len(s.events)-1]
		s.now = next.at
		next.run()
	}
}

func (s *scheduler) spawn(delay time.Duration, process func()) {
	var resume, suspend func()
	step, _ := iter.Pull(func(yield func(struct{}) bool) {
		suspend = func() { yield(struct{}{}) }
		s.suspend = suspend
		process()
	})
	resume = func() {
		s.suspend, s.resume = suspend, resume
		step()
	}
	s.after(delay, resume)
}

func (s *scheduler) sleep(length time.Duration) {
	s.after(length, s.resume)
	s.suspend()
}

func (s *scheduler) upTo(most time.Duration) time.Duration {
	return 1 + time.Duration(s.Int64N(int64(most)))
}

// fault happens once in so many times, until the world has healed.
func (s *scheduler) fault(oneIn int) bool { return !s.healed && s.IntN(oneIn) == 0 }

// latency is now and then far longer than anyone waits.
func (s *scheduler) latency() time.Duration {
	if s.fault(25) {
		return s.upTo(4 * requestTimeout)
	}
	return s.upTo(2 * time.Millisecond)
}

// call serves a request in another process. One that is given up on may still be served later.
func (s *scheduler) call(serve func() error) (err error) {
	caller, answered := s.resume, false
	answer := func(result error) {
		if !answered {
			answered, err = true, result
			caller()
		}
	}
	if !s.fault(100) {
		s.spawn(s.latency(), func() {
			result := serve()
			s.after(s.latency(), func() { answer(result) })
		})
	}
	s.after(requestTimeout, func() { answer(kerr.RequestTimedOut) })
	s.suspend()
	return err
}
