//go:build interop

package fault

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
)

const (
	resultsTopic = "results"
	latestTopic  = "latest" // compacted

	transactionTimeout = 10 * time.Second
	// openFor is how long a transaction rests halfway, so that most faults meet open ones.
	openFor      = 40 * time.Millisecond
	abortedOneIn = 5
	// A key is in use for so many transactions, of all the workers. What compaction then does to it stays in sight.
	keyLife = 25
)

// message is a record to write.
type message struct {
	topic      string
	partition  int32
	key, value []byte
}

// processor is a transactional producer and its consumer, of either library. After an error it is only closed.
type processor interface {
	// transact gives process some input inside a transaction, if there is any. It tries to commit
	// if process succeeds, and aborts on errAbort. Input that was not committed comes again.
	transact(ctx context.Context, process func(input []position) error) (outcome, error)
	// write returns once the brokers have the records.
	write(ctx context.Context, messages []message) error
	// sendOffsets adds the input's offsets to the transaction, unless committing does that.
	sendOffsets(ctx context.Context) error
	close()
}

// interruption is what befalls a processor in the middle of a transaction.
type interruption int

const (
	crash interruption = iota
	// freeze makes it a zombie, which goes on after another has taken its transactional id.
	freeze
)

var (
	errCrashed = errors.New("crashed on purpose")
	errAbort   = errors.New("aborted on purpose")
)

// worker keeps one processor of an application running under one transactional id.
type worker struct {
	*pipelines
	application, id string
	open            func(ctx context.Context, w *worker) (processor, error)
	interruptions   chan interruption
	// lastCommitted is the number of its latest transaction that is known to have committed.
	lastCommitted atomic.Int64
}

// run returns when the context ends, or when its processor has become a zombie and failed or committed.
func (w *worker) run(ctx context.Context, opened func()) {
	defer opened()
	for pace := time.Tick(openFor); ctx.Err() == nil; <-pace {
		opening, cancel := context.WithTimeout(ctx, transactionTimeout)
		p, err := w.open(opening, w)
		cancel()
		if err == nil {
			opened()
			s := &shift{worker: w, processor: p}
			err = s.work(ctx)
			if s.replaced {
				w.rig.clientLog.Infof("The zombie of %s ends: %v", w.id, err)
				return
			}
		}
		w.rig.clientLog.Infof("%s starts again: %v", w.id, err)
	}
}

// shift is the life of one processor.
type shift struct {
	*worker
	processor
	replaced bool
}

func (s *shift) work(ctx context.Context) error {
	closeOnce := sync.OnceFunc(s.close)
	defer closeOnce()
	defer context.AfterFunc(ctx, closeOnce)()
	for pace := time.Tick(sendInterval); ctx.Err() == nil && !s.replaced; <-pace {
		if err := s.runTransaction(ctx); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// runTransaction tells the history what the processor knows, as soon as it does.
func (s *shift) runTransaction(life context.Context) error {
	ctx, cancel := context.WithTimeout(life, transactionTimeout)
	defer cancel()
	const none = -1
	toCommit := none
	known, err := s.transact(ctx, func(input []position) error {
		if toCommit != none { // The processor has aborted that one, and begun another.
			s.history.learn(toCommit, uncommitted)
			toCommit = none
		}
		key := fmt.Sprint(s.id, "/", s.history.count()/keyLife)
		number := s.history.begin(transaction{application: s.application, results: len(input), key: key})
		if err := s.fill(ctx, life, process(number, key, input)); err != nil {
			return fmt.Errorf("transaction %d: %w", number, err)
		}
		if !s.replaced && rand.IntN(abortedOneIn) == 0 {
			return errAbort
		}
		s.history.learn(number, inDoubt)
		toCommit = number
		return nil
	})
	if err != nil || toCommit == none {
		return err
	}
	s.history.learn(toCommit, known)
	if known == committed {
		s.lastCommitted.Store(int64(toCommit))
	}
	return nil
}

func (s *shift) fill(ctx, life context.Context, messages []message) error {
	steps := []func() error{
		func() error { return s.write(ctx, messages[:len(messages)/2]) },
		func() error { return s.rest(life) },
		func() error { return s.write(ctx, messages[len(messages)/2:]) },
		func() error { return s.heed(life) },
	}
	steps = slices.Insert(steps, 1+rand.IntN(3), func() error { return s.sendOffsets(ctx) })
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// process spreads each partition's input over all the partitions of the results.
func process(number int, key string, input []position) []message {
	messages := []message{{topic: latestTopic, key: []byte(key), value: []byte(strconv.Itoa(number))}}
	for _, at := range input {
		messages = append(messages, message{topic: resultsTopic, partition: int32(at.offset % partitions), value: result{transaction: number, input: at}.value()})
	}
	rand.Shuffle(len(messages), func(i, j int) { messages[i], messages[j] = messages[j], messages[i] })
	return messages
}

func (s *shift) rest(life context.Context) error {
	if err := s.heed(life); err != nil {
		return err
	}
	<-time.After(rand.N(2 * openFor))
	return nil
}

// heed suffers an interruption, if one is waiting. A zombie wakes when its successor is at work, or races with it.
func (s *shift) heed(life context.Context) error {
	if s.replaced {
		return nil
	}
	select {
	case what := <-s.interruptions:
		if what == crash {
			return errCrashed
		}
	default:
		return nil
	}
	s.replaced = true
	opened := make(chan struct{})
	s.working.Go(func() { s.run(life, sync.OnceFunc(func() { close(opened) })) })
	if rand.IntN(3) > 0 {
		<-opened
	}
	<-time.After(rand.N(openFor / 2))
	return nil
}
