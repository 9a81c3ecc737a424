package testenv

import (
	"bytes"
	"encoding/binary"
	"io"
	"maps"
	"net"
	"slices"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Tap stands in front of a broker and notes which requests each client sends. Have the broker
// advertise the tap's address.
type Tap struct {
	listener net.Listener

	mu   sync.Mutex
	sent map[string]map[string]bool // request names by client id
}

// NewTap forwards to target for the length of the test.
func NewTap(t testing.TB, target string) *Tap {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	Must(t, err)
	tap := &Tap{listener: listener, sent: map[string]map[string]bool{}}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go tap.relay(client, target)
		}
	}()
	Cleanup(t, listener.Close)
	return tap
}

// Addr is where the tap listens.
func (t *Tap) Addr() string { return t.listener.Addr().String() }

// Requests names the kinds of request that a client has sent, sorted.
func (t *Tap) Requests(clientID string) []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Sorted(maps.Keys(t.sent[clientID]))
}

// relay ends when either side hangs up.
func (t *Tap) relay(client net.Conn, target string) {
	defer client.Close()
	broker, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	defer broker.Close()
	go func() {
		defer client.Close()
		_, _ = io.Copy(client, broker) // A failure shows as the hang-up that it is.
	}()
	for {
		var frame bytes.Buffer
		if _, err := io.CopyN(&frame, client, 4); err != nil {
			return
		}
		if _, err := io.CopyN(&frame, client, int64(binary.BigEndian.Uint32(frame.Bytes()))); err != nil {
			return
		}
		t.note(frame.Bytes()[4:])
		if _, err := frame.WriteTo(broker); err != nil {
			return
		}
	}
}

// note reads a header: key, version, correlation id, and the client id after its length.
func (t *Tap) note(request []byte) {
	const clientIDStart = 10
	if len(request) < clientIDStart {
		return
	}
	length := max(int(int16(binary.BigEndian.Uint16(request[clientIDStart-2:]))), 0)
	clientID := string(request[clientIDStart:min(clientIDStart+length, len(request))])
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.sent[clientID] == nil {
		t.sent[clientID] = map[string]bool{}
	}
	t.sent[clientID][kmsg.NameForKey(int16(binary.BigEndian.Uint16(request)))] = true
}
