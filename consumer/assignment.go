package consumer

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/gregor/gregor/internal/base/wait"
	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/zkmeta"
)

// ownership is how far a partition is on its way through a rebalance. Each state follows the one
// before it, but a partition can be lost, and so released, in any of them.
type ownership uint8

const (
	// granted: the membership has given it, and Poll has not yet taken it up.
	granted ownership = iota
	// assigning: it is in the buffer, but no record is handed out until Listener.Assigned accepts it.
	assigning
	// owned: its records are handed out.
	owned
	// revoking: delivery has stopped, and its last commit is on its way.
	revoking
	// released: another member may have it, so no commit may follow.
	released
)

// lease is one partition from its grant to its release. One that comes back gets a new lease,
// so a commit that was made for the old one is refused.
type lease struct {
	tp    TopicPartition
	state ownership
	// start is an offset that the membership has read, or else unknown.
	start int64
}

// revocation asks for partitions back. done, which must not block, is called on their release.
type revocation struct {
	leases []*lease
	done   func()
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

// assignment is which partitions a consumer has. The membership decides, and Poll carries that out
// when the application has finished with its records (rebalance.go). Only a loss takes effect at
// once. It does no I/O, and its lock is taken before the buffer's.
type assignment struct {
	buffer  *buffer
	changed *wait.Signal

	mu       sync.Mutex
	identity identity
	leases   map[TopicPartition]*lease
	// What Poll has yet to act on:
	arriving   []*lease
	revocation *revocation
	lost       []TopicPartition
	trouble    error // reported once
	fatal      error // the membership has ended; reported for ever
}

func newAssignment(b *buffer) *assignment {
	return &assignment{buffer: b, changed: b.changed, identity: identity{member: route.NoMember}, leases: map[TopicPartition]*lease{}}
}

func (a *assignment) identify(id identity) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.identity = id
}

func (a *assignment) whoAmI() identity {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.identity
}

func (a *assignment) grant(partitions []TopicPartition) { a.grantFrom(partitions, nil) }

// grantFrom starts the partitions that have an entry there, in place of a lookup.
func (a *assignment) grantFrom(partitions []TopicPartition, starts Offsets) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, tp := range partitions {
		start, read := starts[tp]
		if !read {
			start = unknown
		}
		a.leases[tp] = &lease{tp: tp, state: granted, start: start}
		a.arriving = append(a.arriving, a.leases[tp])
		a.changed.Wake()
	}
}

// revoke takes one request at a time.
func (a *assignment) revoke(partitions []TopicPartition, done func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	request := &revocation{done: done}
	for _, tp := range partitions {
		switch t := a.leases[tp]; {
		case t == nil:
		case t.state == granted: // The application has never heard of it.
			a.releaseLocked(t)
		default:
			request.leases = append(request.leases, t)
		}
	}
	if len(request.leases) == 0 {
		done()
		return
	}
	a.revocation = request
	a.changed.Wake()
}

// awaitRevocation waits until the partitions are released, or ctx ends.
func (a *assignment) awaitRevocation(ctx context.Context, partitions []TopicPartition) {
	returned := make(chan struct{})
	a.revoke(partitions, func() { close(returned) })
	select {
	case <-returned:
	case <-ctx.Done():
	}
}

func (a *assignment) releaseLocked(t *lease) {
	t.state = released
	if a.leases[t.tp] == t {
		delete(a.leases, t.tp)
	}
}

// lose stops every partition at once, and voids the commits that have yet to be sent.
func (a *assignment) lose() {
	a.mu.Lock()
	defer a.mu.Unlock()
	all := slices.Collect(maps.Values(a.leases))
	a.lost = append(a.lost, inState(all, owned)...)
	for _, t := range all {
		a.releaseLocked(t)
	}
	a.buffer.remove(a.buffer.partitions())
	if a.revocation != nil {
		a.revocation.done()
	}
	a.identity, a.arriving, a.revocation = identity{member: route.NoMember}, nil, nil
}

func (a *assignment) report(err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.trouble = err
	a.changed.Wake()
}

func (a *assignment) end(err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.fatal = err
	a.changed.Wake()
}

// leasesFor checks that a member holds the partitions of a commit.
func (a *assignment) leasesFor(offsets Offsets) ([]*lease, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(a.lost) > 0 {
		return nil, fmt.Errorf("%v: %w", a.lost, ErrFenced)
	}
	leases := make([]*lease, 0, len(offsets))
	for tp := range offsets {
		t := a.leases[tp]
		if t == nil || t.state != assigning && t.state != owned {
			return nil, fmt.Errorf("%s: %w", tp, ErrNotAssigned)
		}
		leases = append(leases, t)
	}
	return leases, nil
}

// authorize returns the identity to commit under, unless one of the partitions has been released.
func (a *assignment) authorize(leases []*lease) (identity, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if gone := inState(leases, released); len(gone) > 0 {
		return identity{}, fmt.Errorf("%s: %w", gone[0], ErrFenced)
	}
	return a.identity, nil
}

// inState returns the partitions that are in one of the states, sorted.
func inState(leases []*lease, states ...ownership) (partitions []TopicPartition) {
	for _, t := range leases {
		if slices.Contains(states, t.state) {
			partitions = append(partitions, t.tp)
		}
	}
	slices.SortFunc(partitions, TopicPartition.Compare)
	return partitions
}

// without returns the partitions of all that are not in some.
func without(all, some []TopicPartition) []TopicPartition {
	unwanted := make(map[TopicPartition]bool, len(some))
	for _, tp := range some {
		unwanted[tp] = true
	}
	return slices.DeleteFunc(slices.Clone(all), func(tp TopicPartition) bool { return unwanted[tp] })
}
