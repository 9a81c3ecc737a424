package zkmeta

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/gregor/gregor/internal/base/errs"
)

// Where packets have their fields, counting their length.
const (
	replyZxidAt, connectZxidAt, setWatchesZxidAt = 8, 8, 12

	zxidSize      = 8
	replyHeadSize = 20
	opcodeAt      = 8
	opSetWatches  = 101
)

// socket is one connection to a server, as the library sees it. It makes up for the library:
//
//   - That would wait minutes for the server's greeting, and allocate it at any announced size.
//   - It writes the last zxid on one goroutine while another reads it with no lock. So the zxid is
//     taken out of replies here, and put into the two requests that need it.
//   - It answers a request twice if its write fails, which can block it for ever. So only reads fail.
type socket struct {
	net.Conn
	transport *transport
	dialled   time.Time
	// resumedFrom is the last zxid before this connection.
	resumedFrom int64
	failedWrite atomic.Pointer[error]

	sentGreeting bool // used by the writer

	// Used by the reader: the start of the present packet, and how much of it is still to come.
	heardGreeting bool
	head          [replyHeadSize]byte
	unread        []byte
	left          int
}

func newSocket(conn net.Conn, t *transport) *socket {
	return &socket{Conn: conn, transport: t, dialled: time.Now(), resumedFrom: t.lastZxid.Load()}
}

// Write relies on being given one whole packet.
func (s *socket) Write(packet []byte) (int, error) {
	if !s.sentGreeting {
		s.sentGreeting = true
		return s.Conn.Write(s.withZxid(packet, connectZxidAt))
	}
	if len(packet) >= setWatchesZxidAt+zxidSize && binary.BigEndian.Uint32(packet[opcodeAt:]) == opSetWatches {
		packet = s.withZxid(packet, setWatchesZxidAt)
	}
	if _, err := s.Conn.Write(packet); err != nil {
		s.failedWrite.CompareAndSwap(nil, &err)
		s.Close()
	}
	return len(packet), nil
}

func (s *socket) withZxid(packet []byte, at int) []byte {
	packet = bytes.Clone(packet)
	binary.BigEndian.PutUint64(packet[at:], uint64(s.resumedFrom))
	return packet
}

func (s *socket) Read(p []byte) (int, error) {
	n, err := s.read(p)
	if cause := s.failedWrite.Load(); err != nil && cause != nil {
		err = *cause
	}
	return n, err
}

func (s *socket) read(p []byte) (n int, err error) {
	if len(s.unread) == 0 && s.left == 0 {
		if err := s.beginPacket(); err != nil {
			return 0, err
		}
	}
	if len(s.unread) > 0 {
		n = copy(p, s.unread)
		s.unread = s.unread[n:]
		return n, nil
	}
	n, err = s.Conn.Read(p[:min(len(p), s.left)])
	s.left -= n
	return n, err
}

func (s *socket) beginPacket() error {
	if s.heardGreeting {
		return s.readReplyHead()
	}
	s.heardGreeting = true
	switch err := s.readGreeting(); {
	case err == nil:
		return nil
	case errs.IsAny(err, io.EOF, syscall.ECONNRESET):
		return s.transport.fail(fmt.Errorf("%s hung up: it has no quorum, wants TLS, or is not ZooKeeper (%w)", s.RemoteAddr(), err))
	default:
		return s.transport.fail(fmt.Errorf("%s did not answer as ZooKeeper does: %w", s.RemoteAddr(), err))
	}
}

// readGreeting also learns the timeout that the server chose.
func (s *socket) readGreeting() error {
	const leastSize, mostSize = 20, 256
	session := s.transport.session
	defer context.AfterFunc(session.alive, func() { s.Close() })()
	if err := s.SetReadDeadline(time.Now().Add(dialTimeout)); err != nil {
		return err
	}
	frame := make([]byte, 4+mostSize)
	if _, err := io.ReadFull(s.Conn, frame[:4]); err != nil {
		return err
	}
	size := binary.BigEndian.Uint32(frame)
	if size < leastSize || size > mostSize {
		return fmt.Errorf("its reply starts with %q", frame[:4])
	}
	if _, err := io.ReadFull(s.Conn, frame[4:4+size]); err != nil {
		return err
	}
	timeoutMs, sessionID := int32(binary.BigEndian.Uint32(frame[8:])), binary.BigEndian.Uint64(frame[12:])
	if sessionID != 0 {
		if timeoutMs <= 0 {
			return fmt.Errorf("it offers a session timeout of %d ms", timeoutMs)
		}
		session.setTimeout(time.Duration(timeoutMs) * time.Millisecond)
		session.confirm(s.dialled)
	}
	s.unread = frame[:4+size]
	return nil
}

func (s *socket) readReplyHead() error {
	if _, err := io.ReadFull(s.Conn, s.head[:]); err != nil {
		return err
	}
	size := int(binary.BigEndian.Uint32(s.head[:]))
	if 4+size < replyHeadSize { // The library would panic.
		return fmt.Errorf("ZooKeeper sent a reply of only %d bytes", size)
	}
	xid, zxid := int32(binary.BigEndian.Uint32(s.head[4:])), int64(binary.BigEndian.Uint64(s.head[replyZxidAt:]))
	if xid >= 0 && zxid > 0 { // Pings and watch events have a negative xid.
		s.transport.lastZxid.Store(zxid)
	}
	clear(s.head[replyZxidAt : replyZxidAt+zxidSize])
	s.unread, s.left = s.head[:], 4+size-replyHeadSize
	return nil
}
