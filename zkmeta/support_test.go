package zkmeta_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gregor/gregor/internal/testenv"
	"github.com/gregor/gregor/internal/testenv/zktest"
	"github.com/gregor/gregor/zkmeta"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func dial(t testing.TB, config zkmeta.Config) *zkmeta.Conn {
	t.Helper()
	config.ConnectTimeout = testenv.Patience
	conn, err := zkmeta.Dial(testenv.Context(t), config)
	testenv.Must(t, err)
	t.Cleanup(conn.Close)
	return conn
}

// newCluster returns a session on the base znodes of a new cluster, and how to open more.
func newCluster(t testing.TB) (*zkmeta.Conn, zkmeta.Config) {
	t.Helper()
	config := zkmeta.Config{Connect: zktest.Connect(t)}
	conn := dial(t, config)
	_, err := conn.InitCluster(testenv.Context(t), "")
	testenv.Must(t, err)
	return conn, config
}

// behindProxy returns a config that reaches the same ZooKeeper through a link that can be cut.
func behindProxy(t testing.TB, config zkmeta.Config) (zkmeta.Config, *testenv.Proxy) {
	addr, chroot, _ := strings.Cut(config.Connect, "/")
	proxy := testenv.NewProxy(t, addr)
	config.Connect = proxy.Addr() + "/" + chroot
	return config, proxy
}

func put(t testing.TB, conn *zkmeta.Conn, path, data string) {
	t.Helper()
	testenv.Must(t, conn.Put(testenv.Context(t), path, []byte(data)))
}

func get(t testing.TB, conn *zkmeta.Conn, path string) string {
	t.Helper()
	data, _, err := conn.Get(testenv.Context(t), path)
	testenv.Must(t, err)
	return string(data)
}

func tp(topic string, partition int32) zkmeta.TopicPartition {
	return zkmeta.TopicPartition{Topic: topic, Partition: partition}
}

func expect[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// expectError checks an error's kind, unless that is nil, and its words.
func expectError(t testing.TB, err, kind error, words ...string) {
	t.Helper()
	if err == nil || kind != nil && !errors.Is(err, kind) {
		t.Fatalf("got %v; want an error of kind %v", err, kind)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Errorf("%q does not mention %q", err, word)
		}
	}
}

func receive(t testing.TB, what string, signal <-chan struct{}) {
	t.Helper()
	select {
	case <-signal:
	case <-testenv.Context(t).Done():
		t.Fatalf("never saw %s", what)
	}
}

// answerEater is a proxy that can let a write through and hang up in place of its answer.
type answerEater struct {
	appetite, eaten atomic.Int32
}

func newAnswerEater(t testing.TB, config zkmeta.Config) (zkmeta.Config, *answerEater) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testenv.Must(t, err)
	eater := &answerEater{}
	return eater.relay(t, listener, config), eater
}

// relay returns a config that reaches the same ZooKeeper through the listener.
func (e *answerEater) relay(t testing.TB, listener net.Listener, config zkmeta.Config) zkmeta.Config {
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

func (e *answerEater) serve(client net.Conn, target string) {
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

// during loses the answer to the first write that the call makes.
func (e *answerEater) during(t testing.TB, call func()) {
	t.Helper()
	before := e.eaten.Load()
	e.appetite.Store(1)
	call()
	if e.eaten.Load() != before+1 {
		t.Fatal("no answer was lost")
	}
}
