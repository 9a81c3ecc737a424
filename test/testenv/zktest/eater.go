package zktest

import (
	"bytes"
	"encoding/binary"
	"io"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/zkmeta"
)

// AnswerEater is a proxy that can let a write through and hang up in place of its answer.
type AnswerEater struct {
	appetite, eaten atomic.Int32
}

// NewAnswerEater returns a config that reaches the same ZooKeeper through a new AnswerEater.
func NewAnswerEater(t testing.TB, config zkmeta.Config) (zkmeta.Config, *AnswerEater) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testenv.Must(t, err)
	eater := &AnswerEater{}
	return eater.Relay(t, listener, config), eater
}

// Relay returns a config that reaches the same ZooKeeper through the listener.
func (e *AnswerEater) Relay(t testing.TB, listener net.Listener, config zkmeta.Config) zkmeta.Config {
	target, chroot, _ := strings.Cut(config.Connect, "/")
	var running sync.WaitGroup
	running.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			running.Go(func() { e.serve(client, target) })
		}
	})
	t.Cleanup(func() {
		listener.Close()
		running.Wait()
	})
	config.Connect = listener.Addr().String() + "/" + chroot
	return config
}

// During loses the answer to the first write that the call makes.
func (e *AnswerEater) During(t testing.TB, call func()) {
	t.Helper()
	before := e.eaten.Load()
	e.appetite.Store(1)
	call()
	if e.eaten.Load() != before+1 {
		t.Fatal("no answer was lost")
	}
}

func (e *AnswerEater) serve(client net.Conn, target string) {
	const opMulti = 14
	server, err := net.Dial("tcp", target)
	if err != nil {
		client.Close()
		return
	}
	var doomed atomic.Pointer[[]byte] // the xid whose answer is eaten
	var requests sync.WaitGroup
	requests.Go(func() {
		relayFrames(client, server, func(frame []byte) bool {
			if binary.BigEndian.Uint32(frame[8:]) == opMulti && e.appetite.CompareAndSwap(1, 0) {
				doomed.Store(new(frame[4:8]))
			}
			return true
		})
	})
	relayFrames(server, client, func(frame []byte) bool {
		if xid := doomed.Load(); xid != nil && bytes.Equal(frame[4:8], *xid) {
			e.eaten.Add(1)
			return false
		}
		return true
	})
	requests.Wait()
}

func relayFrames(from, to net.Conn, pass func(frame []byte) bool) {
	defer from.Close()
	defer to.Close()
	for {
		size := make([]byte, 4)
		if _, err := io.ReadFull(from, size); err != nil {
			return
		}
		frame := append(size, make([]byte, binary.BigEndian.Uint32(size))...)
		if _, err := io.ReadFull(from, frame[4:]); err != nil || !pass(frame) {
			return
		}
		if _, err := to.Write(frame); err != nil {
			return
		}
	}
}
