package consumer

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/zkmeta"
)

// handover is what the membership has decided and Poll has yet to act on. Partitions come and
// go only inside Poll, when the application has finished with the records it was given. The
// one exception is losing them, which cannot wait.
type handover struct {
	identity identity
	tenure   int // counts the times that everything was lost
	granted  []TopicPartition
	recalled *recall
	lost     []TopicPartition
	trouble  error // for Poll to report once
	fatal    error // the membership has ended; Poll reports it for ever

	polling  bool
	lastPoll time.Time
}

// identity is how the group knows this consumer, and so what fences its commits.
type identity struct {
	name string
	// member is set by a coordinator.
	member route.Member
	// session and consumerID are set while registered in ZooKeeper.
	session    *zkmeta.Conn
	consumerID string
}

// sure is false from shortly before a ZooKeeper session could expire.
func (id identity) sure() bool { return id.session == nil || id.session.Sure() }

type recall struct {
	cursors []*cursor
	done    func()
}

// title is the proof that partitions were held when a commit was asked for.
type title struct {
	tenure  int
	cursors []*cursor
}

func (h *holdings) identify(id identity) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.identity = id
}

func (h *holdings) whoAmI() identity {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.identity
}

func (h *holdings) grant(partitions []TopicPartition) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(partitions) > 0 {
		h.granted = append(h.granted, partitions...)
		h.wakeLocked()
	}
}

// recall asks for partitions back, one request at a time. It calls done, which must not block,
// once they have stopped and their commits have ended.
func (h *holdings) recall(partitions []TopicPartition, done func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.granted = without(h.granted, partitions)
	request := &recall{done: done}
	for _, tp := range partitions {
		if c := h.cursors[tp]; c != nil {
			request.cursors = append(request.cursors, c)
		}
	}
	if len(request.cursors) == 0 {
		done()
		return
	}
	h.recalled = request
	h.wakeLocked()
}

// awaitRecall waits for a recall to be done, or for ctx to end.
func (h *holdings) awaitRecall(ctx context.Context, partitions []TopicPartition) {
	returned := make(chan struct{})
	h.recall(partitions, func() { close(returned) })
	select {
	case <-returned:
	case <-ctx.Done():
	}
}

// lose stops every partition at once, and voids the commits that have yet to be sent.
func (h *holdings) lose() {
	h.mu.Lock()
	defer h.mu.Unlock()
	cursors := slices.Collect(maps.Values(h.cursors))
	h.lost = append(h.lost, announcedOf(cursors)...)
	h.removeLocked(cursors)
	if h.recalled != nil {
		h.recalled.done()
	}
	h.tenure++
	h.identity, h.granted, h.recalled = identity{member: route.NoMember}, nil, nil
}

func (h *holdings) report(err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.trouble = err
	h.wakeLocked()
}

func (h *holdings) end(err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.fatal = err
	h.wakeLocked()
}

// change is one step of a rebalance for Poll to carry out. At most one of its parts is set.
type change struct {
	lost     []TopicPartition
	revoked  *recall
	assigned []*cursor
	err      error
	// partitions is what the listener is told of revoked or assigned.
	partitions []TopicPartition
	tenure     int
}

func (h *holdings) nextChange() (change, bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	next := change{tenure: h.tenure}
	switch {
	case len(h.lost) > 0:
		next.lost, h.lost = h.lost, nil
	case h.fatal != nil:
		next.err = h.fatal
	case h.trouble != nil:
		next.err, h.trouble = h.trouble, nil
	case h.recalled != nil:
		next.revoked, h.recalled = h.recalled, nil
		next.partitions = announcedOf(next.revoked.cursors)
	case len(h.granted) > 0 && h.identity.sure():
		// They stay granted until they are announced, so that a failed listener is called again.
		next.partitions = slices.SortedFunc(slices.Values(h.granted), TopicPartition.Compare)
		for _, tp := range next.partitions {
			next.assigned = append(next.assigned, h.addLocked(tp))
		}
	default:
		return next, false
	}
	return next, true
}

func (h *holdings) announce(assigned change) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if assigned.tenure != h.tenure {
		h.lost = append(h.lost, without(assigned.partitions, h.lost)...)
		return
	}
	for _, c := range assigned.assigned {
		c.announced = true
	}
	h.granted = without(h.granted, assigned.partitions)
}

// leaving tells Close what the listener has yet to hear of.
func (h *holdings) leaving() (lost, revoked []TopicPartition) {
	h.mu.Lock()
	defer h.mu.Unlock()
	lost, h.lost = h.lost, nil
	return lost, announcedOf(slices.Collect(maps.Values(h.cursors)))
}

func announcedOf(cursors []*cursor) []TopicPartition {
	var partitions []TopicPartition
	for _, c := range cursors {
		if c.announced {
			partitions = append(partitions, c.tp)
		}
	}
	slices.SortFunc(partitions, TopicPartition.Compare)
	return partitions
}

// stop ends delivery and returns the last positions. They can be committed until release.
func (h *holdings) stop(cursors []*cursor) Offsets {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.removeLocked(cursors)
}

func (h *holdings) release(cursors []*cursor) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, c := range cursors {
		c.released = true
	}
}

// entitle checks that a member holds the partitions of offsets, or fills in its positions if nil.
func (h *holdings) entitle(offsets Offsets) (Offsets, title, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.lost) > 0 {
		return offsets, title{}, fmt.Errorf("%v: %w", h.lost, ErrFenced)
	}
	if offsets == nil {
		offsets = positionsOf(slices.Collect(maps.Values(h.cursors)))
	}
	cursors, err := h.findLocked(slices.Collect(maps.Keys(offsets)))
	return offsets, title{tenure: h.tenure, cursors: cursors}, err
}

// authorize returns the identity to commit under, if the title is still good.
func (h *holdings) authorize(t title) (identity, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, c := range t.cursors {
		if t.tenure != h.tenure || c.released {
			return identity{}, fmt.Errorf("%s: %w", c.tp, ErrFenced)
		}
	}
	return h.identity, nil
}

func (h *holdings) setPolling(polling bool, now time.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if polling && now.Sub(h.lastPoll) > h.maxPollInterval {
		h.wakeLocked() // A member that left for want of polls is waiting for this one.
	}
	h.polling, h.lastPoll = polling, now
}

// stalled reports whether the application has stayed away from Poll for too long.
func (h *holdings) stalled(now time.Time) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return !h.polling && now.Sub(h.lastPoll) > h.maxPollInterval
}

// without returns the partitions of all that are not in some.
func without(all, some []TopicPartition) []TopicPartition {
	unwanted := make(map[TopicPartition]bool, len(some))
	for _, tp := range some {
		unwanted[tp] = true
	}
	return slices.DeleteFunc(slices.Clone(all), func(tp TopicPartition) bool { return unwanted[tp] })
}
