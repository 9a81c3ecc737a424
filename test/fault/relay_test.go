//go:build interop

package fault

import (
	"context"
	"encoding/binary"
	"io"
	"maps"
	"net"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/test/testenv"
)

// delay is what a network can do to one request. The client loses its connection and sends the
// request again, while the broker still has that connection, and gets the first copy on it.
type delay struct {
	name string
	key  kmsg.Key
	// until are the requests that the client must send first, in this order. The last of them waits
	// for the copy's answer. With none, the copy is answered before the client is cut off.
	until []kmsg.Key
}

// heldRequest is a copy on its way.
type heldRequest struct {
	client        string
	until         []kmsg.Key
	due, answered chan struct{}
}

// relay stands between the transactional clients and the brokers, and delays chosen requests.
type relay struct {
	t       testing.TB
	ctx     context.Context
	running sync.WaitGroup

	mu        sync.Mutex
	planned   []delay
	held      []*heldRequest
	delivered map[string]int // by the delay's name; only those that a broker answered
}

func newRelay(t testing.TB) *relay {
	r := &relay{t: t, ctx: t.Context(), delivered: map[string]int{}}
	t.Cleanup(r.running.Wait)
	return r
}

// listen returns the address to dial in place of a broker's.
func (r *relay) listen(target string) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testenv.Must(r.t, err)
	context.AfterFunc(r.ctx, func() { listener.Close() })
	r.running.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			r.running.Go(func() { r.serve(client, target) })
		}
	})
	return listener.Addr().String()
}

// plan has the next request of that kind delayed.
func (r *relay) plan(d delay) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !slices.ContainsFunc(r.planned, func(other delay) bool { return other.name == d.name }) {
		r.planned = append(r.planned, d)
	}
}

func (r *relay) deliveries() map[string]int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return maps.Clone(r.delivered)
}

// relayed is one client's connection, and the relay's own to the broker.
type relayed struct {
	client, broker net.Conn
	// withheld gets the correlation id of the answer at which to hang up.
	withheld chan uint32
	// ended says whether that answer came.
	ended chan bool
}

func (r *relay) serve(client net.Conn, target string) {
	defer client.Close()
	broker, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	defer broker.Close()
	defer context.AfterFunc(r.ctx, func() { broker.Close() })()
	c := relayed{client, broker, make(chan uint32, 1), make(chan bool, 1)}
	r.running.Go(func() { c.ended <- c.passAnswers() })
	for {
		frame, err := readFrame(client)
		if err != nil {
			return
		}
		key := kmsg.Key(binary.BigEndian.Uint16(frame[4:]))
		clientID := string(frame[14:][:max(0, int16(binary.BigEndian.Uint16(frame[12:])))])
		r.releaseBefore(clientID, key)
		if d, isPlanned := r.takePlanned(key); isPlanned {
			r.deliverLate(c, frame, clientID, d)
			return
		}
		if _, err := broker.Write(frame); err != nil {
			return
		}
	}
}

func readFrame(conn net.Conn) ([]byte, error) {
	frame := make([]byte, 4)
	if _, err := io.ReadFull(conn, frame); err != nil {
		return nil, err
	}
	frame = append(frame, make([]byte, binary.BigEndian.Uint32(frame))...)
	_, err := io.ReadFull(conn, frame[4:])
	return frame, err
}

func (c relayed) passAnswers() (withheldOne bool) {
	defer c.client.Close()
	withheld := int64(-1)
	for {
		frame, err := readFrame(c.broker)
		if err != nil {
			return false
		}
		select {
		case id := <-c.withheld:
			withheld = int64(id)
		default:
		}
		if int64(binary.BigEndian.Uint32(frame[4:])) == withheld {
			return true
		}
		_, _ = c.client.Write(frame) // The broker must not learn that the client has gone.
	}
}

func (r *relay) takePlanned(key kmsg.Key) (d delay, isPlanned bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	at := slices.IndexFunc(r.planned, func(d delay) bool { return d.key == key })
	if at < 0 {
		return delay{}, false
	}
	d = r.planned[at]
	r.planned = slices.Delete(r.planned, at, at+1)
	return d, true
}

func (r *relay) deliverLate(c relayed, frame []byte, clientID string, d delay) {
	c.withheld <- binary.BigEndian.Uint32(frame[8:])
	if len(d.until) > 0 {
		held := &heldRequest{client: clientID, until: d.until, due: make(chan struct{}), answered: make(chan struct{})}
		defer close(held.answered)
		r.mu.Lock()
		r.held = append(r.held, held)
		r.mu.Unlock()
		c.client.Close()
		select {
		case <-held.due:
		case <-r.ctx.Done():
		}
	}
	if _, err := c.broker.Write(frame); err == nil && <-c.ended {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.delivered[d.name]++
	}
}

// releaseBefore delivers the copies that were waiting for this request of a client.
func (r *relay) releaseBefore(clientID string, key kmsg.Key) {
	const patience = 200 * time.Millisecond // The copy's broker may be frozen.
	for _, held := range r.advance(clientID, key) {
		close(held.due)
		select {
		case <-held.answered:
		case <-time.After(patience):
		}
	}
}

func (r *relay) advance(clientID string, key kmsg.Key) (due []*heldRequest) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, held := range r.held {
		if held.client == clientID && held.until[0] == key {
			held.until = held.until[1:]
		}
		if len(held.until) == 0 {
			due = append(due, held)
		}
	}
	r.held = slices.DeleteFunc(r.held, func(held *heldRequest) bool { return len(held.until) == 0 })
	return due
}
