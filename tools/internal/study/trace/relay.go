package trace

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gregor/gregor/internal/base/wait"
)

const (
	dialPatience = 10 * time.Second
	acceptPause  = 100 * time.Millisecond
)

// RelayBroker listens on an address, passes its connections to a broker, and returns the address.
func (r *Recorder) RelayBroker(listen, target string, id int32) (string, error) {
	return r.relay(listen, target, func(peer net.Conn) decoder {
		return &kafkaDecoder{conversation: r.converse(Kafka, peer, brokerParty(id))}
	})
}

// RelayZooKeeper is RelayBroker for a ZooKeeper server. ZooKeeper's protocol has no client id, so a
// relay may be set aside for one: all its connections are then that client's, and share a lane
// with the connections to brokers that carry the id.
func (r *Recorder) RelayZooKeeper(listen, target, clientID string) (string, error) {
	r.declare(clientID)
	return r.relay(listen, target, func(peer net.Conn) decoder {
		c := r.converse(ZooKeeper, peer, Party{Name: ZooKeeperName, Kind: ZooKeeperKind})
		c.identify(clientID)
		return &zooKeeperDecoder{conversation: c}
	})
}

func (r *Recorder) relay(listen, target string, newDecoder func(net.Conn) decoder) (string, error) {
	listener, err := net.Listen("tcp", listen)
	if err != nil {
		return "", err
	}
	r.running.Go(func() {
		<-r.ctx.Done()
		listener.Close()
	})
	var down atomic.Bool
	r.running.Go(func() {
		for r.ctx.Err() == nil {
			client, err := listener.Accept()
			if err != nil { // Closed, or out of file descriptors until a connection ends.
				wait.Sleep(r.ctx, acceptPause)
				continue
			}
			r.running.Go(func() { r.serve(client, target, &down, newDecoder(client)) })
		}
	})
	return listener.Addr().String(), nil
}

// decoder follows one connection. Its methods are called one at a time.
type decoder interface {
	// request and response get each frame. They return false if the frames after it cannot be understood.
	request(frame) bool
	response(frame) bool
	// refused tells that the server could not be reached, and whether that is news.
	refused(again bool)
	end()
}

func (r *Recorder) serve(client net.Conn, target string, down *atomic.Bool, d decoder) {
	defer client.Close()
	server, err := (&net.Dialer{Timeout: dialPatience}).DialContext(r.ctx, "tcp", target)
	wasDown := down.Swap(err != nil)
	if err != nil {
		d.refused(wasDown)
		return
	}
	hangUp := func() {
		client.Close()
		server.Close()
	}
	defer context.AfterFunc(r.ctx, hangUp)()
	t := &tap{budget: r.largeFrames}
	var sending sync.WaitGroup
	sending.Go(func() {
		// A client that has only finished sending, as `echo ruok | nc` has, still waits for answers.
		if t.pass(server, client, d.request) != nil || server.(*net.TCPConn).CloseWrite() != nil {
			hangUp()
		}
	})
	_ = t.pass(client, server, d.response) // However it ends, the client sees a hang-up.
	hangUp()
	sending.Wait()
	d.end()
}

// pass copies until the input ends, and decodes each piece before it is written.
func (t *tap) pass(to io.Writer, from io.Reader, handle func(frame) bool) error {
	frames := framer{budget: t.budget}
	defer frames.reset()
	buffer := make([]byte, 32<<10)
	for {
		n, readErr := from.Read(buffer)
		t.decode(&frames, buffer[:n], handle)
		if _, err := to.Write(buffer[:n]); err != nil {
			return err
		}
		if errors.Is(readErr, io.EOF) {
			return nil
		}
		if readErr != nil {
			return readErr
		}
	}
}
