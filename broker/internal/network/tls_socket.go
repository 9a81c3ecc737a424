package network

import (
	"net"
	"os"
	"sync"
)

// socketUnderTLS spares TLS most of its system calls: by itself it reads and writes each record
// by a call of its own. A buffer is held only for a large request or reply.
type socketUnderTLS struct {
	net.Conn

	// ahead has bytes from start to end that TLS has not asked for yet. Only the connection's goroutine reads.
	ahead      loan
	start, end int
	// noWait has a read time out, which TLS survives, sooner than go to the socket.
	noWait bool
	// failure is what TLS reported meanwhile. It waits until the bytes before it are served.
	failure error

	// mu is for the reading side of TLS, which writes too.
	mu     sync.Mutex
	corked loan
	held   int
}

// readAhead lets the next read of the socket take many records.
func (s *socketUnderTLS) readAhead(from *pool) {
	if s.ahead.buffer == nil {
		s.ahead, s.start, s.end = borrow(from, backlogSize), 0, 0
	}
}

// endReadAhead gives the buffer back, unless it holds bytes.
func (s *socketUnderTLS) endReadAhead() {
	if s.start == s.end {
		s.ahead.giveBack()
	}
}

func (s *socketUnderTLS) Read(room []byte) (int, error) {
	switch {
	case s.start < s.end:
	case s.noWait:
		return 0, os.ErrDeadlineExceeded
	case s.ahead.buffer == nil:
		return s.Conn.Read(room)
	default:
		n, err := s.Conn.Read(s.ahead.bytes)
		if s.start, s.end = 0, n; n == 0 {
			return 0, err
		}
	}
	n := copy(room, s.ahead.bytes[s.start:s.end])
	s.start += n
	s.endReadAhead()
	return n, nil
}

func (s *socketUnderTLS) Write(bytes []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.held+len(bytes) > writeSize {
		if err := s.flush(); err != nil {
			return 0, err
		}
	}
	if s.corked.buffer == nil || len(bytes) > writeSize {
		return s.Conn.Write(bytes)
	}
	s.held += copy(s.corked.bytes[s.held:], bytes)
	return len(bytes), nil
}

func (s *socketUnderTLS) flush() error {
	if s.held == 0 {
		return nil
	}
	_, err := s.Conn.Write(s.corked.bytes[:s.held])
	s.held = 0
	return err
}

// cork joins the records that follow into writes of up to writeSize.
func (s *socketUnderTLS) cork(from *pool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.corked = borrow(from, writeSize)
}

func (s *socketUnderTLS) uncork() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.corked.giveBack()
	return s.flush()
}
